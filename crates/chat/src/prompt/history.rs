//! Reshapes a conversation into messages that a template can express, losing nothing.
//!
//! Everything stays in its place, so a conversation that grows keeps its earlier tokens. All that people and tools
//! wrote is escaped on the way in.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::abilities::Abilities;
use crate::syntax::{Calls, Notation};
use crate::template::dumps;
use crate::{Error, Message, Role, Tokenizer, ToolCall};

pub struct History<'a> {
    tokenizer: &'a Tokenizer,
    can: &'a Abilities,
    syntax: Calls,
    messages: Vec<Value>,
    calls: usize,
}

/// A call, and its result if one has come.
type Round<'a> = (&'a ToolCall, Option<&'a Message>);

impl<'a> History<'a> {
    pub fn new(tokenizer: &'a Tokenizer, can: &'a Abilities, syntax: Calls) -> Self {
        Self { tokenizer, can, syntax, messages: Vec::new(), calls: 0 }
    }

    /// The template's `messages`. `guide` is Rufous's own addition to the opening instructions.
    pub fn write(mut self, messages: &[Message], guide: Option<String>) -> Result<Vec<Value>, Error> {
        let opening = messages.iter().take_while(|message| message.role == Role::System).count();
        let (opening, mut rest) = messages.split_at(if self.can.late_system { opening.min(1) } else { opening });
        let mut instructions: Vec<_> = opening.iter().map(|message| self.tokenizer.escape(&message.content)).collect();
        instructions.extend(guide);
        if !instructions.is_empty() {
            self.say(if self.can.system { "system" } else { "user" }, instructions.join("\n\n"));
        }

        while let Some(message) = rest.first() {
            if message.role == Role::Assistant {
                let turn = self.take_turn(&mut rest);
                let results = rest.iter().take_while(|message| message.role == Role::Tool).count();
                self.add_turn(&turn, &rest[..results])?;
                rest = &rest[results..];
            } else {
                self.add_alone(message);
                rest = &rest[1..];
            }
        }
        Ok(self.messages)
    }

    /// Joins the messages that are one turn: some APIs send its reasoning, its text and each call apart.
    fn take_turn(&self, messages: &mut &[Message]) -> Message {
        let mut turn = Message::assistant("");
        while let Some((next, rest)) = messages.split_first().filter(|(next, _)| next.role == Role::Assistant) {
            let are_two_answers = !turn.content.is_empty() && turn.tool_calls.is_empty() && !next.content.is_empty();
            if are_two_answers && self.can.repeated_roles {
                break;
            }
            append(&mut turn.reasoning, &next.reasoning);
            append(&mut turn.content, &next.content);
            turn.tool_calls.extend_from_slice(&next.tool_calls);
            *messages = rest;
        }
        turn
    }

    fn add_turn(&mut self, turn: &Message, results: &[Message]) -> Result<(), Error> {
        let (mut reasoning, mut text) = (self.tokenizer.escape(&turn.reasoning), self.tokenizer.escape(&turn.content));
        let (rounds, strays) = pair(&turn.tool_calls, results);
        if rounds.is_empty() {
            self.messages.push(assistant(reasoning, text));
        } else {
            if !self.can.text_before_calls {
                append(&mut reasoning, &std::mem::take(&mut text));
            }
            let mut message = Some(assistant(reasoning, text));
            for rounds in rounds.chunks(if self.can.parallel_calls { rounds.len() } else { 1 }) {
                self.add_calls(message.take().unwrap_or_else(|| assistant(String::new(), String::new())), rounds)?;
            }
        }
        strays.into_iter().for_each(|result| self.add_alone(result));
        Ok(())
    }

