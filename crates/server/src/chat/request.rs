//! The fields of a chat request, besides those of [`crate::sampling`].

use rufous_api::{Conversation, Format, Message, ToolCall, ToolChoice};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::Failure;
use crate::content::{Content, WireRole};
use crate::fields::{Allowed, Arguments, ChoiceMode, Function, OutputSchema, WireEffort};
use crate::openai::StreamOptions;

/// OpenAI's own limit.
const MAX_ALTERNATIVES: usize = 20;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Request {
    messages: Vec<Turn>,
    tools: Option<Vec<WireTool>>,
    tool_choice: Option<Choice>,
    parallel_tool_calls: Option<bool>,
    reasoning_effort: Option<WireEffort>,
    response_format: Option<ResponseFormat>,
    chat_template_kwargs: Option<Map<String, Value>>,
    continue_final_message: Option<bool>,
    pub stream_options: Option<StreamOptions>,
    pub return_progress: Option<bool>,
    logprobs: Option<bool>,
    top_logprobs: Option<usize>,

    // Read only to be refused.
    functions: Option<Vec<IgnoredAny>>,
    modalities: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(try_from = "WireMessage")]
struct Turn(Message);

#[derive(Deserialize)]
struct WireMessage {
    role: WireRole,
    #[serde(default)]
    content: Content,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<WireCall>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize)]
struct WireCall {
    id: Option<String>,
    function: Invocation,
}

#[derive(Deserialize)]
struct Invocation {
    name: String,
    #[serde(default)]
    arguments: Arguments,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum WireTool {
    Function { function: Function },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected `auto`, `none`, `required`, a named function or `allowed_tools`")]
enum Choice {
    Mode(ChoiceMode),
    Named { function: Function },
    Among { allowed_tools: Allowed },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ResponseFormat {
    Text,
    JsonObject,
    JsonSchema { json_schema: OutputSchema },
}

impl TryFrom<WireMessage> for Turn {
    type Error = &'static str;

    fn try_from(message: WireMessage) -> Result<Self, Self::Error> {
        let call = |WireCall { id, function }| ToolCall {
            id: id.unwrap_or_default(),
            name: function.name,
            arguments: function.arguments.into(),
        };
        let role = message.role.into();
        Ok(Self(Message {
            role,
            content: message.content.said_by(role)?,
            reasoning: message.reasoning_content.or(message.reasoning).unwrap_or_default(),
            tool_calls: message.tool_calls.into_iter().flatten().map(call).collect(),
            tool_call_id: message.tool_call_id,
        }))
    }
}

impl Request {
    /// How many alternatives to list beside each token's log-probability, if that is wanted.
    pub fn alternatives(&self) -> Result<Option<usize>, Failure> {
        if self.top_logprobs > Some(MAX_ALTERNATIVES) {
            return Err(Failure::bad_field("top_logprobs", format!("at most {MAX_ALTERNATIVES} are supported")));
        }
        Ok((self.logprobs == Some(true)).then(|| self.top_logprobs.unwrap_or(0)))
    }

    pub fn into_conversation(self) -> Result<Conversation, Failure> {
        if self.functions.is_some_and(|functions| !functions.is_empty()) {
            return Err(Failure::bad_field("functions", "not supported; use `tools`"));
        }
        if self.modalities.iter().flatten().any(|kind| kind != "text") {
            return Err(Failure::bad_field("modalities", "only `text` is supported"));
        }
        if self.messages.is_empty() {
            return Err(Failure::bad_field("messages", "there must be at least one"));
        }
        let mut tools =
            self.tools.into_iter().flatten().map(|WireTool::Function { function }| function.into()).collect();
        Ok(Conversation {
            messages: self.messages.into_iter().map(|turn| turn.0).collect(),
            tool_choice: match self.tool_choice {
                None => ToolChoice::Auto,
                Some(Choice::Mode(mode)) => mode.into(),
                Some(Choice::Named { function }) => ToolChoice::Named(function.name),
                Some(Choice::Among { allowed_tools }) => {
                    allowed_tools.narrow(&mut tools, |tool| Some(tool["function"]["name"].as_str()?.into()))
                }
            },
            tools,
            parallel_calls: self.parallel_tool_calls != Some(false),
            effort: self.reasoning_effort.map(|effort| effort.0),
            format: match self.response_format {
                None | Some(ResponseFormat::Text) => Format::Text,
                Some(ResponseFormat::JsonObject) => Format::Json,
                Some(ResponseFormat::JsonSchema { json_schema }) => json_schema.into(),
            },
            continues: self.continue_final_message == Some(true),
            variables: self.chat_template_kwargs.unwrap_or_default(),
        })
    }
}
