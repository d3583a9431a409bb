//! Gated DeltaNet on the CPU.

use bytemuck::cast_slice_mut;
use rufous_kernels::{Delta, Whereabouts};

use super::pass::Pass;
use super::scratch::{Sizes, cut};
use crate::{DeltaNet, Operator};

impl Sizes<'_> {
    /// Normed rows, their four projections, what is read from the state, that as an operand, and its projection.
    pub fn delta_net(self, block: &DeltaNet) -> [usize; 5] {
        let projections = [block.qkv, block.gate, block.decay, block.strength];
        [
            self.operand(projections).bytes(self.rows),
            self.products(projections),
            self.products([block.gate]),
            self.operand([block.output]).bytes(self.rows),
            self.products([block.output]),
        ]
    }
}

impl Pass<'_> {
    pub fn recur(&mut self, layer: usize, block: &DeltaNet, rows: Whereabouts, memory: &mut [u8]) {
        let (sizes, weights, heads) = (self.sizes, self.weights, block.heads);
        let ([normed, projected, found, operand, output], _) = cut(memory, sizes.delta_net(block));
        let projections = [block.qkv, block.gate, block.decay, block.strength];
        let normed = self.normalize(&block.norm, sizes.operand(projections), normed);
        let [qkv, gates, decays, strengths] = self.project(Operator::Projections, projections, &normed, projected);

        let [taps, decay_bias, decay_rates] =
            [block.convolution, block.decay_bias, block.decay_rates].map(|id| &weights[id]);
        let (norm, found) = (weights.norm(&block.head_norm), cast_slice_mut(found));
        let delta = Delta {
            heads,
            state: self.paging.layers[layer],
            taps,
            decay_bias,
            decay_rates,
            norm,
            qkv,
            gates,
            decays,
            strengths,
        };
        self.kernels.recur(delta, rows, self.kv, found);
        self.clock.lap(Operator::Attention);

        let found = self.prepare(found, None, sizes.operand([block.output]), operand);
        let [output] = self.project(Operator::Projections, [block.output], &found, output);
        self.add_output(output, None, |_| 1.0);
    }
}
