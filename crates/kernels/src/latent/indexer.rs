//! Choosing the tokens that a row attends to.

use super::{History, KeyBlock, SharedKeys, fill_lane};
use crate::disjoint::Disjoint;
use crate::isa::{Floats, Isa, LANES, kernel, with_isa};
use crate::row::{Vector, vectors};
use crate::{Kernels, Whereabouts};

const TOKENS_PER_TASK: usize = 8 * KeyBlock::MOST_TOKENS;

/// An indexer's projections of a batch: a row of each for every position.
#[derive(Clone, Copy)]
pub struct Index<'a> {
    pub heads: usize,
    pub queries: &'a [f32],
    /// A weight for each head, followed by zeros up to a multiple of 16.
    pub weights: &'a [f32],
}

impl Kernels {
    /// Fills each row of `chosen` with that row's best tokens, in order, unless they are all that it has. `scores` needs
    /// room for twice the longest sequence.
    pub fn choose_tokens(
        &mut self,
        index: Index,
        rows: Whereabouts,
        layout: SharedKeys,
        cache: &[u8],
        scores: &mut [f32],
        chosen: &mut [u32],
    ) {
        let (set, most) = (self.set, chosen.len() / rows.rows());
        for (row, chosen) in chosen.chunks_exact_mut(most).enumerate().filter(|&(row, _)| rows.token(row) >= most) {
            let (tokens, history) = (rows.token(row) + 1, History { layout, cache, pages: rows.pages(row) });
            let (scores, spare) = scores.split_at_mut(tokens);
            let index = Index { queries: rows.row(index.queries, row), weights: rows.row(index.weights, row), ..index };
            let shared = Disjoint::new(scores);
            self.pool.run(tokens.div_ceil(TOKENS_PER_TASK), |task, workspace| {
                let first = task * TOKENS_PER_TASK;
                // SAFETY: each task has its own tokens.
                let scores = unsafe { shared.part(first, TOKENS_PER_TASK.min(tokens - first)) };
                with_isa!(set, isa => index.score(isa, history, first, scores, &mut workspace.vectors));
            });
            choose_best(scores, &mut spare[..tokens], chosen);
        }
    }
}

impl Index<'_> {
    /// For a batch of one row, scores the tokens from `first` on.
    fn score<I: Isa>(self, isa: I, history: History, first: usize, scores: &mut [f32], spare: &mut [Vector]) {
        let size = history.layout.width;
        let (query, spare) = spare.split_at_mut(size);
        let (products, spare) = spare.split_at_mut(KeyBlock::MOST_TOKENS);
        scores.fill(0.0);
        for (heads, weights) in self.queries[..self.heads * size].chunks(LANES * size).zip(vectors(self.weights)) {
            query.fill([0.0; LANES]);
            heads.chunks(size).enumerate().for_each(|(lane, head)| fill_lane(query, lane, head));
            for (first, scores) in
                (first..).step_by(KeyBlock::MOST_TOKENS).zip(scores.chunks_mut(KeyBlock::MOST_TOKENS))
            {
                let products = history.gather(isa, first..first + scores.len(), spare).score(isa, query, products);
                kernel!(isa, {
                    let (weights, zero) = (Floats::load(isa, weights), Floats::splat(isa, 0.0));
                    for (score, products) in scores.iter_mut().zip(products) {
                        *score += (Floats::load(isa, products).max(zero) * weights).sum_lanes();
                    }
                })
            }
        }
    }
}

/// Fills `chosen` with the places of the largest `scores`, in order. Ties go to the earlier.
fn choose_best(scores: &[f32], spare: &mut [f32], chosen: &mut [u32]) {
    spare.copy_from_slice(scores);
    let (better, &mut least, _) = spare.select_nth_unstable_by(chosen.len() - 1, |a, b| b.total_cmp(a));
    let mut ties = 1 + better.iter().filter(|score| score.total_cmp(&least).is_eq()).count();
    let best = (0..).zip(scores).filter(|(_, score)| {
        let order = score.total_cmp(&least);
        order.is_gt() || order.is_eq() && ties.checked_sub(1).map(|left| ties = left).is_some()
    });
    chosen.iter_mut().zip(best).for_each(|(place, (token, _))| *place = token);
}

#[cfg(test)]
mod tests {
    #[test]
    fn ties_go_to_the_earlier_token() {
        let mut chosen = [0; 4];
        super::choose_best(&[1.0, 0.0, 3.0, 1.0, 1.0, 2.0, 1.0], &mut [0.0; 7], &mut chosen);
        assert_eq!(chosen, [0, 2, 3, 5]);
    }
}
