//! Rotary position embedding.

use std::f64::consts::TAU;

use rufous_checkpoint::{Config, RopeScaling};

/// Each pair's angle per position. It depends on the model alone, never on a length or a budget.
#[derive(Clone, Debug)]
pub struct Rope {
    frequencies: Vec<f32>,
    /// Whether a pair is two neighbours in a head, rather than the same place in each half.
    pub adjacent: bool,
}

impl Rope {
    /// `divisors` slow each pair further, where a checkpoint stores its scaling that way.
    pub(crate) fn new(config: &Config, divisors: Option<&[f32]>, adjacent: bool) -> Self {
        let pairs = config.head_size / 2;
        let frequency = |pair: usize| {
            let plain = config.rope.base.powf(-(pair as f64) / pairs as f64);
            scaled(plain, &config.rope.scaling) as f32 / divisors.map_or(1.0, |divisors| divisors[pair])
        };
        Self { frequencies: (0..pairs).map(frequency).collect(), adjacent }
    }

    /// The values in one row of a table.
    pub fn width(&self) -> usize {
        2 * self.frequencies.len()
    }

    /// Fills a row of a table with each pair's cosine at `position`, then each sine.
    pub fn tabulate(&self, position: u32, row: &mut [f32]) {
        let (cosines, sines) = row.split_at_mut(self.frequencies.len());
        for ((frequency, cosine), sine) in self.frequencies.iter().zip(cosines).zip(sines) {
            (*sine, *cosine) = (position as f32 * frequency).sin_cos();
        }
    }
}

fn scaled(frequency: f64, scaling: &RopeScaling) -> f64 {
    match *scaling {
        RopeScaling::None => frequency,
        RopeScaling::Linear { factor } => frequency / factor,
        RopeScaling::Llama3 { factor, low_frequency_factor: low, high_frequency_factor: high, original_context } => {
            let turns = original_context * frequency / TAU;
            let kept = if turns < low { 0.0 } else { ((turns - low) / (high - low)).min(1.0) };
            frequency * (kept + (1.0 - kept) / factor)
        }
    }
}
