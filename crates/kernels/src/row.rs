//! Arithmetic on part of one row, in place. Lengths are multiples of 16 unless they are said not to be.

use crate::InstructionSet;
use crate::isa::{Floats, Isa, LANES, kernel, with_isa};

pub(crate) type Vector = [f32; LANES];

#[inline(always)]
pub(crate) fn vectors(values: &[f32]) -> &[Vector] {
    bytemuck::cast_slice(values)
}

#[inline(always)]
pub(crate) fn vectors_mut(values: &mut [f32]) -> &mut [Vector] {
    bytemuck::cast_slice_mut(values)
}

/// Divides values by their root mean square, multiplies them by `weights` and adds `bias`.
#[derive(Clone, Copy, Default)]
pub struct Normalization<'a> {
    pub weights: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    /// Whether the mean is subtracted first.
    pub centered: bool,
    pub epsilon: f32,
}

/// A normalisation that has measured its values.
pub(crate) struct Normalizer<'a> {
    shift: f32,
    factor: f32,
    weights: Option<&'a [Vector]>,
    bias: Option<&'a [Vector]>,
}

impl<'a> Normalizer<'a> {
    pub const NONE: Self = Self { shift: 0.0, factor: 1.0, weights: None, bias: None };

    #[inline(always)]
    pub fn new<I: Isa>(isa: I, norm: Normalization<'a>, values: &[Vector]) -> Self {
        let (count, mut sum) = ((values.len() * LANES) as f32, Floats::splat(isa, 0.0));
        for values in if norm.centered { values } else { &[] } {
            sum = sum + Floats::load(isa, values);
        }
        let shift = -sum.sum_lanes() / count;
        let factor = (sum_of_squares(isa, values, shift) / count + norm.epsilon).sqrt().recip();
        Self { shift, factor, weights: norm.weights.map(vectors), bias: norm.bias.map(vectors) }
    }

    /// The normalised form of vector `index`.
    #[inline(always)]
    pub fn apply<I: Isa>(&self, isa: I, index: usize, values: &Vector) -> Floats<I> {
        let mut values = (Floats::load(isa, values) + self.shift) * self.factor;
        if let Some(weights) = self.weights {
            values = values * Floats::load(isa, &weights[index]);
        }
        if let Some(bias) = self.bias {
            values = values + Floats::load(isa, &bias[index]);
        }
        values
    }
}

#[inline(always)]
pub(crate) fn sum_of_squares<I: Isa>(isa: I, values: &[Vector], shift: f32) -> f32 {
    let mut squares = Floats::splat(isa, 0.0);
    for values in values {
        let values = Floats::load(isa, values) + shift;
        squares = values.mul_add(values, squares);
    }
    squares.sum_lanes()
}

/// Rotary position embedding at one position.
#[derive(Clone, Copy)]
pub struct Rotation<'a> {
    /// The cosine of each pair's angle, and then each sine. Of any even length.
    pub table: &'a [f32],
    /// Whether a pair is two neighbours, rather than the same place in each half.
    pub adjacent: bool,
}

impl InstructionSet {
    pub fn normalize(self, values: &mut [f32], norm: Normalization) {
        let values = vectors_mut(values);
        with_isa!(self, isa => kernel!(isa, {
            let normalizer = Normalizer::new(isa, norm, values);
            for (index, values) in values.iter_mut().enumerate() {
                normalizer.apply(isa, index, values).store(values);
            }
        }))
    }

    /// Rotates the start of every `step` values, as far as the table is long.
    pub fn rotate(self, values: &mut [f32], step: usize, rotation: Rotation) {
        let (cosines, sines) = rotation.table.split_at(rotation.table.len() / 2);
        with_isa!(self, isa => kernel!(isa, {
            for head in values.chunks_mut(step) {
                let turn = |a: f32, b: f32, pair: usize| {
                    [a * cosines[pair] - b * sines[pair], a * sines[pair] + b * cosines[pair]]
                };
                let head = &mut head[..2 * cosines.len()];
                if rotation.adjacent {
                    let pairs = head.as_chunks_mut().0;
                    for pair in 0..cosines.len() {
                        pairs[pair] = turn(pairs[pair][0], pairs[pair][1], pair);
                    }
                } else {
                    let (first, second) = head.split_at_mut(cosines.len());
                    for pair in 0..cosines.len() {
                        [first[pair], second[pair]] = turn(first[pair], second[pair], pair);
                    }
                }
            }
        }))
    }

    pub fn sigmoid(self, values: &mut [f32]) {
        with_isa!(self, isa => kernel!(isa, {
            for values in vectors_mut(values) {
                Floats::splat(isa, 1.0).times_sigmoid(Floats::load(isa, values)).store(values);
            }
        }))
    }

    /// Multiplies each value by the sigmoid of its gate.
    pub fn gate(self, values: &mut [f32], gates: &[f32]) {
        with_isa!(self, isa => kernel!(isa, {
            for (values, gates) in vectors_mut(values).iter_mut().zip(vectors(gates)) {
                Floats::load(isa, values).times_sigmoid(Floats::load(isa, gates)).store(values);
            }
        }))
    }

    /// Replaces each value by `cap * tanh(value / cap)`.
    pub fn soften(self, values: &mut [f32], cap: f32) {
        with_isa!(self, isa => kernel!(isa, {
            for values in vectors_mut(values) {
                (Floats::splat(isa, 2.0 * cap).times_sigmoid(Floats::load(isa, values) * (2.0 / cap)) + -cap).store(values);
            }
        }))
    }

    /// For any length.
    pub fn scale(self, values: &mut [f32], factor: f32) {
        with_isa!(self, isa => kernel!(isa, values.iter_mut().for_each(|value| *value *= factor)))
    }

    /// For any length, as far as `terms` go.
    pub fn add(self, values: &mut [f32], terms: &[f32]) {
        with_isa!(self, isa => kernel!(isa, values.iter_mut().zip(terms).for_each(|(value, term)| *value += term)))
    }
}
