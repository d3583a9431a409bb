//! Latent attention on the CPU.

use arrayvec::ArrayVec;
use bytemuck::cast_slice_mut;
use rufous_kernels::{
    Activations, Index, LatentHeads, LatentQueries, MAX_PRODUCTS, Product, Shape, SharedKeys, Whereabouts,
};

use super::pass::{Angles, Pass};
use super::scratch::{F32, Operand, Sizes, cut, total};
use crate::{Indexer, LatentAttention, MatrixId, Operator, RopeId, Sight};

impl Sizes<'_> {
    /// What lasts until the queries are made: normed rows, their two projections, and the first of those as an operand.
    fn latents(self, block: &LatentAttention) -> [usize; 3] {
        let [normed, compressed] = self.latent_operands(block).map(|operand| operand.bytes(self.rows));
        [normed, self.products([block.query_down, block.latent_down]), compressed]
    }

    /// The operands made of the residual stream and of the compressed queries, which an indexer shares.
    fn latent_operands(self, block: &LatentAttention) -> [Operand; 2] {
        match block.indexer() {
            None => [self.operand([block.query_down, block.latent_down]), self.operand([block.query_up])],
            Some(indexer) => [
                self.operand([block.query_down, block.latent_down, indexer.key, indexer.weights]),
                self.operand([block.query_up, indexer.query]),
            ],
        }
    }

    /// Keys and weights, queries, and one row's scores twice over.
    fn indexing(self, indexer: &Indexer) -> [usize; 3] {
        [self.products([indexer.key, indexer.weights]), self.products([indexer.query]), 2 * self.decoder.context * F32]
    }

    /// Queries, every head's operand, and its latents; the queries' buffer later takes the values, and the latents' the
    /// output.
    fn latent_heads(self, block: &LatentAttention) -> [usize; 3] {
        let (heads, pairs) = (block.heads, self.rows * block.heads.count);
        let operands = [block.keys_up[0], block.values_up[0]].map(|matrix| self.operand([matrix]).bytes(pairs));
        [
            self.products([block.query_up]).max(pairs * heads.value * F32),
            operands.into_iter().fold(self.operand([block.output]).bytes(self.rows), usize::max),
            self.products([block.output]).max(pairs * heads.latent * F32),
        ]
    }

    pub fn latent_attention(self, block: &LatentAttention) -> usize {
        let indexing = block.indexer().map_or(0, |indexer| total(self.indexing(indexer)));
        total(self.latents(block)) + total(self.latent_heads(block)).max(indexing)
    }
}

