//! Tools, calls and the reasoning effort, as far as the APIs write them alike.

use std::collections::HashSet;
use std::sync::Once;

use rufous_api::{Effort, Format, Tool, ToolChoice};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{Failure, content};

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
    input_examples: Option<Vec<Value>>,
}

impl Function {
    pub fn read(definition: &Value) -> Result<Self, Failure> {
        Self::deserialize(definition).map_err(|error| Failure::bad_field("tools", error))
    }
}

impl From<Function> for Tool {
    fn from(Function { name, description, parameters, strict, input_examples }: Function) -> Self {
        let examples = input_examples.into_iter().flatten().map(|input| format!("Example: {input}"));
        let description = content::join(description.into_iter().chain(examples).collect());
        Self { name, description, parameters, strict: strict == Some(true) }
    }
}

/// OpenAI's `json_schema` format.
#[derive(Deserialize)]
pub struct OutputSchema {
    schema: Option<Value>,
    strict: Option<bool>,
}

impl From<OutputSchema> for Format {
    fn from(OutputSchema { schema, strict }: OutputSchema) -> Self {
        schema.map_or(Self::Json, if strict == Some(true) { Self::Schema } else { Self::LooseSchema })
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

/// OpenAI's `allowed_tools`: a choice among only some of the tools.
#[derive(Deserialize)]
pub struct Allowed {
    mode: ChoiceMode,
    tools: Vec<Value>,
}

impl Allowed {
    /// The other tools are left out, so that they cannot be called.
    pub fn narrow(self, tools: &mut Vec<Tool>, name_in: impl Fn(&Value) -> Option<String>) -> ToolChoice {
        let names: HashSet<String> = self.tools.iter().filter_map(name_in).collect();
        tools.retain(|tool| names.contains(&tool.name));
        self.mode.into()
    }
}

#[derive(Clone, Copy)]
pub struct WireEffort(pub Effort);

impl<'de> Deserialize<'de> for WireEffort {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(Error::custom)
    }
}
