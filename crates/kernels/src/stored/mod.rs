//! Rows as they were read from a file, and their way into tiles.

mod gather;

use std::ops::Range;

use half::{bf16, f16};

use crate::{Encoding, Format, InstructionSet, Kernels, Matrix, PLANES, Shape, TILE_ROWS};

/// Evenly spaced rows or columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lines {
    pub first: usize,
    pub step: usize,
    pub count: usize,
}

impl Lines {
    pub fn all(count: usize) -> Self {
        Self { first: 0, step: 1, count }
    }

    /// Where the line `index` is.
    pub fn at(self, index: usize) -> usize {
        self.first + index * self.step
    }

    /// From the first line to the last, with those between them.
    pub fn span(self) -> Range<usize> {
        self.first..self.count.checked_sub(1).map_or(self.first, |last| self.at(last) + 1)
    }

    pub fn cut(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.count);
        Self { first: self.at(range.start), count: range.len(), ..self }
    }

    /// Every other line, from line `first` on.
    pub fn alternate(self, first: usize) -> Self {
        Self { first: self.at(first), step: 2 * self.step, count: (self.count - first).div_ceil(2) }
    }
}

/// Consecutive rows of a stored matrix. Its methods number rows as the whole matrix does.
#[derive(Clone, Copy)]
pub struct StoredRows<'a> {
    pub encoding: Encoding,
    pub columns: usize,
    pub first_row: usize,
    /// The [`Encoding::extents`] of the rows.
    pub planes: [&'a [u8]; PLANES],
}

impl StoredRows<'_> {
    /// Writes `rows` to `tiles` in the encoding's `format` or its expansion, filling tiles beyond them with zeros.
    pub fn tile(&self, rows: Lines, format: Format, tiles: &mut [u8]) {
        let shape = Shape { format, rows: rows.count, columns: self.columns };
        match self.encoding {
            Encoding::Blocks(_) => shape.tile_spaced(self.codes(rows), rows.step * self.code_bytes(), tiles),
            _ => self.gather(rows, shape, tiles),
        }
    }

    /// Turns `columns` into rows of the [`Encoding::transposed_format`]. Each of `tiles` is the part of a tile that an
    /// even number of `rows` become.
    pub fn tile_transposed<'t>(&self, rows: Lines, columns: Lines, tiles: impl Iterator<Item = &'t mut [u8]>) {
        let stride = rows.step * self.code_bytes();
        match self.encoding.floats() {
            Some(Format::F32) => transpose::<4>(self.codes(rows), stride, columns, tiles),
            Some(_) => transpose::<2>(self.codes(rows), stride, columns, tiles),
            None => {
                let mut halves = Vec::with_capacity(2 * rows.count * self.columns);
                self.dequantize(rows, |values| {
                    halves.extend(values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()));
                });
                transpose::<2>(&halves, 2 * self.columns, columns, tiles);
            }
        }
    }

    /// The weights of `rows`, one row after another.
    pub fn values(&self, rows: Lines) -> Vec<f32> {
        let mut values = Vec::with_capacity(rows.count * self.columns);
        match self.encoding.floats() {
            Some(format) => {
                for row in self.codes(rows).chunks(rows.step * self.code_bytes()) {
                    match format {
                        // Nearly all that is converted, and in this form a loop of vector instructions.
                        Format::BF16 => {
                            let widen = |bytes: &[u8; 2]| f32::from_bits(u32::from(u16::from_le_bytes(*bytes)) << 16);
                            values.extend(row.as_chunks().0[..self.columns].iter().map(widen));
                        }
                        _ => values.extend((0..self.columns).map(|column| float_at(format, row, column))),
                    }
                }
            }
            None => self.dequantize(rows, |more| values.extend(more)),
        }
        values
    }

    /// Passes the weights of `rows` to `receive`, a tile at a time.
    fn dequantize(&self, rows: Lines, mut receive: impl FnMut(&[f32])) {
        let mut kernels = Kernels::new(InstructionSet::best(), 1).expect("a pool of one starts no thread");
        let shape = Shape { format: self.encoding.format(self.columns), rows: TILE_ROWS, columns: self.columns };
        let (mut tiles, mut values) = (vec![0; shape.bytes()], vec![0.0; TILE_ROWS * self.columns]);
        let lanes: [u32; TILE_ROWS] = std::array::from_fn(|lane| lane as u32);
        for first in (0..rows.count).step_by(TILE_ROWS) {
            let rows = rows.cut(first..rows.count.min(first + TILE_ROWS));
            let values = &mut values[..rows.count * self.columns];
            self.tile(rows, shape.format, &mut tiles);
            kernels.gather_rows(Matrix::new(shape, &tiles), &lanes[..rows.count], 1.0, values);
            receive(values);
        }
    }

    /// The size of a row of the first plane.
    fn code_bytes(&self) -> usize {
        self.encoding.row_bytes(self.columns)[0]
    }

    /// The first plane, from the first of `rows` to the end of the last.
    fn codes(&self, rows: Lines) -> &[u8] {
        &self.planes[0][(rows.first - self.first_row) * self.code_bytes()..][..rows.span().len() * self.code_bytes()]
    }
}

#[inline(always)]
fn float_at(format: Format, floats: &[u8], index: usize) -> f32 {
    match format {
        Format::F16 => f16::from_le_bytes(floats.as_chunks().0[index]).into(),
        Format::BF16 => bf16::from_le_bytes(floats.as_chunks().0[index]).into(),
        _ => f32::from_le_bytes(floats.as_chunks().0[index]),
    }
}

/// Makes each of `columns`, in `rows` that are `stride` bytes apart, a lane of `tiles`. A weight has `BYTES` bytes.
fn transpose<'t, const BYTES: usize>(
    rows: &[u8],
    stride: usize,
    columns: Lines,
    tiles: impl Iterator<Item = &'t mut [u8]>,
) {
    let per_word = 4 / BYTES;
    for (first, tile) in (0..).step_by(TILE_ROWS).zip(tiles) {
        let lanes = columns.count.saturating_sub(first).min(TILE_ROWS);
        if lanes < TILE_ROWS {
            tile.fill(0);
        }
        let tile = tile.as_chunks_mut::<BYTES>().0;
        for (index, row) in rows.chunks(stride).enumerate() {
            let (row, words) = (row.as_chunks::<BYTES>().0, &mut tile[index / per_word * per_word * TILE_ROWS..]);
            for lane in 0..lanes {
                words[lane * per_word + index % per_word] = row[columns.at(first + lane)];
            }
        }
    }
}
