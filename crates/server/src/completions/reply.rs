//! Gathers an answer's events into completion objects. A stream takes them as it goes, so its chunks always add up
//! to what the unstreamed response would hold.

use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rufous_api::{Event, Finish, Summary, Token};
use serde::Serialize;
use serde_json::{Value, json};

use super::logprobs::{Entry, Logprobs};
use super::prompt::WirePrompt;
use super::request::CompletionRequest;
use crate::App;

#[derive(Serialize)]
pub struct Completion<'a> {
    id: &'a str,
    object: &'static str,
    created: u64,
    model: &'a str,
    choices: Vec<Choice<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Value>,
}

#[derive(Serialize)]
struct Choice<'a> {
    text: String,
    index: usize,
    logprobs: Option<Logprobs<'a>>,
    finish_reason: Option<&'static str>,
}

pub struct Reply {
    app: Arc<App>,
    id: String,
    created: u64,
    streams_usage: bool,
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

impl Reply {
    pub fn new(app: Arc<App>, request: &CompletionRequest, prompt: &[u32]) -> Self {
        let mut reply = Self {
            app,
            id: format!("cmpl-{:016x}", RandomState::new().hash_one(())),
            created: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            streams_usage: request.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true)),
            wants_logprobs: request.logprobs.is_some(),
            tokens_as_ids: request.return_tokens_as_token_ids == Some(true),
            text: String::new(),
            entries: Vec::new(),
            scored: 0,
            length: 0,
            summary: None,
        };
        if request.echo == Some(true) {
            reply.echo(&request.prompt, prompt);
        }
        reply
    }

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

    pub fn add(&mut self, event: Event) {
        match event {
            Event::Prefill { .. } | Event::Reasoning(_) | Event::ToolCall { .. } | Event::ToolArguments { .. } => {}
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
        }
    }

    fn push(&mut self, token: Token, text: &str) {
        if self.wants_logprobs {
            self.entries.push(Entry { token, offset: self.length });
        }
        self.text += text;
        self.length += text.chars().count();
    }

    pub fn is_finished(&self) -> bool {
        self.summary.is_some()
    }

    pub fn whole(&mut self) -> Completion<'_> {
        let usage = self.usage();
        Completion { usage, ..self.chunk() }
    }

    /// Everything since the last chunk.
    pub fn chunk(&mut self) -> Completion<'_> {
        let (text, entries) = (mem::take(&mut self.text), mem::take(&mut self.entries));
        let logprobs = Logprobs { entries, model: &self.app.service.model, tokens_as_ids: self.tokens_as_ids };
        let finish_reason = self.summary.as_ref().map(|summary| match summary.finish {
            Finish::Length => "length",
            Finish::StopToken | Finish::ToolCalls | Finish::Cancelled => "stop",
        });
        let choice = Choice { text, index: 0, logprobs: self.wants_logprobs.then_some(logprobs), finish_reason };
        self.completion(vec![choice], self.streams_usage.then_some(Value::Null))
    }

    pub fn usage_chunk(&self) -> Option<Completion<'_>> {
        self.streams_usage.then(|| self.completion(Vec::new(), self.usage()))
    }

    fn usage(&self) -> Option<Value> {
        let summary = self.summary.as_ref()?;
        Some(json!({
            "prompt_tokens": summary.prompt_tokens,
            "completion_tokens": summary.generated_tokens,
            "total_tokens": summary.prompt_tokens + summary.generated_tokens,
            "prompt_tokens_details": { "cached_tokens": summary.cached_tokens },
        }))
    }

    fn completion<'a>(&'a self, choices: Vec<Choice<'a>>, usage: Option<Value>) -> Completion<'a> {
        let (id, created, model) = (&self.id, self.created, &self.app.service.name);
        Completion { id, object: "text_completion", created, model, choices, usage }
    }
}
