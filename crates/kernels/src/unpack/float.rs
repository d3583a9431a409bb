//! Unquantised formats.

use super::Block;
use crate::isa::{Floats, Isa};

pub(crate) trait UnpackFloats {
    /// Bytes of one weight.
    const BYTES: usize;

    /// The weights of a block of two columns.
    fn unpack<I: Isa>(block: Block<I>) -> [Floats<I>; 2];
}

pub(crate) struct F32;
pub(crate) struct F16;
pub(crate) struct BF16;

impl UnpackFloats for F32 {
    const BYTES: usize = 4;

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>) -> [Floats<I>; 2] {
        [block.word(0).as_floats(), block.word(1).as_floats()]
    }
}

impl UnpackFloats for F16 {
    const BYTES: usize = 2;

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>) -> [Floats<I>; 2] {
        block.word(0).split_f16()
    }
}

impl UnpackFloats for BF16 {
    const BYTES: usize = 2;

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>) -> [Floats<I>; 2] {
        [(block.word(0) << 16).as_floats(), (block.word(0) & 0xffff_0000).as_floats()]
    }
}
