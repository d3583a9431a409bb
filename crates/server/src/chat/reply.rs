//! An answer's events as a chat completion, or as its chunks.

use std::mem;
use std::sync::Arc;

use axum::response::Response;
use rufous_api::{Event, Message, Settings, Summary, Token};
use serde::Serialize;
use serde_json::{Value, json};

use super::Request;
use super::logprobs::Logprobs;
use super::progress::Progress;
use crate::body::Body;
use crate::openai::{Envelope, finish_reason};
use crate::wire::{Api, Frames, Input};
use crate::{App, Failure};

const CHUNK: &str = "chat.completion.chunk";

pub struct Chat {
    app: Arc<App>,
    envelope: Envelope,
    /// The tokens whose log-probabilities have yet to be sent, if they are wanted.
    scored: Option<Vec<Token>>,
    progress: Option<Progress>,
    /// Only gathered: a stream keeps nothing that it has sent.
    message: Message,
    summary: Option<Summary>,
}

#[derive(Serialize)]
struct Choice<'a> {
    index: usize,
    #[serde(flatten)]
    said: Said,
    logprobs: Option<Logprobs<'a>>,
    finish_reason: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Said {
    Message(Value),
    Delta(Value),
}

impl Api for Chat {
    fn read(body: &Body, settings: &mut Settings, app: &Arc<App>) -> Result<(Input, Self), Failure> {
        let request: Request = body.parse()?;
        settings.logprobs = request.alternatives()?;
        let reply = Self {
            app: app.clone(),
            envelope: Envelope::new("chatcmpl-", &app.service.name, request.stream_options),
            scored: settings.logprobs.map(|_| Vec::new()),
            progress: (request.return_progress == Some(true)).then(Progress::default),
            message: Message::assistant(""),
            summary: None,
        };
        Ok((Input::Conversation(request.into_conversation()?), reply))
    }

    fn begin(&mut self, _: usize, frames: &mut Frames) {
        self.send(json!({ "role": "assistant", "content": "" }), frames);
    }

    fn stream(&mut self, event: Event, frames: &mut Frames) {
        self.keep_score(&event);
        if !event.text().is_empty() {
            self.send(json!({ "content": event.text() }), frames);
        }
        match event {
            Event::Reasoning(text) => self.send(json!({ "reasoning_content": text }), frames),
            Event::ToolCall { index, id, name } => {
                let mut call = call(&id, &name, "");
                call["index"] = index.into();
                self.send(json!({ "tool_calls": [call] }), frames);
            }
            Event::ToolArguments { index, fragment } => {
                self.send(json!({ "tool_calls": [{ "index": index, "function": { "arguments": fragment } }] }), frames);
            }
            Event::Finished { summary, .. } => {
                self.summary = Some(summary.clone());
                self.send(json!({}), frames);
                self.envelope.close(CHUNK, &summary, frames);
            }
            Event::Prefill { done, total } => {
                if let Some(report) = self.progress.as_mut().map(|progress| progress.report(done, total)) {
                    self.envelope.progress(CHUNK, self.choice(Said::Delta(json!({})), None), report, frames);
                }
            }
            Event::Scored(_) | Event::Generated { .. } => {}
        }
    }

    fn gather(&mut self, event: Event) {
        self.keep_score(&event);
        event.add_to(&mut self.message);
        if let Event::Finished { summary, .. } = event {
            self.summary = Some(summary);
        }
    }

    fn whole(mut self) -> Response {
        let Message { content, reasoning, tool_calls, .. } = &self.message;
        let content = (!content.is_empty() || tool_calls.is_empty()).then_some(content);
        let mut message = json!({ "role": "assistant", "content": content, "refusal": null });
        if !reasoning.is_empty() {
            message["reasoning_content"] = reasoning.as_str().into();
        }
        if !tool_calls.is_empty() {
            message["tool_calls"] = tool_calls.iter().map(|each| call(&each.id, &each.name, &each.arguments)).collect();
        }
        let scored = self.scored.take();
        self.envelope.whole("chat.completion", self.choice(Said::Message(message), scored), self.summary.as_ref())
    }
}

impl Chat {
    fn keep_score(&mut self, event: &Event) {
        if let (Some(scored), Event::Generated { token, .. }) = (&mut self.scored, event) {
            scored.push(token.clone());
        }
    }

    fn send(&mut self, delta: Value, frames: &mut Frames) {
        let scored = self.scored.as_mut().map(mem::take).filter(|scored| !scored.is_empty());
        self.envelope.chunk(CHUNK, self.choice(Said::Delta(delta), scored), frames);
    }

    fn choice(&self, said: Said, scored: Option<Vec<Token>>) -> Choice<'_> {
        let logprobs = scored.map(|tokens| Logprobs::new(tokens, &self.app.service.model));
        Choice { index: 0, said, logprobs, finish_reason: self.summary.as_ref().map(finish_reason) }
    }
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
}
