//! How much each expert is in use, which decides what is evicted and what warms the next start.

use std::io;
use std::path::Path;

/// What is left of a use one token later, in three memories from short to long, and how much each counts.
const DECAYS: [f32; 3] = [0.9, 0.99, 0.9995];
const WEIGHTS: [f32; 3] = [0.4, 1.0, 0.5];

/// The memory that is kept between runs.
const LASTING: usize = 2;

/// A step with more tokens than this is reading a prompt, whose routing says much less about the answer's.
const MOST_ANSWER_TOKENS: usize = 16;
const PROMPT_WEIGHT: f32 = 0.2;

/// Starts a hot-set file. One little-endian `f32` per expert follows.
const MAGIC: &[u8; 8] = b"RUFHOT1\n";

/// For each expert, decayed averages of how often a token uses it.
pub struct Heat {
    averages: Vec<[f32; 3]>,
    /// What one use in the current step adds to each average.
    gains: [f32; 3],
}

impl Heat {
    pub fn new(experts: usize) -> Self {
        Self { averages: vec![[0.0; 3]; experts], gains: [0.0; 3] }
    }

    pub fn advance(&mut self, tokens: usize) {
        let kept = DECAYS.map(|decay| decay.powi(tokens as i32).max(1e-9));
        let weight = if tokens > MOST_ANSWER_TOKENS { PROMPT_WEIGHT } else { 1.0 };
        self.gains = kept.map(|kept| weight * (1.0 - kept) / tokens as f32);
        for (average, kept) in self.averages.iter_mut().flat_map(|averages| averages.iter_mut().zip(kept)) {
            // Subnormal floats are slow, so a long-unused expert goes to zero at once.
            *average = if *average > 1e-20 { *average * kept } else { 0.0 };
        }
    }

    pub fn record(&mut self, expert: usize, uses: usize) {
        self.averages[expert].iter_mut().zip(self.gains).for_each(|(average, gain)| *average += gain * uses as f32);
    }

    pub fn of(&self, expert: usize) -> f32 {
        self.averages[expert].iter().zip(WEIGHTS).map(|(average, weight)| average * weight).sum()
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
