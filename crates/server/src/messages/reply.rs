//! An answer's events as a message, or as the events that build one.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use rufous_api::{Event, Finish, Settings, Summary};
use serde_json::{Map, Value, json};

use super::Request;
use crate::body::Body;
use crate::parts::{Change, Kind, Parts};
use crate::wire::{self, Api, Frames, Input};
use crate::{App, Failure};

/// Clients drop reasoning that is unsigned. We take it back from them as it is, so there is nothing to verify.
const SIGNATURE: &str = "cnVmb3Vz";

pub struct Messages {
    id: String,
    model: String,
    max_tokens: Option<usize>,
    /// The length of the prompt, until `message_start` has been sent.
    unannounced: Option<usize>,
    blocks: Parts,
}

impl Api for Messages {
    fn read(body: &Body, settings: &mut Settings, app: &Arc<App>) -> Result<(Input, Self), Failure> {
        let (id, model) = (wire::new_id("msg_"), app.service.name.clone());
        let reply = Self { id, model, max_tokens: settings.max_tokens, unannounced: None, blocks: Parts::default() };
        let conversation = body.parse::<Request>()?.into_conversation()?;
        Ok((Input::Conversation(conversation), reply))
    }

    /// `message_start` waits for the first event, which says how much of the prompt is cached.
    fn begin(&mut self, prompt_tokens: usize, _: &mut Frames) {
        self.unannounced = Some(prompt_tokens);
    }

    fn stream(&mut self, event: Event, frames: &mut Frames) {
        self.announce(if let Event::Prefill { done, .. } = event { done } else { 0 }, frames);
        for change in self.blocks.add(event) {
            self.report(change, frames);
        }
        if let Some(summary) = &self.blocks.summary {
            let delta = json!({ "stop_reason": self.stop_reason(summary), "stop_sequence": summary.stop_string });
            frames.named(json!({ "type": "message_delta", "delta": delta, "usage": final_usage(summary) }));
            frames.named(json!({ "type": "message_stop" }));
        }
    }

    fn keep_alive(&mut self, frames: &mut Frames) {
        self.announce(0, frames);
        frames.named(json!({ "type": "ping" }));
    }

    fn fail(&mut self, failure: &Failure, frames: &mut Frames) {
        frames.named(failure.for_anthropic());
    }

    fn gather(&mut self, event: Event) {
        self.blocks.add(event);
    }

    fn whole(self) -> Response {
        Json(self.message(self.blocks.summary.as_ref().map(final_usage).into())).into_response()
    }
}

impl Messages {
    fn announce(&mut self, cached: usize, frames: &mut Frames) {
        if let Some(prompt) = self.unannounced.take() {
            frames.named(json!({ "type": "message_start", "message": self.message(usage(prompt, cached, 0)) }));
        }
    }

    fn report(&self, change: Change, frames: &mut Frames) {
        let kind = |index: usize| &self.blocks.all[index].kind;
        let delta = |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
        match change {
            Change::Opened(index) => {
                let empty = if let Kind::Call { .. } = kind(index) { "{}" } else { "" };
                let block = block(kind(index), empty, "");
                frames.named(json!({ "type": "content_block_start", "index": index, "content_block": block }));
            }
            Change::Grew(index, text) => frames.named(delta(
                index,
                match kind(index) {
                    Kind::Reasoning => json!({ "type": "thinking_delta", "thinking": text }),
                    Kind::Text => json!({ "type": "text_delta", "text": text }),
                    Kind::Call { .. } => json!({ "type": "input_json_delta", "partial_json": text }),
                },
            )),
            Change::Closed(index) => {
                if *kind(index) == Kind::Reasoning {
                    frames.named(delta(index, json!({ "type": "signature_delta", "signature": SIGNATURE })));
                }
                frames.named(json!({ "type": "content_block_stop", "index": index }));
            }
        }
    }

    fn stop_reason(&self, summary: &Summary) -> &'static str {
        match summary.finish {
            Finish::Length if self.max_tokens.is_some_and(|most| summary.generated_tokens >= most) => "max_tokens",
            Finish::Length => "model_context_window_exceeded",
            _ if summary.awaits_results => "tool_use",
            _ if summary.stop_string.is_some() => "stop_sequence",
            Finish::StopToken | Finish::Cancelled => "end_turn",
        }
    }

    fn message(&self, usage: Value) -> Value {
        let summary = self.blocks.summary.as_ref();
        json!({
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": Value::from_iter(self.blocks.all.iter().map(|part| block(&part.kind, &part.text, SIGNATURE))),
            "stop_reason": summary.map(|summary| self.stop_reason(summary)),
            "stop_sequence": summary.and_then(|summary| summary.stop_string.as_ref()),
            "usage": usage,
        })
    }
}

fn block(kind: &Kind, text: &str, signature: &str) -> Value {
    match kind {
        Kind::Reasoning => json!({ "type": "thinking", "thinking": text, "signature": signature }),
        Kind::Text => json!({ "type": "text", "text": text }),
        Kind::Call { id, name } => {
            // An empty object in the place of broken arguments would have the tool run with its defaults.
            let arguments = serde_json::from_str::<Map<String, Value>>(text);
            let input = arguments.map_or_else(|_| json!({ "invalid_json": text }), Value::from);
            json!({ "type": "tool_use", "id": id, "name": name, "input": input })
        }
    }
}

fn final_usage(summary: &Summary) -> Value {
    usage(summary.prompt_tokens, summary.cached_tokens, summary.generated_tokens)
}

/// Clients add up the three kinds of input, so `input_tokens` leaves out the cached ones.
fn usage(prompt: usize, cached: usize, generated: usize) -> Value {
    json!({
        "input_tokens": prompt - cached,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": cached,
        "output_tokens": generated,
    })
}
