//! The steps that blocks on the CPU are made of, and the two ends of the forward pass.

use std::time::Instant;

use bytemuck::cast_slice_mut;
use rufous_kernels::{Activations, Kernels, Product, Rotation};
use rufous_store::Store;

use super::scratch::{Operand, Sizes, cut};
use super::weights::Weights;
use crate::{Batch, Cost, Embedding, Head, Linear, Norm, Operator, Paging, Profile, Rope, RopeId};

/// Charges the time since the last lap to an operator.
pub(super) struct Clock<'a> {
    profile: &'a mut Profile,
    since: Instant,
}

impl<'a> Clock<'a> {
    pub fn start(profile: &'a mut Profile) -> Self {
        Self { profile, since: Instant::now() }
    }

    pub fn lap(&mut self, operator: Operator) -> &mut Cost {
        let since = std::mem::replace(&mut self.since, Instant::now());
        self.profile[operator].time += self.since - since;
        &mut self.profile[operator]
    }

    /// Leaves out time that the store accounts for.
    pub fn skip(&mut self) {
        self.since = Instant::now();
    }
}

/// Every rope's table for each row.
#[derive(Clone, Copy)]
pub(super) struct Angles<'a> {
    pub ropes: &'a [Rope],
    pub tables: &'a [f32],
}

impl<'a> Angles<'a> {
    pub fn of(self, rope: RopeId, row: usize) -> Rotation<'a> {
        let (start, rope) =
            (row * Rope::total_width(self.ropes) + Rope::total_width(&self.ropes[..rope.0]), &self.ropes[rope.0]);
        Rotation { table: &self.tables[start..][..rope.width()], adjacent: rope.adjacent }
    }
}

/// What a block works with: some rows of the batch under way.
pub(super) struct Pass<'a> {
    pub sizes: Sizes<'a>,
    pub kernels: &'a mut Kernels,
    pub store: &'a mut Store,
    pub weights: &'a Weights,
    pub paging: &'a Paging,
    pub kv: &'a mut [u8],
    pub residual: &'a mut [f32],
    /// What a block takes in place of the normed residual stream, if a drafter has worked on that.
    pub input: Option<&'a [f32]>,
    /// Where outputs are gathered in place of the residual stream, if a block normalises their sum.
    pub sum: Option<&'a mut [f32]>,
    pub taps: &'a mut [f32],
    pub rope_tables: &'a mut [f32],
    /// The tokens that the latest indexer chose for each row.
    pub chosen: &'a mut [u32],
    /// 0, 1, 2…
    pub counting: &'a mut [u32],
    pub clock: Clock<'a>,
}

impl Sizes<'_> {
    /// Normed rows and logits.
    pub fn head(self, block: &Head) -> [usize; 2] {
        [self.operand([block.output.matrix]).bytes(self.rows), self.products([block.output.matrix])]
    }
}

impl Pass<'_> {
    pub fn embed(mut self, block: &Embedding, batch: &Batch) {
        self.kernels.gather_rows(self.weights.matrix(block.table), &batch.tokens, block.scale, self.residual);
        let ropes = &self.sizes.decoder.ropes;
        self.kernels.update_rows(self.rope_tables, Rope::total_width(ropes).max(1), |row, mut tables| {
            for rope in ropes {
                let table;
                (table, tables) = tables.split_at_mut(rope.width());
                rope.tabulate(batch.positions[row].index, table);
            }
        });
        self.clock.lap(Operator::Rows);
    }

    pub fn logits<'m>(mut self, block: &Head, memory: &'m mut [u8]) -> &'m mut [f32] {
        self.sizes.rows = self.sizes.rows.min(self.sizes.head_rows(block, memory.len()));
        let ([normed, logits], _) = cut(memory, self.sizes.head(block));
        let normed = self.normalize(&block.norm, self.sizes.operand([block.output.matrix]), normed);
        let [logits] = self.project(Operator::Head, [block.output], &normed, logits);
        let set = self.kernels.instruction_set();
        if block.scale != 1.0 {
            set.scale(logits, block.scale);
        }
        if let Some(cap) = block.cap {
            set.soften(logits, cap);
        }
        self.clock.lap(Operator::Head);
        logits
    }

    /// The residual stream under `norm`.
    pub fn normalize<'m>(&mut self, norm: &Norm, operand: Operand, buffer: &'m mut [u8]) -> Activations<'m> {
        let residual = std::mem::take(&mut self.residual);
        let (values, norm) =
            self.input.map_or((&residual[..self.sizes.rows * self.sizes.hidden], Some(norm)), |input| (input, None));
        let normed = self.prepare(values, norm, operand, buffer);
        self.residual = residual;
        normed
    }

    /// The start of each row of `values` as an operand, under `norm` if there is one.
    pub fn prepare<'m>(
        &mut self,
        values: &[f32],
        norm: Option<&Norm>,
        operand: Operand,
        buffer: &'m mut [u8],
    ) -> Activations<'m> {
        let (mut prepared, width) = (operand.lay_out(buffer, self.sizes.rows), values.len() / self.sizes.rows);
        self.kernels.prepare(&|row| &values[row * width..], norm.map(|norm| self.weights.norm(norm)), &mut prepared);
        self.clock.lap(Operator::Rows);
        prepared
    }

    /// Each layer's output for every row of `input`.
    pub fn project<'m, const N: usize>(
        &mut self,
        operator: Operator,
        layers: [impl Into<Linear>; N],
        input: &Activations,
        buffer: &'m mut [u8],
    ) -> [&'m mut [f32]; N] {
        let (layers, rows) = (layers.map(Into::into), &self.counting[..self.sizes.rows]);
        let (set, mut rest) = (self.kernels.instruction_set(), cast_slice_mut(buffer));
        let products = layers.map(|layer| Product { weights: self.weights.matrix(layer.matrix), rows });
        self.kernels.multiply(&products, input, rest);
        let outputs = layers.map(|layer| {
            let output;
            let width = self.sizes.decoder.shape(layer.matrix).padded_rows();
            (output, rest) = std::mem::take(&mut rest).split_at_mut(rows.len() * width);
            if let Some(bias) = layer.bias.map(|id| &self.weights[id]) {
                self.kernels.update_rows(output, width, |_, output| set.add(output, bias));
            }
            output
        });
        let cost = self.clock.lap(operator);
        products.iter().for_each(|product| cost.add_product(product.weights.shape(), rows.len()));
        outputs
    }

    /// Adds each row of `output`, under `norm` and times its `weight`.
    pub fn add_output(&mut self, output: &mut [f32], norm: Option<&Norm>, weight: impl Fn(usize) -> f32 + Sync) {
        if let Some(norm) = norm.map(|norm| self.weights.norm(norm)) {
            let set = self.kernels.instruction_set();
            self.kernels.update_rows(output, self.sizes.hidden, |_, output| set.normalize(output, norm));
        }
        self.add(output, |row| [(row, weight(row))]);
    }

    /// Adds to each row its `terms`: rows of `parts` with their weights.
    pub fn add<T: IntoIterator<Item = (usize, f32)>>(&mut self, parts: &[f32], terms: impl Fn(usize) -> T + Sync) {
        let total = self.sum.as_deref_mut().unwrap_or(self.residual);
        self.kernels.accumulate(total, self.sizes.hidden, parts, terms);
        self.clock.lap(Operator::Rows);
    }
}
