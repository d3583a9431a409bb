//! Attention in which all heads share each token's key: latent attention, and the indexer that thins it out.
//!
//! A vector lane works on one head, and every row is computed by itself, so no result depends on the batch.

mod cache;
mod indexer;

use cache::History;
pub use cache::SharedKeys;
pub use indexer::Index;

use crate::disjoint::Disjoint;
use crate::isa::{Floats, Isa, LANES, kernel, with_isa};
use crate::row::Vector;
use crate::{Kernels, Whereabouts};

/// The head count and sizes of a latent attention layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LatentHeads {
    pub count: usize,
    /// The two parts of a query: multiples of 32 and of 16.
    pub plain: usize,
    pub rotary: usize,
    /// Both are multiples of 32.
    pub latent: usize,
    pub value: usize,
}

impl LatentHeads {
    /// The most that `latent + rotary` may be.
    pub const MAX_WIDTH: usize = 640;
}

/// What a task needs of its thread's workspace: queries, results, keys and scores.
pub(crate) const SPARE_VECTORS: usize =
    (2 + KeyBlock::MOST_TOKENS / LANES) * LatentHeads::MAX_WIDTH + KeyBlock::MOST_TOKENS;

/// A batch's queries.
#[derive(Clone, Copy)]
pub struct LatentQueries<'a> {
    pub heads: LatentHeads,
    /// A row for each position, with each head's plain part, which is not used, and its rotated part.
    pub projected: &'a [f32],
    pub scale: f32,
    /// A row for each position, of the tokens that it sees if it has more before it than that.
    pub chosen: Option<&'a [u32]>,
}

impl Kernels {
    /// `absorbed` holds, head by head and then row by row, the queries' plain parts in the latent's space. Each is
    /// replaced by the mix of latents that its query finds.
    pub fn attend_latent(
        &mut self,
        queries: LatentQueries,
        rows: Whereabouts,
        layout: SharedKeys,
        cache: &[u8],
        absorbed: &mut [f32],
    ) {
        let (set, absorbed) = (self.set, Disjoint::new(absorbed));
        let LatentHeads { count, plain, rotary, latent, .. } = queries.heads;
        let groups = count.div_ceil(LANES);
        self.pool.run(rows.rows() * groups, |task, workspace| {
            let (row, first_head) = (task / groups, task % groups * LANES);
            let heads = (first_head..count.min(first_head + LANES)).enumerate();
            // SAFETY: no other task has this row and head.
            let state = |head: usize| unsafe { absorbed.part((head * rows.rows() + row) * latent, latent) };
            let (query, spare) = workspace.vectors.split_at_mut(latent + rotary);
            let (found, spare) = spare.split_at_mut(latent);
            query.fill([0.0; LANES]);
            for (lane, head) in heads.clone() {
                let rotated = &rows.row(queries.projected, row)[head * (plain + rotary) + plain..][..rotary];
                fill_lane(query, lane, state(head));
                fill_lane(&mut query[latent..], lane, rotated);
            }

            let history = History { layout, cache, pages: rows.pages(row) };
            let before = rows.token(row) + 1;
            let chosen = queries.chosen.map(|chosen| rows.row(chosen, row)).filter(|chosen| chosen.len() < before);
            with_isa!(set, isa => mix(isa, history, Seen { before, chosen }, query, queries.scale, found, spare));
            for (lane, head) in heads {
                state(head).iter_mut().zip(&*found).for_each(|(state, found)| *state = found[lane]);
            }
        });
    }
}

fn fill_lane(vectors: &mut [Vector], lane: usize, values: &[f32]) {
    vectors.iter_mut().zip(values).for_each(|(vector, value)| vector[lane] = *value);
}

/// The tokens that a row sees: those `chosen`, or else the first `before`.
#[derive(Clone, Copy)]
struct Seen<'a> {
    before: usize,
    chosen: Option<&'a [u32]>,
}

/// Fills `found` with the softmax-weighted mean of the start of each key.
fn mix<I: Isa>(
    isa: I,
    history: History,
    seen: Seen,
    query: &[Vector],
    scale: f32,
    found: &mut [Vector],
    spare: &mut [Vector],
) {
    let (scores, spare) = spare.split_at_mut(KeyBlock::MOST_TOKENS);
    let (count, mut softmax) = (seen.chosen.map_or(seen.before, <[u32]>::len), Softmax::EMPTY);
    found.fill([0.0; LANES]);
    for first in (0..count).step_by(KeyBlock::MOST_TOKENS) {
        let places = first..count.min(first + KeyBlock::MOST_TOKENS);
        let tokens = places.map(|place| seen.chosen.map_or(place, |chosen| chosen[place] as usize));
        let block = history.gather(isa, tokens, spare);
        let weights = block.score(isa, query, scores);
        let kept = softmax.weigh(isa, weights, scale);
        block.add_weighted(isa, weights, &kept, found);
    }
    kernel!(isa, {
        let factor = Floats::splat(isa, 1.0) / Floats::load(isa, &softmax.total);
        for found in found {
            (Floats::load(isa, found) * factor).store(found);
        }
    })
}

