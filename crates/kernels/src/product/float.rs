//! Products of float weights and inputs. An output is one chain of fused multiply-adds in column order.

use super::{PREFETCH_BYTES, Panel, Strip};
use crate::isa::{Floats, Isa, LANES, kernel, prefetch};
use crate::unpack::{Block, F32, UnpackFloats};

/// Pairs of columns in a panel, over all of its tiles.
const PANEL_PAIRS: usize = 128;

pub(super) fn multiply<I: Isa, F: UnpackFloats>(isa: I, strip: &mut Strip, panel: &mut Panel) {
    // Enough chains must run side by side to hide their latency: both tiles for few rows, one for many
    // unless the registers have room.
    let tiles = strip.tiles;
    let whole = |half: usize| Columns { weights: [tiles[half]], first_half: half, first_pair: 0, ahead: None };
    let both = Columns { weights: tiles, first_half: 0, first_pair: 0, ahead: None };
    match strip.rows.len() {
        1 => _ = both.pass::<I, F, 1>(isa, strip, 0),
        2 => _ = both.pass::<I, F, 2>(isa, strip, 0),
        3 if const { I::ROOMY } => _ = both.pass::<I, F, 3>(isa, strip, 0),
        4 if const { I::ROOMY } => _ = both.pass::<I, F, 4>(isa, strip, 0),
        3 => (0..2).for_each(|half| _ = whole(half).pass::<I, F, 3>(isa, strip, 0)),
        4 => (0..2).for_each(|half| _ = whole(half).pass::<I, F, 4>(isa, strip, 0)),
        // More rows share the work of unpacking.
        _ if const { I::ROOMY } => multiply_unpacked::<I, F, 2>(isa, strip, both, panel),
        _ => (0..2).for_each(|half| multiply_unpacked::<I, F, 1>(isa, strip, whole(half), panel)),
    }
}

fn multiply_unpacked<I: Isa, F: UnpackFloats, const TILES: usize>(
    isa: I,
    strip: &mut Strip,
    whole: Columns<TILES>,
    panel: &mut Panel,
) {
    let (pairs, per_panel) = (whole.weights[0].len() / pair_bytes::<F>(), PANEL_PAIRS / TILES);
    for first_pair in (0..pairs).step_by(per_panel) {
        let bytes = first_pair * pair_bytes::<F>()..pairs.min(first_pair + per_panel) * pair_bytes::<F>();
        let (sources, mut parts) =
            (whole.weights.map(|tile| &tile[bytes.clone()]), panel.chunks_mut(per_panel * pair_bytes::<F32>()));
        let weights = sources.map(|source| unpack_panel::<I, F>(isa, source, parts.next().expect("one for each tile")));
        multiply_panel(isa, strip, Columns { weights, first_pair, ..whole }, sources);
    }
}

const fn pair_bytes<F: UnpackFloats>() -> usize {
    F::BYTES * LANES / F::PAIRS
}

/// Converts pairs of columns to `F32`.
fn unpack_panel<'a, I: Isa, F: UnpackFloats>(isa: I, pairs: &[u8], panel: &'a mut [u8]) -> &'a [u8] {
    let panel = &mut panel[..pairs.len() / pair_bytes::<F>() * pair_bytes::<F32>()];
    let unpacked = panel.chunks_exact_mut(F::PAIRS * pair_bytes::<F32>());
    kernel!(isa, {
        for (bytes, unpacked) in pairs.chunks_exact(F::BYTES * LANES).zip(unpacked) {
            for (pair, unpacked) in unpacked.chunks_exact_mut(pair_bytes::<F32>()).enumerate() {
                let [first, second] = F::unpack(Block { isa, bytes }, pair);
                first.as_words().store(unpacked);
                second.as_words().store(&mut unpacked[4 * LANES..]);
            }
        }
    });
    panel
}

