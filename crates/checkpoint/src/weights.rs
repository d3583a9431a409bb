//! A tensor as the model sees it, whatever scales and offsets it is stored with.

use std::collections::BTreeMap;

use rufous_kernels::{Encoding, Format, PLANES, RUN};

use crate::settings::shortened;
use crate::storage::{COLIBRI_GROUPS, MLX_GROUPS};
use crate::{Checkpoint, Dtype, Error, Tensor};

/// Far above any tensor, and low enough that no size derived from it overflows.
const MAX_WEIGHTS: usize = usize::MAX >> 20;

/// A tensor as one matrix of all its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Weights<'a> {
    pub encoding: Encoding,
    /// The file and the offset at which each of the encoding's planes starts.
    pub planes: [(usize, u64); PLANES],
    pub rows: usize,
    pub columns: usize,
    /// The stored tensors that it is made of.
    pub names: Vec<&'a str>,
}

impl Checkpoint {
    /// Whether the files hold the tensor that has this name when it is not quantised.
    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name) || self.tensors.contains_key(&format!("{name}_blocks"))
    }

    /// The tensor that has this name when it is not quantised. It must have `shape`, dimensions of 1 apart.
    /// A checkpoint without tensors answers with what its config says of such a tensor.
    pub fn weights(&self, name: &str, shape: &[usize]) -> Result<Weights<'_>, Error> {
        let (&columns, outer) = shape.split_last().unwrap_or((&1, &[]));
        let rows = outer.iter().try_fold(1, |rows: usize, &size| rows.checked_mul(size));
        let Some(rows) = rows.filter(|rows| rows.checked_mul(columns).is_some_and(|count| count <= MAX_WEIGHTS)) else {
            return Err(Error::invalid(&self.path, format!("the config gives {name} the impossible shape {shape:?}")));
        };
        let mut search = Search { checkpoint: self, name, shape, outer, rows, columns, found: Vec::new() };
        let encoding = if self.tensors.is_empty() { self.storage.encoding(name, shape) } else { search.encoding()? };
        let place = |plane| search.found.get(plane).map_or((0, 0), |&(_, tensor): &Named| (tensor.file, tensor.offset));
        let (planes, names) = (std::array::from_fn(place), search.found.iter().map(|&(name, _)| name).collect());
        Ok(Weights { encoding, planes, rows, columns, names })
    }
}

type Named<'a> = (&'a str, &'a Tensor);

/// Works out how one tensor is stored, from the names and sizes of what is there.
struct Search<'a, 'b> {
    checkpoint: &'a Checkpoint,
    name: &'b str,
    shape: &'b [usize],
    /// The dimensions before the last, whose product is `rows`.
    outer: &'b [usize],
    rows: usize,
    columns: usize,
    /// The planes so far.
    found: Vec<Named<'a>>,
}

