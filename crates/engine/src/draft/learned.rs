//! How often a drafter's guesses hold, and what they cost. One record serves all requests, so that a short one need not
//! find out for itself.

use std::time::Duration;

use super::Record;

/// Guesses deeper than this share a record.
const DEPTHS: usize = 4;

/// What a guess's chance is taken to be until it is known.
const USUAL_CHANCE: f32 = 0.7;

/// Evidence fades by this much a step, so that a drafter which has been dropped is tried again.
const FADING: f32 = 0.997;

#[derive(Default)]
pub(crate) struct Learned {
    records: [Record; DEPTHS],
    /// The time that the drafter takes for one guess.
    pub cost: Duration,
}

impl Learned {
    pub fn chances(&self, most: usize) -> Vec<f32> {
        (0..most).map(|depth| self.records[depth.min(DEPTHS - 1)].chance(USUAL_CHANCE)).collect()
    }

    pub fn record_time(&mut self, guesses: usize, time: Duration) {
        self.cost = (self.cost * 3 + time / guesses as u32) / 4;
    }

    pub fn record(&mut self, guessed: usize, accepted: usize) {
        (0..guessed.min(accepted + 1)).for_each(|depth| self.records[depth.min(DEPTHS - 1)].add(depth < accepted));
    }

    pub fn fade(&mut self) {
        self.records
            .iter_mut()
            .for_each(|record| (record.hits, record.tries) = (record.hits * FADING, record.tries * FADING));
        self.cost = self.cost.mul_f32(FADING);
    }
}
