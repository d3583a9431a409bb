//! How much each expert is in use, which decides what is evicted and what warms the next start.

use std::io;
use std::path::Path;

/// What is left of a use one token later, in the short and in the long memory.
const RECENT_DECAY: f32 = 0.98;
const LASTING_DECAY: f32 = 0.9995;

/// Starts a hot-set file. One little-endian `f32` per expert follows.
const MAGIC: &[u8; 8] = b"RUFHOT1\n";

/// For each expert, decayed averages of how often a token uses it.
pub struct Heat {
    recent: Vec<f32>,
    lasting: Vec<f32>,
    /// What one use in the current step adds to each average.
    gains: [f32; 2],
}

impl Heat {
    pub fn new(experts: usize) -> Self {
        Self { recent: vec![0.0; experts], lasting: vec![0.0; experts], gains: [0.0; 2] }
    }

    pub fn advance(&mut self, tokens: usize) {
        let averages = [(&mut self.recent, RECENT_DECAY), (&mut self.lasting, LASTING_DECAY)];
        for ((average, decay), gain) in averages.into_iter().zip(&mut self.gains) {
            let kept = decay.powi(tokens as i32).max(1e-9);
            // Subnormal floats are slow, so a long-unused expert goes to zero at once.
            average.iter_mut().for_each(|heat| *heat = if *heat > 1e-20 { *heat * kept } else { 0.0 });
            *gain = (1.0 - kept) / tokens as f32;
        }
    }

    pub fn record(&mut self, expert: usize, uses: usize) {
        self.recent[expert] += self.gains[0] * uses as f32;
        self.lasting[expert] += self.gains[1] * uses as f32;
    }

    pub fn of(&self, expert: usize) -> f32 {
        self.recent[expert] + self.lasting[expert]
    }

    /// Takes the lasting averages from a file. One that is missing, damaged or another model's changes nothing.
    pub fn load(&mut self, path: &Path) {
        let bytes = std::fs::read(path).unwrap_or_default();
        let floats = bytes.strip_prefix(MAGIC).filter(|floats| floats.len() == 4 * self.lasting.len()).unwrap_or(&[]);
        let saved: Vec<f32> = floats.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        if !saved.is_empty() && saved.iter().all(|heat| (0.0..2.0).contains(heat)) {
            self.lasting = saved;
        }
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        let floats = self.lasting.iter().flat_map(|heat| heat.to_le_bytes());
        crate::replace_file(path, &MAGIC.iter().copied().chain(floats).collect::<Vec<u8>>())
    }
}
