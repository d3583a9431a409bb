use std::sync::Arc;

use rufous_chat::{Detokenizer, StopStrings, Tokenizer};
use rufous_engine::Event as EngineEvent;

use crate::{Canceller, Error, Event, Finish, Summary, Token};

/// An answer in progress: an iterator of its events, which blocks until each is ready. Dropping it cancels the rest.
pub struct Generation {
    events: rufous_engine::Generation,
    tokenizer: Arc<Tokenizer>,
    detokenizer: Detokenizer,
    stops: StopStrings,
    prompt_tokens: usize,
    tokens_sent: usize,
}

impl Generation {
    pub(crate) fn new(
        events: rufous_engine::Generation,
        tokenizer: Arc<Tokenizer>,
        detokenizer: Detokenizer,
        stops: Vec<String>,
        prompt_tokens: usize,
    ) -> Self {
        Self { events, tokenizer, detokenizer, stops: StopStrings::new(stops), prompt_tokens, tokens_sent: 0 }
    }

    /// [`Iterator::next`] for asynchronous callers, on any runtime. No event is lost if the future is dropped.
    pub async fn next_async(&mut self) -> Option<Result<Event, Error>> {
        loop {
            let event = self.events.next_async().await?;
            if let Some(event) = self.translate(event) {
                return Some(event);
            }
        }
    }

    /// The length of the prompt.
    pub fn prompt_tokens(&self) -> usize {
        self.prompt_tokens
    }

    /// A handle that ends this answer from another thread, with [`Finish::Cancelled`].
    pub fn canceller(&self) -> Canceller {
        self.events.canceller()
    }

    fn translate(&mut self, event: EngineEvent) -> Option<Result<Event, Error>> {
        Some(Ok(match event {
            EngineEvent::Prefill { done, total } => Event::Prefill { done, total },
            EngineEvent::Scored(token) => Event::Scored(token),
            // The engine may have run ahead of a stop string.
            EngineEvent::Generated(_) if self.stops.matched().is_some() => return None,
            EngineEvent::Generated(token) => self.add(token),
            EngineEvent::Finished(summary) => self.finish(summary),
            EngineEvent::Failed(error) => return Some(Err(error.into())),
        }))
    }

    fn add(&mut self, token: Token) -> Event {
        self.tokens_sent += 1;
        let bytes = if self.tokenizer.is_special(token.id) { Vec::new() } else { self.tokenizer.token_bytes(token.id) };
        let text = self.stops.push(&self.detokenizer.push(&bytes));
        if self.stops.matched().is_some() {
            self.canceller().cancel();
        }
        Event::Generated { token, text }
    }

    fn finish(&mut self, mut summary: rufous_engine::Summary) -> Event {
        let text = self.stops.push(&self.detokenizer.finish()) + &self.stops.finish();
        if self.stops.matched().is_some() {
            // Leave out the tokens that ran ahead, and their share of the time.
            let steps = |tokens: usize| tokens.saturating_sub(1) as f64;
            let share = steps(self.tokens_sent) / steps(summary.generated_tokens).max(1.0);
            summary.decode_time = summary.decode_time.mul_f64(share);
            summary.generated_tokens = self.tokens_sent;
        }
        let stop_string = self.stops.matched().map(String::from);
        let finish = if stop_string.is_some() { Finish::StopToken } else { summary.finish.into() };
        Event::Finished { summary: Summary { finish, stop_string, reasoning_tokens: 0, usage: summary }, text }
    }
}

impl Iterator for Generation {
    type Item = Result<Event, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let event = self.events.next()?;
            if let Some(event) = self.translate(event) {
                return Some(event);
            }
        }
    }
}
