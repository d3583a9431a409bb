//! Products of quantised weights and 8-bit inputs: which rows pass over which weights, and when.

use std::ops::Range;

use super::dots::Dots;
use super::panel::{Unpacked, panel_sources, unpack_panel};
use super::prefetch::{Ahead, Prefetch, Spread};
use super::{Panel, Strip};
use crate::isa::{Floats, Isa, LANES, kernel};
use crate::unpack::{Block, Codes, Unpack};

pub(super) fn multiply<I: Isa, F: Unpack>(isa: I, strip: &mut Strip, panel: &mut Panel) {
    // The reference takes one path only, which halves its code.
    if const { I::PASS_ROWS > 1 } {
        match strip.rows.len() {
            1 => return multiply_directly::<I, F, 1>(isa, strip),
            2 => return multiply_directly::<I, F, 2>(isa, strip),
            3 => return multiply_directly::<I, F, 3>(isa, strip),
            4 => return multiply_directly::<I, F, 4>(isa, strip),
            _ => {}
        }
    }
    // More rows share the work of unpacking.
    for (half, tile) in strip.tiles.into_iter().enumerate() {
        for (first_run, source) in panel_sources::<F>(tile) {
            let panel = unpack_panel::<I, F>(isa, source, panel);
            multiply_panel::<I, F::Codes>(isa, strip, &PanelPass { half, first_run, panel, source });
        }
    }
}

/// Unpacks straight into the dot products, a block of each tile in turn unless they are one stream.
fn multiply_directly<I: Isa, F: Unpack, const ROWS: usize>(isa: I, strip: &mut Strip) {
    kernel!(isa, {
        let (block_bytes, tiles) = (F::BYTES * LANES, strip.tiles);
        let blocks = tiles[0].len() / block_bytes;
        let mut dots = Dots::<I, F::Codes, _, ROWS>::new(isa, strip, 0, 0..blocks * F::RUNS, Ahead::<F>::of::<I>(&[]));
        let (mut totals, one_stream) = ([dots.totals; 2], I::ONE_STREAM && F::RUNS == 1);
        for step in 0..2 * blocks {
            let half = if one_stream { usize::from(step >= blocks) } else { step % 2 };
            let block = if one_stream { step - half * blocks } else { step / 2 };
            let bytes = &tiles[half][block * block_bytes..][..block_bytes];
            (dots.run, dots.ahead, dots.totals) = (block * F::RUNS, Ahead::of::<I>(bytes), totals[half]);
            F::unpack(Block { isa, bytes }, &mut dots);
            totals[half] = dots.totals;
        }
        for row in 0..ROWS {
            for half in 0..2 {
                totals[half][row].store(strip.result(row, half));
            }
        }
    })
}

/// A panel, and where it belongs in a strip.
#[derive(Clone, Copy)]
struct PanelPass<'a> {
    half: usize,
    first_run: usize,
    panel: &'a [u8],
    /// The blocks that it was unpacked from.
    source: &'a [u8],
}

#[inline(never)]
fn multiply_panel<I: Isa, C: Codes>(isa: I, strip: &mut Strip, pass: &PanelPass) {
    let (runs, rows) = (Unpacked::<C>::runs(pass.panel), strip.rows.len());
    // The next panel's blocks follow this one's, and arrive from memory while this one is multiplied.
    let (ahead, mut first) = (&mut Spread::<3>::after(pass.source, runs * rows.div_ceil(strip.pass_rows)), 0);
    while first < rows {
        let left = rows - first;
        first += match left.min(strip.pass_rows) {
            // A lone pass has to request every line of a run, which for 8-bit codes is nine.
            8.. if const { I::ROOMY } && rows < 16 => {
                pass_over::<I, C, 8>(isa, strip, pass, first..rows, &mut Spread::<9>::after(pass.source, runs))
            }
            8.. if const { I::ROOMY } => pass_over::<I, C, 8>(isa, strip, pass, first..rows, ahead),
            4.. => pass_over::<I, C, 4>(isa, strip, pass, first..rows, ahead),
            // Two and two are quicker than three and one.
            3.. if left != 4 => {
                pass_over::<I, C, 3>(isa, strip, pass, first..rows - usize::from(left % 3 == 1) * 4, ahead)
            }
            2.. => pass_over::<I, C, 2>(isa, strip, pass, first..rows, ahead),
            _ => pass_over::<I, C, 1>(isa, strip, pass, first..rows, ahead),
        };
    }
}

/// Continues the sums of `rows`, `ROWS` at a time, and returns how many that covered.
fn pass_over<I: Isa, C: Codes, const ROWS: usize>(
    isa: I,
    strip: &mut Strip,
    pass: &PanelPass,
    rows: Range<usize>,
    ahead: &mut (impl Prefetch + Copy),
) -> usize {
    let passes = rows.len() / ROWS;
    kernel!(isa, {
        let (mut strip, PanelPass { half, first_run, panel, .. }) = (*strip, *pass);
        let runs = first_run..first_run + Unpacked::<C>::runs(panel);
        for pass in 0..passes {
            let first = rows.start + pass * ROWS;
            let mut dots = Dots::<I, C, _, ROWS>::new(isa, &strip, first, runs.clone(), *ahead);
            if first_run > 0 {
                for row in 0..ROWS {
                    dots.totals[row] = Floats::load(isa, strip.result(first + row, half));
                }
            }
            for bytes in panel.chunks_exact(Unpacked::<C>::BYTES * LANES) {
                Unpacked::<C>::unpack(Block { isa, bytes }, &mut dots);
            }
            for row in 0..ROWS {
                dots.totals[row].store(strip.result(first + row, half));
            }
            *ahead = dots.ahead;
        }
    });
    passes * ROWS
}
