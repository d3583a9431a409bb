//! The fields of a Messages request, besides those of [`crate::sampling`].

use rufous_api::{Conversation, Effort, Format, Message, Role, Tool, ToolCall, ToolChoice};
use serde::Deserialize;
use serde_json::Value;

use crate::Failure;
use crate::content::{self, Content, Document, StringOr, WireRole};
use crate::fields::{Arguments, Function, WireEffort, skip_hosted_tool};

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Request {
    #[serde(default)]
    system: Content,
    messages: Vec<Turn>,
    tools: Option<Vec<WireTool>>,
    tool_choice: Option<Choice>,
    thinking: Option<Thinking>,
    output_config: Option<OutputConfig>,
}

/// One wire message: any results that it holds, then its own text.
#[derive(Deserialize)]
#[serde(try_from = "WireMessage")]
struct Turn(Vec<Message>);

#[derive(Deserialize)]
struct WireMessage {
    role: WireRole,
    content: StringOr<Block>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
    },
    /// What only the provider can read, or did with its own tools.
    #[serde(rename = "redacted_thinking", alias = "server_tool_use")]
    #[serde(alias = "web_search_tool_result", alias = "web_fetch_tool_result", alias = "tool_search_tool_result")]
    #[serde(alias = "code_execution_tool_result", alias = "bash_code_execution_tool_result")]
    #[serde(alias = "text_editor_code_execution_tool_result")]
    Skipped,
    ToolUse {
        id: String,
        name: String,
        #[serde(default)]
        input: Arguments,
    },
    ToolResult {
        tool_use_id: String,
        #[serde(default)]
        content: Content,
        is_error: Option<bool>,
    },
    #[serde(alias = "search_result")]
    Document(Document),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct WireTool {
    #[serde(rename = "type")]
    kind: Option<String>,
    /// A provider's set of tools has not even a name.
    #[serde(flatten)]
    definition: Value,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(flatten)]
    mode: Mode,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Mode {
    Auto,
    None,
    Any,
    Tool { name: String },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Thinking {
    Disabled,
    Enabled {
        budget_tokens: Option<usize>,
    },
    /// `adaptive`, or some later way of leaving it to the model.
    #[serde(other)]
    Adaptive,
}

#[derive(Default, Deserialize)]
struct OutputConfig {
    effort: Option<WireEffort>,
    format: Option<OutputFormat>,
}

#[derive(Deserialize)]
struct OutputFormat {
    schema: Value,
}

impl TryFrom<WireMessage> for Turn {
    type Error = &'static str;

    fn try_from(WireMessage { role, content }: WireMessage) -> Result<Self, Self::Error> {
        let (mut results, mut texts, mut thoughts, mut tool_calls) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for block in content.into_vec(|text| Block::Text { text }) {
            match block {
                Block::Text { text } => texts.push(text),
                Block::Thinking { thinking } => thoughts.push(thinking),
                Block::Skipped => {}
                Block::ToolUse { id, name, input } => tool_calls.push(ToolCall { id, name, arguments: input.into() }),
                Block::ToolResult { tool_use_id, content, is_error } => {
                    let label = if is_error == Some(true) { "Error: " } else { "" };
                    results.push(Message::tool_result(tool_use_id, format!("{label}{}", content.into_result())));
                }
                Block::Document(document) => texts.push(document.into_text().ok_or(content::ONLY_TEXT)?),
                Block::Other => return Err(content::ONLY_TEXT),
            }
        }
        let own = (results.is_empty() || !texts.is_empty()).then(|| Message {
            reasoning: content::join(thoughts),
            tool_calls,
            ..Message::new(role.into(), content::join(texts))
        });
        results.extend(own);
        Ok(Self(results))
    }
}

impl WireTool {
    fn into_tool(self) -> Option<Result<Tool, Failure>> {
        match self.kind.as_deref() {
            None | Some("custom") => Some(Function::read(&self.definition).map(Tool::from)),
            Some(hosted) => {
                skip_hosted_tool(hosted);
                None
            }
        }
    }
}

impl Request {
    pub fn into_conversation(self) -> Result<Conversation, Failure> {
        let system = self.system.into_instructions().map_err(|problem| Failure::bad_field("system", problem))?;
        let mut messages = Vec::from_iter((!system.is_empty()).then(|| Message::system(system)));
        if self.messages.is_empty() {
            return Err(Failure::bad_field("messages", "there must be at least one"));
        }
        messages.extend(self.messages.into_iter().flat_map(|turn| turn.0));
        let OutputConfig { effort, format } = self.output_config.unwrap_or_default();
        Ok(Conversation {
            continues: messages.last().is_some_and(|last| last.role == Role::Assistant),
            messages,
            tools: self.tools.into_iter().flatten().filter_map(WireTool::into_tool).collect::<Result<_, _>>()?,
            parallel_calls: self
                .tool_choice
                .as_ref()
                .is_none_or(|choice| choice.disable_parallel_tool_use != Some(true)),
            tool_choice: match self.tool_choice.map(|choice| choice.mode) {
                None | Some(Mode::Auto) => ToolChoice::Auto,
                Some(Mode::None) => ToolChoice::None,
                Some(Mode::Any) => ToolChoice::Required,
                Some(Mode::Tool { name }) => ToolChoice::Named(name),
            },
            effort: reasoning_effort(self.thinking, effort.map(|effort| effort.0)),
            format: format.map_or(Format::Text, |format| Format::Schema(format.schema)),
            ..Conversation::default()
        })
    }
}

/// In this API, a model reasons only when asked to.
fn reasoning_effort(thinking: Option<Thinking>, stated: Option<Effort>) -> Option<Effort> {
    match thinking {
        None | Some(Thinking::Disabled) => Some(Effort::None),
        Some(Thinking::Adaptive) => stated,
        Some(Thinking::Enabled { budget_tokens }) => stated.or(Some(match budget_tokens {
            Some(..4096) => Effort::Low,
            None | Some(4096..16384) => Effort::Medium,
            Some(_) => Effort::High,
        })),
    }
}
