//! An answer's events as a response, or as the events that build one.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use rufous_api::{Event, Finish, Settings, Summary};
use serde_json::{Value, json};

use super::output::{Item, Step};
use super::request::Request;
use super::tools::Origins;
use crate::body::Body;
use crate::parts::{Change, Parts};
use crate::wire::{self, Api, Frames, Input};
use crate::{App, Failure};

pub struct Responses {
    /// What the ids of the response and its items share.
    key: String,
    /// The fields of the response that never change.
    fixed: Value,
    client_set_limit: bool,
    origins: Origins,
    items: Parts,
    events_sent: usize,
}

impl Api for Responses {
    /// Codex compacts only after a `response.failed` that says so.
    const STREAMS_OVERFLOW: bool = true;

    fn read(body: &Body, _: &mut Settings, app: &Arc<App>) -> Result<(Input, Self), Failure> {
        let (request, key) = (body.parse::<Request>()?, wire::new_id(""));
        let id = format!("resp_{key}");
        let own = json!({ "id": id, "object": "response", "created_at": wire::now(), "model": app.service.name });
        let (fixed, client_set_limit) = (merge(own, request.echo()), request.max_output_tokens.is_some());
        let (conversation, origins) = request.into_conversation()?;
        let reply = Self { key, fixed, client_set_limit, origins, items: Parts::default(), events_sent: 0 };
        Ok((Input::Conversation(conversation), reply))
    }

    fn begin(&mut self, _: usize, frames: &mut Frames) {
        self.send(("response.created", json!({ "response": self.response() })), frames);
        self.keep_alive(frames);
    }

    fn stream(&mut self, event: Event, frames: &mut Frames) {
        for change in self.items.add(event) {
            for step in self.steps(change) {
                self.send(step, frames);
            }
        }
        if self.items.summary.is_some() {
            // A client that set no limit expects no `response.incomplete`: Codex would discard the answer and ask again.
            let kind =
                if self.is_cut_short() && self.client_set_limit { "response.incomplete" } else { "response.completed" };
            self.send((kind, json!({ "response": self.response() })), frames);
        }
    }

    /// Comments do not reset Codex's timer.
    fn keep_alive(&mut self, frames: &mut Frames) {
        self.send(("response.in_progress", json!({ "response": self.response() })), frames);
    }

    fn fail(&mut self, failure: &Failure, frames: &mut Frames) {
        let response = merge(self.response(), json!({ "status": "failed", "error": failure.for_response() }));
        self.send(("response.failed", json!({ "response": response })), frames);
    }

    fn gather(&mut self, event: Event) {
        self.items.add(event);
    }

    fn whole(self) -> Response {
        Json(self.response()).into_response()
    }
}

impl Responses {
    fn send(&mut self, (kind, fields): Step, frames: &mut Frames) {
        frames.named(merge(json!({ "type": kind, "sequence_number": self.events_sent }), fields));
        self.events_sent += 1;
    }

    fn steps(&self, change: Change) -> Vec<Step> {
        let (Change::Opened(index) | Change::Grew(index, _) | Change::Closed(index)) = change;
        let item = self.item(index);
        let whole = |kind, item| (kind, json!({ "output_index": index, "item": item }));
        let within = |(kind, fields): Step| (kind, merge(json!({ "item_id": item.id, "output_index": index }), fields));
        match change {
            Change::Opened(_) => [whole("response.output_item.added", item.empty())]
                .into_iter()
                .chain(item.opening().map(within))
                .collect(),
            Change::Grew(_, text) => Vec::from_iter(item.growth(&text).map(within)),
            Change::Closed(_) => {
                let done = whole("response.output_item.done", item.full(self.status_of(index)));
                item.closing().into_iter().map(within).chain([done]).collect()
            }
        }
    }

    fn item(&self, index: usize) -> Item<'_> {
        Item::new(&self.items.all[index], &format!("{}{index}", self.key), &self.origins)
    }

    fn is_cut_short(&self) -> bool {
        self.items.summary.as_ref().is_some_and(|summary| summary.finish == Finish::Length)
    }

    fn status(&self) -> &'static str {
        match self.items.summary {
            None => "in_progress",
            Some(_) if self.is_cut_short() => "incomplete",
            Some(_) => "completed",
        }
    }

    fn status_of(&self, index: usize) -> &'static str {
        if index + 1 == self.items.all.len() { self.status() } else { "completed" }
    }

    fn response(&self) -> Value {
        let output = (0..self.items.all.len()).map(|index| self.item(index).full(self.status_of(index)));
        let changing = json!({
            "status": self.status(),
            "error": null,
            "incomplete_details": self.is_cut_short().then(|| json!({ "reason": "max_output_tokens" })),
            "output": Value::from_iter(output),
            "usage": self.items.summary.as_ref().map(usage),
        });
        merge(self.fixed.clone(), changing)
    }
}

/// The input's tokens include the cached ones.
fn usage(summary: &Summary) -> Value {
    json!({
        "input_tokens": summary.prompt_tokens,
        "input_tokens_details": { "cached_tokens": summary.cached_tokens, "cache_write_tokens": 0 },
        "output_tokens": summary.generated_tokens,
        "output_tokens_details": { "reasoning_tokens": summary.reasoning_tokens },
        "total_tokens": summary.prompt_tokens + summary.generated_tokens,
    })
}

fn merge(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}
