//! What a chat model is asked, in a form that no family and no wire format owns.

use std::collections::HashSet;
use std::str::FromStr;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::Error;
use crate::syntax::{LONGEST_NAME, is_in_names};

/// Messages, and what the assistant's next turn may contain.
#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    /// The turns so far, oldest first.
    pub messages: Vec<Message>,
    /// What the assistant may call.
    pub tools: Vec<Tool>,
    /// Whether it has to.
    pub tool_choice: ToolChoice,
    /// Whether one turn may call several tools. True by default.
    pub parallel_calls: bool,
    /// By default, the model reasons as much as its template makes it.
    pub effort: Option<Effort>,
    /// What the answer's text has to be.
    pub format: Format,
    /// If the last message is the assistant's, the answer goes on from its text instead of starting a new turn.
    pub continues: bool,
    /// More variables for the template, such as `enable_thinking`. They outrank those that `effort` sets.
    pub variables: Map<String, Value>,
}

impl Default for Conversation {
    fn default() -> Self {
        Self {
            messages: Vec::new(),
            tools: Vec::new(),
            tool_choice: ToolChoice::Auto,
            parallel_calls: true,
            effort: None,
            format: Format::Text,
            continues: false,
            variables: Map::new(),
        }
    }
}

impl Conversation {
    /// Refuses tools that no syntax could call, and a choice that cannot be met.
    pub(crate) fn check_tools(&self) -> Result<(), Error> {
        let mut names = HashSet::new();
        for Tool { name, parameters, .. } in &self.tools {
            let problem = if !(1..LONGEST_NAME).contains(&name.len()) || !name.chars().all(is_in_names) {
                "needs a short name made of letters, digits and _-./:@"
            } else if !(parameters.is_object() || parameters.is_null()) {
                "needs a JSON Schema object as its parameters"
            } else if !names.insert(name) {
                "is defined twice"
            } else {
                continue;
            };
            return Err(Error::InvalidTools(format!("the tool {name:?} {problem}")));
        }
        match &self.tool_choice {
            ToolChoice::Required if names.is_empty() => {
                Err(Error::InvalidTools("a call is required, but there are no tools".into()))
            }
            ToolChoice::Named(name) if !names.contains(name) => {
                Err(Error::InvalidTools(format!("the tool choice names {name:?}, which is not among the tools")))
            }
            _ => Ok(()),
        }
    }

    /// The tools that the next turn may call.
    pub(crate) fn callable_tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|tool| match &self.tool_choice {
            ToolChoice::Auto | ToolChoice::Required => true,
            ToolChoice::None => false,
            ToolChoice::Named(name) => *name == tool.name,
        })
    }

    pub(crate) fn must_call(&self) -> bool {
        matches!(self.tool_choice, ToolChoice::Required | ToolChoice::Named(_))
    }

    pub(crate) fn may_call_several(&self) -> bool {
        self.parallel_calls && !matches!(self.tool_choice, ToolChoice::Named(_))
    }

    /// The finished messages, and the assistant's unfinished one if there is one.
    pub(crate) fn split_unfinished(&self) -> (&[Message], Option<&Message>) {
        match self.messages.split_last() {
            Some((last, others)) if self.continues && last.role == Role::Assistant && last.tool_calls.is_empty() => {
                (others, Some(last).filter(|last| !last.content.is_empty()))
            }
            _ => (&self.messages, None),
        }
    }
}

impl From<Vec<Message>> for Conversation {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }
}

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Instructions, which may come at any point of a conversation.
    System,
    /// The person, or the program that asks.
    User,
    /// The model.
    Assistant,
    /// The result of a call.
    Tool,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its text.
    pub content: String,
    /// What the assistant thought before it answered.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The calls that the assistant made after its text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The [`ToolCall::id`] that a result answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
}

impl Message {
    /// A message that has only text.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), reasoning: String::new(), tool_calls: Vec::new(), tool_call_id: None }
    }

    /// Instructions for the assistant.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new(Role::System, content)
    }

    /// What the user says.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new(Role::User, content)
    }

    /// What the assistant has said.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new(Role::Assistant, content)
    }

    /// What the call with this [`ToolCall::id`] returned.
    pub fn tool_result(call_id: impl Into<String>, content: impl Into<String>) -> Self {
        Self { tool_call_id: Some(call_id.into()), ..Self::new(Role::Tool, content) }
    }
}

/// A call that the assistant made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ToolCall {
    /// What its result refers to it by.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// A JSON object, as text.
    pub arguments: String,
}

/// A function that the assistant may call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tool {
    /// Under 256 bytes of letters, digits and `_-./:@`.
    pub name: String,
    /// Tells the model what it does, and when to call it.
    pub description: String,
    /// The JSON Schema of its arguments, or null if it takes none.
    pub parameters: Value,
    /// Holds every call to the whole schema, and refuses a schema that cannot be enforced.
    pub strict: bool,
}

/// Whether the assistant has to call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// The model has to answer in words.
    None,
    /// After any reasoning, the model has to call a tool.
    Required,
    /// After any reasoning, the model has to call this tool, once.
    Named(String),
}

/// How long to reason. Each model gets the nearest level that its template accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// No reasoning, or the least that the model allows.
    None,
    /// Brief reasoning.
    Low,
    /// Moderate reasoning.
    Medium,
    /// Long reasoning.
    High,
    /// The most that the model offers.
    Max,
}

impl FromStr for Effort {
    type Err = String;

    /// Also reads the names that OpenAI's APIs add.
    fn from_str(name: &str) -> Result<Self, String> {
        match &*name.to_ascii_lowercase() {
            "none" | "off" => Ok(Self::None),
            "low" | "minimal" => Ok(Self::Low),
            "medium" => Ok(Self::Medium),
            "high" => Ok(Self::High),
            "max" | "xhigh" => Ok(Self::Max),
            _ => Err(format!("the reasoning effort must be none, low, medium, high or max, not `{name}`")),
        }
    }
}

/// What the answer's text has to be. Reasoning and tool calls are not held to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Format {
    /// Anything.
    #[default]
    Text,
    /// Any JSON object.
    Json,
    /// JSON that fits this JSON Schema.
    Schema(Value),
    /// The same, but keywords that no grammar can enforce are left out instead of refused.
    LooseSchema(Value),
}
