use std::path::{Path, PathBuf};
use std::sync::Arc;

use rufous_chat::{Conversation, Message, Part, Reader, Tokenizer, Tool, ToolCall};
use rufous_checkpoint::{GgufVocabulary, SpecialToken, Text, TokenizerSource};
use serde_json::{Value, json};

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Published templates are not ours to include, so what needs one is checked only where they are present.
pub fn published_template(name: &str) -> Option<String> {
    let folder = repository("../shared/data/templates");
    folder.exists().then(|| std::fs::read_to_string(folder.join(name)).unwrap())
}

/// A token for each byte, then for each of `words`, then for each of `controls`, the first of which ends a text.
pub fn tokenizer(controls: &[&str], words: &[&[u8]]) -> Arc<Tokenizer> {
    let unprintable: Vec<u8> = (0..=32).chain(127..=160).chain([173]).collect();
    let letter = |byte: &u8| match unprintable.binary_search(byte) {
        Ok(index) => char::from_u32(256 + index as u32).unwrap(),
        Err(_) => char::from(*byte),
    };
    let mut tokens: Vec<String> = (0..=255).map(|byte| letter(&byte).into()).collect();
    tokens.extend(words.iter().map(|word| word.iter().map(letter).collect()));
    let eos = Some(SpecialToken::Id(tokens.len() as u32));
    let mut token_types = vec![1; tokens.len()];
    // As in published vocabularies, tags that look like XML are not marked as special.
    token_types.extend(controls.iter().map(|control| if control.contains(['|', '｜']) { 3 } else { 4 }));
    tokens.extend(controls.iter().map(|control| control.to_string()));
    let vocabulary =
        GgufVocabulary { model: "gpt2".into(), pre: Some("gpt-2".into()), tokens, token_types, ..Default::default() };
    Arc::new(Tokenizer::new(&Text { tokenizer: TokenizerSource::Gguf(vocabulary), eos, ..Text::default() }).unwrap())
}

pub fn tool(name: &str, parameters: Value) -> Tool {
    Tool { name: name.into(), description: "Does it.".into(), parameters, strict: false }
}

/// A question, with the tools `edit` and `now`.
pub fn with_tools() -> Conversation {
    let properties = json!({
        "code": { "type": "string", "maxLength": 524288 },
        "line": { "type": "integer" },
        "name": { "anyOf": [{ "$ref": "#/$defs/name" }, { "type": "null" }] },
        "tags": { "type": "array", "items": { "enum": ["a", "b"] } },
    });
    let edit = json!({ "properties": properties, "required": ["code"], "$defs": { "name": { "type": "string" } } });
    Conversation { tools: vec![tool("edit", edit), tool("now", Value::Null)], ..vec![Message::user("Fix it.")].into() }
}

/// The message that these tokens add up to, if the model then ends its turn.
pub fn read(mut reader: Reader, tokens: &[u32]) -> Message {
    let parts: Vec<Part> = tokens.iter().flat_map(|token| reader.push(*token)).collect();
    gather(parts.into_iter().chain(reader.finish(false)))
}

pub fn gather(parts: impl IntoIterator<Item = Part>) -> Message {
    let mut message = Message::assistant("");
    for part in parts {
        match part {
            Part::Text(text) => message.content += &text,
            Part::Reasoning(text) => message.reasoning += &text,
            Part::Call(name) => {
                let id = format!("id-{}", message.tool_calls.len());
                message.tool_calls.push(ToolCall { id, name, arguments: String::new() });
            }
            Part::Arguments(text) => message.tool_calls.last_mut().unwrap().arguments += &text,
        }
    }
    message
}

/// Each call's name and arguments, which must be JSON.
pub fn calls_of(message: &Message) -> Value {
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_else(|error| panic!("{error}: {text}"));
    message.tool_calls.iter().map(|call| json!([call.name, parse(&call.arguments)])).collect()
}
