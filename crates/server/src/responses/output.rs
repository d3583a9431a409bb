//! One item of a response's `output`, and the events that build it.

use serde_json::{Value, json};

use super::tools::{Origin, Origins, input_in};
use crate::parts::{Kind, Part};

/// An event's type and its own fields.
pub type Step = (&'static str, Value);

pub struct Item<'a> {
    pub id: String,
    text: &'a str,
    shape: Shape<'a>,
}

enum Shape<'a> {
    Reasoning,
    Message,
    Function(&'a str, Origin),
    /// Its input is a string inside the model's arguments, so it is sent once they are complete.
    FreeForm(&'a str, Origin),
}

impl<'a> Item<'a> {
    /// `key` is unique to the response and the item's place in it.
    pub fn new(part: &'a Part, key: &str, origins: &Origins) -> Self {
        let (prefix, shape) = match &part.kind {
            Kind::Reasoning => ("rs", Shape::Reasoning),
            Kind::Text => ("msg", Shape::Message),
            Kind::Call { id, name } => match origins.of(name) {
                tool if tool.is_free_form => ("ctc", Shape::FreeForm(id, tool)),
                tool => ("fc", Shape::Function(id, tool)),
            },
        };
        Self { id: format!("{prefix}_{key}"), text: &part.text, shape }
    }

    /// The item before any of its text.
    pub fn empty(&self) -> Value {
        self.holding("", &[], "in_progress")
    }

    pub fn full(&self, status: &str) -> Value {
        self.holding(self.text, self.content(self.text).as_slice(), status)
    }

    pub fn opening(&self) -> Option<Step> {
        Some(("response.content_part.added", json!({ "content_index": 0, "part": self.content("")? })))
    }

    pub fn growth(&self, delta: &str) -> Option<Step> {
        Some(match self.shape {
            Shape::Reasoning => ("response.reasoning_text.delta", json!({ "content_index": 0, "delta": delta })),
            Shape::Message => {
                ("response.output_text.delta", json!({ "content_index": 0, "delta": delta, "logprobs": [] }))
            }
            Shape::Function(..) => ("response.function_call_arguments.delta", json!({ "delta": delta })),
            Shape::FreeForm(..) => return None,
        })
    }

    pub fn closing(&self) -> Vec<Step> {
        let text = self.text;
        let mut steps = match &self.shape {
            Shape::Reasoning => vec![("response.reasoning_text.done", json!({ "content_index": 0, "text": text }))],
            Shape::Message => {
                vec![("response.output_text.done", json!({ "content_index": 0, "text": text, "logprobs": [] }))]
            }
            Shape::Function(_, tool) => {
                vec![("response.function_call_arguments.done", json!({ "name": tool.name, "arguments": text }))]
            }
            Shape::FreeForm(..) => vec![
                ("response.custom_tool_call_input.delta", json!({ "delta": input_in(text) })),
                ("response.custom_tool_call_input.done", json!({ "input": input_in(text) })),
            ],
        };
        steps.extend(
            self.content(text).map(|part| ("response.content_part.done", json!({ "content_index": 0, "part": part }))),
        );
        steps
    }

    /// The one part of a message or of reasoning.
    fn content(&self, text: &str) -> Option<Value> {
        match self.shape {
            Shape::Reasoning => Some(json!({ "type": "reasoning_text", "text": text })),
            Shape::Message => Some(json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": [] })),
            Shape::Function(..) | Shape::FreeForm(..) => None,
        }
    }

    fn holding(&self, text: &str, content: &[Value], status: &str) -> Value {
        let mut item = match &self.shape {
            Shape::Reasoning => json!({ "type": "reasoning", "summary": [], "content": content }),
            Shape::Message => json!({ "type": "message", "role": "assistant", "content": content }),
            Shape::Function(..) => json!({ "type": "function_call", "arguments": text }),
            Shape::FreeForm(..) => json!({ "type": "custom_tool_call", "input": input_in(text) }),
        };
        if let Shape::Function(call_id, tool) | Shape::FreeForm(call_id, tool) = &self.shape {
            (item["call_id"], item["name"]) = (json!(call_id), json!(tool.name));
            if let Some(namespace) = &tool.namespace {
                item["namespace"] = json!(namespace);
            }
        }
        (item["id"], item["status"]) = (json!(self.id), json!(status));
        item
    }
}