impl Pass<'_> {
    /// Keeps the rows' latents and, if it `recalls`, attends with them.
    pub fn attend_latent(
        &mut self,
        layer: usize,
        block: &LatentAttention,
        recalls: bool,
        rows: Whereabouts,
        memory: &mut [u8],
    ) {
        let (format, [pieces, index_pieces]) = (self.paging.format, self.paging.layers[layer]);
        let (sizes, set) = (self.sizes, self.kernels.instruction_set());
        let LatentHeads { latent, rotary, .. } = block.heads;
        let ([normed, projected, compressed], memory) = cut(memory, sizes.latents(block));
        let operands = sizes.latent_operands(block);
        let normed = self.normalize(&block.norm, operands[0], normed);
        let [queries, keys] =
            self.project(Operator::Projections, [block.query_down, block.latent_down], &normed, projected);
        let compressed = self.prepare(queries, Some(&block.query_norm), operands[1], compressed);

        let (angles, norm) =
            (Angles { ropes: &sizes.decoder.ropes, tables: self.rope_tables }, self.weights.norm(&block.latent_norm));
        self.kernels.update_rows(keys, keys.len() / sizes.rows, |row, key| {
            set.normalize(&mut key[..latent], norm);
            set.rotate(&mut key[latent..][..rotary], rotary, angles.of(block.rope, row));
        });
        let layout = SharedKeys { format, width: latent + rotary, pieces };
        self.kernels.remember_shared(keys, rows, layout, self.kv);
        self.clock.lap(Operator::Rows);

        if let Some(indexer) = block.indexer() {
            let layout = SharedKeys { format, width: sizes.decoder.shape(indexer.key).rows, pieces: index_pieces };
            self.index(indexer, block.rope, (&normed, recalls.then_some(&compressed)), rows, layout, memory);
        }
        if recalls {
            self.recall(block, &compressed, rows, layout, memory);
        }
    }

    /// Keeps the indexer's keys and, given the compressed queries, chooses tokens.
    fn index(
        &mut self,
        indexer: &Indexer,
        rope: RopeId,
        (normed, compressed): (&Activations, Option<&Activations>),
        rows: Whereabouts,
        layout: SharedKeys,
        memory: &mut [u8],
    ) {
        let (sizes, set, size) = (self.sizes, self.kernels.instruction_set(), layout.width);
        let (heads, norm) = (sizes.decoder.shape(indexer.weights).rows, self.weights.norm(&indexer.key_norm));
        let ([projected, queries, scores], _) = cut(memory, sizes.indexing(indexer));
        let [keys, weights] = self.project(Operator::Projections, [indexer.key, indexer.weights], normed, projected);
        let angles = Angles { ropes: &sizes.decoder.ropes, tables: self.rope_tables };
        self.kernels.update_rows(keys, keys.len() / sizes.rows, |row, key| {
            set.normalize(&mut key[..size], norm);
            set.rotate(&mut key[..size], size, angles.of(rope, row));
        });
        self.kernels.remember_shared(keys, rows, layout, self.kv);

        let Some(compressed) = compressed else { return };
        let [queries] = self.project(Operator::Projections, [indexer.query], compressed, queries);
        let angles = Angles { ropes: &sizes.decoder.ropes, tables: self.rope_tables };
        self.kernels.update_rows(queries, queries.len() / sizes.rows, |row, queries| {
            set.rotate(&mut queries[..heads * size], size, angles.of(rope, row));
        });
        let index = Index { heads, queries, weights };
        self.kernels.choose_tokens(index, rows, layout, self.kv, cast_slice_mut(scores), self.chosen);
        self.clock.lap(Operator::Attention);
    }

    fn recall(
        &mut self,
        block: &LatentAttention,
        compressed: &Activations,
        rows: Whereabouts,
        layout: SharedKeys,
        memory: &mut [u8],
    ) {
        let (sizes, set, heads) = (self.sizes, self.kernels.instruction_set(), block.heads);
        let ([outer, operand, inner], _) = cut(memory, sizes.latent_heads(block));
        let [queries] = self.project(Operator::Projections, [block.query_up], compressed, outer);
        let (width, step) = (queries.len() / sizes.rows, heads.plain + heads.rotary);
        let angles = Angles { ropes: &sizes.decoder.ropes, tables: self.rope_tables };
        self.kernels.update_rows(queries, width, |row, queries| {
            set.rotate(&mut queries[heads.plain..heads.count * step], step, angles.of(block.rope, row));
        });
        let (queries, latents) = (&*queries, cast_slice_mut(inner));
        let plain = |pair: usize| &queries[pair % sizes.rows * width + pair / sizes.rows * step..];
        self.project_heads(&block.keys_up, &plain, operand, latents);

        let chosen = (!matches!(block.sight, Sight::All)).then_some(&*self.chosen);
        let queries = LatentQueries { heads, projected: queries, scale: block.score_scale, chosen };
        self.kernels.attend_latent(queries, rows, layout, self.kv, latents);
        self.clock.lap(Operator::Attention);

        let values = cast_slice_mut(outer);
        self.project_heads(&block.values_up, &|pair| &latents[pair * heads.latent..], operand, values);
        // Rows of one head each, in the right order, lie just as rows of all heads do.
        let whole = sizes.operand([block.output]);
        let value = |pair: usize| &values[(pair % heads.count * sizes.rows + pair / heads.count) * heads.value..];
        self.kernels.prepare(&value, None, &mut whole.narrowed(heads.value).lay_out(operand, sizes.rows * heads.count));
        let [output] = self.project(Operator::Projections, [block.output], &whole.lay_out(operand, sizes.rows), inner);
        self.add_output(output, None, |_| 1.0);
    }

    /// Multiplies each head's matrix by its own rows of `input`. Input and output go head by head, and then row by row.
    fn project_heads<'v>(
        &mut self,
        matrices: &[MatrixId],
        input: &(dyn Fn(usize) -> &'v [f32] + Sync),
        buffer: &mut [u8],
        output: &mut [f32],
    ) {
        let (rows, shape) = (self.sizes.rows, self.sizes.decoder.shape(matrices[0]));
        let mut operand = Operand::of([shape]).lay_out(buffer, rows * matrices.len());
        self.kernels.prepare(input, None, &mut operand);
        let mut own_rows = self.counting.chunks(rows);
        for (matrices, output) in matrices.chunks(MAX_PRODUCTS).zip(output.chunks_mut(MAX_PRODUCTS * rows * shape.rows))
        {
            let product = |(&id, rows)| Product { weights: self.weights.matrix(id), rows };
            let products: ArrayVec<_, MAX_PRODUCTS> = matrices.iter().zip(&mut own_rows).map(product).collect();
            self.kernels.multiply(&products, &operand, output);
        }
        self.clock.lap(Operator::Projections).add_product(Shape { rows: shape.rows * matrices.len(), ..shape }, rows);
    }
}
