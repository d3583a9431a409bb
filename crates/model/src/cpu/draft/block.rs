//! DFlash, and the convolutions and selector of DFlash2.

use bytemuck::cast_slice_mut;
use rufous_kernels::Whereabouts;

use crate::cpu::Cpu;
use crate::cpu::pass::Pass;
use crate::cpu::scratch::{Sizes, cut, total};
use crate::{
    Attention, Backend, Batch, BlockDraft, Choose, Convolution, Drafter, Error, MatrixId, Mixer, Norm, Operator, Seed,
    Selector,
};

impl Sizes<'_> {
    /// The normed stream, that as an operand, its projection, and the input and output of what is wrapped.
    fn wrapping(self, projection: MatrixId) -> [usize; 5] {
        let operand = self.operand([projection]).bytes(self.rows);
        [self.stream(), operand, self.products([projection]), self.stream(), self.stream()]
    }

    pub(super) fn block_draft(self, block: &BlockDraft) -> usize {
        let convolutions = block.convolutions.as_flattened().iter().map(|convolution| convolution.projection);
        let projections = convolutions.chain(block.selector.map(|selector| selector.projection));
        let following = total([self.stream(), self.operand([block.fusion]).bytes(self.rows)]);
        projections.map(|projection| total(self.wrapping(projection))).fold(following, usize::max)
    }
}

impl Cpu {
    pub(super) fn propose_blocks(
        &mut self,
        draft: &Drafter,
        block: &BlockDraft,
        seeds: &[Seed],
        choose: Choose,
    ) -> Result<(), Error> {
        let (decoder, mut batch) = (std::sync::Arc::clone(&self.decoder), Batch::default());
        for seed in seeds {
            let tokens: Vec<_> = [seed.token].into_iter().chain(std::iter::repeat_n(block.mask, seed.count)).collect();
            seed.push(&mut batch, &tokens, 0, seed.count);
        }
        let rows = Whereabouts { positions: &batch.positions, page_table: &batch.page_table };
        self.embed(&draft.embedding, &batch)?;
        for (index, layer) in draft.layers.iter().enumerate() {
            let (Mixer::Attention(attention), Some(mlp)) = (&layer.mixer, &layer.feed_forward.mlp) else { continue };
            let [first, second] = [0, 1].map(|part| block.convolutions.get(index).map(|pair| &pair[part]));
            let (pass, memory) = self.pass(0..self.rows);
            pass.wrap(first, &attention.norm, rows, memory, |pass, memory| {
                pass.attend(decoder.layers.len() + index, attention, block.mutual[index], rows, memory);
            });
            let (pass, memory) = self.pass(0..self.rows);
            pass.wrap(second, &mlp.norm, rows, memory, |pass, memory| pass.transform(mlp, memory));
        }
        self.keep(&batch.outputs)?;

        let owners = seeds.iter().enumerate().flat_map(|(index, seed)| std::iter::repeat_n(index, seed.count));
        let (owners, mut latest): (Vec<_>, Vec<_>) = (owners.collect(), seeds.iter().map(|seed| seed.token).collect());
        let Some(selector) = &block.selector else {
            return decoder.read_head(self, &draft.head, owners.len(), |row, logits| _ = choose(owners[row], logits));
        };
        let mut shortlists = Vec::new();
        decoder.read_head(self, &draft.head, owners.len(), |_, logits| {
            shortlists.push(best(logits, selector.candidates))
        })?;
        let (mut pass, memory) = self.pass(0..self.rows);
        let ([_, operand, projected, ..], _) = cut(memory, pass.sizes.wrapping(selector.projection));
        let normed = pass.normalize(&draft.head.norm, pass.sizes.operand([selector.projection]), operand);
        let [projected] = pass.project(Operator::Head, [selector.projection], &normed, projected);
        let mut logits = vec![f32::NEG_INFINITY; decoder.vocabulary()];
        for ((shortlist, projected), &owner) in
            shortlists.iter().zip(projected.chunks(projected.len() / owners.len())).zip(&owners)
        {
            logits.fill(f32::NEG_INFINITY);
            pass.rescore(selector, latest[owner], projected, shortlist, &mut logits);
            latest[owner] = choose(owner, &mut logits);
        }
        Ok(())
    }
}

/// The `count` best tokens with their logits.
fn best(logits: &[f32], count: usize) -> Vec<(u32, f32)> {
    let mut best = Vec::with_capacity(count + 1);
    for (token, &logit) in (0..).zip(logits) {
        if best.len() < count || best.last().is_some_and(|&(_, least)| logit > least) {
            best.insert(best.partition_point(|&(_, other)| other >= logit), (token, logit));
            best.truncate(count);
        }
    }
    best
}

