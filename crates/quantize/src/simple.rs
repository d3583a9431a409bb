//! Blocks of 32 weights with one scale, each weight rounded to the nearest step.

use std::array::from_fn;

use half::f16;
use wide::f32x8;

use crate::{extreme, inverse, join};

pub(crate) fn q8_0(values: &[f32; 32]) -> [u8; 34] {
    let eights: [f32x8; 4] = from_fn(|index| values.as_chunks::<8>().0[index].into());
    let largest = eights.iter().fold(f32x8::ZERO, |largest, eight| largest.fast_max(eight.abs()));
    let scale = largest.to_array().into_iter().fold(0.0, f32::max) / 127.0;
    let factor = inverse(scale);
    let codes = eights.map(|eight| (eight * factor + f32x8::HALF.copysign(eight)).fast_trunc_int().to_array());
    let codes: [u8; 32] = from_fn(|index| codes.as_flattened()[index] as u8);
    join(&[&f16::from_f32(scale).to_le_bytes(), &codes])
}

pub(crate) fn q5_0(values: &[f32; 32]) -> [u8; 22] {
    // Codes run from -16 to 15, so the largest weight goes to the longer side.
    let scale = extreme(values) / -16.0;
    let factor = inverse(scale);
    let codes = values.map(|value| ((value * factor + 16.5) as u8).min(31));
    join(&[&f16::from_f32(scale).to_le_bytes(), &fifth_bits(&codes), &nibbles(&codes)])
}

pub(crate) fn q5_1(values: &[f32; 32]) -> [u8; 24] {
    let (least, most) = values.iter().fold((f32::MAX, f32::MIN), |(a, b), &value| (a.min(value), b.max(value)));
    let scale = (most - least) / 31.0;
    let factor = inverse(scale);
    let codes = values.map(|value| ((value - least) * factor + 0.5) as u8);
    let floats = [scale, least].map(|float| f16::from_f32(float).to_le_bytes());
    join(&[floats.as_flattened(), &fifth_bits(&codes), &nibbles(&codes)])
}

/// Loses nothing of weights that were MXFP4 before.
pub(crate) fn mxfp4(values: &[f32; 32]) -> [u8; 17] {
    /// Halfway between the magnitudes 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
    const BOUNDS: [f32; 7] = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0];
    // The scale is a power of two that brings the largest weight between 4 and 8.
    let exponent = (extreme(values).abs().to_bits() >> 23).saturating_sub(2);
    let factor = f32::from_bits((254 - exponent) << 23);
    let codes = values.map(|value| {
        let magnitude: u8 = BOUNDS.iter().map(|&bound| u8::from(value.abs() * factor > bound)).sum();
        magnitude | u8::from(value < 0.0) << 3
    });
    join(&[&[exponent as u8], &nibbles(&codes)])
}

/// The low four bits of each code; those of the block's second half go in the high nibbles.
fn nibbles(codes: &[u8; 32]) -> [u8; 16] {
    from_fn(|index| codes[index] & 15 | codes[index + 16] << 4)
}

fn fifth_bits(codes: &[u8; 32]) -> [u8; 4] {
    codes.iter().enumerate().map(|(index, code)| u32::from(code >> 4) << index).sum::<u32>().to_le_bytes()
}
