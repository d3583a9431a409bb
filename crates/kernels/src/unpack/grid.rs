//! Formats that pick four or eight weights at a time from a fixed grid.
//!
//! A grid entry is a little-endian word. Its bytes' low nibbles rank the magnitudes of the first four weights, and
//! their high nibbles those of the next four, if any. `fixtures/grids.py` derives the files from the gguf package.

use super::expanded::{Grid, Leveled};
use super::{Bits, Block, Sink, Unpack, unpacker};
use crate::isa::{Floats, Isa, Words, unroll};

const IQ1_GRID: &[u8; 4 * 2048] = include_bytes!("grids/iq1_s.bin");
const IQ2_XXS_GRID: &[u8; 4 * 256] = include_bytes!("grids/iq2_xxs.bin");
const IQ2_XS_GRID: &[u8; 4 * 512] = include_bytes!("grids/iq2_xs.bin");
const IQ2_S_GRID: &[u8; 4 * 1024] = include_bytes!("grids/iq2_s.bin");
const IQ3_XXS_GRID: &[u8; 4 * 256] = include_bytes!("grids/iq3_xxs.bin");
const IQ3_S_GRID: &[u8; 4 * 512] = include_bytes!("grids/iq3_s.bin");

/// Defines a grid format by its codes, its [`Grid::LEVELS`], and how to find its ranks.
macro_rules! grid {
    ($(#[$doc:meta])* $name:ident: $codes:ty, $levels:expr, |$block:ident, $sink:ident| $body:block) => {
        unpacker! {
            $(#[$doc])*
            $name: $codes, |block, sink| { Self::ranks(block, &mut Leveled::<Self, _>::new(sink)) }
        }

        impl Grid for $name {
            const LEVELS: ([u8; 16], f32) = $levels;

            #[inline(always)]
            fn ranks<I: Isa>($block: Block<I>, $sink: &mut impl Sink<I>) $body
        }
    };
}

const TWO_BIT_LEVELS: ([u8; 16], f32) = signed_levels(&[8, 25, 43], 43);

/// -1, 0 and 1 in eighths, shifted up by an eighth, or down for ranks from 8.
const ONE_BIT_LEVELS: ([u8; 16], f32) = ([2, 10, 18, 0, 0, 0, 0, 0, 0, 8, 16, 0, 0, 0, 0, 0], 9.0);

/// Codes around `zero` by magnitude rank, and by rank plus 8 for negative weights.
const fn signed_levels(magnitudes: &[u8], zero: u8) -> ([u8; 16], f32) {
    let mut levels = [0; 16];
    let mut rank = 0;
    while rank < magnitudes.len() {
        levels[rank] = zero + magnitudes[rank];
        levels[rank + 8] = zero - magnitudes[rank];
        rank += 1;
    }
    (levels, zero as f32)
}

/// Completes seven sign bits with an eighth that makes their count even.
#[inline(always)]
fn with_parity<I: Isa>(signs: Words<I>) -> Words<I> {
    const PARITY: [u8; 16] = [0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0];
    signs | ((signs ^ (signs >> 4)) & 15).lookup(&PARITY)
}

/// Sends eight weights of a 2-bit format.
#[inline(always)]
fn two_bit_octet<I: Isa>(octet: usize, entry: Words<I>, signs: Words<I>, sink: &mut impl Sink<I>) {
    unroll!(half in 0..2 {
        let ranks = entry.byte_bits(4 * half, 4) | signs.bits(4 * half, 4).deal_bits(3);
        sink.codes(2 * octet + half, ranks);
    });
}

/// `unit * (2 * step + 1)`, which is how every grid format spaces its scales.
#[inline(always)]
fn odd_multiple<I: Isa>(unit: Floats<I>, step: Words<I>) -> Floats<I> {
    unit * (step + step + 1).convert()
}

grid! {
    /// An `f16` unit; then for each run four grid indices, and a word of 4 × 7 signs and a scale.
    IQ2_XXS: Bits<7, 1>, TWO_BIT_LEVELS, |block, sink| {
        let unit = block.spare_f16() * 0.125;
        for run in 0..8 {
            let (indices, signs) = (block.word(2 * run), block.word(2 * run + 1));
            unroll!(octet in 0..4 {
                let entry = (indices >> (8 * octet)).gather(IQ2_XXS_GRID);
                two_bit_octet(octet, entry, with_parity(signs.bits(7 * octet, 7)), sink);
            });
            sink.end(0, odd_multiple(unit, signs >> 28));
        }
    }
}

grid! {
    /// An `f16` unit, 32 × (9-bit grid index, 7 signs), and 16 scale nibbles.
    IQ2_XS: Bits<7, 2>, TWO_BIT_LEVELS, |block, sink| {
        let unit = block.spare_f16() * 0.125;
        for run in 0..8 {
            unroll!(group in 0..2 {
                unroll!(half in 0..2 {
                    let field = block.word(2 * run + group) >> (16 * half);
                    two_bit_octet(2 * group + half, field.gather(IQ2_XS_GRID), with_parity(field.bits(9, 7)), sink);
                });
                sink.end(group, odd_multiple(unit, block.field(16, 4, 2 * run + group)));
            });
        }
    }
}

grid! {
    /// An `f16` unit, 32 low index bytes, 32 sign bytes, 32 × 2 high index bits, and 16 scale nibbles.
    IQ2_S: Bits<7, 2>, TWO_BIT_LEVELS, |block, sink| {
        let unit = block.spare_f16() * 0.125;
        for run in 0..8 {
            let high = block.field(16, 8, run);
            unroll!(group in 0..2 {
                unroll!(half in 0..2 {
                    let octet = 2 * group + half;
                    let index = block.word(run).bits(8 * octet, 8) | ((high << (8 - 2 * octet)) & 0x300);
                    two_bit_octet(octet, index.gather(IQ2_S_GRID), block.word(8 + run) >> (8 * octet), sink);
                });
                sink.end(group, odd_multiple(unit, block.field(18, 4, 2 * run + group)));
            });
        }
    }
}

grid! {
    /// An `f16` unit, 64 grid indices, and for each run a word of 4 × 7 signs and a scale. Levels are halved.
    IQ3_XXS: Bits<6, 1>, signed_levels(&[2, 6, 10, 14, 18, 22, 26, 31], 31), |block, sink| {
        let unit = block.spare_f16() * 0.5;
        for run in 0..8 {
            let packed = block.word(16 + run);
            unroll!(octet in 0..4 {
                let signs = with_parity(packed.bits(7 * octet, 7));
                unroll!(half in 0..2 {
                    let ranks = block.field(2 * run, 8, 2 * octet + half).gather(IQ3_XXS_GRID);
                    sink.codes(2 * octet + half, ranks | signs.bits(4 * half, 4).deal_bits(3));
                });
            });
            sink.end(0, odd_multiple(unit, packed >> 28));
        }
    }
}

grid! {
    /// An `f16` unit, 64 low index bytes, 64 ninth bits, 32 sign bytes, and 8 scale nibbles.
    IQ3_S: Bits<5, 1>, signed_levels(&[1, 3, 5, 7, 9, 11, 13, 15], 15), |block, sink| {
        let unit = block.spare_f16();
        for run in 0..8 {
            let ninth = block.field(16, 8, run);
            unroll!(quad in 0..8 {
                let index = block.field(2 * run, 8, quad) | ((ninth << (8 - quad)) & 0x100);
                let signs = block.field(18 + run, 4, quad);
                sink.codes(quad, index.gather(IQ3_S_GRID) | signs.deal_bits(3));
            });
            sink.end(0, odd_multiple(unit, block.field(26, 4, run)));
        }
    }
}

grid! {
    /// An `f16` unit, 32 low index bytes, and for each run 4 × 3 high index bits, a 3-bit scale and the sign of a
    /// shift by an eighth.
    IQ1_S: Bits<5, 1>, ONE_BIT_LEVELS, |block, sink| {
        let unit = block.spare_f16() * 0.125;
        for run in 0..8 {
            let packed = block.field(8, 16, run);
            let shifted_down = (packed >> 15) * 0x0808_0808;
            unroll!(octet in 0..4 {
                let entry = (block.field(run, 8, octet) | ((packed >> (3 * octet)) << 8)).gather(IQ1_GRID);
                unroll!(half in 0..2 { sink.codes(2 * octet + half, entry.byte_bits(4 * half, 4) | shifted_down) });
            });
            sink.end(0, odd_multiple(unit, packed.bits(12, 3)));
        }
    }
}

grid! {
    /// 32 low index bytes, 32 nibbles of 3 high index bits and the sign of a shift by an eighth, and four 16-bit
    /// fields that each hold four 3-bit scales and a nibble of the `f16` unit.
    IQ1_M: Bits<5, 2>, ONE_BIT_LEVELS, |block, sink| {
        let mut unit = Words::splat(block.isa, 0);
        unroll!(field in 0..4 { unit = unit | (block.field(12, 4, 4 * field + 3) << (4 * field)) });
        let unit = unit.split_f16()[0] * 0.125;
        for run in 0..8 {
            let (packed, scales) = (block.field(8, 16, run), block.field(12, 16, run / 2) >> (run % 2 * 6));
            unroll!(group in 0..2 {
                unroll!(index in 0..2 {
                    let octet = 2 * group + index;
                    let entry = (block.field(run, 8, octet) | ((packed >> (4 * octet)) << 8)).gather(IQ1_GRID);
                    let shifted_down = ((packed >> (4 * octet)) & 8) * 0x0101_0101;
                    unroll!(half in 0..2 { sink.codes(2 * octet + half, entry.byte_bits(4 * half, 4) | shifted_down) });
                });
                sink.end(group, odd_multiple(unit, scales.bits(3 * group, 3)));
            });
        }
    }
}
