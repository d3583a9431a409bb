//! What a caller hears of an answer.

use std::ops::Deref;

use crate::{Message, Token, ToolCall, Usage};

/// One step of an answer. The last is always `Finished`, unless an error takes its place.
///
/// Reasoning and tool calls are told apart from text only in the answer to a conversation.
#[derive(Clone, Debug)]
pub enum Event {
    /// Progress through the prompt, in tokens.
    Prefill { done: usize, total: usize },
    /// A prompt token, if [`Settings::score_from`](crate::Settings::score_from) asked for it.
    Scored(Token),
    /// Sent for every token. `text` is what can now be added to the answer's text. It is empty within reasoning and
    /// calls, and while part of a character, or what may be the start of a tag or a stop string, waits.
    Generated { token: Token, text: String },
    /// More of the model's reasoning.
    Reasoning(String),
    /// The start of a call, which ends the one before. `index` counts from 0.
    ToolCall { index: usize, id: String, name: String },
    /// More of the latest call's arguments. The fragments add up to a JSON object, unless the answer is cut short or
    /// the model wrote something that cannot be mended safely.
    ToolArguments { index: usize, fragment: String },
    /// `text` is whatever was still waiting.
    Finished { summary: Summary, text: String },
}

impl Event {
    /// What this event adds to the answer's text.
    pub fn text(&self) -> &str {
        match self {
            Self::Generated { text, .. } | Self::Finished { text, .. } => text,
            _ => "",
        }
    }

    /// Builds up the assistant's message, ready to be appended to the conversation.
    pub fn add_to(&self, message: &mut Message) {
        match self {
            Self::Reasoning(text) => message.reasoning += text,
            Self::ToolCall { id, name, .. } => {
                message.tool_calls.push(ToolCall { id: id.clone(), name: name.clone(), arguments: String::new() });
            }
            Self::ToolArguments { fragment, .. } => {
                if let Some(call) = message.tool_calls.last_mut() {
                    call.arguments += fragment;
                }
            }
            other => message.content += other.text(),
        }
    }
}

/// Why an answer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The model ended its turn, or wrote [`Summary::stop_string`].
    StopToken,
    /// The model ended its turn with calls, and awaits their results.
    ToolCalls,
    /// `max_tokens` or the end of the context.
    Length,
    Cancelled,
}

impl From<rufous_engine::Finish> for Finish {
    fn from(finish: rufous_engine::Finish) -> Self {
        match finish {
            rufous_engine::Finish::StopToken => Self::StopToken,
            rufous_engine::Finish::Length => Self::Length,
            rufous_engine::Finish::Cancelled => Self::Cancelled,
        }
    }
}

/// How an answer ended. It dereferences to the engine's account of tokens, time and reads.
#[derive(Clone, Debug)]
pub struct Summary {
    pub finish: Finish,
    /// Which of [`Settings::stop`](crate::Settings::stop) ended the answer.
    pub stop_string: Option<String>,
    /// How many of the generated tokens were reasoning.
    pub reasoning_tokens: usize,
    pub usage: Usage,
}

impl Deref for Summary {
    type Target = Usage;

    fn deref(&self) -> &Self::Target {
        &self.usage
    }
}