impl<'a> Pass<'a> {
    /// Keeps every layer's keys and values for the tapped rows.
    pub(super) fn follow_taps(&mut self, draft: &Drafter, block: &BlockDraft, rows: Whereabouts, memory: &mut [u8]) {
        let (operand, taps, stream) =
            (self.sizes.operand([block.fusion]), std::mem::take(&mut self.taps), std::mem::take(&mut self.residual));
        let taps = self.prepare(taps, None, operand, memory);
        let [stream] = self.project(Operator::Projections, [block.fusion], &taps, cast_slice_mut(stream));
        self.residual = stream;
        for (index, layer) in self.sizes.decoder.draft_layers().zip(&draft.layers) {
            if let Mixer::Attention(attention) = layer.mixer {
                self.remember(
                    index,
                    &Mixer::Attention(Attention { norm: block.context_norm, ..attention }),
                    rows,
                    memory,
                );
            }
        }
    }

    /// Runs `part`, whose norm is `norm`, between the two sides of a convolution if there is one.
    fn wrap(
        mut self,
        convolution: Option<&Convolution>,
        norm: &Norm,
        rows: Whereabouts,
        memory: &'a mut [u8],
        part: impl FnOnce(&mut Self, &mut [u8]),
    ) {
        let Some(convolution) = convolution else { return part(&mut self, memory) };
        let ([normed, operand, projected, input, output], memory) =
            cut(memory, self.sizes.wrapping(convolution.projection));
        let [normed, input, output] = [normed, input, output].map(cast_slice_mut::<u8, f32>);
        let (set, normalization) = (self.kernels.instruction_set(), self.weights.norm(norm));
        normed.copy_from_slice(self.residual);
        normed.chunks_mut(self.sizes.hidden).for_each(|row| set.normalize(row, normalization));
        let operand = self.prepare(normed, None, self.sizes.operand([convolution.projection]), operand);
        let [added] = self.project(Operator::Projections, [convolution.projection], &operand, projected);
        let weights = Weights { convolution, base: &self.weights[convolution.base], added, rows };

        input.fill(0.0);
        output.fill(0.0);
        weights.add(0, normed, input);
        (self.input, self.sum) = (Some(&*input), Some(output));
        part(&mut self, memory);
        weights.add(1, self.sum.take().unwrap_or_default(), self.residual);
    }

    /// Gives the tokens of `shortlist` their logits after `previous`.
    fn rescore(
        &mut self,
        selector: &Selector,
        previous: u32,
        projected: &[f32],
        shortlist: &[(u32, f32)],
        logits: &mut [f32],
    ) {
        let [predecessors, successors] = [selector.predecessors, selector.successors].map(|id| self.weights.matrix(id));
        let (rank, tokens): (_, Vec<_>) =
            (successors.shape().columns, shortlist.iter().map(|&(token, _)| token).collect());
        let (mut before, mut after) = (vec![0.0; rank], vec![0.0; tokens.len() * rank]);
        self.kernels.gather_rows(predecessors, &[previous], 1.0, &mut before);
        self.kernels.gather_rows(successors, &tokens, 1.0, &mut after);
        for (&(token, logit), after) in shortlist.iter().zip(after.chunks(rank)) {
            let terms = before.iter().zip(projected).zip(after).map(|((before, own), after)| before * own * after);
            logits[token as usize] = logit + terms.sum::<f32>();
        }
    }
}

/// A convolution's weights for the rows of some blocks.
struct Weights<'a> {
    convolution: &'a Convolution,
    base: &'a [f32],
    added: &'a [f32],
    rows: Whereabouts<'a>,
}

impl Weights<'_> {
    /// Adds one side's convolution of `input` to `output`.
    fn add(&self, side: usize, input: &[f32], output: &mut [f32]) {
        let (Convolution { taps, group, .. }, count) = (*self.convolution, self.rows.rows());
        let (hidden, places) = (input.len() / count, self.rows.sequences().flat_map(|block| 0..block.len()));
        for (row, (output, place)) in output.chunks_mut(hidden).zip(places).enumerate() {
            for lag in 0..taps.min(place + 1) {
                let (first, earlier) = ((side * taps + lag) * hidden, &input[(row - lag) * hidden..]);
                let added = &self.added[row * self.added.len() / count..];
                for (channel, output) in output.iter_mut().enumerate() {
                    *output += (self.base[first + channel] + added[(first + channel) / group]) * earlier[channel];
                }
            }
        }
    }
}
