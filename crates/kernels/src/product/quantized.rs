//! Products of quantised weights and 8-bit inputs.
//!
//! An output is the sum, in column order, of each group's `offset * sum of inputs` and `scale * input scale * dot`.
//! The integer dot product is exact, so how it is computed cannot change the result.

use std::marker::PhantomData;
use std::ops::Range;

use super::{PREFETCH_BYTES, Panel, Strip};
use crate::activations::CodeRun;
use crate::isa::{Floats, Isa, LANES, Words, kernel, prefetch, unroll};
use crate::unpack::{Block, Codes, Sink, Unpack};

const VECTOR_BYTES: usize = 4 * LANES;

/// Runs in a panel. Each has eight vectors of codes, and a vector of scales and one of offsets for each group.
const PANEL_RUNS: usize = size_of::<Panel>() / (12 * VECTOR_BYTES);

pub(super) fn multiply<I: Isa, F: Unpack>(isa: I, strip: &mut Strip, panel: &mut Panel) {
    // The reference takes one path only, which halves its code.
    if const { I::PASS_ROWS > 1 } {
        match strip.rows.len() {
            1 => return multiply_directly::<I, F, 1>(isa, strip),
            2 => return multiply_directly::<I, F, 2>(isa, strip),
            3 => return multiply_directly::<I, F, 3>(isa, strip),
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

/// Unpacks straight into the dot products, a block of each tile in turn.
fn multiply_directly<I: Isa, F: Unpack, const ROWS: usize>(isa: I, strip: &mut Strip) {
    kernel!(isa, {
        let (block_bytes, tiles) = (F::BYTES * LANES, strip.tiles);
        let blocks = tiles[0].len() / block_bytes;
        let mut dots = Dots::<I, F::Codes, _, ROWS>::new(isa, strip, 0, 0..blocks * F::RUNS, Ahead::<F>::of(&[]));
        let mut totals = [dots.totals; 2];
        for step in 0..2 * blocks {
            let (block, half) = (step / 2, step % 2);
            let bytes = &tiles[half][block * block_bytes..][..block_bytes];
            (dots.run, dots.ahead, dots.totals) = (block * F::RUNS, Ahead::of(bytes), totals[half]);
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
struct PanelPass<'a> {
    half: usize,
    first_run: usize,
    panel: &'a [u8],
    /// The blocks that it was unpacked from.
    source: &'a [u8],
}

#[inline(never)]
fn multiply_panel<I: Isa, C: Codes>(isa: I, strip: &mut Strip, pass: &PanelPass) {
    let (runs, rows) = (pass.panel.len() / (Unpacked::<C>::BYTES * LANES), strip.rows.len());
    // Signed codes need no narrow sums, which leaves registers for one more row.
    let most = strip.pass_rows + usize::from(I::NARROW_DOT && C::SIGNED);
    // The next panel's blocks follow this one's, and arrive from memory while this one is multiplied.
    let step = pass.source.len().div_ceil(Spread::PER_RUN * runs * rows.div_ceil(most));
    let (mut ahead, mut first) = (Spread { next: pass.source.as_ptr_range().end, step }, 0);
    while first < rows {
        first += match (rows - first).min(most) {
            8.. if const { I::PASS_ROWS >= 8 } => pass_over::<I, C, 8>(isa, strip, pass, first, &mut ahead),
            4.. => pass_over::<I, C, 4>(isa, strip, pass, first, &mut ahead),
            3.. if rows - first != 4 => pass_over::<I, C, 3>(isa, strip, pass, first, &mut ahead),
            2.. => pass_over::<I, C, 2>(isa, strip, pass, first, &mut ahead),
            _ => pass_over::<I, C, 1>(isa, strip, pass, first, &mut ahead),
        };
    }
}

/// Continues the sums of `ROWS` input rows, from the row `first` on, and returns `ROWS`.
fn pass_over<I: Isa, C: Codes, const ROWS: usize>(
    isa: I,
    strip: &mut Strip,
    pass: &PanelPass,
    first: usize,
    ahead: &mut Spread,
) -> usize {
    kernel!(isa, {
        let runs = pass.panel.chunks_exact(Unpacked::<C>::BYTES * LANES);
        let mut dots =
            Dots::<I, C, _, ROWS>::new(isa, strip, first, pass.first_run..pass.first_run + runs.len(), *ahead);
        if pass.first_run > 0 {
            for row in 0..ROWS {
                dots.totals[row] = Floats::load(isa, strip.result(first + row, pass.half));
            }
        }
        for bytes in runs {
            Unpacked::<C>::unpack(Block { isa, bytes }, &mut dots);
        }
        for row in 0..ROWS {
            dots.totals[row].store(strip.result(first + row, pass.half));
        }
        *ahead = dots.ahead;
    });
    ROWS
}

/// Requests weights from memory, a little after each run.
trait Prefetch {
    fn next_run(&mut self);
}

/// Keeps just ahead of the blocks being unpacked.
struct Ahead<F>(*const u8, PhantomData<F>);

impl<F: Unpack> Ahead<F> {
    #[inline(always)]
    fn of(blocks: &[u8]) -> Self {
        // The fields of a large block are not read in order, so all of it must be there at its start.
        let lead = if F::RUNS > 1 { F::BYTES * LANES } else { PREFETCH_BYTES };
        Self(blocks.as_ptr().wrapping_add(lead), PhantomData)
    }
}

impl<F: Unpack> Prefetch for Ahead<F> {
    #[inline(always)]
    fn next_run(&mut self) {
        let run_bytes = F::BYTES * LANES / F::RUNS;
        for line in 0..run_bytes.div_ceil(64) {
            prefetch(self.0.wrapping_add(64 * line));
        }
        self.0 = self.0.wrapping_add(run_bytes);
    }
}

/// Spreads the requests for a range over many runs.
#[derive(Clone, Copy)]
struct Spread {
    next: *const u8,
    step: usize,
}

impl Spread {
    const PER_RUN: usize = 3;
}

impl Prefetch for Spread {
    #[inline(always)]
    fn next_run(&mut self) {
        for _ in 0..Self::PER_RUN {
            prefetch(self.next);
            self.next = self.next.wrapping_add(self.step);
        }
    }
}

/// The running dot products of a tile with `ROWS` input rows.
struct Dots<'a, I: Isa, C, P, const ROWS: usize> {
    isa: I,
    inputs: [&'a [CodeRun]; ROWS],
    run: usize,
    ahead: P,
    narrow: [Words<I>; ROWS],
    wide: [Words<I>; ROWS],
    totals: [Floats<I>; ROWS],
    codes: PhantomData<C>,
}

impl<'a, I: Isa, C: Codes, P, const ROWS: usize> Dots<'a, I, C, P, ROWS> {
    /// Quads that `dot` can add up before it must be widened.
    const NARROW_QUADS: usize = {
        let group_quads = 8 / C::GROUPS;
        let safe_quads = i16::MAX as usize / (2 * 127 * C::LARGEST);
        if I::NARROW_DOT && !C::SIGNED && safe_quads < group_quads { safe_quads } else { group_quads }
    };

    /// For `runs` of the strip's rows from `first` on.
    #[inline(always)]
    fn new(isa: I, strip: &Strip<'a>, first: usize, runs: Range<usize>, ahead: P) -> Self {
        let (mut inputs, zero) = ([&[][..]; ROWS], Words::splat(isa, 0));
        for row in 0..ROWS {
            inputs[row] = &strip.input.codes(strip.rows[first + row])[runs.clone()];
        }
        let totals = [zero.as_floats(); ROWS];
        Self { isa, inputs, run: 0, ahead, narrow: [zero; ROWS], wide: [zero; ROWS], totals, codes: PhantomData }
    }

    #[inline(always)]
    fn input(&self, row: usize) -> &'a CodeRun {
        // SAFETY: `new` cut each input to the number of runs in the weights, and an unpacker ends each run once.
        unsafe { self.inputs[row].get_unchecked(self.run) }
    }
}

impl<I: Isa, C: Codes, P: Prefetch, const ROWS: usize> Sink<I> for Dots<'_, I, C, P, ROWS> {
    #[inline(always)]
    fn codes(&mut self, quad: usize, codes: Words<I>) {
        for row in 0..ROWS {
            let inputs = Words::splat(self.isa, self.input(row).quads[quad]);
            if C::SIGNED {
                self.wide[row] = self.wide[row].dot_signed(codes, inputs).pinned();
                continue;
            }
            self.narrow[row] = self.narrow[row].dot(codes, inputs).pinned();
        }
        if !C::SIGNED && (quad + 1).is_multiple_of(Self::NARROW_QUADS) {
            for row in 0..ROWS {
                self.wide[row] = (self.wide[row] + self.narrow[row].widen()).pinned();
                self.narrow[row] = Words::splat(self.isa, 0);
            }
        }
    }

    #[inline(always)]
    fn offset(&mut self, group: usize, offset: Floats<I>) {
        for row in 0..if C::OFFSETS { ROWS } else { 0 } {
            let input = self.input(row);
            let sum = if C::GROUPS == 1 { input.sum } else { input.half_sums[group] };
            self.totals[row] = offset.scale_add(sum, self.totals[row]).pinned();
        }
    }

    #[inline(always)]
    fn end(&mut self, group: usize, scale: Floats<I>) {
        let mut dots = [scale; ROWS];
        for row in 0..ROWS {
            dots[row] = self.wide[row].convert().pinned();
            self.wide[row] = Words::splat(self.isa, 0);
        }
        for row in 0..ROWS {
            let input = self.input(row);
            if C::SIGNED && I::SIGNED_BIAS != 0.0 {
                dots[row] = Floats::splat(self.isa, -I::SIGNED_BIAS).scale_add(input.code_sum, dots[row]);
            }
            self.totals[row] = dots[row].mul_add(scale * input.scale, self.totals[row]).pinned();
        }
        if group + 1 == C::GROUPS {
            self.run += 1;
            self.ahead.next_run();
        }
    }
}

/// The format of a [`Panel`].
struct Unpacked<C>(PhantomData<C>);

impl<C: Codes> Unpack for Unpacked<C> {
    type Codes = C;
    const RUNS: usize = 1;
    const BYTES: usize = 4 * (8 + 2 * C::GROUPS);

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, sink: &mut impl Sink<I>) {
        unroll!(quad in 0..8 {
            let (group, place) = (quad * C::GROUPS / 8, quad % (8 / C::GROUPS));
            sink.codes(quad, block.word(quad));
            // Among the integer products, whose units it does not compete for.
            if place == 2 {
                sink.offset(group, block.word(9 + 2 * group).as_floats());
            }
            if place + 1 == 8 / C::GROUPS {
                sink.end(group, block.word(8 + 2 * group).as_floats());
            }
        });
    }
}

/// Cuts `tile` into the blocks of each panel, with their first run.
pub(super) fn panel_sources<F: Unpack>(tile: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    (0..).step_by(PANEL_RUNS).zip(tile.chunks(PANEL_RUNS / F::RUNS * F::BYTES * LANES))
}

pub(super) fn unpack_panel<'a, I: Isa, F: Unpack>(isa: I, blocks: &[u8], panel: &'a mut Panel) -> &'a [u8] {
    let panel = &mut panel[..blocks.len() / F::BYTES * F::RUNS * Unpacked::<F::Codes>::BYTES];
    let mut writer = PanelWriter::<F::Codes> { rest: panel, codes: PhantomData };
    kernel!(isa, {
        for bytes in blocks.chunks_exact(F::BYTES * LANES) {
            F::unpack(Block { isa, bytes }, &mut writer);
        }
    });
    panel
}

struct PanelWriter<'a, C> {
    rest: &'a mut [u8],
    codes: PhantomData<C>,
}

impl<C: Codes> PanelWriter<'_, C> {
    const RUN_BYTES: usize = Unpacked::<C>::BYTES * LANES;

    #[inline(always)]
    fn vector(&mut self, index: usize) -> &mut [u8] {
        &mut self.rest[..Self::RUN_BYTES][index * VECTOR_BYTES..]
    }
}

impl<I: Isa, C: Codes> Sink<I> for PanelWriter<'_, C> {
    #[inline(always)]
    fn codes(&mut self, quad: usize, codes: Words<I>) {
        codes.store(self.vector(quad));
    }

    #[inline(always)]
    fn offset(&mut self, group: usize, offset: Floats<I>) {
        offset.as_words().store(self.vector(9 + 2 * group));
    }

    #[inline(always)]
    fn end(&mut self, group: usize, scale: Floats<I>) {
        scale.as_words().store(self.vector(8 + 2 * group));
        if group + 1 == C::GROUPS {
            self.rest = &mut std::mem::take(&mut self.rest)[Self::RUN_BYTES..];
        }
    }
}