/// Each head's weights so far are `exp(score - largest)`, and add up to `total`.
struct Softmax {
    largest: Vector,
    total: Vector,
}

impl Softmax {
    const EMPTY: Self = Self { largest: [f32::NEG_INFINITY; LANES], total: [0.0; LANES] };

    /// Turns more dot products into weights, and returns the factor by which the earlier weights shrink.
    fn weigh<I: Isa>(&mut self, isa: I, scores: &mut [Vector], scale: f32) -> Vector {
        kernel!(isa, {
            let earlier = Floats::load(isa, &self.largest);
            let mut largest = earlier;
            for scores in &*scores {
                largest = largest.max(Floats::load(isa, scores) * scale);
            }
            let shift = largest * -1.0;
            let kept = (earlier + shift).exp();
            let mut total = Floats::load(isa, &self.total) * kept;
            for scores in scores {
                let weights = Floats::load(isa, scores).scale_add(scale, shift).exp();
                weights.store(scores);
                total = total + weights;
            }
            let mut factor = [0.0; LANES];
            kept.store(&mut factor);
            largest.store(&mut self.largest);
            total.store(&mut self.total);
            factor
        })
    }
}

/// Sums that fit in the registers: of any instruction set, and of a roomy one.
const STEP: usize = 6;
const ROOMY_STEP: usize = 12;

/// The keys of `count` tokens as floats, followed by zeros up to a multiple of `ROOMY_STEP` tokens.
struct KeyBlock<'a> {
    keys: &'a [f32],
    width: usize,
    count: usize,
}

impl KeyBlock<'_> {
    const MOST_TOKENS: usize = 48;

    /// Each token's dot products with `query`, in the start of `scores`.
    fn score<'s, I: Isa>(&self, isa: I, query: &[Vector], scores: &'s mut [Vector]) -> &'s mut [Vector] {
        if const { I::ROOMY } {
            self.score_tokens::<I, ROOMY_STEP>(isa, query, scores.as_chunks_mut().0);
        } else {
            self.score_tokens::<I, STEP>(isa, query, scores.as_chunks_mut().0);
        }
        &mut scores[..self.count]
    }

    fn score_tokens<I: Isa, const N: usize>(&self, isa: I, query: &[Vector], scores: &mut [[Vector; N]]) {
        for (keys, scores) in self.keys.chunks_exact(N * self.width).zip(scores).take(self.count.div_ceil(N)) {
            let keys: [_; N] = std::array::from_fn(|token| &keys[token * self.width..][..query.len()]);
            kernel!(isa, {
                let mut sums = [Floats::splat(isa, 0.0); N];
                for (column, query) in query.iter().enumerate() {
                    let query = Floats::load(isa, query);
                    for token in 0..N {
                        // SAFETY: every key was cut to the query's length.
                        sums[token] = query.scale_add(unsafe { *keys[token].get_unchecked(column) }, sums[token]);
                    }
                }
                for token in 0..N {
                    sums[token].store(&mut scores[token]);
                }
            })
        }
    }

    /// Multiplies `found` by `kept`, and adds the start of each key times its `weights`.
    fn add_weighted<I: Isa>(&self, isa: I, weights: &[Vector], kept: &Vector, found: &mut [Vector]) {
        let done = if const { I::ROOMY } {
            self.add_columns::<I, ROOMY_STEP>(isa, 0, weights, kept, found)
        } else {
            self.add_columns::<I, STEP>(isa, 0, weights, kept, found)
        };
        self.add_columns::<I, 2>(isa, done, weights, kept, found);
    }

    /// Does so from column `first` on, `N` at a time, and returns where that ended.
    fn add_columns<I: Isa, const N: usize>(
        &self,
        isa: I,
        first: usize,
        weights: &[Vector],
        kept: &Vector,
        found: &mut [Vector],
    ) -> usize {
        let found = found[first..].as_chunks_mut::<N>().0;
        let end = first + N * found.len();
        assert!(end <= self.width && weights.len() * self.width <= self.keys.len());
        kernel!(isa, {
            for (step, found) in found.iter_mut().enumerate() {
                let mut sums = [Floats::load(isa, kept); N];
                for column in 0..N {
                    sums[column] = sums[column] * Floats::load(isa, &found[column]);
                }
                for (token, weights) in weights.iter().enumerate() {
                    let (weights, at) = (Floats::load(isa, weights), token * self.width + first + step * N);
                    for column in 0..N {
                        // SAFETY: the assertion covers every token and column.
                        sums[column] =
                            weights.scale_add(unsafe { *self.keys.get_unchecked(at + column) }, sums[column]);
                    }
                }
                for column in 0..N {
                    sums[column].store(&mut found[column]);
                }
            }
        });
        end
    }
}
