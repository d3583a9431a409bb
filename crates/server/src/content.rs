//! A message's role and content, which the APIs write alike.

use rufous_api::Role;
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
    ToolReference {
        tool_name: String,
    },
    #[serde(alias = "search_result")]
    Document(Document),
    #[serde(other)]
    Other,
}

/// Anthropic's `document` or `search_result`, which may be no more than text.
#[derive(Deserialize)]
pub struct Document {
    title: Option<String>,
    context: Option<String>,
    source: Value,
    #[serde(default)]
    content: Content,
}

impl Document {
    pub fn into_text(self) -> Option<String> {
        let body = match (self.source["type"].as_str(), self.source.as_str()) {
            (Some("text"), _) => vec![self.source["data"].as_str()?.into()],
            (Some("content"), _) => vec![Content::deserialize(&self.source["content"]).ok()?.into_text().ok()?],
            (_, address) => vec![address?.into(), self.content.into_text().ok()?],
        };
        Some(join(self.title.into_iter().chain(self.context).chain(body).collect()))
    }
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

    /// A system message's text without Claude Code's attribution, which a proxy may have made the first line of a longer text.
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
            Part::ToolReference { tool_name } => Some(format!("The tool {tool_name} is available.")),
            Part::Document(document) => document.into_text(),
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
