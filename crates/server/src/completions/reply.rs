//! Gathers an answer's events into completion objects. A stream takes them as it goes, so its chunks always add up
//! to what the unstreamed response would hold.

use std::mem;
use std::sync::Arc;

use axum::response::Response;
use rufous_api::{Event, Settings, Summary, Token};
use serde::Serialize;

use super::logprobs::{Entry, Logprobs};
use super::prompt::WirePrompt;
use super::request::Request;
use crate::body::Body;
use crate::openai::{Envelope, finish_reason};
use crate::wire::{Api, Frames, Input};
use crate::{App, Failure};

const OBJECT: &str = "text_completion";
/// The most alternatives for a whole prompt, which are held outside the budget.
const MOST_SCORES: usize = 1 << 22;

#[derive(Serialize)]
struct Choice<'a> {
    text: String,
    index: usize,
    logprobs: Option<Logprobs<'a>>,
    finish_reason: Option<&'static str>,
}

pub struct Completions {
    app: Arc<App>,
    envelope: Envelope,
    wants_logprobs: bool,
    tokens_as_ids: bool,
    /// Text and tokens that have not been sent yet.
    text: String,
    entries: Vec<Entry>,
    /// How many of the prompt's entries, which come first, have had their scores.
    scored: usize,
    /// Characters in the whole text so far.
    length: usize,
    summary: Option<Summary>,
}

impl Api for Completions {
    fn read(body: &Body, settings: &mut Settings, app: &Arc<App>) -> Result<(Input, Self), Failure> {
        let request: Request = body.parse_with_tokens()?;
        request.apply(settings)?;
        let tokens = app.service.model.tokenize(request.prompt.as_prompt())?;
        if settings.score_from.is_some() && tokens.len() * request.logprobs.unwrap_or(0) > MOST_SCORES {
            return Err(Failure::bad_field(
                "logprobs",
                format!("a prompt may have at most {MOST_SCORES} alternatives in all"),
            ));
        }
        let mut reply = Self {
            app: app.clone(),
            envelope: Envelope::new("cmpl-", &app.service.name, request.stream_options),
            wants_logprobs: request.logprobs.is_some(),
            tokens_as_ids: request.return_tokens_as_token_ids == Some(true),
            text: String::new(),
            entries: Vec::new(),
            scored: 0,
            length: 0,
            summary: None,
        };
        if request.echo == Some(true) {
            reply.echo(&request.prompt, &tokens);
        }
        Ok((Input::Tokens(tokens), reply))
    }

    /// A chunk for each generated token; at the end, one with the finish reason and one with usage if asked for.
    fn stream(&mut self, event: Event, frames: &mut Frames) {
        let is_output = matches!(event, Event::Generated { .. } | Event::Finished { .. });
        self.gather(event);
        if is_output {
            let unsent = self.take_unsent();
            self.envelope.chunk(OBJECT, self.choice(unsent), frames);
        }
        if let Some(summary) = &self.summary {
            self.envelope.close(OBJECT, summary, frames);
        }
    }

    fn gather(&mut self, event: Event) {
        match event {
            Event::Scored(token) => {
                // Nothing predicts the first token, so it keeps an empty score.
                self.scored += 1;
                if let Some(entry) = self.entries.get_mut(self.scored) {
                    entry.token = token;
                }
            }
            Event::Generated { token, text } => self.push(token, &text),
            Event::Finished { summary, text } => {
                self.text += &text;
                self.summary = Some(summary);
            }
            _ => {}
        }
    }

    fn whole(mut self) -> Response {
        let unsent = self.take_unsent();
        self.envelope.whole(OBJECT, self.choice(unsent), self.summary.as_ref())
    }
}

impl Completions {
    fn echo(&mut self, prompt: &WirePrompt, tokens: &[u32]) {
        for (&id, text) in tokens.iter().zip(self.app.service.model.detokenize(tokens)) {
            self.push(Token { id, logprob: None, alternatives: Vec::new() }, &text);
        }
        if let WirePrompt::Text(original) = prompt {
            // The client wants its own text back, without the BOS token or space that tokenising put in front.
            let length = original.chars().count();
            let added = self.length.saturating_sub(length);
            self.entries.iter_mut().for_each(|entry| entry.offset = entry.offset.saturating_sub(added));
            (self.text, self.length) = (original.clone(), length);
        }
    }

    fn push(&mut self, token: Token, text: &str) {
        if self.wants_logprobs {
            self.entries.push(Entry { token, offset: self.length });
        }
        self.text += text;
        self.length += text.chars().count();
    }

    fn take_unsent(&mut self) -> (String, Vec<Entry>) {
        (mem::take(&mut self.text), mem::take(&mut self.entries))
    }

    fn choice(&self, (text, entries): (String, Vec<Entry>)) -> Choice<'_> {
        let logprobs = Logprobs { entries, model: &self.app.service.model, tokens_as_ids: self.tokens_as_ids };
        let finish_reason = self.summary.as_ref().map(finish_reason);
        Choice { text, index: 0, logprobs: self.wants_logprobs.then_some(logprobs), finish_reason }
    }
}
