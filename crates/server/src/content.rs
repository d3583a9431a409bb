//! The pieces of a conversation that the APIs write alike.

use std::sync::Once;

use rufous_api::{Effort, Role, Tool, ToolChoice};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_untagged::UntaggedEnumVisitor;

pub const ONLY_TEXT: &str = "images, audio and files are not supported: this server reads only text";
/// A refusal would end an agent's session for good, since it sends every result again with each turn.
const OMITTED: &str = "[An image or file was left out: this model reads only text.]";
/// Starts a system block that Claude Code adds. It can change with each request, which would defeat the prefix cache.
const ATTRIBUTION: &str = "x-anthropic-billing-header:";

/// Unlike an untagged enum, this says which element of an array is wrong, and why.
pub enum StringOr<T> {
    String(String),
    Array(Vec<T>),
}

impl<T> StringOr<T> {
    pub fn into_vec(self, from_string: impl FnOnce(String) -> T) -> Vec<T> {
        match self {
            Self::String(string) => vec![from_string(string)],
            Self::Array(elements) => elements,
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for StringOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .string(|string| Ok(Self::String(string.into())))
            .seq(|array| array.deserialize().map(Self::Array))
            .deserialize(deserializer)
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    #[serde(alias = "input_text", alias = "output_text", alias = "reasoning_text", alias = "summary_text")]
    Text {
        text: String,
    },
    Refusal {
        refusal: String,
    },
    #[serde(other)]
    Other,
}

/// A message's content: a string, or an array of parts.
#[derive(Default, Deserialize)]
pub struct Content(Option<StringOr<Part>>);

impl Content {
    /// Fails if any of it is not text.
    pub fn into_text(self) -> Result<String, &'static str> {
        Ok(join(self.parts().collect::<Option<Vec<_>>>().ok_or(ONLY_TEXT)?))
    }

    /// The text of a tool's result, with a note in the place of anything else.
    pub fn into_result(self) -> String {
        join(self.parts().map(|text| text.unwrap_or_else(|| OMITTED.into())).collect())
    }

    /// The same without Claude Code's attribution, which a proxy may have made the first line of a longer text.
    pub fn into_instructions(self) -> Result<String, &'static str> {
        let text = self.into_text()?;
        let Some(header) = text.strip_prefix(ATTRIBUTION) else { return Ok(text) };
        Ok(header.split_once('\n').map_or("", |(_, rest)| rest.trim_start_matches('\n')).into())
    }

    /// The text of a message from anyone.
    pub fn said_by(self, role: Role) -> Result<String, &'static str> {
        match role {
            Role::System => self.into_instructions(),
            Role::Tool => Ok(self.into_result()),
            Role::User | Role::Assistant => self.into_text(),
        }
    }

    fn parts(self) -> impl Iterator<Item = Option<String>> {
        self.0.into_iter().flat_map(|content| content.into_vec(|text| Part::Text { text })).map(|part| match part {
            Part::Text { text } | Part::Refusal { refusal: text } => Some(text),
            Part::Other => None,
        })
    }
}

/// Puts each part on a line of its own.
pub fn join(mut parts: Vec<String>) -> String {
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WireRole {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

impl From<WireRole> for Role {
    fn from(role: WireRole) -> Self {
        match role {
            WireRole::System | WireRole::Developer => Self::System,
            WireRole::User => Self::User,
            WireRole::Assistant => Self::Assistant,
            WireRole::Tool => Self::Tool,
        }
    }
}

/// A call's arguments as JSON text, whether they came as that or as an object.
#[derive(Default, Deserialize)]
pub struct Arguments(Value);

impl From<Arguments> for String {
    fn from(Arguments(arguments): Arguments) -> Self {
        match arguments {
            Value::Null => "{}".into(),
            Value::String(text) => text,
            object => object.to_string(),
        }
    }
}

/// A function's definition. Its schema is carried as it is, in its own order.
#[derive(Deserialize)]
pub struct Function {
    pub name: String,
    pub description: Option<String>,
    #[serde(default, alias = "input_schema")]
    pub parameters: Value,
    pub strict: Option<bool>,
}

impl From<Function> for Tool {
    fn from(Function { name, description, parameters, strict }: Function) -> Self {
        Self { name, description: description.unwrap_or_default(), parameters, strict: strict == Some(true) }
    }
}

/// Says that a tool which the provider would run, such as a web search, is left out. Agents send them every turn.
pub fn skip_hosted_tool(kind: &str) {
    static REPORTED: Once = Once::new();
    REPORTED.call_once(|| tracing::warn!("built-in tools, such as {kind:?}, are not offered to the model"));
}

/// The choices that OpenAI's APIs write as one word.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChoiceMode {
    Auto,
    None,
    Required,
}

impl From<ChoiceMode> for ToolChoice {
    fn from(mode: ChoiceMode) -> Self {
        match mode {
            ChoiceMode::Auto => Self::Auto,
            ChoiceMode::None => Self::None,
            ChoiceMode::Required => Self::Required,
        }
    }
}

#[derive(Clone, Copy)]
pub struct WireEffort(pub Effort);

impl<'de> Deserialize<'de> for WireEffort {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(Error::custom)
    }
}