#[inline(never)]
fn multiply_panel<I: Isa, const TILES: usize>(
    isa: I,
    strip: &mut Strip,
    mut panel: Columns<TILES>,
    sources: [&[u8]; TILES],
) {
    let (rows, pairs, most) =
        (strip.rows.len(), panel.weights[0].len() / pair_bytes::<F32>(), if I::ROOMY { 8 } else { 6 });
    // The next panel's weights follow this one's, and arrive from memory while this one is multiplied.
    let (mut next, step, mut first) =
        (sources.map(|source| source.as_ptr_range().end), sources[0].len().div_ceil(pairs * rows.div_ceil(most)), 0);
    while first < rows {
        panel.ahead = Some((next, step));
        next = next.map(|next| next.wrapping_add(pairs * step));
        first += match rows - first {
            8 | 11.. if const { I::ROOMY } => panel.pass::<I, F32, 8>(isa, strip, first),
            6 | 9.. => panel.pass::<I, F32, 6>(isa, strip, first),
            5 => panel.pass::<I, F32, 5>(isa, strip, first),
            4.. => panel.pass::<I, F32, 4>(isa, strip, first),
            3 => panel.pass::<I, F32, 3>(isa, strip, first),
            _ => panel.pass::<I, F32, 1>(isa, strip, first),
        };
    }
}

/// Some columns of `TILES` tiles of a strip.
#[derive(Clone, Copy)]
struct Columns<'a, const TILES: usize> {
    weights: [&'a [u8]; TILES],
    first_half: usize,
    first_pair: usize,
    /// What to request from memory, and how far to go on for each pair, if not the weights themselves.
    ahead: Option<([*const u8; TILES], usize)>,
}

impl<const TILES: usize> Columns<'_, TILES> {
    /// Continues the chains of `ROWS` input rows, from the row `first` on, and returns `ROWS`.
    fn pass<I: Isa, F: UnpackFloats, const ROWS: usize>(self, isa: I, strip: &mut Strip, first: usize) -> usize {
        kernel!(isa, {
            let pairs = self.weights[0].len() / pair_bytes::<F>();
            let (mut inputs, mut totals) = ([&[][..]; ROWS], [[Floats::splat(isa, 0.0); TILES]; ROWS]);
            for row in 0..ROWS {
                let input: &[[f32; 2]] = bytemuck::cast_slice(strip.input.floats(strip.rows[first + row]));
                inputs[row] = &input[self.first_pair..][..pairs];
                for tile in 0..TILES {
                    if self.first_pair > 0 {
                        totals[row][tile] = Floats::load(isa, strip.result(first + row, self.first_half + tile));
                    }
                }
            }
            assert!(self.weights.iter().all(|tile| tile.len() == pairs.div_ceil(F::PAIRS) * F::BYTES * LANES));
            let own = self.weights.map(|tile| tile.as_ptr().wrapping_add(PREFETCH_BYTES));
            let (mut ahead, step) = self.ahead.unwrap_or((own, pair_bytes::<F>()));
            for pair in 0..pairs {
                for tile in 0..TILES {
                    prefetch(ahead[tile]);
                    // A pair of `F32` columns is two lines, and few rows leave no time to wait for the second.
                    if const { pair_bytes::<F>() > 64 && ROWS <= 4 } {
                        prefetch(ahead[tile].wrapping_add(64));
                    }
                    ahead[tile] = ahead[tile].wrapping_add(step);
                    let start = pair / F::PAIRS * F::BYTES * LANES;
                    // SAFETY: the tile's length was asserted above.
                    let bytes = unsafe { self.weights[tile].get_unchecked(start..start + F::BYTES * LANES) };
                    let weights = F::unpack(Block { isa, bytes }, pair % F::PAIRS);
                    for column in 0..2 {
                        for row in 0..ROWS {
                            // SAFETY: each input was cut to `pairs` above.
                            let input = unsafe { inputs[row].get_unchecked(pair)[column] };
                            totals[row][tile] = weights[column].scale_add(input, totals[row][tile]);
                        }
                    }
                }
            }
            for row in 0..ROWS {
                for tile in 0..TILES {
                    totals[row][tile].store(strip.result(first + row, self.first_half + tile));
                }
            }
        });
        ROWS
    }
}
