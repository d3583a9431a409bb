//! How much each expert is in use, which decides what is evicted and what warms the next start.

use std::io;
use std::path::Path;

/// What is left of a use one token later, in three memories from short to long, and how much each counts
/// until the model's own routing has been seen.
const DECAYS: [f32; 3] = [0.9, 0.99, 0.9995];
const USUAL_WEIGHTS: [f32; 3] = [0.2, 0.5, 0.25];

/// The memory that is kept between runs.
const LASTING: usize = 2;

/// A step with more tokens than this is reading a prompt, whose routing says much less about the answer's.
const MOST_ANSWER_TOKENS: usize = 32;
const PROMPT_WEIGHT: f32 = 0.2;

/// Starts a hot-set file. One little-endian `f32` per expert follows.
const MAGIC: &[u8; 8] = b"RUFHOT1\n";

/// For each expert, decayed averages of how often a token uses it.
pub struct Heat {
    averages: Vec<[f32; 3]>,
    /// What one use in the current step adds to each average.
    gains: [f32; 3],
    /// What one use in it counts for in the fit: nothing in a prompt.
    evidence: f32,
    fit: Fit,
}

/// The weights with which the averages have best foretold uses, by least squares. Models differ: in some the latest
/// tokens say much about the next, and in others nothing.
struct Fit {
    weights: [f32; 3],
    /// Decayed sums of each average times each other, and times the uses that followed.
    products: [[f32; 3]; 3],
    outcomes: [f32; 3],
}

impl Fit {
    /// What is left of a step's evidence one step later.
    const MEMORY: f32 = 0.99;
    /// Holds the weights to the usual ones while there is no evidence.
    const INERTIA: f32 = 1e-3;
    /// Every memory keeps enough weight to break ties.
    const LEAST_WEIGHT: f32 = 0.02;

    /// Improves the weights one at a time, and starts on the evidence of another step.
    fn advance(&mut self, averages: &[[f32; 3]]) {
        for memory in (0..3).cycle().take(24) {
            let (products, own) = (self.products[memory], self.products[memory][memory]);
            let others = dot(products, self.weights) - own * self.weights[memory];
            let unexplained = self.outcomes[memory] - others + Self::INERTIA * USUAL_WEIGHTS[memory];
            self.weights[memory] = (unexplained / (own + Self::INERTIA)).max(Self::LEAST_WEIGHT);
        }
        let mut products = [[0.0; 3]; 3];
        for averages in averages {
            for (row, factor) in products.iter_mut().zip(averages) {
                row.iter_mut().zip(averages).for_each(|(sum, average)| *sum += factor * average);
            }
        }
        for (sum, new) in self.products.as_flattened_mut().iter_mut().zip(products.as_flattened()) {
            *sum = *sum * Self::MEMORY + new;
        }
        self.outcomes = self.outcomes.map(|sum| sum * Self::MEMORY);
    }
}

fn dot(a: [f32; 3], b: [f32; 3]) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

impl Heat {
    pub fn new(experts: usize) -> Self {
        let fit = Fit { weights: USUAL_WEIGHTS, products: [[0.0; 3]; 3], outcomes: [0.0; 3] };
        Self { averages: vec![[0.0; 3]; experts], gains: [0.0; 3], evidence: 0.0, fit }
    }

    pub fn advance(&mut self, tokens: usize) {
        let kept = DECAYS.map(|decay| decay.powi(tokens as i32).max(1e-9));
        let is_answer = tokens <= MOST_ANSWER_TOKENS;
        let weight = if is_answer { 1.0 } else { PROMPT_WEIGHT };
        self.gains = kept.map(|kept| weight * (1.0 - kept) / tokens as f32);
        for (average, kept) in self.averages.iter_mut().flat_map(|averages| averages.iter_mut().zip(kept)) {
            // Subnormal floats are slow, so a long-unused expert goes to zero at once.
            *average = if *average > 1e-15 { *average * kept } else { 0.0 };
        }
        self.evidence = if is_answer { (tokens as f32).recip() } else { 0.0 };
        if is_answer {
            self.fit.advance(&self.averages);
        }
    }

    pub fn record(&mut self, expert: usize, uses: usize) {
        let outcomes = self.fit.outcomes.iter_mut().zip(self.averages[expert]);
        outcomes.for_each(|(sum, average)| *sum += average * self.evidence * uses as f32);
        self.averages[expert].iter_mut().zip(self.gains).for_each(|(average, gain)| *average += gain * uses as f32);
    }

    pub fn of(&self, expert: usize) -> f32 {
        dot(self.averages[expert], self.fit.weights)
    }

    /// Takes the lasting averages from a file. One that is missing, damaged or another model's changes nothing.
    pub fn load(&mut self, path: &Path) {
        let bytes = std::fs::read(path).unwrap_or_default();
        let floats = bytes.strip_prefix(MAGIC).filter(|floats| floats.len() == 4 * self.averages.len()).unwrap_or(&[]);
        let saved: Vec<f32> = floats.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        if saved.iter().all(|heat| (0.0..2.0).contains(heat)) {
            self.averages.iter_mut().zip(saved).for_each(|(averages, heat)| averages[LASTING] = heat);
        }
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        let floats = self.averages.iter().flat_map(|averages| averages[LASTING].to_le_bytes());
        crate::replace_file(path, &MAGIC.iter().copied().chain(floats).collect::<Vec<u8>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether an expert used just now outranks one used five times as often, when a use is repeated with this `chance`.
    fn recency_wins(chance: f32) -> bool {
        let (mut heat, mut random, mut used) = (Heat::new(202), fastrand::Rng::with_seed(1), [0; 8]);
        for step in 0..600 {
            heat.advance(1);
            for (place, expert) in used.iter_mut().enumerate() {
                if random.f32() >= chance {
                    *expert = 25 * place + random.usize(..25).min(random.usize(..25));
                }
                heat.record(*expert, 1);
            }
            heat.record(200, usize::from(step % 100 == 99));
            heat.record(201, usize::from(step % 20 == 0 && step < 580));
        }
        heat.of(200) > heat.of(201)
    }

    #[test]
    fn recent_uses_count_where_routing_repeats_itself() {
        assert_eq!([0.0, 0.8].map(recency_wins), [false, true]);
    }
}
