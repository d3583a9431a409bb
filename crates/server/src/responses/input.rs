//! The items of a request's `input`.

use rufous_api::{Message, Role, ToolCall};
use serde::Deserialize;
use serde_json::Value;

use super::tools::{arguments_for, flat_name};
use crate::content::{Content, WireRole};
use crate::fields::Arguments;

#[derive(Deserialize)]
#[serde(try_from = "WireItem")]
pub enum Item {
    /// The library joins the assistant's reasoning, text and calls, which come as separate items, into one turn.
    Message(Message),
    Tools(Vec<Value>),
    /// What the provider did with its own tools.
    Skipped,
}

/// The fields of every kind of item, since a message may leave out the `type` that a tagged enum would need.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WireItem {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<WireRole>,
    content: Content,
    summary: Content,
    call_id: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    arguments: Arguments,
    input: Option<String>,
    output: Content,
    tools: Option<Vec<Value>>,
}

impl TryFrom<WireItem> for Item {
    type Error = String;

    fn try_from(item: WireItem) -> Result<Self, String> {
        let id = item.call_id.unwrap_or_default();
        let call = |arguments| {
            let name = flat_name(item.namespace.as_deref(), item.name.as_deref().ok_or("missing field `name`")?);
            let tool_calls = vec![ToolCall { id: id.clone(), name, arguments }];
            Ok::<_, String>(Message { tool_calls, ..Message::assistant("") })
        };
        Ok(Self::Message(match item.kind.as_deref().unwrap_or("message") {
            "message" => {
                let role = Role::from(item.role.ok_or("missing field `role`")?);
                Message::new(role, item.content.said_by(role)?)
            }
            "reasoning" => {
                let (full, summary) = (item.content.into_text()?, item.summary.into_text()?);
                Message { reasoning: if full.is_empty() { summary } else { full }, ..Message::assistant("") }
            }
            "function_call" => call(item.arguments.into())?,
            "custom_tool_call" => call(arguments_for(&item.input.unwrap_or_default()))?,
            "function_call_output" | "custom_tool_call_output" => Message::tool_result(id, item.output.into_result()),
            "additional_tools" => return Ok(Self::Tools(item.tools.unwrap_or_default())),
            "web_search_call" | "file_search_call" | "code_interpreter_call" => return Ok(Self::Skipped),
            other => return Err(format!("items of the type {other:?} are not supported")),
        }))
    }
}
