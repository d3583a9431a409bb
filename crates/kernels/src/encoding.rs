//! How files store a matrix: as GGUF's blocks, or with codes, scales and offsets in separate *planes*.

use std::ops::Range;

use crate::Format;

/// The most planes that a matrix has.
pub const PLANES: usize = 3;

/// How a file stores a matrix. Two 4-bit codes that share a byte are neighbours, and the first is in the low nibble.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// One plane of floats or of GGUF's blocks.
    Blocks(Format),
    /// MLX's unsigned codes of 4 or 8 bits, and a scale and an offset for each `group` columns.
    Affine { bits: u8, group: u32, scales: Format },
    /// colibri's nibbles less 8 or signed bytes, and an `f32` scale for each `group` columns.
    Symmetric { bits: u8, group: u32 },
    /// E4M3 floats, and a scale for each `block` of rows and columns.
    Fp8 { block: [u16; 2], scales: Format },
    /// E2M1 floats, and an exponent byte for each 32.
    Mxfp4,
}

impl Encoding {
    /// The smallest format that holds rows of `columns` weights exactly. Rare encodings share the format of a common
    /// one, with their scales repeated or widened. Groups and rows must be whole runs.
    pub fn format(self, columns: usize) -> Format {
        let fits = |format: &Format| {
            [columns, self.group()].into_iter().all(|width| width.is_multiple_of(format.block_weights()))
        };
        let (compact, general): (&[Format], _) = match self {
            Self::Blocks(format) => return format,
            Self::Mxfp4 => return Format::MXFP4,
            Self::Affine { bits: 4, scales: Format::F16, .. } => (&[Format::AFFINE4_64_F16], Format::Q4_1),
            Self::Affine { bits: 4, scales: Format::BF16, .. } => (&[Format::AFFINE4_64_BF16], Format::AFFINE4_32_BF16),
            Self::Affine { bits: 4, .. } => (&[], Format::AFFINE4_32_F32),
            Self::Affine { scales: Format::F16, .. } => (&[Format::AFFINE8_64_F16], Format::AFFINE8_32_F32),
            Self::Affine { scales: Format::BF16, .. } => (&[Format::AFFINE8_64_BF16], Format::AFFINE8_32_F32),
            Self::Affine { .. } => (&[], Format::AFFINE8_32_F32),
            Self::Symmetric { bits: 4, .. } => (&[Format::INT4_256, Format::INT4_64], Format::AFFINE4_32_F32),
            Self::Symmetric { .. } => (&[Format::INT8_256], Format::AFFINE8_32_F32),
            Self::Fp8 { .. } => (&[Format::FP8_128], Format::FP8_32),
        };
        compact.iter().copied().find(fits).unwrap_or(general)
    }

    /// The format of a transposed matrix. Scales belong to stretches of a row, so only floats stay as they are.
    pub fn transposed_format(self) -> Format {
        self.floats().unwrap_or(Format::F16)
    }

    /// The format of weights that are plain floats.
    pub fn floats(self) -> Option<Format> {
        match self {
            Self::Blocks(format) if format.block_weights() == 1 => Some(format),
            _ => None,
        }
    }

    /// The columns that share a scale. A row's last group may have fewer.
    pub(crate) fn group(self) -> usize {
        match self {
            Self::Blocks(format) => format.block_weights(),
            Self::Affine { group, .. } | Self::Symmetric { group, .. } => group as usize,
            Self::Fp8 { block: [_, columns], .. } => columns.into(),
            Self::Mxfp4 => Format::MXFP4.block_weights(),
        }
    }

    /// The rows that share a row of scales.
    pub(crate) fn rows_per_scale(self) -> usize {
        if let Self::Fp8 { block: [rows, _], .. } = self { rows.into() } else { 1 }
    }

    /// The size of a row of codes, of scales and of offsets; zero for a plane that is absent.
    pub fn row_bytes(self, columns: usize) -> [usize; PLANES] {
        let (groups, codes) = (columns.div_ceil(self.group()), |bits: u8| columns * usize::from(bits) / 8);
        match self {
            Self::Blocks(format) => [format.row_bytes(columns), 0, 0],
            Self::Affine { bits, scales, .. } => [codes(bits), scales.row_bytes(groups), scales.row_bytes(groups)],
            Self::Symmetric { bits, .. } => [codes(bits), Format::F32.row_bytes(groups), 0],
            Self::Fp8 { scales, .. } => [codes(8), scales.row_bytes(groups), 0],
            Self::Mxfp4 => [codes(4), groups, 0],
        }
    }

    /// The bytes of each plane that `rows` need.
    pub fn extents(self, rows: Range<usize>, columns: usize) -> [Range<usize>; PLANES] {
        let [codes, scales, offsets] = self.row_bytes(columns);
        let scale_rows = rows.start / self.rows_per_scale()..rows.end.div_ceil(self.rows_per_scale());
        [(&rows, codes), (&scale_rows, scales), (&scale_rows, offsets)]
            .map(|(rows, bytes)| rows.start * bytes..rows.end * bytes)
    }
}
