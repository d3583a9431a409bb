//! What a caller hears of an answer.

use std::time::Duration;

use crate::{Finish, Message, Speculation, Token, ToolCall};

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

/// How an answer ended, and what it cost. The expert and disk figures include requests that ran beside it.
#[derive(Clone, Debug)]
pub struct Summary {
    /// A stop string is reported as [`Finish::StopToken`].
    pub finish: Finish,
    /// Which of [`Settings::stop`](crate::Settings::stop) ended the answer.
    pub stop_string: Option<String>,
    /// The model ended its turn with tool calls, and awaits their results.
    pub awaits_results: bool,
    pub prompt_tokens: usize,
    /// Prompt tokens that an earlier request had already computed.
    pub cached_tokens: usize,
    pub generated_tokens: usize,
    /// How many of the generated tokens were reasoning.
    pub reasoning_tokens: usize,
    /// From admission to the first generated token.
    pub prefill_time: Duration,
    /// From the first generated token to the last.
    pub decode_time: Duration,
    pub speculation: Speculation,
    pub expert_hits: u64,
    pub expert_misses: u64,
    pub bytes_read: u64,
    /// The most memory the process has held, in bytes.
    pub peak_memory: u64,
}
