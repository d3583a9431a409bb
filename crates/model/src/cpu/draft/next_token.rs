//! A multi-token prediction head. Each token's state is kept in its page, so the head can start from any prefix.

use bytemuck::cast_slice_mut;
use rufous_kernels::{SharedKeys, Whereabouts};

use crate::cpu::pass::Pass;
use crate::cpu::scratch::{Sizes, cut};
use crate::{Drafter, NextToken, Norm, Operator};

impl Sizes<'_> {
    /// Earlier states, those beside the embeddings, and that as an operand.
    pub(super) fn joining(self, head: &NextToken) -> [usize; 3] {
        [self.stream(), 2 * self.stream(), self.operand([head.projection]).bytes(self.rows)]
    }
}

impl Pass<'_> {
    /// Keeps the model's states for `tokens`, and the head's keys and values.
    pub(super) fn follow_tokens(
        &mut self,
        draft: &Drafter,
        head: &NextToken,
        tokens: &[u32],
        rows: Whereabouts,
        memory: &mut [u8],
    ) {
        let (decoder, taps) = (self.sizes.decoder, std::mem::take(&mut self.taps));
        self.keep_states(taps, &decoder.head.norm, rows);
        self.kernels.gather_rows(
            self.weights.matrix(draft.embedding.table),
            tokens,
            draft.embedding.scale,
            self.residual,
        );
        self.join(head, rows, memory);
        self.remember(decoder.layers.len(), &draft.layers[0].mixer, rows, memory);
    }

    pub(super) fn keep_states(&mut self, streams: &mut [f32], norm: &Norm, rows: Whereabouts) {
        let (set, norm) = (self.kernels.instruction_set(), self.weights.norm(norm));
        self.kernels.update_rows(streams, self.sizes.hidden, |_, stream| set.normalize(stream, norm));
        self.kernels.remember_shared(streams, rows, self.states(), self.kv);
    }

    fn states(&self) -> SharedKeys {
        SharedKeys { format: self.paging.format, width: self.sizes.hidden, pieces: self.paging.states }
    }

    /// Turns the embeddings in the residual stream into the input of the head's layer.
    pub(super) fn join(&mut self, head: &NextToken, rows: Whereabouts, memory: &mut [u8]) {
        let (set, hidden) = (self.kernels.instruction_set(), self.sizes.hidden);
        let ([states, joined, operand], _) = cut(memory, self.sizes.joining(head));
        let (states, joined, stream) =
            (cast_slice_mut(states), cast_slice_mut(joined), std::mem::take(&mut self.residual));
        self.kernels.recall_previous(rows, self.states(), self.kv, states);
        let halves =
            [(&*stream, self.weights.norm(&head.embedding_norm)), (states, self.weights.norm(&head.state_norm))];
        self.kernels.update_rows(joined, hidden, |half, joined| {
            let (source, norm) = halves[half % 2];
            joined.copy_from_slice(&source[half / 2 * hidden..][..hidden]);
            set.normalize(joined, norm);
        });
        let joined = self.prepare(joined, None, self.sizes.operand([head.projection]), operand);
        let [stream] = self.project(Operator::Projections, [head.projection], &joined, cast_slice_mut(stream));
        self.residual = stream;
    }
}
