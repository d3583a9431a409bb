//! How a gated product combines its two halves.

use crate::isa::{Floats, Isa};
use crate::row::{Vector, vectors};

#[derive(Clone, Copy, Default)]
pub struct Gating<'a> {
    pub activation: Activation,
    /// For each product, if any has them, the biases of its gate and up matrices.
    pub biases: &'a [[&'a [f32]; 2]],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    /// `gate * sigmoid(gate) * up`
    #[default]
    Silu,
    /// GELU of `gate` in its tanh approximation, times `up`.
    GeluTanh,
    /// `gate * sigmoid(alpha * gate) * (up + 1)`, with `gate` held below `limit` and `up` within ±`limit`.
    ClampedSwiglu { limit: f32, alpha: f32 },
}

impl Gating<'_> {
    /// Combines the outputs of a product from row `16 * tile` on.
    #[inline(always)]
    pub(crate) fn apply<I: Isa>(self, isa: I, product: usize, tile: usize, [gate, up]: [&Vector; 2]) -> Floats<I> {
        let (mut gate, mut up) = (Floats::load(isa, gate), Floats::load(isa, up));
        if let Some([gate_bias, up_bias]) = self.biases.get(product) {
            gate = gate + Floats::load(isa, &vectors(gate_bias)[tile]);
            up = up + Floats::load(isa, &vectors(up_bias)[tile]);
        }
        match self.activation {
            Activation::Silu => gate.silu() * up,
            Activation::GeluTanh => {
                // (1 + tanh z) / 2 is sigmoid 2z, and this is 2·√(2/π).
                const FACTOR: f32 = 1.595_769_2;
                gate.times_sigmoid(gate * (gate * gate * (0.044_715 * FACTOR) + FACTOR)) * up
            }
            Activation::ClampedSwiglu { limit, alpha } => {
                let floor = Floats::splat(isa, -limit);
                let (gate, up) = ((gate * -1.0).max(floor) * -1.0, (up.max(floor) * -1.0).max(floor) * -1.0);
                gate.times_sigmoid(gate * alpha) * (up + 1.0)
            }
        }
    }
}
