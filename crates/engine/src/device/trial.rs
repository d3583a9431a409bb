//! A short run of the model itself, by which a GPU is checked against the CPU and timed beside it.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rufous_kernels::PAGE_TOKENS;
use rufous_model::{Backend, Batch, Decoder, Demand};

use crate::Error;
use crate::sampler::log_sum_exp;

/// A prompt long enough for the kernels of prefill, and then single tokens. Together they fill one page.
const PROMPT_TOKENS: usize = 40;
const MOST_STEPS: usize = 24;

/// After this long, a cold CPU takes no more steps.
const PATIENCE: Duration = Duration::from_secs(2);

/// The steps whose answers are compared, beside the prompt's.
const CHECKED_STEPS: usize = 4;

/// The KL divergence that rounding may cause. A broken kernel gives many times more.
const MOST_DIVERGENCE: f32 = 0.1;

/// Runs `tokens` of a lone sequence, from `start` on, and has `read` see the logits after the last.
pub(super) fn step(
    decoder: &Decoder,
    backend: &mut dyn Backend,
    tokens: &[u32],
    start: usize,
    mut read: impl FnMut(&[f32]),
) -> Result<(), rufous_model::Error> {
    let (mut batch, state) = (Batch::default(), backend.state_pages());
    let pages = Vec::from_iter(0..(state + (start + tokens.len()).div_ceil(PAGE_TOKENS)) as u32);
    let most = backend.row_capacity(pages.len());
    for (tokens, start) in tokens.chunks(most).zip((start..).step_by(most)) {
        batch.clear();
        batch.push(tokens, start, &pages[..state], &pages[state..], 1);
        backend.reserve(Demand { rows: tokens.len(), pages: pages.len() })?;
        _ = decoder.forward(backend, &batch, |_| ControlFlow::Continue(()))?;
    }
    decoder.read_logits(backend, 1, |_, logits| read(logits))
}

pub(super) struct Trial {
    /// Log-probabilities after the prompt and after the first steps.
    answers: Vec<Vec<f32>>,
    steps: usize,
    /// What the steps take a second time, when kernels are compiled and experts are as cached as they can be.
    pub time: Duration,
}

impl Trial {
    /// Takes as many steps as `rival` did, if there is one.
    pub fn run(decoder: &Decoder, backend: &mut dyn Backend, rival: Option<&Self>) -> Result<Self, Error> {
        let token = |index: usize| (300 + 37 * index as u32) % decoder.vocabulary() as u32;
        // Two tokens in turn need few experts, which may have to come from the disk.
        let prompt: Vec<u32> = (0..PROMPT_TOKENS).map(|index| token(index % 2)).collect();
        let mut answers = Vec::new();
        let mut answer = |tokens: &[u32], start| {
            step(decoder, backend, tokens, start, |logits| {
                if answers.len() <= CHECKED_STEPS {
                    let total = log_sum_exp(logits);
                    answers.push(logits.iter().map(|logit| logit - total).collect());
                }
            })
        };
        answer(&prompt, 0)?;
        let (mut steps, start) = (0, Instant::now());
        let goes_on = |steps| steps < CHECKED_STEPS || (steps < MOST_STEPS && start.elapsed() < PATIENCE);
        while rival.map_or_else(|| goes_on(steps), |rival| steps < rival.steps) {
            answer(&[token(2 + steps)], PROMPT_TOKENS + steps)?;
            steps += 1;
        }
        // Recurrent state cannot go back, except to the start.
        answer(&prompt, 0)?;
        let start = Instant::now();
        (0..steps).try_for_each(|step| answer(&[token(2 + step)], PROMPT_TOKENS + step))?;
        Ok(Self { time: start.elapsed(), steps, answers })
    }

    /// Whether most answers are close. Rounding can change a choice of experts, which moves one answer a long way.
    pub fn agrees_with(&self, reference: &Self) -> bool {
        let is_close = |(actual, expected): &(&Vec<f32>, &Vec<f32>)| {
            let terms = actual.iter().zip(*expected).map(|(actual, expected)| expected.exp() * (expected - actual));
            terms.sum::<f32>() < MOST_DIVERGENCE
        };
        2 * self.answers.iter().zip(&reference.answers).filter(is_close).count() > reference.answers.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answering(likelihoods: [f32; 3]) -> Trial {
        let answers = likelihoods.map(|likelihood| vec![likelihood.ln(), (1.0 - likelihood).ln()]).into();
        Trial { answers, steps: 2, time: Duration::ZERO }
    }

    #[test]
    fn rounding_agrees_and_wrong_answers_do_not() {
        let reference = answering([0.9, 0.5, 0.1]);
        assert!(answering([0.89, 0.52, 0.7]).agrees_with(&reference));
        assert!(!answering([0.9, 0.01, 0.7]).agrees_with(&reference));
        assert!(!answering([f32::NAN; 3]).agrees_with(&reference));
    }
}
