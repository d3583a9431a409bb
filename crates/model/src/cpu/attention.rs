//! Grouped-query attention on the CPU.

use bytemuck::cast_slice_mut;
use rufous_kernels::{KvLayout, Qkv, Whereabouts};

use super::pass::{Angles, Pass};
use super::scratch::{F32, Sizes, cut};
use crate::{Attention, Operator};

impl Sizes<'_> {
    /// Normed rows, their three projections, what attention finds, that as an operand, and its projection.
    pub fn attention(self, block: &Attention) -> [usize; 5] {
        let projections = [block.query, block.key, block.value].map(|layer| layer.matrix);
        [
            self.operand(projections).bytes(self.rows),
            self.products(projections),
            self.rows * block.heads.queries * block.heads.size * F32,
            self.operand([block.output.matrix]).bytes(self.rows),
            self.products([block.output.matrix]),
        ]
    }
}

impl Pass<'_> {
    /// With `mutual`, the rows of a sequence also see those after them.
    pub fn attend(&mut self, layer: usize, block: &Attention, mutual: bool, rows: Whereabouts, memory: &mut [u8]) {
        let (sizes, size, set) = (self.sizes, block.heads.size, self.kernels.instruction_set());
        let ([normed, projected, found, operand, output], _) = cut(memory, sizes.attention(block));
        let projections = [block.query, block.key, block.value];
        let normed = self.normalize(&block.norm, sizes.operand(projections.map(|layer| layer.matrix)), normed);
        let mut projected = self.project(Operator::Projections, projections, &normed, projected);

        let query_step = if block.gated { 2 * size } else { size };
        self.prepare_heads(block, query_step, &mut projected);
        let ([queries, keys, values], found) = (projected.map(|values| &*values), cast_slice_mut(found));
        let sinks = block.sinks.map(|id| &self.weights[id]);
        let qkv = Qkv { queries, query_step, keys, values, scale: block.score_scale, sinks, mutual };
        self.kernels.attend(qkv, rows, self.kv_layout(layer, block), self.kv, found);
        if block.gated {
            self.kernels.update_rows(found, size, |head, found| set.gate(found, &queries[head * query_step + size..]));
        }
        self.clock.lap(Operator::Attention);

        let found = self.prepare(found, None, sizes.operand([block.output.matrix]), operand);
        let [output] = self.project(Operator::Projections, [block.output], &found, output);
        self.add_output(output, block.output_norm.as_ref(), |_| block.residual_scale);
    }

    /// Keeps the rows' keys and values, and attends to nothing.
    pub fn remember_keys(&mut self, layer: usize, block: &Attention, rows: Whereabouts, memory: &mut [u8]) {
        let ([normed, projected, ..], _) = cut(memory, self.sizes.attention(block));
        let normed = self.normalize(&block.norm, self.sizes.operand([block.key.matrix, block.value.matrix]), normed);
        let [keys, values] = self.project(Operator::Projections, [block.key, block.value], &normed, projected);
        self.prepare_heads(block, 0, &mut [&mut [], keys, values]);
        self.kernels.remember([keys, values], rows, self.kv_layout(layer, block), self.kv);
    }

    fn kv_layout(&self, layer: usize, block: &Attention) -> KvLayout {
        let slabs = self.paging.layers[layer][0];
        KvLayout { format: self.paging.format, heads: block.heads, window: block.window, slabs }
    }

    /// Normalises and rotates queries, keys and values.
    fn prepare_heads(&mut self, block: &Attention, query_step: usize, projected: &mut [&mut [f32]; 3]) {
        let (heads, set) = (block.heads, self.kernels.instruction_set());
        let angles = Angles { ropes: &self.sizes.decoder.ropes, tables: self.rope_tables };
        let shapes = [
            (heads.queries, query_step, true),
            (heads.key_values, heads.size, true),
            (heads.key_values, heads.size, false),
        ];
        for ((values, norm), (count, step, rotated)) in projected.iter_mut().zip(&block.head_norms).zip(shapes) {
            let (norm, width) = (norm.map(|norm| self.weights.norm(&norm)), values.len() / self.sizes.rows);
            if values.is_empty() || norm.is_none() && !rotated {
                continue;
            }
            self.kernels.update_rows(values, width, |row, values| {
                let values = &mut values[..count * step];
                if let Some(norm) = norm {
                    let covered = norm.weights.map_or(heads.size, <[f32]>::len);
                    values.chunks_mut(step.max(covered)).for_each(|head| set.normalize(&mut head[..covered], norm));
                }
                if rotated {
                    set.rotate(values, step, angles.of(block.rope, row));
                }
            });
        }
        self.clock.lap(Operator::Rows);
    }
}
