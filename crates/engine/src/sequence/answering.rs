//! Turning rows of logits into a sequence's tokens and scores.

use std::time::Instant;

use super::Sequence;
use crate::sampler::{Sampler, log_sum_exp};
use crate::{Error, Event, Finish, Token, constraint};

impl Sequence {
    pub fn awaits_logits(&self) -> bool {
        self.outputs > 0 || !self.guesses.is_empty()
    }

    /// Takes the logits of its next output row, or else of its next guess.
    pub fn take_row(&mut self, logits: &mut [f32], sampler: &mut Sampler) {
        let is_wanted = if self.outputs > 0 {
            self.outputs -= 1;
            true
        } else {
            // A constraint may already have forced the token after it.
            self.verify_guess() && self.pending() == 0
        };
        if is_wanted && !self.has_ended() {
            self.take_logits(logits, sampler);
        }
    }

    /// Counts its next guess as computed if it is right, and otherwise spoils those that build on it.
    fn verify_guess(&mut self) -> bool {
        let guess = self.guesses.pop_front().flatten();
        let is_right = !self.has_ended() && guess.is_some() && guess.as_ref() == self.tokens.get(self.holding.computed);
        if !is_right {
            self.guesses.iter_mut().for_each(|guess| *guess = None);
        }
        self.speculation.guessed += 1;
        self.speculation.accepted += usize::from(is_right);
        self.holding.computed += usize::from(is_right);
        is_right
    }

    /// Scores or generates the next token from the logits of the position before it.
    fn take_logits(&mut self, logits: &mut [f32], sampler: &mut Sampler) {
        // A NaN in the residual stream reaches every logit.
        if logits[0].is_nan() {
            self.end = Some(Err(Error::NotANumber));
        } else if let Some(receiver) = &self.logits {
            // The caller stays until the last row.
            let _ = receiver.send(logits.to_vec());
            self.end = (self.next_output == self.limit).then_some(Ok(Finish::Length));
            self.next_output += 1;
        } else if self.next_output < self.prompt_len {
            let alternatives = self.request.logprobs.unwrap_or(0);
            self.send(Event::Scored(scored(self.tokens[self.next_output], logits, alternatives, sampler)));
            self.next_output += 1;
        } else if self.next_output == self.limit {
            self.end = Some(Ok(Finish::Length));
        } else if let Err(reason) = self.generate(logits, sampler) {
            self.end = Some(Err(Error::Constraint(reason)));
        }
    }

    fn generate(&mut self, logits: &mut [f32], sampler: &mut Sampler) -> Result<(), String> {
        // Penalties and masks change the logits, and log-probabilities are the model's own.
        let reported = self.request.logprobs.map(|alternatives| (logits.to_vec(), alternatives));
        let forced = self.forced.pop_front();
        let id = forced.map_or_else(|| self.sample(logits, sampler), Ok)?;
        self.add(match reported {
            Some((logits, alternatives)) => scored(id, &logits, alternatives, sampler),
            None => unscored(id),
        })?;
        if let (None, None, Some(constraint)) = (forced, &self.end, &mut self.request.constraint) {
            self.forced = constraint.forced_tokens().into();
            self.forced.truncate(self.forced.iter().take_while(|&&id| (id as usize) < logits.len()).count());
        }
        // Only their log-probabilities would need a step for each.
        while self.request.logprobs.is_none()
            && self.end.is_none()
            && let Some(id) = self.forced.pop_front()
        {
            self.add(unscored(id))?;
        }
        Ok(())
    }

    fn sample(&mut self, logits: &mut [f32], sampler: &mut Sampler) -> Result<u32, String> {
        let mask = self.request.constraint.as_mut().map(|constraint| constraint.mask()).transpose()?;
        mask.inspect(|mask| constraint::apply(mask, logits));
        let id = sampler.sample(logits, &self.request.sampling, &self.tokens, self.prompt_len);
        if mask.is_some() && logits[id as usize] == f32::NEG_INFINITY {
            Err("it allows no token".into())
        } else {
            Ok(id)
        }
    }

    fn add(&mut self, token: Token) -> Result<(), String> {
        let id = token.id;
        self.tokens.push(id);
        self.next_output += 1;
        self.first_token.get_or_insert_with(Instant::now);
        if self.request.stop_tokens.contains(&id) {
            self.end = Some(Ok(Finish::StopToken));
            return Ok(());
        }
        self.send(Event::Generated(token));
        if self.tokens.len() == self.limit {
            self.end = Some(Ok(Finish::Length));
        }
        self.request.constraint.as_mut().map_or(Ok(()), |constraint| constraint.advance(id))
    }
}

fn unscored(id: u32) -> Token {
    Token { id, logprob: None, alternatives: Vec::new() }
}

fn scored(id: u32, logits: &[f32], alternatives: usize, sampler: &mut Sampler) -> Token {
    let total = log_sum_exp(logits);
    let alternatives = sampler.likeliest(logits, alternatives).iter().map(|&(id, logit)| (id, logit - total)).collect();
    Token { id, logprob: Some(logits[id as usize] - total), alternatives }
}
