//! Products of float weights and inputs. An output is one chain of fused multiply-adds in column order.

use std::ops::Range;

use super::quantized::Panel;
use super::{PREFETCH_BYTES, Strip};
use crate::activations::FloatRun;
use crate::isa::{Floats, Isa, LANES, kernel, prefetch};
use crate::unpack::{Block, UnpackFloats};

pub(super) fn multiply<I: Isa, F: UnpackFloats>(isa: I, strip: Strip, _: &mut Panel, out: &mut [FloatRun]) {
    let rows = out.len();
    // Enough chains must run side by side to hide their latency: both tiles for few rows, one for many.
    for first in (0..rows).step_by(6) {
        match rows - first {
            1 => chains::<I, F, 2, 1>(isa, strip, first..rows, out),
            2 => chains::<I, F, 2, 2>(isa, strip, first..rows, out),
            3 => chains::<I, F, 1, 3>(isa, strip, first..rows, out),
            4 => chains::<I, F, 1, 4>(isa, strip, first..rows, out),
            5 => chains::<I, F, 1, 5>(isa, strip, first..rows, out),
            _ => chains::<I, F, 1, 6>(isa, strip, first..first + 6, out),
        }
    }
}

/// Multiplies the strip by `ROWS` input rows, `TILES` tiles at a time.
fn chains<I: Isa, F: UnpackFloats, const TILES: usize, const ROWS: usize>(
    isa: I,
    strip: Strip,
    rows: Range<usize>,
    out: &mut [FloatRun],
) {
    let inputs: [&[[f32; 2]]; ROWS] =
        std::array::from_fn(|row| bytemuck::cast_slice(strip.input.floats(strip.rows[rows.start + row])));
    let out = &mut out[rows];
    kernel!(isa, {
        let (block_bytes, pairs) = (2 * F::BYTES * LANES, inputs[0].len());
        assert!(strip.tiles.iter().all(|tile| tile.len() == pairs * block_bytes));
        for first_tile in (0..2).step_by(TILES) {
            let mut totals = [[Floats::splat(isa, 0.0); TILES]; ROWS];
            for pair in 0..pairs {
                for tile in 0..TILES {
                    let at = pair * block_bytes;
                    // SAFETY: the tile's length was checked above.
                    let bytes = unsafe { strip.tiles[first_tile + tile].get_unchecked(at..at + block_bytes) };
                    for line in 0..block_bytes / 64 {
                        prefetch(bytes.as_ptr().wrapping_add(PREFETCH_BYTES + 64 * line));
                    }
                    let weights = F::unpack(Block { isa, bytes });
                    for column in 0..2 {
                        for row in 0..ROWS {
                            // SAFETY: all rows of an input are equally long.
                            let input = unsafe { inputs[row].get_unchecked(pair)[column] };
                            totals[row][tile] = weights[column].scale_add(input, totals[row][tile]);
                        }
                    }
                }
            }
            for row in 0..ROWS {
                for tile in 0..TILES {
                    totals[row][tile].store(&mut out[row][first_tile + tile]);
                }
            }
        }
    })
}
