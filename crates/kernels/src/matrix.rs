//! Weight matrices as the kernels want them in memory.
//!
//! A *tile* is 16 rows with their 32-bit words interleaved, so that one vector load brings the same word of each row.
//! Every lane then works on its own row, with no sums across lanes, and unless it is expanded, a tile is as large as the
//! rows were in the file. Each block of a tile holds the rows' whole words first, then the one or two bytes per row that are left.

use std::borrow::Cow;

use wide::{f32x4, u32x4};

use crate::isa::prefetch;
use crate::unpack::expand;
use crate::{Format, InstructionSet};

/// Rows interleaved in one tile.
pub const TILE_ROWS: usize = crate::isa::LANES;

/// Columns that share an input scale, and rows computed together. Every matrix has a whole number of runs of columns.
pub const RUN: usize = 32;

/// A matrix's format and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub format: Format,
    pub rows: usize,
    pub columns: usize,
}

impl Shape {
    /// The size of a row in memory.
    pub fn row_bytes(self) -> usize {
        self.format.row_bytes(self.columns)
    }

    pub fn tile_bytes(self) -> usize {
        TILE_ROWS * self.row_bytes()
    }

    /// The rows in memory, where rows of zeros fill the last run; also the width of a product.
    pub fn padded_rows(self) -> usize {
        self.rows.next_multiple_of(RUN)
    }

    /// The size in memory.
    pub fn bytes(self) -> usize {
        self.padded_rows() * self.row_bytes()
    }

    /// Rearranges consecutive `rows` of floats or GGUF's blocks into `tiles`, filling tiles beyond them with zeros.
    pub fn tile(self, rows: &[u8], tiles: &mut [u8]) {
        self.tile_spaced(rows, self.format.stored().row_bytes(self.columns), tiles);
    }

    /// The same for rows that start `stride` bytes apart.
    pub(crate) fn tile_spaced(self, rows: &[u8], stride: usize, tiles: &mut [u8]) {
        let stored = self.format.stored();
        let block_columns = stored.block_weights().max(RUN);
        let (source_bytes, target_bytes) = (stored.row_bytes(block_columns), self.format.row_bytes(block_columns));
        let mut unexpanded = [0; TILE_ROWS * Format::IQ3_S.block_bytes()];
        for_each_tile(self, rows, [stored.row_bytes(self.columns), stride], tiles, |_, rows, tile| {
            for (index, block) in tile.chunks_exact_mut(TILE_ROWS * target_bytes).enumerate() {
                prefetch_next_tile(rows, index, source_bytes);
                let source = &rows[index * source_bytes..];
                if stored == self.format {
                    tile_block(stored, source, stride, block);
                } else {
                    tile_block(stored, source, stride, &mut unexpanded[..TILE_ROWS * source_bytes]);
                    expand(InstructionSet::best(), stored, &unexpanded, block);
                }
            }
        });
    }
}

/// Calls `fill` with the first row, the 16 rows and the memory of each tile that `rows` reach, and zeroes the others.
/// Rows of `row_bytes` start `stride` apart, and zeros stand in for those after the last.
pub(crate) fn for_each_tile(
    shape: Shape,
    rows: &[u8],
    [row_bytes, stride]: [usize; 2],
    tiles: &mut [u8],
    mut fill: impl FnMut(usize, &[u8], &mut [u8]),
) {
    let (tiles, padding) = tiles.split_at_mut(rows.len().div_ceil(TILE_ROWS * stride) * shape.tile_bytes());
    padding.fill(0);
    let whole = (TILE_ROWS - 1) * stride + row_bytes;
    let sources = rows.chunks(TILE_ROWS * stride);
    for (index, (rows, tile)) in sources.zip(tiles.chunks_exact_mut(shape.tile_bytes())).enumerate() {
        let mut rows = Cow::from(rows);
        if rows.len() < whole {
            rows.to_mut().resize(whole, 0);
        }
        fill(index * TILE_ROWS, &rows, tile);
    }
}

/// Requests the share of the rows after `rows` that falls to block `index`: the processor does not foresee reads of
/// 16 rows in turn.
#[inline(always)]
pub(crate) fn prefetch_next_tile(rows: &[u8], index: usize, block_bytes: usize) {
    let start = rows.as_ptr_range().end.wrapping_add(index * TILE_ROWS * block_bytes);
    (0..TILE_ROWS * block_bytes).step_by(64).for_each(|line| prefetch(start.wrapping_add(line)));
}

/// Fills `block` from the block at the start of each of the `rows`.
fn tile_block(format: Format, rows: &[u8], stride: usize, block: &mut [u8]) {
    let (word_bytes, spare_bytes) = (block.len() / TILE_ROWS / 4 * 4, block.len() / TILE_ROWS % 4);
    let spare_is_last = matches!(format, Format::Q3_K | Format::Q6_K);
    let (words_at, spare_at) = if spare_is_last { (0, word_bytes) } else { (spare_bytes, 0) };
    let (words, spare) = block.split_at_mut(TILE_ROWS * word_bytes);
    interleave(&rows[words_at..], stride, words, |words| words);
    for row in 0..TILE_ROWS {
        let from = &rows[row * stride + spare_at..];
        match spare_bytes {
            1 => spare[row] = from[0],
            2 => spare[2 * row..][..2].copy_from_slice(&from[..2]),
            _ => break,
        }
    }
}

/// Fills `to` with word 0 of each row, then word 1 of each row, and so on. There are at least four words a row,
/// and each four pass through `convert`.
#[inline(always)]
pub(crate) fn interleave(rows: &[u8], stride: usize, to: &mut [u8], convert: impl Fn(u32x4) -> u32x4) {
    let vectors = to.as_chunks_mut::<{ 4 * TILE_ROWS }>().0;
    let words = vectors.len();
    assert!(words >= 4 && rows.len() >= (TILE_ROWS - 1) * stride + 4 * words);
    for word in (0..words).step_by(4) {
        // The last squares may overlap those before them.
        let word = word.min(words - 4);
        let vectors = &mut vectors[word..][..4];
        for first in (0..TILE_ROWS).step_by(4) {
            // SAFETY: the assertion covers every word of every row.
            let load =
                |row: usize| unsafe { rows.as_ptr().add(row * stride + 4 * word).cast::<u32x4>().read_unaligned() };
            let load = |row: usize| bytemuck::cast(convert(load(row)));
            let square = f32x4::transpose([load(first), load(first + 1), load(first + 2), load(first + 3)]);
            for column in 0..4 {
                vectors[column][4 * first..][..16].copy_from_slice(bytemuck::bytes_of(&square[column]));
            }
        }
    }
}

/// Tiled weights.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    shape: Shape,
    tiles: &'a [u8],
}

impl<'a> Matrix<'a> {
    /// The matrix at the start of `bytes`, which [`Shape::tile`] wrote.
    pub fn new(shape: Shape, bytes: &'a [u8]) -> Self {
        assert!(shape.columns.is_multiple_of(shape.format.block_weights().max(RUN)));
        Self { shape, tiles: &bytes[..shape.bytes()] }
    }

    pub fn shape(self) -> Shape {
        self.shape
    }

    pub(crate) fn tile(self, index: usize) -> &'a [u8] {
        &self.tiles[index * self.shape.tile_bytes()..][..self.shape.tile_bytes()]
    }
}
