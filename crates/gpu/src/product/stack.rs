//! Matrices as kernels read them.

use std::fmt::Write;

use rufous_kernels::{Format, Shape};

use crate::kernel::{Source, shader};

/// Rows of a matrix that a thread unpacks together, and columns.
pub(super) const STRIP_ROWS: usize = 4;
pub(super) const GROUP_COLUMNS: usize = 16;

const UNPACKERS: [&str; 5] = [
    shader!("unpack/float"),
    shader!("unpack/simple"),
    shader!("unpack/superblock"),
    shader!("unpack/expanded"),
    shader!("unpack/grouped"),
];

/// Matrices of one width that lie one after another and multiply the same input, as if they were one.
#[derive(Clone, Copy)]
pub(crate) struct Stack<'a> {
    pub shapes: &'a [Shape],
    /// Where the first starts in its buffer, or in its expert's slot.
    pub offset: usize,
}

impl Stack<'_> {
    /// The rows of all the matrices, with their padding.
    pub fn rows(self) -> usize {
        self.shapes.iter().map(|shape| shape.padded_rows()).sum()
    }

    /// WGSL with `unpack(weights, strip, group)` for these matrices, whose `STRIPS` are numbered through all of them.
    pub fn source(self) -> Source {
        let mut unpack = String::from("fn unpack(start: u32, strip: u32, group: u32) -> Group {\n");
        let (mut offset, mut first) = (self.offset, 0);
        // Neighbours of one format need no branch between them.
        for shapes in self.shapes.chunk_by(|a, b| a.format == b.format) {
            let shape = Shape { rows: Self { shapes, ..self }.rows(), ..shapes[0] };
            let (format, row_bytes, end) = (shape.format, shape.row_bytes(), first + shape.padded_rows() / STRIP_ROWS);
            let strip = format!("strip_of(start + {}, {row_bytes}, strip - {first})", offset / 16);
            let condition = if end * STRIP_ROWS < self.rows() { format!("if strip < {end}") } else { String::new() };
            _ = writeln!(unpack, "{condition} {{ return unpack_{format:?}({strip}, group); }}");
            (offset, first) = (offset + shape.bytes(), end);
        }
        let needed = UNPACKERS.into_iter().filter(|text| self.shapes.iter().any(|shape| unpacks(text, shape.format)));
        let source = needed.fold(Source::default(), Source::with).with(shader!("unpack/strip"));
        source.with(&unpack).with("}\n").size("STRIPS", first).size("COLUMNS", self.shapes[0].columns)
    }
}

fn unpacks(text: &str, format: Format) -> bool {
    text.contains(&format!("fn unpack_{format:?}("))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_has_an_unpacker() {
        for format in Format::ALL.iter().chain(Format::GATHERED) {
            assert!(UNPACKERS.iter().any(|text| unpacks(text, format.expanded())), "{format:?}");
        }
    }
}
