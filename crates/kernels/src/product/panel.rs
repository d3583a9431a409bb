//! Quantised weights unpacked into a [`Panel`], for many input rows to share.

use std::marker::PhantomData;

use super::Panel;
use crate::RUN;
use crate::isa::{Floats, Isa, LANES, Words, kernel, unroll};
use crate::unpack::{Block, Codes, Sink, Unpack};

const VECTOR_BYTES: usize = 4 * LANES;

/// Runs in a panel.
const PANEL_RUNS: usize = 32;

/// The format of a [`Panel`]. A block is one run, or eight stepped ones and a vector of units.
pub(super) struct Unpacked<C>(PhantomData<C>);

impl<C: Codes> Unpacked<C> {
    /// A run has eight vectors of codes, and a vector of scales and one of offsets for each group.
    const RUN_BYTES: usize = (8 + 2 * C::GROUPS) * VECTOR_BYTES;

    pub fn runs(panel: &[u8]) -> usize {
        panel.len() / (Self::BYTES * LANES) * Self::RUNS
    }

    /// Fills the start of `row` with the weights in one `lane` of a panel that `I` unpacked.
    #[inline(never)]
    pub fn read_lane<I: Isa>(panel: &[u8], lane: usize, row: &mut [f32]) {
        let word = |vectors: &[u8], index: usize| vectors[index * VECTOR_BYTES..].as_chunks::<4>().0[lane];
        for (block, values) in panel.chunks_exact(Self::BYTES * LANES).zip(row.chunks_exact_mut(Self::RUNS * RUN)) {
            let unit = if C::STEPPED { f32::from_le_bytes(word(block, Self::BYTES / 4 - 1)) } else { 1.0 };
            for (index, values) in values.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let (run, quad) = (&block[index / 8 * Self::RUN_BYTES..], index % 8);
                let [scale, offset] = [8, 9].map(|first| word(run, first + quad * C::GROUPS / 8 * 2));
                let scale = match C::STEPPED && I::NARROW_DOT {
                    true => f32::from(i16::from_le_bytes([scale[0], scale[1]])),
                    false => f32::from_le_bytes(scale),
                };
                *values =
                    word(run, quad).map(|code| unit * (scale * f32::from(code as i8) + f32::from_le_bytes(offset)));
            }
        }
    }

    #[inline(always)]
    fn unpack_run<I: Isa>(block: Block<I>, sink: &mut impl Sink<I>) {
        unroll!(quad in 0..8 {
            let (group, place) = (quad * C::GROUPS / 8, quad % (8 / C::GROUPS));
            sink.codes(quad, block.word(quad));
            // Early, so that the sum is ready for the group's end.
            if place == 2 {
                sink.offset(group, block.word(9 + 2 * group).as_floats());
            }
            if place + 1 == 8 / C::GROUPS {
                sink.end(group, block.word(8 + 2 * group).as_floats());
            }
        });
    }
}

impl<C: Codes> Unpack for Unpacked<C> {
    type Codes = C;
    const RUNS: usize = if C::STEPPED { 8 } else { 1 };
    const BYTES: usize = Self::RUNS * Self::RUN_BYTES / LANES + if C::STEPPED { 4 } else { 0 };

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, sink: &mut impl Sink<I>) {
        for run in 0..Self::RUNS {
            Self::unpack_run(Block { bytes: &block.bytes[run * Self::RUN_BYTES..][..Self::RUN_BYTES], ..block }, sink);
        }
        if C::STEPPED {
            sink.unit(block.word(Self::BYTES / 4 - 1).as_floats());
        }
    }
}

/// Cuts `tile` into the blocks of each panel, with their first run.
pub(super) fn panel_sources<F: Unpack>(tile: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    (0..).step_by(PANEL_RUNS).zip(tile.chunks(PANEL_RUNS / F::RUNS * F::BYTES * LANES))
}

pub(super) fn unpack_panel<'a, I: Isa, F: Unpack>(isa: I, blocks: &[u8], panel: &'a mut Panel) -> &'a [u8] {
    let runs = blocks.len() / (F::BYTES * LANES) * F::RUNS;
    let panel = &mut panel[..runs / Unpacked::<F::Codes>::RUNS * Unpacked::<F::Codes>::BYTES * LANES];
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
    #[inline(always)]
    fn vector(&mut self, index: usize) -> &mut [u8] {
        &mut self.rest[..Unpacked::<C>::RUN_BYTES][index * VECTOR_BYTES..]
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
            self.rest = &mut std::mem::take(&mut self.rest)[Unpacked::<C>::RUN_BYTES..];
        }
    }

    #[inline(always)]
    fn unit(&mut self, unit: Floats<I>) {
        unit.as_words().store(self.rest);
        self.rest = &mut std::mem::take(&mut self.rest)[VECTOR_BYTES..];
    }
}
