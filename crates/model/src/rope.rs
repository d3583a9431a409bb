//! Rotary position embedding.

use std::f64::consts::TAU;

/// Each pair's angle per position. It is settled when a model is opened, and follows neither a length nor a budget.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    frequencies: Vec<f32>,
    /// Multiplies every cosine and sine.
    magnitude: f32,
    /// Whether a pair is two neighbours in a head, rather than the same place in each half.
    pub adjacent: bool,
}

impl Rope {
    /// Every scaling comes down to `divisors`, one for each pair, which slow the frequencies of the `spectrum`.
    pub(crate) fn new(spectrum: Spectrum, divisors: &[f64], magnitude: f64, adjacent: bool) -> Self {
        let frequencies = spectrum.frequencies().zip(divisors).map(|(plain, divisor)| (plain / divisor) as f32);
        Self { frequencies: frequencies.collect(), magnitude: magnitude as f32, adjacent }
    }

    /// The values in one row of a table.
    pub fn width(&self) -> usize {
        2 * self.frequencies.len()
    }

    /// The values in one row of the tables of all `ropes`.
    pub fn total_width(ropes: &[Self]) -> usize {
        ropes.iter().map(Self::width).sum()
    }

    /// Fills a row of a table with each pair's cosine at `position`, then each sine.
    pub fn tabulate(&self, position: u32, row: &mut [f32]) {
        let (cosines, sines) = row.split_at_mut(self.frequencies.len());
        for ((frequency, cosine), sine) in self.frequencies.iter().zip(cosines).zip(sines) {
            let (plain_sine, plain_cosine) = (position as f32 * frequency).sin_cos();
            (*sine, *cosine) = (plain_sine * self.magnitude, plain_cosine * self.magnitude);
        }
    }
}

/// The frequencies before any scaling, which fall from 1 towards `1 / base`.
#[derive(Clone, Copy)]
pub(crate) struct Spectrum {
    pub base: f64,
    pub pairs: usize,
}

/// Stretches a context by `factor`. A pair keeps its frequency if it turns more than `fast` times in the original
/// context, and takes the whole factor if it turns fewer than `slow` times.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub factor: f64,
    pub original_context: f64,
    pub slow: f64,
    pub fast: f64,
}

impl Stretch {
    fn divisor(&self, slowed_share: f64) -> f64 {
        let slowed = slowed_share.clamp(0.0, 1.0);
        (1.0 - slowed + slowed / self.factor).recip()
    }
}

impl Spectrum {
    fn frequencies(self) -> impl Iterator<Item = f64> {
        (0..self.pairs).map(move |pair| self.base.powf(-(pair as f64) / self.pairs as f64))
    }

    /// Llama 3's divisors, which blend by the number of turns.
    pub fn llama3(self, stretch: Stretch) -> Vec<f64> {
        let Stretch { original_context, slow, fast, .. } = stretch;
        let divisor = |frequency: f64| stretch.divisor((fast - original_context * frequency / TAU) / (fast - slow));
        self.frequencies().map(divisor).collect()
    }

    /// YaRN's divisors, which blend by a pair's place. `truncated` moves the ends of the blend out to whole places.
    pub fn yarn(self, stretch: Stretch, truncated: bool) -> Vec<f64> {
        let place = |turns: f64| self.pairs as f64 * (stretch.original_context / (turns * TAU)).log(self.base);
        let (first, last) = (place(stretch.fast), place(stretch.slow));
        let (first, last) = if truncated { (first.floor(), last.ceil()) } else { (first, last) };
        let (first, last) = (first.max(0.0), last.min((2 * self.pairs - 1) as f64));
        let length = if first == last { 0.001 } else { last - first };
        (0..self.pairs).map(|pair| stretch.divisor((pair as f64 - first) / length)).collect()
    }
}