    fn add_calls(&mut self, mut message: Value, rounds: &[Round]) -> Result<(), Error> {
        let (mut calls, mut written, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for (call, result) in rounds {
            let name = self.tokenizer.escape(&call.name);
            let id = self.next_id(&name);
            let mut arguments = escape_all(&arguments_of(call), self.tokenizer);
            if self.can.calls {
                if self.can.arguments_as_text {
                    arguments = dumps(&arguments)?.into();
                }
                calls.push(
                    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } }),
                );
            } else {
                written.push((name.clone(), dumps(&arguments)?));
            }
            results.extend(result.map(|result| (id, name, result)));
        }

        if self.can.calls {
            message["tool_calls"] = calls.into();
        } else {
            debug_assert_eq!(self.syntax.notation(), Notation::Json);
            append_to_content(&mut message, &self.syntax.write(written.into_iter()));
        }
        self.messages.push(message);
        for (id, name, result) in results {
            if self.can.results {
                let content = self.tokenizer.escape(&result.content);
                self.messages.push(json!({ "role": "tool", "content": content, "tool_call_id": id, "name": name }));
            } else {
                self.add_alone(result);
            }
        }
        Ok(())
    }

    /// Clients' ids are replaced: they differ between runs, Kimi expects its own form, and Mistral nine characters.
    fn next_id(&mut self, name: &str) -> String {
        let number = self.calls;
        self.calls += 1;
        if self.syntax.is_numbered() {
            format!("{}{name}:{number}", self.syntax.frame().0.open)
        } else {
            format!("call{number:05}")
        }
    }

    /// Adds a message that is not part of an assistant's turn. What the template has no role for, the user says.
    fn add_alone(&mut self, message: &Message) {
        let text = self.tokenizer.escape(&message.content);
        match message.role {
            Role::System if self.can.late_system => self.say("system", text),
            Role::Tool => self.say("user", format!("<tool_response>\n{text}\n</tool_response>")),
            _ => self.say("user", text),
        }
    }

    fn say(&mut self, role: &str, text: String) {
        let takes_turns = role == "user" && !self.can.repeated_roles;
        match self.messages.last_mut() {
            Some(last) if takes_turns && (last["role"] == "user" || last["role"] == "tool") => {
                append_to_content(last, &text)
            }
            _ => self.messages.push(json!({ "role": role, "content": text })),
        }
    }
}

fn assistant(reasoning: String, text: String) -> Value {
    let mut message = json!({ "role": "assistant", "content": text });
    if !reasoning.is_empty() {
        // gpt-oss has a name of its own for it.
        message["thinking"] = reasoning.clone().into();
        message["reasoning_content"] = reasoning.into();
    }
    message
}

/// Puts results in the order of their calls, which is all that many templates go by. Also returns those left over.
fn pair<'a>(calls: &'a [ToolCall], results: &'a [Message]) -> (Vec<Round<'a>>, Vec<&'a Message>) {
    let mut rounds: Vec<Round> = calls.iter().map(|call| (call, None)).collect();
    let mut places: HashMap<&str, usize> = calls.iter().enumerate().rev().map(|(at, call)| (&*call.id, at)).collect();
    let mut unplaced = Vec::new();
    for result in results {
        match result.tool_call_id.as_deref().and_then(|id| places.remove(id)) {
            Some(place) => rounds[place].1 = Some(result),
            None => unplaced.push(result),
        }
    }
    let mut unplaced = unplaced.into_iter();
    rounds.iter_mut().filter(|(_, result)| result.is_none()).for_each(|(_, result)| *result = unplaced.next());
    (rounds, unplaced.collect())
}

/// A call that was broken or cut off comes back with every later request, so it must not fail them.
fn arguments_of(call: &ToolCall) -> Value {
    match serde_json::from_str(&call.arguments) {
        Ok(object @ Value::Object(_)) => object,
        _ if call.arguments.trim().is_empty() => json!({}),
        _ => json!({ "invalid_json": call.arguments }),
    }
}

/// Escapes every string and key.
pub fn escape_all(value: &Value, tokenizer: &Tokenizer) -> Value {
    match value {
        Value::String(text) => tokenizer.escape(text).into(),
        Value::Array(items) => items.iter().map(|item| escape_all(item, tokenizer)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (tokenizer.escape(key), escape_all(member, tokenizer))).collect()
        }
        other => other.clone(),
    }
}

fn append(text: &mut String, paragraph: &str) {
    if !text.is_empty() && !paragraph.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(paragraph);
}

fn append_to_content(message: &mut Value, paragraph: &str) {
    if let Value::String(text) = &mut message["content"] {
        append(text, paragraph);
    }
}
