//! Formats whose block is eight runs, each with small scales of its own under the block's `f16` scale.

use super::simple::NON_LINEAR;
use super::{Bits, Block, Sink, Steps, Unpack, unpacker};
use crate::isa::{Floats, Isa, Words, unroll};

/// From the `f16` units of scales and of minima: the first, and the offset that a minimum of one makes in that unit.
#[inline(always)]
fn units<I: Isa>(word: Words<I>) -> [Floats<I>; 2] {
    // Too small to change any `f16` but zero, which cannot be divided by.
    const TINY: f32 = 1.0 / (1u64 << 60) as f32;
    let [scales, minima] = word.split_f16();
    [scales + TINY, minima * -1.0 / (scales + TINY)]
}

unpacker! {
    /// 16 bytes of 4-bit scales and minima, 64 bytes of 2-bit codes, and the `f16` unit of each.
    Q2_K: Steps<2, 2>, |block, sink| {
        let [unit, minimum_unit] = units(block.word(20));
        for run in 0..8 {
            unroll!(group in 0..2 {
                unroll!(index in 0..4 {
                    let quad = 4 * group + index;
                    sink.codes(quad, block.word(4 + run / 4 * 8 + quad).byte_bits(run % 4 * 2, 2));
                });
                let pair = block.field(0, 8, 2 * run + group);
                sink.step(group, pair & 15, minimum_unit * (pair >> 4).convert());
            });
        }
        sink.unit(unit);
    }
}

unpacker! {
    /// 32 bytes of third bits, 64 bytes of low bits, 16 scales of 6 bits, and their `f16` unit.
    Q3_K: Steps<3, 2>, |block, sink| {
        for half in 0..2 {
            unroll!(pair in 0..2 {
                let low = block.word(24 + pair).byte_bits(4 * half, 4);
                let scales = low | (block.word(26) >> (4 * half)).move_byte_bits(2 * pair, 2, 4);
                for step in 0..2 {
                    let run = 2 * pair + step;
                    unroll!(group in 0..2 {
                        unroll!(index in 0..4 {
                            let quad = 4 * group + index;
                            let third = (block.word(quad) >> (4 * half + run)).move_byte_bits(0, 1, 2);
                            sink.codes(quad, block.word(8 + 8 * half + quad).byte_bits(2 * run, 2) | third);
                        });
                        let scale = scales.bits(16 * step + 8 * group, 8) + -32i32 as u32;
                        sink.step(group, scale, scale.convert() * -4.0);
                    });
                }
            });
        }
        sink.unit(block.spare_f16());
    }
}

/// Two `f16` units, eight 6-bit scales and minima in 12 bytes, optionally 32 bytes of fifth bits, and 128 of nibbles.
#[inline(always)]
fn scaled_nibbles<I: Isa, const FIFTH_BITS: bool>(block: Block<I>, sink: &mut impl Sink<I>) {
    let [unit, minimum_unit] = units(block.word(0));
    let (first, second, third) = (block.word(1), block.word(2), block.word(3));
    let scales: [Words<I>; 2] = [first.byte_bits(0, 6), third.byte_bits(0, 4) | first.move_byte_bits(6, 2, 4)];
    let minima: [Words<I>; 2] = [second.byte_bits(0, 6), third.byte_bits(4, 4) | second.move_byte_bits(6, 2, 4)];
    let first_word = if FIFTH_BITS { 12 } else { 4 };
    for pair in 0..4 {
        unroll!(nibble in 0..2 {
            let run = 2 * pair + nibble;
            unroll!(quad in 0..8 {
                let low = block.word(first_word + 8 * pair + quad).byte_bits(4 * nibble, 4);
                let fifth = (block.word(4 + quad) >> run).move_byte_bits(0, 1, 4);
                sink.codes(quad, if FIFTH_BITS { low | fifth } else { low });
            });
            let (scale, minimum) = (scales[run / 4].bits(run % 4 * 8, 8), minima[run / 4].bits(run % 4 * 8, 8));
            sink.step(0, scale, minimum_unit * minimum.convert());
        });
    }
    sink.unit(unit);
}

unpacker! {
    Q4_K: Steps<4, 1>, |block, sink| { scaled_nibbles::<I, false>(block, sink) }
}

unpacker! {
    Q5_K: Steps<5, 1>, |block, sink| { scaled_nibbles::<I, true>(block, sink) }
}

unpacker! {
    /// 128 bytes of nibbles, 64 bytes of top bits, 16 signed scales, and their `f16` unit.
    Q6_K: Steps<6, 2>, |block, sink| {
        for half in 0..2 {
            unroll!(run in 0..4 {
                unroll!(group in 0..2 {
                    unroll!(index in 0..4 {
                        let quad = 4 * group + index;
                        let low = block.word(16 * half + run % 2 * 8 + quad).byte_bits(run / 2 * 4, 4);
                        sink.codes(quad, low | block.word(32 + 8 * half + quad).move_byte_bits(2 * run, 2, 4));
                    });
                    let scale = block.word(48 + 2 * half + run / 2).signed_byte(run % 2 * 2 + group);
                    sink.step(group, scale, scale.convert() * -32.0);
                });
            });
        }
        sink.unit(block.spare_f16());
    }
}

unpacker! {
    /// An `f16` unit, the top bits of eight 6-bit scales, their nibbles, and eight runs as in `IQ4_NL`.
    IQ4_XS: Bits<8, 1>, |block, sink| {
        let [unit, _] = block.word(0).split_f16();
        for run in 0..8 {
            unroll!(quad in 0..8 { sink.codes(quad, block.nibbles(2 + 4 * run, quad).lookup(&NON_LINEAR)) });
            let scale = block.field(1, 4, run) | (block.field(0, 2, 8 + run) << 4);
            sink.scale_around(0, unit * (scale.convert() + -32.0), 0.0);
        }
    }
}
