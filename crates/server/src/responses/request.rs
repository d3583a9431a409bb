//! The fields of a Responses request, besides those of [`crate::sampling`].

use rufous_api::{Conversation, Format, Message, ToolChoice};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::input::Item;
use super::tools::{Origins, flat_name};
use crate::Failure;
use crate::content::StringOr;
use crate::fields::{Allowed, ChoiceMode, OutputSchema, WireEffort};

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Request {
    instructions: Option<String>,
    input: StringOr<Item>,
    tools: Option<Vec<Value>>,
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<bool>,
    reasoning: Option<Reasoning>,
    text: Option<TextOptions>,
    pub max_output_tokens: Option<usize>,
    metadata: Option<Value>,

    // Read only to be refused.
    previous_response_id: Option<IgnoredAny>,
    conversation: Option<IgnoredAny>,
    prompt: Option<Value>,
    background: Option<bool>,
    top_logprobs: Option<usize>,
    include: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected `auto`, `none`, `required`, a named tool or `allowed_tools`")]
enum Choice {
    Mode(ChoiceMode),
    Named { name: String, namespace: Option<String> },
    Among(Allowed),
}

#[derive(Deserialize)]
struct Reasoning {
    effort: Option<WireEffort>,
}

#[derive(Deserialize)]
struct TextOptions {
    format: Option<TextFormat>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum TextFormat {
    Text,
    JsonObject,
    JsonSchema(OutputSchema),
}

impl Request {
    /// The fields that a response repeats.
    pub fn echo(&self) -> Value {
        json!({
            "instructions": self.instructions,
            "tools": self.tools.as_deref().unwrap_or_default(),
            "tool_choice": self.tool_choice.as_ref().unwrap_or(&"auto".into()),
            "parallel_tool_calls": self.parallel_tool_calls != Some(false),
            "max_output_tokens": self.max_output_tokens,
            "metadata": self.metadata,
        })
    }

    pub fn into_conversation(self) -> Result<(Conversation, Origins), Failure> {
        self.check_supported()?;
        let (mut origins, mut tools) = (Origins::default(), Vec::new());
        origins.flatten(&self.tools.unwrap_or_default(), None, &mut tools)?;
        let mut messages = Vec::from_iter(self.instructions.filter(|text| !text.is_empty()).map(Message::system));
        for item in self.input.into_vec(|text| Item::Message(Message::user(text))) {
            match item {
                Item::Message(message) => messages.push(message),
                Item::Skipped => {}
                Item::Tools(definitions) => origins.flatten(&definitions, None, &mut tools)?,
            }
        }
        if messages.is_empty() {
            return Err(Failure::bad_field("input", "there must be at least one message"));
        }
        let choice = self.tool_choice.map(Choice::deserialize).transpose();
        let conversation = Conversation {
            messages,
            tool_choice: match choice.map_err(|error| Failure::bad_field("tool_choice", error))? {
                None => ToolChoice::Auto,
                Some(Choice::Mode(mode)) => mode.into(),
                Some(Choice::Named { name, namespace }) => ToolChoice::Named(flat_name(namespace.as_deref(), &name)),
                Some(Choice::Among(allowed)) => allowed
                    .narrow(&mut tools, |tool| Some(flat_name(tool["namespace"].as_str(), tool["name"].as_str()?))),
            },
            tools,
            parallel_calls: self.parallel_tool_calls != Some(false),
            effort: self.reasoning.and_then(|reasoning| reasoning.effort).map(|effort| effort.0),
            format: match self.text.and_then(|text| text.format) {
                None | Some(TextFormat::Text) => Format::Text,
                Some(TextFormat::JsonObject) => Format::Json,
                Some(TextFormat::JsonSchema(schema)) => schema.into(),
            },
            ..Conversation::default()
        };
        Ok((conversation, origins))
    }

    fn check_supported(&self) -> Result<(), Failure> {
        let is_included = self.include.iter().flatten().any(|part| part.ends_with(".logprobs"));
        if is_included || self.top_logprobs > Some(0) {
            let field = if is_included { "include" } else { "top_logprobs" };
            return Err(Failure::bad_field(
                field,
                "log-probabilities are given only by Chat Completions and Completions",
            ));
        }
        let field = match self {
            Self { previous_response_id: Some(_), .. } => "previous_response_id",
            Self { conversation: Some(_), .. } => "conversation",
            Self { prompt: Some(Value::Object(_)), .. } => "prompt",
            Self { background: Some(true), .. } => "background",
            _ => return Ok(()),
        };
        Err(Failure::bad_field(
            field,
            "responses are not stored; send the whole history in `input`, and await the answer",
        ))
    }
}
