//! Products of quantised weights and 8-bit inputs.
//!
//! An output is the sum, in column order, of each group's `input scale * (scale * dot + offset * sum of input codes)`.
//! The integer dot product is exact, so how it is computed cannot change the result.

use std::marker::PhantomData;

use super::{PREFETCH_BYTES, Strip};
use crate::activations::{CodeRun, FloatRun};
use crate::isa::{Floats, Isa, LANES, Words, kernel, prefetch, unroll};
use crate::unpack::{Block, Codes, Sink, Unpack};

const VECTOR_BYTES: usize = 4 * LANES;

/// Runs in a panel, which stays in the first-level cache while every input row passes over it.
const PANEL_RUNS: usize = 32;

/// Part of a tile, unpacked: for each run, eight vectors of codes and each group's scales and offsets.
pub(super) type Panel = [u8; PANEL_RUNS * 12 * VECTOR_BYTES];

pub(super) fn multiply<I: Isa, F: Unpack>(isa: I, strip: Strip, panel: &mut Panel, out: &mut [FloatRun]) {
    out.fill([[0.0; LANES]; 2]);
    for (half, tile) in strip.tiles.into_iter().enumerate() {
        let whole = Pass { weights: tile, first_run: 0, half, strip };
        match out.len() {
            1 => whole.add_to::<I, F, 1>(isa, 0, out),
            2 => whole.add_to::<I, F, 2>(isa, 0, out),
            // More rows share the work of unpacking.
            _ => for_each_panel::<I, F>(isa, tile, panel, |first_run, weights| {
                Pass { weights, first_run, ..whole }.add_panel_to::<I, F::Codes>(isa, out);
            }),
        }
    }
}

/// Some columns of one tile of a strip.
#[derive(Clone, Copy)]
struct Pass<'a> {
    weights: &'a [u8],
    first_run: usize,
    half: usize,
    strip: Strip<'a>,
}

impl Pass<'_> {
    fn add_panel_to<I: Isa, C: Codes>(&self, isa: I, out: &mut [FloatRun]) {
        for first in (0..out.len()).step_by(4) {
            match out.len() - first {
                1 => self.add_to::<I, Unpacked<C>, 1>(isa, first, out),
                2 => self.add_to::<I, Unpacked<C>, 2>(isa, first, out),
                3 => self.add_to::<I, Unpacked<C>, 3>(isa, first, out),
                _ => self.add_to::<I, Unpacked<C>, 4>(isa, first, out),
            }
        }
    }

    /// Continues the sums of `ROWS` input rows from the row `first` on.
    fn add_to<I: Isa, F: Unpack, const ROWS: usize>(&self, isa: I, first: usize, out: &mut [FloatRun]) {
        let runs = self.weights.len() / (F::BYTES * LANES) * F::RUNS;
        let inputs: [&[CodeRun]; ROWS] =
            std::array::from_fn(|row| &self.strip.input.codes(self.strip.rows[first + row])[self.first_run..][..runs]);
        let (weights, half, out) = (self.weights, self.half, &mut out[first..][..ROWS]);
        kernel!(isa, {
            let zero = Words::splat(isa, 0);
            let mut dots = Dots::<I, F, ROWS> {
                isa,
                inputs,
                run: 0,
                ahead: Ahead::of(weights),
                narrow: [zero; ROWS],
                wide: [zero; ROWS],
                totals: [zero.as_floats(); ROWS],
            };
            for row in 0..ROWS {
                dots.totals[row] = Floats::load(isa, &out[row][half]);
            }
            for bytes in weights.chunks_exact(F::BYTES * LANES) {
                F::unpack(Block { isa, bytes }, &mut dots);
            }
            for row in 0..ROWS {
                dots.totals[row].store(&mut out[row][half]);
            }
        })
    }
}

/// Requests a tile from memory ahead of the run being unpacked.
struct Ahead<F>(*const u8, PhantomData<F>);

impl<F: Unpack> Ahead<F> {
    #[inline(always)]
    fn of(weights: &[u8]) -> Self {
        Self(weights.as_ptr().wrapping_add(PREFETCH_BYTES), PhantomData)
    }

    #[inline(always)]
    fn next_run(&mut self) {
        let run_bytes = F::BYTES * LANES / F::RUNS;
        if !F::IN_CACHE {
            for line in 0..run_bytes.div_ceil(64) {
                prefetch(self.0.wrapping_add(64 * line));
            }
            self.0 = self.0.wrapping_add(run_bytes);
        }
    }
}

/// The running dot products of a tile with `ROWS` input rows.
struct Dots<'a, I: Isa, F, const ROWS: usize> {
    isa: I,
    inputs: [&'a [CodeRun]; ROWS],
    run: usize,
    ahead: Ahead<F>,
    narrow: [Words<I>; ROWS],
    wide: [Words<I>; ROWS],
    totals: [Floats<I>; ROWS],
}

