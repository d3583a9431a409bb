//! How keys and values lie in a page.
//!
//! One head of one layer has a *slab*: its keys as `size` rows of `PAGE_TOKENS`, so that a vector holds the same
//! component of 16 tokens, then its values as `PAGE_TOKENS` rows of `size`, then, for 8-bit codes, each token's key
//! scale and value scale.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::Heads;
use crate::activations::code_factor;
use crate::isa::{Floats, Isa, Words};

/// Tokens in a page.
pub const PAGE_TOKENS: usize = 64;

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
    pub(super) const fn element_bytes(self) -> usize {
        match self {
            Self::Int8 => 1,
            Self::F16 => 2,
            Self::F32 => 4,
        }
    }
}

/// Loads 16 elements of the format whose elements have `BYTES` bytes.
#[inline(always)]
pub(super) fn load_elements<I: Isa, const BYTES: usize>(isa: I, from: &[u8]) -> Floats<I> {
    match BYTES {
        1 => Words::load_i8(isa, from).convert(),
        2 => Floats::load_f16(isa, from),
        _ => Words::load(isa, from).as_floats(),
    }
}

/// Where one layer's slabs are in a cache of pages that each hold all layers.
#[derive(Clone, Copy, Debug)]
pub struct KvLayout {
    pub format: KvFormat,
    pub heads: Heads,
    pub page_bytes: usize,
    /// The layer's offset in a page.
    pub offset: usize,
}

impl KvLayout {
    /// A layer's share of a page.
    pub fn layer_bytes(self) -> usize {
        self.heads.key_values * self.head_bytes()
    }

    /// The size of a slab's keys, and of its values.
    pub(super) fn plane_bytes(self) -> usize {
        PAGE_TOKENS * self.heads.size * self.format.element_bytes()
    }

    pub(super) fn head_bytes(self) -> usize {
        2 * (self.plane_bytes() + if self.format == KvFormat::Int8 { 4 * PAGE_TOKENS } else { 0 })
    }

    pub(super) fn head_offset(self, page: u32, head: usize) -> usize {
        assert!(self.offset + self.layer_bytes() <= self.page_bytes);
        page as usize * self.page_bytes + self.offset + head * self.head_bytes()
    }

    pub(super) fn write(self, slab: &mut [u8], token: usize, key: &[f32], value: &[f32]) {
        let (planes, scales) = slab.split_at_mut(2 * self.plane_bytes());
        let (keys, values) = planes.split_at_mut(self.plane_bytes());
        let places = [(key, keys, token, PAGE_TOKENS), (value, values, token * value.len(), 1)];
        for (index, (source, plane, first, step)) in places.into_iter().enumerate() {
            match self.format {
                KvFormat::F32 => scatter(source.iter().copied(), plane, first, step),
                KvFormat::F16 => {
                    for (chunk, source) in source.as_chunks::<16>().0.iter().enumerate() {
                        let mut halves = [f16::ZERO; 16];
                        // An infinity would turn the zero weight of a masked token into NaN.
                        halves.convert_from_f32_slice(&source.map(|value| value.clamp(-65504.0, 65504.0)));
                        scatter(halves.map(f16::to_bits), plane, first + 16 * chunk * step, step);
                    }
                }
                KvFormat::Int8 => {
                    let largest = source.iter().fold(0.0, |largest, value| value.abs().max(largest));
                    let factor = code_factor(largest);
                    scatter(
                        source.iter().map(|value| (value * factor + 0.5f32.copysign(*value)) as i8),
                        plane,
                        first,
                        step,
                    );
                    scatter([largest / 127.0], scales, index * PAGE_TOKENS + token, 1);
                }
            }
        }
    }
}

fn scatter<T: bytemuck::Pod>(elements: impl IntoIterator<Item = T>, plane: &mut [u8], first: usize, step: usize) {
    let places = bytemuck::cast_slice_mut::<u8, T>(plane)[first..].iter_mut().step_by(step);
    places.zip(elements).for_each(|(place, element)| *place = element);
}
