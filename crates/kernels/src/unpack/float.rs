//! Formats whose weights are multiplied as floats.

use super::Block;
use crate::isa::{Floats, Isa};

pub(crate) trait UnpackFloats {
    /// Pairs of columns in a block.
    const PAIRS: usize = 1;
    /// Bytes of a block in one row.
    const BYTES: usize;

    fn unpack<I: Isa>(block: Block<I>, pair: usize) -> [Floats<I>; 2];
}

pub(crate) struct F32;
pub(crate) struct F16;
pub(crate) struct BF16;

impl UnpackFloats for F32 {
    const BYTES: usize = 8;

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, _: usize) -> [Floats<I>; 2] {
        [block.word(0).as_floats(), block.word(1).as_floats()]
    }
}

impl UnpackFloats for F16 {
    const BYTES: usize = 4;

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, _: usize) -> [Floats<I>; 2] {
        block.word(0).split_f16()
    }
}

impl UnpackFloats for BF16 {
    const BYTES: usize = 4;

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, _: usize) -> [Floats<I>; 2] {
        [(block.word(0) << 16).as_floats(), (block.word(0) & 0xffff_0000).as_floats()]
    }
}

/// What 1 in E4M3 becomes when its fields are moved into an `f16`, whose exponent has a larger bias.
pub(crate) const FP8_UNIT: f32 = 1.0 / 256.0;

/// An `f32` scale divided by [`FP8_UNIT`], then E4M3 bytes, with the columns of each word in the order 0, 2, 1, 3.
pub(crate) struct Fp8<const COLUMNS: usize>;

pub(crate) type FP8_32 = Fp8<32>;
pub(crate) type FP8_128 = Fp8<128>;

impl<const COLUMNS: usize> UnpackFloats for Fp8<COLUMNS> {
    const PAIRS: usize = COLUMNS / 2;
    const BYTES: usize = 4 + COLUMNS;

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, pair: usize) -> [Floats<I>; 2] {
        // By way of `f16`, because its conversion takes no longer for subnormal weights.
        let high_bytes = block.word(1 + pair / 2) << (8 - pair % 2 * 8);
        let [first, second] = ((high_bytes & 0x8000_8000) | ((high_bytes >> 1) & 0x3f80_3f80)).split_f16();
        let scale = block.word(0).as_floats();
        [first * scale, second * scale]
    }
}
