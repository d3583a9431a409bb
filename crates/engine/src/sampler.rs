//! Chooses the next token from a row of logits.
//!
//! The order is penalties, temperature, min-p, top-k, top-p, then the draw. Equal logits rank by lower id, and a token
//! whose logit is NaN or negative infinity is never chosen while there is another.

mod logits;
mod settings;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

pub use logits::log_sum_exp;
pub use settings::Sampling;

use logits::{best, exp_of_negative, for_each_above};

/// A token this far below the best, after temperature, has under one chance in 400 million and is left out.
const NEGLIGIBLE: f32 = -20.0;

/// A token's id with its logit or, once temperature has been applied, its weight.
type Candidate = (u32, f32);

/// Scratch space for sampling. It carries nothing from one call to the next, so sequences can share one.
pub struct Sampler {
    candidates: Vec<Candidate>,
    /// Occurrences of each token; all zero between calls.
    counts: Vec<u32>,
}

impl Sampler {
    pub fn new(vocabulary: usize) -> Self {
        Self { candidates: Vec::with_capacity(vocabulary), counts: vec![0; vocabulary] }
    }

    /// The memory that [`Sampler::new`] allocates.
    pub fn bytes(vocabulary: usize) -> usize {
        vocabulary * (size_of::<Candidate>() + size_of::<u32>())
    }

    /// Picks the token to follow `history`, whose first `prompt_len` tokens are the prompt. Penalties are applied to
    /// `logits` in place.
    ///
    /// The draw depends only on the seed and the position, so batching and speculation cannot change it.
    pub fn sample(&mut self, logits: &mut [f32], sampling: &Sampling, history: &[u32], prompt_len: usize) -> u32 {
        self.penalise(logits, sampling, history, prompt_len);
        let (best_token, best_logit) = best(logits);
        if sampling.temperature == 0.0 || sampling.top_k == 1 || !best_logit.is_finite() {
            return best_token;
        }

        let floor = best_logit + sampling.temperature * sampling.min_p.ln().max(NEGLIGIBLE);
        let limit = if sampling.top_k == 0 { usize::MAX } else { sampling.top_k };
        self.gather(logits, floor.next_down(), limit);
        for (_, value) in &mut self.candidates {
            *value = exp_of_negative((*value - best_logit) / sampling.temperature);
        }
        if sampling.top_p < 1.0 {
            keep_nucleus(&mut self.candidates, sampling.top_p);
        }
        pick(&self.candidates, uniform(sampling.seed, history.len())).unwrap_or(best_token)
    }

    /// The `count` likeliest tokens with their logits, best first. Impossible tokens are left out.
    pub fn likeliest(&mut self, logits: &[f32], count: usize) -> &[(u32, f32)] {
        if count == 0 {
            return &[];
        }
        self.gather(logits, f32::NEG_INFINITY, count);
        self.candidates.sort_unstable_by(best_first);
        &self.candidates
    }

    fn penalise(&mut self, logits: &mut [f32], sampling: &Sampling, history: &[u32], prompt_len: usize) {
        let &Sampling { repetition_penalty, presence_penalty, frequency_penalty, penalty_window, .. } = sampling;
        if repetition_penalty != 1.0 {
            let recent = &history[history.len().saturating_sub(penalty_window)..];
            self.adjust_each_once(logits, recent, |logit, _| {
                if logit > 0.0 { logit / repetition_penalty } else { logit * repetition_penalty }
            });
        }
        if presence_penalty != 0.0 || frequency_penalty != 0.0 {
            let generated = history.get(prompt_len..).unwrap_or_default();
            self.adjust_each_once(logits, generated, |logit, count| {
                logit - presence_penalty - frequency_penalty * count as f32
            });
        }
    }

    /// Replaces the logit of each distinct token in `tokens` by `adjust(logit, occurrences)`.
    fn adjust_each_once(&mut self, logits: &mut [f32], tokens: &[u32], adjust: impl Fn(f32, u32) -> f32) {
        let known = logits.len().min(self.counts.len());
        let tokens = tokens.iter().map(|&token| token as usize).filter(|&token| token < known);
        for token in tokens.clone() {
            self.counts[token] += 1;
        }
        for token in tokens {
            let count = std::mem::take(&mut self.counts[token]);
            if count > 0 {
                logits[token] = adjust(logits[token], count);
            }
        }
    }

    /// Leaves in `candidates`, unsorted, the best `limit` tokens above `floor`. `limit` must not be zero.
    fn gather(&mut self, logits: &[f32], mut floor: f32, limit: usize) {
        let candidates = &mut self.candidates;
        candidates.clear();
        for_each_above(logits, floor, |candidate| {
            candidates.push(candidate);
            // Pruning raises the floor, after which most of the row is skipped in blocks.
            if candidates.len() == limit.saturating_mul(2) {
                floor = keep_best(candidates, limit);
            }
            floor
        });
        if candidates.len() > limit {
            keep_best(candidates, limit);
        }
    }
}

fn best_first(a: &Candidate, b: &Candidate) -> Ordering {
    b.1.partial_cmp(&a.1).unwrap_or(Ordering::Equal).then(a.0.cmp(&b.0))
}

/// Returns the value of the worst candidate kept.
fn keep_best(candidates: &mut Vec<Candidate>, count: usize) -> f32 {
    let (_, &mut (_, worst), _) = candidates.select_nth_unstable_by(count - 1, best_first);
    candidates.truncate(count);
    worst
}

fn total_weight(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(|&(_, weight)| f64::from(weight)).sum()
}

/// Keeps the fewest best candidates that hold `share` of the weight, found by halving instead of sorting.
fn keep_nucleus(candidates: &mut Vec<Candidate>, share: f32) {
    let total = total_weight(candidates);
    let mut wanted = total * f64::from(share);
    // Candidates this light cannot reach the nucleus even all together, and they are usually the great majority.
    let light = (total - wanted) / candidates.len() as f64;
    candidates.retain(|&(_, weight)| f64::from(weight) >= light);

    // Everything before `kept` is in the nucleus, and the nucleus ends at `end` or earlier.
    let (mut kept, mut end) = (0, candidates.len());
    while end - kept > 1 {
        let half = (end - kept) / 2;
        let (better, _, _) = candidates[kept..end].select_nth_unstable_by(half, best_first);
        let weight = total_weight(better);
        if weight >= wanted {
            end = kept + half;
        } else {
            kept += half;
            wanted -= weight;
        }
    }
    candidates.truncate(end);
}

/// The candidate found `fraction` of the way through the total weight.
fn pick(candidates: &[Candidate], fraction: f64) -> Option<u32> {
    let mut remaining = fraction * total_weight(candidates);
    candidates.iter().find_map(|&(token, weight)| {
        remaining -= f64::from(weight);
        (remaining < 0.0).then_some(token)
    })
}

/// A number in [0, 1): output `position` of a SplitMix64 stream. The seed is mixed first, so that no two seeds that
/// people would choose give shifted copies of one stream.
fn uniform(seed: u64, position: usize) -> f64 {
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |mut bits: u64| {
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    };
    let bits = mix(mix(seed).wrapping_add(STEP.wrapping_mul(position as u64 + 1)));
    (bits >> 11) as f64 / (1u64 << 53) as f64
}
