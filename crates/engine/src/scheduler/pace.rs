//! How time is divided between prompts and the answers that are under way. It changes no token.

use std::time::Duration;

const FEWEST_PROMPT_ROWS: usize = 128;
const MOST_PROMPT_ROWS: usize = 16_384;

/// A step with prompt rows that takes longer than this earns the answers steps of their own.
const TOLERABLE_STEP: Duration = Duration::from_millis(500);

const LEAST_LOADING_TIME: Duration = Duration::from_millis(10);

pub(super) struct Pace {
    prompt_rows: usize,
    /// The time for which answers may still run alone.
    credit: Duration,
    last_step: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { prompt_rows: FEWEST_PROMPT_ROWS, credit: Duration::ZERO, last_step: Duration::ZERO }
    }
}

impl Pace {
    /// The most prompt rows in a step that answers are waiting on.
    pub fn prompt_rows(&self) -> usize {
        if self.credit.is_zero() { self.prompt_rows } else { 0 }
    }

    pub fn loading_time(&self) -> Duration {
        self.last_step.max(LEAST_LOADING_TIME)
    }

    pub fn record(&mut self, step: Duration) {
        (self.last_step, self.credit) = (step, self.credit.saturating_sub(step));
    }

    /// Hears that the step just recorded had answers and part of a prompt, and how long it waited for experts.
    pub fn record_sharing(&mut self, waited: Duration) {
        self.credit = self.last_step.saturating_sub(TOLERABLE_STEP) / 2;
        // While the disk sets the pace, more rows hardly lengthen a step, and they save whole passes over the experts.
        if waited > self.last_step / 4 {
            self.prompt_rows = (self.prompt_rows * 2).min(MOST_PROMPT_ROWS);
        } else if waited < self.last_step / 16 {
            self.prompt_rows = (self.prompt_rows / 2).max(FEWEST_PROMPT_ROWS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_disk_widens_shared_steps_and_answers_get_time_between_them() {
        let (mut pace, seconds) = (Pace::default(), Duration::from_secs);
        let mut share = |step, waited| {
            pace.record(seconds(step));
            pace.record_sharing(seconds(waited));
            let mut own_steps = 0;
            while pace.prompt_rows() == 0 {
                pace.record(Duration::from_millis(250));
                own_steps += 1;
            }
            (pace.prompt_rows(), own_steps)
        };
        assert_eq!(
            [share(10, 9), share(10, 6), share(10, 1), share(20, 0)],
            [(256, 19), (512, 19), (512, 19), (256, 39)]
        );
    }
}
