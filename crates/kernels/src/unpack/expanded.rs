//! Grid formats with their lookups done ahead of time.
//!
//! Looking entries up takes three times as long as multiplying by them. Where memory is plentiful, each weight's rank
//! is kept as a nibble instead, and each group's scale as an `f32`. The codes and scales, and so the results, are the same.

use std::marker::PhantomData;

use super::{Block, Codes, Sink, Unpack};
use crate::Format;
use crate::isa::{Floats, InstructionSet, Isa, LANES, Words, kernel, unroll, with_isa};

/// A format whose weights each take one of at most 16 levels.
pub(crate) trait Grid: Unpack {
    /// The code of each rank, and the code that stands for zero.
    const LEVELS: ([u8; 16], f32);

    /// Sends ranks in place of codes, and no offsets.
    fn ranks<I: Isa>(block: Block<I>, sink: &mut impl Sink<I>);
}

/// Passes ranks on as codes.
pub(super) struct Leveled<'a, G, S>(&'a mut S, PhantomData<G>);

impl<'a, G, S> Leveled<'a, G, S> {
    #[inline(always)]
    pub fn new(sink: &'a mut S) -> Self {
        Self(sink, PhantomData)
    }
}

impl<I: Isa, G: Grid, S: Sink<I>> Sink<I> for Leveled<'_, G, S> {
    #[inline(always)]
    fn codes(&mut self, quad: usize, ranks: Words<I>) {
        self.0.codes(quad, ranks.lookup(&G::LEVELS.0));
    }

    #[inline(always)]
    fn end(&mut self, group: usize, scale: Floats<I>) {
        self.0.scale_around(group, scale, G::LEVELS.1);
    }
}

/// Each run is 16 bytes of nibbles and its groups' scales.
pub(crate) struct Expanded<G>(PhantomData<G>);

impl<G: Grid> Unpack for Expanded<G> {
    type Codes = G::Codes;
    const RUNS: usize = 1;
    const BYTES: usize = 16 + 4 * G::Codes::GROUPS;

    #[inline(always)]
    fn unpack<I: Isa>(block: Block<I>, sink: &mut impl Sink<I>) {
        let (mut sink, group_quads) = (Leveled::<G, _>::new(sink), 8 / G::Codes::GROUPS);
        unroll!(quad in 0..8 {
            sink.codes(quad, block.nibbles(0, quad));
            if (quad + 1).is_multiple_of(group_quads) {
                sink.end(quad / group_quads, block.word(4 + quad / group_quads).as_floats());
            }
        });
    }
}

/// Names each expansion's unpacker, and relates it to its grid format.
macro_rules! expansions {
    ($($grid:ident => $expanded:ident,)*) => {
        $(
            #[allow(non_camel_case_types)]
            pub(crate) type $expanded = Expanded<super::$grid>;
            const _: () = assert!($expanded::BYTES == Format::$expanded.block_bytes());
        )*

        impl Format {
            /// The faster and larger form that this format can take in memory, or else itself.
            pub fn expanded(self) -> Self {
                match self { $(Self::$grid => Self::$expanded,)* _ => self }
            }

            /// The form that this format has in files.
            pub fn stored(self) -> Self {
                match self { $(Self::$expanded => Self::$grid,)* _ => self }
            }
        }

        /// Writes one block of a tile in the grid format `stored` as runs of its expansion.
        pub(crate) fn expand(set: InstructionSet, stored: Format, block: &[u8], runs: &mut [u8]) {
            with_isa!(set, isa => match stored {
                $(Format::$grid => expand_as::<_, super::$grid>(isa, block, runs),)*
                _ => unreachable!("{stored:?} has no expansion"),
            })
        }
    };
}

expansions! {
    IQ3_S => IQ3_S_EXPANDED,
    IQ3_XXS => IQ3_XXS_EXPANDED,
    IQ2_S => IQ2_S_EXPANDED,
    IQ2_XS => IQ2_XS_EXPANDED,
    IQ2_XXS => IQ2_XXS_EXPANDED,
    IQ1_M => IQ1_M_EXPANDED,
    IQ1_S => IQ1_S_EXPANDED,
}

fn expand_as<I: Isa, G: Grid>(isa: I, block: &[u8], runs: &mut [u8]) {
    kernel!(
        isa,
        G::ranks(Block { isa, bytes: &block[..G::BYTES * LANES] }, &mut Expander::<I, G>(isa, runs, PhantomData))
    )
}

struct Expander<'a, I, G>(I, &'a mut [u8], PhantomData<G>);

impl<I: Isa, G: Grid> Sink<I> for Expander<'_, I, G> {
    #[inline(always)]
    fn codes(&mut self, quad: usize, ranks: Words<I>) {
        let word = &mut self.1[4 * LANES * (quad % 4)..];
        (if quad < 4 { ranks } else { Words::load(self.0, word) | (ranks << 4) }).store(word);
    }

    #[inline(always)]
    fn end(&mut self, group: usize, scale: Floats<I>) {
        scale.as_words().store(&mut self.1[4 * LANES * (4 + group)..]);
        if group + 1 == G::Codes::GROUPS {
            self.1 = &mut std::mem::take(&mut self.1)[Expanded::<G>::BYTES * LANES..];
        }
    }
}
