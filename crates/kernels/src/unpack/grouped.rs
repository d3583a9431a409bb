//! The formats that MLX's and colibri's planes are gathered into. A block is one group: its scale, then its runs.

#![allow(non_camel_case_types)]

use std::marker::PhantomData;

use super::{BF16, Bits, Block, Codes, F16, F32, Sink, Unpack, UnpackFloats};
use crate::isa::{Floats, Isa, LANES, unroll};

pub(crate) type AFFINE4_32_BF16 = Affine<Nibbles, 1, BF16>;
pub(crate) type AFFINE4_32_F32 = Affine<Nibbles, 1, F32>;
pub(crate) type AFFINE4_64_F16 = Affine<Nibbles, 2, F16>;
pub(crate) type AFFINE4_64_BF16 = Affine<Nibbles, 2, BF16>;
pub(crate) type AFFINE8_32_F32 = Affine<OffsetBytes, 1, F32>;
pub(crate) type AFFINE8_64_F16 = Affine<OffsetBytes, 2, F16>;
pub(crate) type AFFINE8_64_BF16 = Affine<OffsetBytes, 2, BF16>;
pub(crate) type INT4_64 = Symmetric<Nibbles, 2>;
pub(crate) type INT4_256 = Symmetric<Nibbles, 8>;
pub(crate) type INT8_256 = Symmetric<Bits<8, 1>, 8>;

type Nibbles = Bits<4, 1>;

/// Unsigned bytes, kept as signed ones that are 128 less.
pub(crate) struct OffsetBytes;

impl Codes for OffsetBytes {
    const LARGEST: usize = 255;
    const GROUPS: usize = 1;
    const OFFSETS: bool = true;
}

/// A scale and an offset of type `F`, and `RUNS` runs of codes.
pub(crate) struct Affine<C, const RUNS: usize, F>(PhantomData<(C, F)>);

impl<C: Codes, const RUNS: usize, F: UnpackFloats> Unpack for Affine<C, RUNS, F> {
    type Codes = C;
    const RUNS: usize = RUNS;
    const BYTES: usize = F::BYTES + RUNS * run_bytes::<C>();

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, sink: &mut impl Sink<I>) {
        let [scale, offset] = F::unpack(block, 0);
        let offset = if C::SIGNED { scale.scale_add(128.0, offset) } else { offset };
        unpack_runs::<I, C, RUNS>(block, F::BYTES, [scale, offset], sink);
    }
}

/// An `f32` scale, and `RUNS` runs of signed bytes, or of nibbles in which 8 stands for zero.
pub(crate) struct Symmetric<C, const RUNS: usize>(PhantomData<C>);

impl<C: Codes, const RUNS: usize> Unpack for Symmetric<C, RUNS> {
    type Codes = C;
    const RUNS: usize = RUNS;
    const BYTES: usize = size_of::<f32>() + RUNS * run_bytes::<C>();

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, sink: &mut impl Sink<I>) {
        let (scale, zero) = (block.word(0).as_floats(), if C::SIGNED { 0.0 } else { 8.0 });
        unpack_runs::<I, C, RUNS>(block, size_of::<f32>(), [scale, scale * -zero], sink);
    }
}

const fn run_bytes<C: Codes>() -> usize {
    if C::SIGNED { 32 } else { 16 }
}

/// Sends the runs that follow the first `skipped` bytes of each row.
#[inline(always)]
fn unpack_runs<I: Isa, C: Codes, const RUNS: usize>(
    block: Block<I>,
    skipped: usize,
    [scale, offset]: [Floats<I>; 2],
    sink: &mut impl Sink<I>,
) {
    for run in 0..RUNS {
        let bytes = &block.bytes[(skipped + run * run_bytes::<C>()) * LANES..][..run_bytes::<C>() * LANES];
        let run = Block { bytes, ..block };
        unroll!(quad in 0..8 { sink.codes(quad, if C::SIGNED { run.word(quad) } else { run.nibbles(0, quad) }) });
        sink.scale(0, scale, offset);
    }
}
