//! The dense blocks on the CPU.

use std::ops::Range;
use std::time::Instant;

use bytemuck::cast_slice_mut;
use rufous_kernels::{Activations, Kernels, KvLayout, Matrix, PAGE_TOKENS, Product, Qkv, Rotation, Shape};
use rufous_store::{Region, Store, system};

use super::scratch::{Operand, Sizes, cut};
use crate::{Attention, Batch, Cost, Decoder, Embedding, Error, Head, MatrixId, Mlp, Norm, Operator, Profile};

/// The weights that every token needs.
pub(super) struct Weights {
    memory: Region,
    /// Each matrix's shape and offset in `memory`.
    matrices: Vec<(Shape, usize)>,
    vectors: Vec<Vec<f32>>,
}

impl Weights {
    pub fn load(decoder: &Decoder, store: &mut Store) -> Result<Self, Error> {
        let mut memory = Region::new(decoder.dense_bytes())?;
        store.resize(&mut memory, decoder.dense_bytes())?;
        store.load(&decoder.matrices, &mut memory)?;
        system::keep_in_memory(&memory);
        let place = |end: &mut usize, shape: Shape| Some((shape, std::mem::replace(end, *end + shape.bytes())));
        let matrices = decoder.matrices.iter().map(|part| part.shape).scan(0, place).collect();
        Ok(Self { memory, matrices, vectors: decoder.read_vectors()? })
    }

    fn matrix(&self, id: MatrixId) -> Matrix<'_> {
        let (shape, offset) = self.matrices[id.0];
        Matrix::new(shape, &self.memory[offset..])
    }
}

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

/// What a block works with.
pub(super) struct Pass<'a> {
    pub sizes: Sizes<'a>,
    pub kernels: &'a mut Kernels,
    pub store: &'a mut Store,
    pub weights: &'a Weights,
    pub kv: &'a mut [u8],
    pub residual: &'a mut [f32],
    pub rope_table: &'a mut [f32],
    /// 0, 1, 2…
    pub counting: &'a mut [u32],
    pub clock: Clock<'a>,
}

