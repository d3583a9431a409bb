//! Speculation: guesses at an answer's next tokens ride in the batch as further rows, and those that equal what is then
//! sampled are kept. A sample depends only on the logits, the seed and the position, so guesses change no token.

mod copy;
mod governor;

use std::time::Duration;

pub(crate) use copy::Copier;
pub(crate) use governor::{Governor, MOST_ROWS};
use serde::Serialize;

/// Which guesses to try.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Draft {
    /// Whatever is to be had without another model, whenever it is expected to save time.
    #[default]
    Auto,
    Off,
}

/// What speculation did for an answer.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Speculation {
    pub guessed: usize,
    pub accepted: usize,
    /// What the steps with guesses are estimated to have needed without them, and what they took.
    pub time_without: Duration,
    pub time_with: Duration,
}

impl Speculation {
    /// Negative if time was lost.
    pub fn seconds_saved(&self) -> f64 {
        self.time_without.as_secs_f64() - self.time_with.as_secs_f64()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Guess {
    pub token: u32,
    /// That it is right, if those before it are.
    pub chance: f32,
}

/// Guesses for one sequence.
pub(crate) trait Source: Send {
    /// Up to `most` tokens to follow `tokens`, which are those of the last call and more.
    fn guess(&mut self, tokens: &[u32], most: usize) -> Vec<Guess>;
}

/// Counts hits and misses, forgetting the old ones.
#[derive(Clone, Copy, Default)]
struct Record {
    hits: f32,
    tries: f32,
}

impl Record {
    const MEMORY: f32 = 0.98;
    /// The tries that an expectation is worth.
    const PRIOR_TRIES: f32 = 2.0;

    fn add(&mut self, hit: bool) {
        (self.hits, self.tries) = (self.hits * Self::MEMORY + f32::from(hit), self.tries * Self::MEMORY + 1.0);
    }

    fn chance(self, expected: f32) -> f32 {
        (self.hits + expected * Self::PRIOR_TRIES) / (self.tries + Self::PRIOR_TRIES)
    }
}
