//! Formats whose block is one run.

use super::{Bits, Block, Sink, Unpack, unpacker};
use crate::isa::{Isa, unroll};

unpacker! {
    /// An `f16` scale and 16 bytes of nibbles.
    Q4_0: Bits<4, 1>, |block, sink| {
        unroll!(quad in 0..8 { sink.codes(quad, block.nibbles(0, quad)) });
        sink.scale_around(0, block.spare_f16(), 8.0);
    }
}

unpacker! {
    /// An `f16` scale and offset, and 16 bytes of nibbles.
    Q4_1: Bits<4, 1>, |block, sink| {
        unroll!(quad in 0..8 { sink.codes(quad, block.nibbles(1, quad)) });
        let [scale, offset] = block.word(0).split_f16();
        sink.scale(0, scale, offset);
    }
}

/// Sends the codes in a word of fifth bits and the 16 bytes of nibbles after it.
#[inline(always)]
fn five_bit_codes<I: Isa>(block: Block<I>, first_word: usize, sink: &mut impl Sink<I>) {
    unroll!(quad in 0..8 {
        sink.codes(quad, block.nibbles(first_word + 1, quad) | block.field(first_word, 4, quad).deal_bits(4));
    });
}

unpacker! {
    /// An `f16` scale and 5-bit codes.
    Q5_0: Bits<5, 1>, |block, sink| {
        five_bit_codes(block, 0, sink);
        sink.scale_around(0, block.spare_f16(), 16.0);
    }
}

unpacker! {
    /// An `f16` scale and offset, and 5-bit codes.
    Q5_1: Bits<5, 1>, |block, sink| {
        five_bit_codes(block, 1, sink);
        let [scale, offset] = block.word(0).split_f16();
        sink.scale(0, scale, offset);
    }
}

unpacker! {
    /// An `f16` scale and 32 signed bytes.
    Q8_0: Bits<8, 1>, |block, sink| {
        unroll!(quad in 0..8 { sink.codes(quad, block.word(quad)) });
        sink.scale_around(0, block.spare_f16(), 0.0);
    }
}

/// The levels of the non-linear 4-bit formats.
pub(super) const NON_LINEAR: [u8; 16] =
    bytemuck::must_cast::<[i8; 16], _>([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]);

unpacker! {
    /// An `f16` scale and 16 bytes of nibbles that pick a level.
    IQ4_NL: Bits<8, 1>, |block, sink| {
        unroll!(quad in 0..8 { sink.codes(quad, block.nibbles(0, quad).lookup(&NON_LINEAR)) });
        sink.scale_around(0, block.spare_f16(), 0.0);
    }
}

unpacker! {
    /// An exponent byte and 16 bytes of E2M1 floats.
    MXFP4: Bits<5, 1>, |block, sink| {
        const DOUBLED_PLUS_12: [u8; 16] = [12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0];
        unroll!(quad in 0..8 { sink.codes(quad, block.nibbles(0, quad).lookup(&DOUBLED_PLUS_12)) });
        sink.scale_around(0, (block.spare_byte() << 23).as_floats() * 0.5, 12.0);
    }
}
