//! How keys and values lie in a page.
//!
//! One head of one layer has a *slab*: its keys as `size` rows of `PAGE_TOKENS`, so that a vector holds the same
//! component of 16 tokens, then its values as `PAGE_TOKENS` rows of `size`, then, for 8-bit codes, each token's key
//! scale and value scale.

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use super::Heads;
use crate::activations::code_factor;
use crate::isa::{Floats, Isa, Words};
use crate::{PAGE_TOKENS, Pieces};

/// How keys and values are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KvFormat {
    #[default]
    F16,
    /// Signed bytes, with a scale for each token and head.
    Int8,
    F32,
}

impl KvFormat {
    pub(crate) const fn element_bytes(self) -> usize {
        match self {
            Self::Int8 => 1,
            Self::F16 => 2,
            Self::F32 => 4,
        }
    }
}

/// Loads 16 elements of the format whose elements have `BYTES` bytes.
#[inline(always)]
pub(crate) fn load_elements<I: Isa, const BYTES: usize>(isa: I, from: &[u8]) -> Floats<I> {
    match BYTES {
        1 => Words::load_i8(isa, from).convert(),
        2 => Floats::load_f16(isa, from),
        _ => Words::load(isa, from).as_floats(),
    }
}

pub(crate) fn store_f16(values: &[f32], to: &mut [u8]) {
    let halves: &mut [f16] = bytemuck::cast_slice_mut::<u8, u16>(to).reinterpret_cast_mut();
    halves.convert_from_f32_slice(values);
    // An infinity would turn the zero weight of a masked token into NaN. The largest finite value is the one before it.
    for bits in halves.reinterpret_cast_mut() {
        *bits -= u16::from(*bits & 0x7fff == f16::INFINITY.to_bits());
    }
}

/// Returns the codes' scale.
pub(crate) fn store_int8(values: &[f32], to: &mut [u8]) -> f32 {
    let largest = values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let factor = code_factor(largest);
    to.iter_mut().zip(values).for_each(|(code, value)| *code = (value * factor + 0.5f32.copysign(*value)) as i8 as u8);
    largest / 127.0
}

/// Where one layer's slabs are: in the page of their tokens or, under a window, in a ring in the sequence's state.
#[derive(Clone, Copy, Debug)]
pub struct KvLayout {
    pub format: KvFormat,
    pub heads: Heads,
    /// How many tokens a query sees, its own included.
    pub window: Option<usize>,
    pub slabs: Pieces,
}

impl KvLayout {
    pub fn slab_bytes(format: KvFormat, heads: Heads) -> usize {
        2 * PAGE_TOKENS * (heads.size * format.element_bytes() + if format == KvFormat::Int8 { 4 } else { 0 })
    }

    /// The slabs in one head's ring: the page being written, and those that its first token looks back on. Up to
    /// a page of wrong guesses overwrites nothing that the first of them sees.
    pub fn ring_slabs(window: usize) -> usize {
        (window - 1).div_ceil(PAGE_TOKENS) + 1
    }

    /// The size of a slab's keys, and of its values.
    pub(super) fn plane_bytes(self) -> usize {
        PAGE_TOKENS * self.heads.size * self.format.element_bytes()
    }

    /// The offset in the pool of a head's slab for the tokens from `page * PAGE_TOKENS` on.
    pub(super) fn slab(self, pages: &[u32], page: usize, head: usize) -> usize {
        match self.window.map(Self::ring_slabs) {
            None => self.slabs.start(&pages[page..], head),
            Some(ring) => self.slabs.start(pages, head * ring + page % ring),
        }
    }

    pub(super) fn write(self, slab: &mut [u8], token: usize, key: &[f32], value: &[f32]) {
        let (planes, scales) = slab.split_at_mut(2 * self.plane_bytes());
        let (keys, values) = planes.split_at_mut(self.plane_bytes());
        let row = &mut values[token * self.plane_bytes() / PAGE_TOKENS..][..self.plane_bytes() / PAGE_TOKENS];
        // The key is encoded in the value's place, and spread out from there.
        match self.format {
            KvFormat::F32 => {
                scatter::<4>(bytemuck::cast_slice(key), keys, token);
                row.copy_from_slice(bytemuck::cast_slice(value));
            }
            KvFormat::F16 => {
                store_f16(key, row);
                scatter::<2>(row, keys, token);
                store_f16(value, row);
            }
            KvFormat::Int8 => {
                let key_scale = store_int8(key, row);
                scatter::<1>(row, keys, token);
                scatter::<4>(bytemuck::cast_slice(&[key_scale, store_int8(value, row)]), scales, token);
            }
        }
    }
}

/// Writes elements of `BYTES` bytes down a token's column of `plane`.
fn scatter<const BYTES: usize>(elements: &[u8], plane: &mut [u8], token: usize) {
    let rows = plane.as_chunks_mut::<BYTES>().0.as_chunks_mut::<PAGE_TOKENS>().0;
    rows.iter_mut().zip(elements.as_chunks().0).for_each(|(row, element)| row[token] = *element);
}
