//! Adding guesses to a batch, and learning from what they cost.

use std::time::Duration;

use rufous_kernels::PAGE_TOKENS;

use super::Scheduler;
use crate::draft::MOST_ROWS;
use crate::sequence::Sequence;

impl Scheduler {
    /// The rows of a step that has only answers in it, before any guess. A prompt leaves no time spare for guesses.
    pub(super) fn rows_of_answers(&self) -> Option<usize> {
        let is_plain = |sequence: &Sequence| sequence.is_answering() && sequence.rows == sequence.pending();
        let rows = self.running.iter().all(is_plain).then(|| self.running.iter().map(|sequence| sequence.rows).sum());
        rows.filter(|rows| (1..MOST_ROWS).contains(rows))
    }

    pub(super) fn deal_guesses(&mut self, rows: usize) {
        let Some(governor) = &self.governor else { return };
        let most = self.decoder.most_guesses().min(MOST_ROWS - rows);
        let offers: Vec<_> = self.running.iter_mut().map(|sequence| sequence.guess(most)).collect();
        let chances: Vec<_> = offers.iter().map(|offer| offer.iter().map(|guess| guess.chance).collect()).collect();
        let mut counts = governor.choose(&chances, rows, MOST_ROWS);
        if counts.iter().all(|&count| count == 0) {
            return;
        }
        // Guesses are not worth another's pages, nor memory that the batch cannot have.
        for (sequence, count) in self.running.iter_mut().zip(&mut counts) {
            self.pool.grow(&mut sequence.holding, sequence.tokens.len() + *count);
            *count = (sequence.holding.pages.len() * PAGE_TOKENS - sequence.tokens.len()).min(*count);
        }
        let mut room = self.pool.backend.row_capacity(self.pool.extent()).saturating_sub(rows);
        for ((sequence, offer), count) in self.running.iter_mut().zip(offers).zip(counts) {
            sequence.guesses = offer.iter().take(count.min(room)).map(|guess| Some(guess.token)).collect();
            room -= sequence.guesses.len();
        }
    }

    /// Hears that a step of answers, with `rows` rows before guesses, took `time`.
    pub(super) fn review_guesses(&mut self, rows: usize, time: Duration) {
        let Some(governor) = &mut self.governor else { return };
        let had_guesses = self.batch.rows() > rows;
        for (sequence, &length) in self.running.iter_mut().zip(&self.lengths).filter(|_| had_guesses) {
            let steps = 1 + sequence.holding.computed.saturating_sub(length);
            sequence.speculation.time_without += governor.cost(rows) * steps as u32;
            sequence.speculation.time_with += time;
        }
        governor.record(self.batch.rows(), had_guesses, time);
    }
}