impl Pass<'_> {
    pub fn embed(mut self, block: &Embedding, batch: &Batch) {
        self.kernels.gather_rows(self.weights.matrix(block.table), &batch.tokens, block.scale, self.residual);
        let rope = &self.sizes.decoder.rope;
        self.kernels
            .update_rows(self.rope_table, rope.width(), |row, table| rope.tabulate(batch.positions[row].index, table));
        self.counting.iter_mut().zip(0..).for_each(|(place, number)| *place = number);
        self.clock.lap(Operator::Rows);
    }

    pub fn attend(mut self, block: &Attention, batch: &Batch, layout: KvLayout, memory: &mut [u8]) {
        let (sizes, rows) = (self.sizes, self.sizes.rows);
        let ([normed, projected, found, operand, output], _) = cut(memory, sizes.attention(block));
        let matrices = [block.query, block.key, block.value];
        let normed = self.normalize(&block.norm, sizes.operand(matrices), normed);
        let projected = self.project(Operator::Projections, matrices, &normed, projected);

        let (queries, rest) = projected.split_at(rows * sizes.decoder.shape(block.query).padded_rows());
        let (keys, values) = rest.split_at(rest.len() / 2);
        let rotation = Rotation { table: self.rope_table, adjacent: sizes.decoder.rope.adjacent };
        let qkv = Qkv { queries, keys, values, positions: &batch.positions, page_table: &batch.page_table, rotation };
        let found = cast_slice_mut(found);
        self.kernels.remember(qkv, layout, self.kv);
        self.clock.lap(Operator::Rows);
        self.kernels.attend(qkv, block.score_scale, layout, self.kv, found);
        count_attention(self.clock.lap(Operator::Attention), batch, layout);

        let mut operand = sizes.operand([block.output]).lay_out(operand, rows);
        self.kernels.prepare(found, &mut operand);
        self.clock.lap(Operator::Rows);
        let output = self.project(Operator::Projections, [block.output], &operand, output);
        self.add(output, |row| [(row, block.residual_scale)]);
    }

    pub fn transform(mut self, block: &Mlp, memory: &mut [u8]) {
        let (sizes, rows) = (self.sizes, self.sizes.rows);
        let ([normed, hidden, output], _) = cut(memory, sizes.mlp(block));
        let normed = self.normalize(&block.norm, sizes.operand([block.gate, block.up]), normed);
        let mut hidden = sizes.operand([block.down]).lay_out(hidden, rows);
        let weights = [block.gate, block.up].map(|id| self.weights.matrix(id));
        self.kernels.multiply_gated(&[Product { weights, rows: &self.counting[..rows] }], &normed, &mut hidden);
        let cost = self.clock.lap(Operator::GateUp);
        weights.iter().for_each(|matrix| cost.add_product(matrix.shape(), rows));
        let output = self.project(Operator::Down, [block.down], &hidden, output);
        self.add(output, |row| [(row, block.residual_scale)]);
    }

    pub fn logits<'m>(mut self, block: &Head, rows: Range<usize>, memory: &'m mut [u8]) -> &'m mut [f32] {
        self.sizes.rows = rows.len().min(self.sizes.head_rows(block, memory.len()));
        self.residual = &mut self.residual[rows.start * self.sizes.decoder.hidden()..];
        let ([normed, logits], _) = cut(memory, self.sizes.head(block));
        let normed = self.normalize(&block.norm, self.sizes.operand([block.matrix]), normed);
        let logits = self.project(Operator::Head, [block.matrix], &normed, logits);
        logits.iter_mut().for_each(|logit| *logit *= block.scale);
        self.clock.lap(Operator::Head);
        logits
    }

    /// The residual stream under `norm`.
    pub fn normalize<'m>(&mut self, norm: &Norm, operand: Operand, buffer: &'m mut [u8]) -> Activations<'m> {
        let mut normed = operand.lay_out(buffer, self.sizes.rows);
        self.kernels.normalize(self.residual, &self.weights.vectors[norm.weights.0], norm.epsilon, &mut normed);
        self.clock.lap(Operator::Rows);
        normed
    }

    /// Each matrix's product with every row of `input`, one after another.
    pub fn project<'m, const N: usize>(
        &mut self,
        operator: Operator,
        matrices: [MatrixId; N],
        input: &Activations,
        buffer: &'m mut [u8],
    ) -> &'m mut [f32] {
        let (rows, output) = (&self.counting[..self.sizes.rows], cast_slice_mut(buffer));
        let products = matrices.map(|id| Product { weights: self.weights.matrix(id), rows });
        self.kernels.multiply(&products, input, output);
        let cost = self.clock.lap(operator);
        products.iter().for_each(|product| cost.add_product(product.weights.shape(), rows.len()));
        output
    }

    /// Adds to each row of the residual stream its `terms`: rows of `parts` with their weights.
    pub fn add<T: IntoIterator<Item = (usize, f32)>>(&mut self, parts: &[f32], terms: impl Fn(usize) -> T + Sync) {
        self.kernels.accumulate(self.residual, self.sizes.decoder.hidden(), parts, terms);
        self.clock.lap(Operator::Rows);
    }
}

fn count_attention(cost: &mut Cost, batch: &Batch, layout: KvLayout) {
    let seen: u64 = batch.positions.iter().map(|position| u64::from(position.index) + 1).sum();
    let sequences = batch.positions.chunk_by(|a, b| a.first_page == b.first_page);
    let stored: u64 = sequences.map(|rows| u64::from(rows[rows.len() - 1].index) + 1).sum();
    cost.f32_multiply_adds += seen * (2 * layout.heads.queries * layout.heads.size) as u64;
    cost.bytes += stored * (layout.layer_bytes() / PAGE_TOKENS) as u64;
}