impl<'a> Search<'a, '_> {
    fn encoding(&mut self) -> Result<Encoding, Error> {
        let encoding = if self.checkpoint.has(self.name) && !self.checkpoint.tensors.contains_key(self.name) {
            self.mxfp4()?
        } else {
            let codes = self.plane(self.name)?;
            match codes.1.dtype {
                Dtype::Format(format) => self.plain(codes, format)?,
                Dtype::U32 => self.mlx(codes)?,
                Dtype::U8 => self.colibri(codes)?,
                _ => self.fp8(codes)?,
            }
        };
        let block = encoding.format(self.columns).block_weights();
        match self.columns.is_multiple_of(block) {
            true => Ok(encoding),
            false => Err(self.unsupported(format!("a width of {}, which is no multiple of {block}", self.columns))),
        }
    }

    fn plain(&self, tensor: Named, format: Format) -> Result<Encoding, Error> {
        // colibri's container keeps no shapes.
        if tensor.1.shape != [self.rows * self.columns] {
            self.expect_shape(tensor, &[self.columns])?;
        }
        Ok(Encoding::Blocks(format))
    }

    fn mxfp4(&mut self) -> Result<Encoding, Error> {
        let blocks = self.plane(&format!("{}_blocks", self.name))?;
        let exponents = self.plane(&format!("{}_scales", self.name))?;
        let [blocks, exponents] = [self.bytes(blocks)?, self.bytes(exponents)?];
        let runs = self.columns.div_ceil(RUN);
        self.expect_shape(blocks, &[runs, RUN / 2])?;
        self.expect_shape(exponents, &[runs])?;
        Ok(Encoding::Mxfp4)
    }

    /// The sizes tell the bits and the group, so a module's own settings need not be looked up.
    fn mlx(&mut self, codes: Named) -> Result<Encoding, Error> {
        let module = self.name.strip_suffix(".weight").unwrap_or(self.name);
        let scales = self.plane(&format!("{module}.scales"))?;
        let [words, groups] = [codes, scales].map(|(_, tensor)| tensor.shape.last().copied().unwrap_or(1));
        let (bits, group) = (words.saturating_mul(32) / self.columns.max(1), self.columns / groups.max(1));
        self.expect_shape(codes, &[self.columns * bits.min(32) / 32])?;
        self.expect_shape(scales, &[self.columns.div_ceil(group.max(1))])?;
        if scales.1.dtype == Dtype::U8 && (bits, group) == (4, RUN) {
            return Ok(Encoding::Mxfp4);
        }
        if !matches!(bits, 4 | 8) || !MLX_GROUPS.contains(&group) {
            return Err(self.unsupported(format!("MLX's {bits} bits in groups of {group}")));
        }
        let (format, offsets) = (self.floats(scales)?, self.plane(&format!("{module}.biases"))?);
        self.expect_shape(offsets, &[groups])?;
        if self.floats(offsets)? != format {
            return Err(self.wrong_type(offsets));
        }
        Ok(Encoding::Affine { bits: bits as u8, group: group as u32, scales: format })
    }

    fn fp8(&mut self, codes: Named) -> Result<Encoding, Error> {
        self.expect_shape(codes, &[self.columns])?;
        let scales = self.plane(&format!("{}_scale_inv", self.name))?;
        let block = self.checkpoint.storage.fp8_block();
        let (&rows, layers) = self.outer.split_last().unwrap_or((&1, &[]));
        let [block_rows, block_columns] = block.map(usize::from);
        if rows < self.rows && !rows.is_multiple_of(block_rows) {
            return Err(self.unsupported(format!("a stack of FP8 matrices whose {rows} rows end inside a block")));
        }
        let expected = [layers, &[rows.div_ceil(block_rows), self.columns.div_ceil(block_columns)]].concat();
        self.expect_whole_shape(scales, &expected)?;
        Ok(Encoding::Fp8 { block, scales: self.floats(scales)? })
    }

    /// colibri stores neither shapes nor formats: the two sizes tell, and are tried in its own order.
    fn colibri(&mut self, codes: Named) -> Result<Encoding, Error> {
        let scales = self.plane(&format!("{}.qs", self.name))?;
        if self.floats(scales)? != Format::F32 {
            return Err(self.wrong_type(scales));
        }
        let (rows, columns) = (self.rows, self.columns);
        let sizes = [codes.1.bytes() as usize, scales.1.bytes() as usize / size_of::<f32>()];
        let per_row = |bytes: usize, scales: usize| sizes == [rows * bytes, rows * scales];
        let grouped = COLIBRI_GROUPS.into_iter().find(|&group| per_row(columns.div_ceil(2), columns.div_ceil(group)));
        let other = match grouped {
            _ if per_row(columns, 1) => return Ok(Encoding::Symmetric { bits: 8, group: columns as u32 }),
            _ if per_row(columns.div_ceil(2), 1) => return Ok(Encoding::Symmetric { bits: 4, group: columns as u32 }),
            Some(group) if group.is_multiple_of(RUN) => {
                return Ok(Encoding::Symmetric { bits: 4, group: group as u32 });
            }
            Some(group) => format!("int4 in groups of {group}"),
            None if per_row(columns.div_ceil(4), 1) => "int2".into(),
            None if per_row(columns.div_ceil(64) * 24, columns.div_ceil(64)) => "int3".into(),
            None if sizes == [rows * columns.div_ceil(256) * 98, 1] => "E8/IQ3".into(),
            None if sizes == [rows * columns, rows.div_ceil(128) * columns.div_ceil(128)] => "FP8".into(),
            None => {
                let [bytes, scales] = sizes;
                let found = format!("{} has {bytes} bytes and {scales} scales", self.name);
                return Err(self.invalid(format!("{found}, which fits no format of the config's {:?}", self.shape)));
            }
        };
        Err(self.unsupported(format!("colibri's {other}")))
    }

    /// Takes the stored tensor `name` as the next plane.
    fn plane(&mut self, name: &str) -> Result<Named<'a>, Error> {
        let found = self.checkpoint.tensors.get_key_value(name);
        let (name, tensor) = found.ok_or_else(|| self.invalid(format!("the tensor {name} is missing")))?;
        if let Dtype::Unknown { .. } = tensor.dtype {
            return Err(Error::unsupported(&self.checkpoint.path, unknown_types(&self.checkpoint.tensors)));
        }
        self.found.push((name, tensor));
        Ok((name, tensor))
    }

    fn floats(&self, tensor: Named) -> Result<Format, Error> {
        tensor.1.format().and_then(|format| Encoding::Blocks(format).floats()).ok_or_else(|| self.wrong_type(tensor))
    }

    fn bytes<'t>(&self, tensor: Named<'t>) -> Result<Named<'t>, Error> {
        if tensor.1.dtype == Dtype::U8 { Ok(tensor) } else { Err(self.wrong_type(tensor)) }
    }

    /// Checks that a plane has `row` for each of the matrix's rows.
    fn expect_shape(&self, tensor: Named, row: &[usize]) -> Result<(), Error> {
        self.expect_whole_shape(tensor, &[self.outer, row].concat())
    }

    fn expect_whole_shape(&self, (name, tensor): Named, expected: &[usize]) -> Result<(), Error> {
        let significant = |size: &&usize| **size != 1;
        if tensor.shape.iter().filter(significant).eq(expected.iter().filter(significant)) {
            return Ok(());
        }
        let found = shortened(format!("{:?}", tensor.shape));
        Err(self.invalid(format!("{name} has the shape {found}, but the config says {expected:?}")))
    }

    fn wrong_type(&self, (name, tensor): Named) -> Error {
        self.unsupported(format!("{name} of type {}", tensor.dtype))
    }

    fn invalid(&self, reason: String) -> Error {
        Error::invalid(&self.checkpoint.path, reason)
    }

    fn unsupported(&self, what: String) -> Error {
        Error::unsupported(&self.checkpoint.path, format!("format of {}: {what}", self.name))
    }
}

/// Names every unknown type, so that one error tells all that is in the way.
fn unknown_types(tensors: &BTreeMap<String, Tensor>) -> String {
    let mut types = BTreeMap::new();
    for (tensor, Tensor { dtype, .. }) in tensors {
        if let Dtype::Unknown { name, .. } = dtype {
            types.entry(name).and_modify(|(_, more)| *more += 1).or_insert((tensor, 0));
        }
    }
    let describe = |(name, (tensor, more))| match more {
        0 => format!("{name} ({})", shortened(tensor)),
        _ => format!("{name} ({} and {more} more)", shortened(tensor)),
    };
    format!("tensor types: {}", types.into_iter().map(describe).collect::<Vec<_>>().join(", "))
}
