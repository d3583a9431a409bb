//! Gathering separate planes of codes, scales and offsets into the blocks of a tile.

use bytemuck::cast;
use wide::{u8x16, u32x4};

use super::{Lines, StoredRows, float_at};
use crate::matrix::{for_each_tile, interleave, prefetch_next_tile};
use crate::unpack::FP8_UNIT;
use crate::{Encoding, Format, Shape, TILE_ROWS};

/// The scales and the offsets of one row.
type Companions<'a> = [&'a [u8]; 2];

impl StoredRows<'_> {
    pub(super) fn gather(&self, rows: Lines, shape: Shape, tiles: &mut [u8]) {
        let stride = rows.step * self.code_bytes();
        for_each_tile(shape, self.codes(rows), [self.code_bytes(), stride], tiles, |first, codes, tile| {
            let lanes = rows.cut(first..rows.count.min(first + TILE_ROWS));
            let mut companions = [Companions::default(); TILE_ROWS];
            for lane in 0..lanes.count {
                companions[lane] = self.companions(lanes.at(lane));
            }
            let source = Source { encoding: self.encoding, codes, stride, companions: &companions[..lanes.count] };
            source.gather(shape.format, tile);
        });
    }

    fn companions(&self, row: usize) -> Companions<'_> {
        let shared = self.encoding.rows_per_scale();
        let (index, bytes) = (row / shared - self.first_row / shared, self.encoding.row_bytes(self.columns));
        [1, 2].map(|plane| &self.planes[plane][index * bytes[plane]..][..bytes[plane]])
    }
}

/// What one tile is made from.
struct Source<'a> {
    encoding: Encoding,
    codes: &'a [u8],
    stride: usize,
    /// One for each row that is not padding.
    companions: &'a [Companions<'a>],
}

impl<'a> Source<'a> {
    fn gather(&self, format: Format, tile: &mut [u8]) {
        let code_bytes = self.encoding.row_bytes(format.block_weights())[0];
        for (index, block) in tile.chunks_exact_mut(TILE_ROWS * format.block_bytes()).enumerate() {
            let group = index * format.block_weights() / self.encoding.group();
            let (scales, codes) = match self.encoding {
                // As in GGUF's format, bytes that fill no word come last.
                Encoding::Mxfp4 => {
                    let (codes, exponents) = block.split_at_mut(TILE_ROWS * code_bytes);
                    (exponents, codes)
                }
                _ => block.split_at_mut(block.len() - TILE_ROWS * code_bytes),
            };
            prefetch_next_tile(self.codes, index, code_bytes);
            self.gather_codes(&self.codes[index * code_bytes..], codes);
            self.gather_scales(group, scales);
        }
    }

    #[inline(always)]
    fn gather_codes(&self, from: &[u8], to: &mut [u8]) {
        match self.encoding {
            Encoding::Affine { bits: 8, .. } => {
                interleave(from, self.stride, to, |codes| codes ^ u32x4::splat(0x8080_8080))
            }
            Encoding::Symmetric { bits: 8, .. } => interleave(from, self.stride, to, |codes| codes),
            Encoding::Fp8 { .. } => interleave(from, self.stride, to, |codes| swap_bits(codes, 0xff00, 8)),
            _ => interleave(from, self.stride, to, pair_halves),
        }
    }

    /// Fills `to` with the scale of `group` in each row, and with its offset if there is room.
    #[inline(always)]
    fn gather_scales(&self, group: usize, to: &mut [u8]) {
        let (first, second) = to.split_at_mut(to.len().min(4 * TILE_ROWS));
        let float = |format, row| float_at(format, row, group);
        match self.encoding {
            Encoding::Mxfp4 => self.fill(first, |[exponents, _]| [exponents[group]]),
            Encoding::Fp8 { scales: format, .. } => {
                self.fill(first, |[scales, _]| (float(format, scales) / FP8_UNIT).to_le_bytes());
            }
            Encoding::Affine { .. } if second.is_empty() => self.fill(first, |companions| {
                cast::<[[u8; 2]; 2], [u8; 4]>(companions.map(|halves| halves.as_chunks().0[group]))
            }),
            Encoding::Affine { scales: format, .. } => {
                self.fill(first, |[scales, _]| float(format, scales).to_le_bytes());
                self.fill(second, |[_, offsets]| float(format, offsets).to_le_bytes());
            }
            Encoding::Symmetric { bits, .. } => {
                let zero = f32::from(1u8 << (bits - 1));
                self.fill(first, |[scales, _]| float(Format::F32, scales).to_le_bytes());
                self.fill(second, |[scales, _]| (float(Format::F32, scales) * -zero).to_le_bytes());
            }
            Encoding::Blocks(_) => unreachable!("blocks hold their own scales"),
        }
    }

    #[inline(always)]
    fn fill<const BYTES: usize>(&self, to: &mut [u8], field: impl Fn(Companions<'a>) -> [u8; BYTES]) {
        for (lane, to) in to.as_chunks_mut().0.iter_mut().enumerate() {
            *to = self.companions.get(lane).map_or([0; BYTES], |&companions| field(companions));
        }
    }
}

/// Exchanges the bits of `mask` with those that are `distance` above them.
#[inline(always)]
fn swap_bits(words: u32x4, mask: u32, distance: u32) -> u32x4 {
    let differences = (words ^ (words >> distance)) & u32x4::splat(mask);
    words ^ differences ^ (differences << distance)
}

/// Reorders a run of nibbles so that byte `j` has the columns `j` and `j + 16`, as in GGUF.
#[inline(always)]
fn pair_halves(run: u32x4) -> u32x4 {
    let bytes: u8x16 = cast(run);
    let second_half = cast([cast::<_, [u64; 2]>(bytes)[1]; 2]);
    swap_bits(cast(u8x16::unpack_low(bytes, second_half)), 0x00f0_00f0, 4)
}