impl<'a, I: Isa, F: Unpack, const ROWS: usize> Dots<'a, I, F, ROWS> {
    /// Quads that `dot` can add up before it must be widened.
    const NARROW_QUADS: usize = {
        let group_quads = 8 / F::Codes::GROUPS;
        let safe_quads = i16::MAX as usize / (2 * 127 * F::Codes::LARGEST);
        if I::NARROW_DOT && !F::Codes::SIGNED && safe_quads < group_quads { safe_quads } else { group_quads }
    };

    #[inline(always)]
    fn input(&self, row: usize) -> &'a CodeRun {
        // SAFETY: `add_to` cut each input to the number of runs in the weights, and an unpacker ends each run once.
        unsafe { self.inputs[row].get_unchecked(self.run) }
    }
}

impl<I: Isa, F: Unpack, const ROWS: usize> Sink<I> for Dots<'_, I, F, ROWS> {
    #[inline(always)]
    fn codes(&mut self, quad: usize, codes: Words<I>) {
        for row in 0..ROWS {
            let inputs = Words::splat(self.isa, self.input(row).quads[quad]);
            if F::Codes::SIGNED {
                self.wide[row] = self.wide[row].dot_signed(codes, inputs);
                continue;
            }
            self.narrow[row] = self.narrow[row].dot(codes, inputs);
            if (quad + 1).is_multiple_of(Self::NARROW_QUADS) {
                self.wide[row] = self.wide[row] + self.narrow[row].widen();
                self.narrow[row] = Words::splat(self.isa, 0);
            }
        }
    }

    #[inline(always)]
    fn scale(&mut self, group: usize, scale: Floats<I>, offset: Floats<I>) {
        for row in 0..ROWS {
            let input = self.input(row);
            let sum = if F::Codes::GROUPS == 1 { input.sum } else { input.half_sums[group] };
            let dot = self.wide[row].convert();
            let product = match F::Codes::SIGNED {
                true if I::SIGNED_BIAS == 0.0 => dot * scale,
                true => Floats::splat(self.isa, -I::SIGNED_BIAS).scale_add(sum, dot) * scale,
                false => dot.mul_add(scale, offset * sum),
            };
            self.totals[row] = product.scale_add(input.scale, self.totals[row]);
            self.wide[row] = Words::splat(self.isa, 0);
        }
        if group + 1 == F::Codes::GROUPS {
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
    const IN_CACHE: bool = true;

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, sink: &mut impl Sink<I>) {
        unroll!(quad in 0..8 {
            sink.codes(quad, block.word(quad));
            if (quad + 1).is_multiple_of(8 / C::GROUPS) {
                let group = quad * C::GROUPS / 8;
                sink.scale(group, block.word(8 + 2 * group).as_floats(), block.word(9 + 2 * group).as_floats());
            }
        });
    }
}

/// Unpacks `tile` a panel at a time, and gives `read` each one's first run and contents.
pub(super) fn for_each_panel<I: Isa, F: Unpack>(
    isa: I,
    tile: &[u8],
    panel: &mut Panel,
    mut read: impl FnMut(usize, &[u8]),
) {
    for (index, blocks) in tile.chunks(PANEL_RUNS / F::RUNS * F::BYTES * LANES).enumerate() {
        read(index * PANEL_RUNS, unpack_panel::<I, F>(isa, blocks, panel));
    }
}

fn unpack_panel<'a, I: Isa, F: Unpack>(isa: I, blocks: &[u8], panel: &'a mut Panel) -> &'a [u8] {
    let panel = &mut panel[..blocks.len() / F::BYTES * F::RUNS * Unpacked::<F::Codes>::BYTES];
    let mut writer = PanelWriter::<F> { rest: panel, ahead: Ahead::of(blocks) };
    kernel!(isa, {
        for bytes in blocks.chunks_exact(F::BYTES * LANES) {
            F::unpack(Block { isa, bytes }, &mut writer);
        }
    });
    panel
}

struct PanelWriter<'a, F> {
    rest: &'a mut [u8],
    ahead: Ahead<F>,
}

impl<F: Unpack> PanelWriter<'_, F> {
    const RUN_BYTES: usize = Unpacked::<F::Codes>::BYTES * LANES;

    #[inline(always)]
    fn vector(&mut self, index: usize) -> &mut [u8] {
        &mut self.rest[..Self::RUN_BYTES][index * VECTOR_BYTES..]
    }
}

impl<I: Isa, F: Unpack> Sink<I> for PanelWriter<'_, F> {
    #[inline(always)]
    fn codes(&mut self, quad: usize, codes: Words<I>) {
        codes.store(self.vector(quad));
    }

    #[inline(always)]
    fn scale(&mut self, group: usize, scale: Floats<I>, offset: Floats<I>) {
        scale.as_words().store(self.vector(8 + 2 * group));
        offset.as_words().store(self.vector(9 + 2 * group));
        if group + 1 == F::Codes::GROUPS {
            self.rest = &mut std::mem::take(&mut self.rest)[Self::RUN_BYTES..];
            self.ahead.next_run();
        }
    }
}
