//! Writes a conversation as a model's prompt, making up for whatever its template leaves out.

mod abilities;
mod history;

use std::sync::Arc;

use serde_json::{Value, json};

use crate::syntax::{Notation, Start, Syntax};
use crate::template::dumps;
use crate::{ChatTemplate, Conversation, Effort, Error, Message, Role, Tokenizer, Tool, ToolChoice};
use abilities::Abilities;
use history::{History, escape_all};

pub struct Prompter {
    template: ChatTemplate,
    tokenizer: Arc<Tokenizer>,
    pub syntax: Syntax,
    can: Abilities,
}

impl Prompter {
    pub fn new(source: &str, tokenizer: Arc<Tokenizer>) -> Result<Self, Error> {
        let template = ChatTemplate::new(source)?;
        let probe = |syntax: &Syntax| {
            Abilities::probe(source, syntax, |variables| template.render(&with_defaults(variables, &tokenizer)).ok())
        };
        let mut syntax = Syntax::detect(source, &tokenizer);
        let mut can = probe(&syntax);
        // Rufous can write calls only in JSON, so a template with another notation has to do all the writing itself.
        if syntax.calls.notation() != Notation::Json && !(can.tools && can.calls) {
            syntax = Syntax { reasoning: syntax.reasoning, ..Syntax::PLAIN };
            can = probe(&syntax);
        }
        Ok(Self { template, tokenizer, syntax, can })
    }

    pub fn repeats_reasoning_exactly(&self) -> bool {
        self.can.exact_reasoning
    }

    /// The escaped text that asks for the assistant's next turn, and where it leaves the model.
    pub fn write(&self, conversation: &Conversation) -> Result<(String, Start), Error> {
        let (messages, unfinished) = conversation.split_unfinished();
        if messages.is_empty() {
            return Err(Error::InvalidConversation("the conversation has no message to answer".into()));
        }
        let mut text = self.render(conversation, messages)?;
        let mut start = self.syntax.start_after(&text);
        // Not every template has a switch for reasoning, but where the tags are known they can be closed.
        if let Some(tags) = self.syntax.reasoning.filter(|_| effort_of(conversation) == Some(Effort::None)) {
            match start {
                Start::Reasoning => text += tags.close,
                Start::Undecided if self.can.exact_reasoning && !self.syntax.has_channels() => {
                    text.extend([tags.open, tags.close])
                }
                _ => {}
            }
            start = self.syntax.start_after(&text);
        }
        if let Some(message) = unfinished {
            text.extend([self.syntax.answer, &self.tokenizer.escape(&message.content)]);
            start = Start::Answer;
        }
        Ok((text, start))
    }

    /// A prompt with the same instructions and tools, and nothing else in common.
    pub fn write_stranger(&self, conversation: &Conversation) -> Result<String, Error> {
        let opening = conversation.messages.iter().take_while(|message| message.role == Role::System);
        self.render(conversation, &opening.cloned().chain([Message::user("\u{1}")]).collect::<Vec<_>>())
    }

    fn render(&self, conversation: &Conversation, messages: &[Message]) -> Result<String, Error> {
        // Tools that may not be called still keep their place in the cached prompt, if a grammar can forbid the call.
        let is_shown =
            conversation.tool_choice != ToolChoice::None || self.syntax.calls.begin_with_token(&self.tokenizer);
        let tools: Vec<Value> = conversation.tools.iter().filter(|_| is_shown).map(|tool| self.define(tool)).collect();
        let guide = (!tools.is_empty() && !self.can.tools).then(|| self.guide(&tools)).transpose()?;
        let messages = History::new(&self.tokenizer, &self.can, self.syntax.calls).write(messages, guide)?;

        let mut variables = json!({});
        if let Some(effort) = effort_of(conversation) {
            for switch in ["enable_thinking", "thinking"] {
                variables[switch] = (effort != Effort::None).into();
            }
            if let Some(level) = nearest_levels(effort).iter().find(|level| self.can.levels.contains(level)) {
                variables["reasoning_effort"] = (*level).into();
            }
        }
        for (name, value) in &conversation.variables {
            variables[name] = escape_all(value, &self.tokenizer);
        }
        variables["messages"] = messages.into();
        if !tools.is_empty() && self.can.tools {
            variables["tools"] = tools.into();
        }
        self.template.render(&with_defaults(variables, &self.tokenizer))
    }

    /// A tool as templates expect it, escaped.
    fn define(&self, Tool { name, description, parameters, .. }: &Tool) -> Value {
        let mut parameters =
            if parameters.is_null() { json!({ "type": "object", "properties": {} }) } else { parameters.clone() };
        if self.syntax.has_channels() {
            spell_defaults_of_choices(&mut parameters);
        }
        let function = json!({ "name": name, "description": description, "parameters": parameters });
        json!({ "type": "function", "function": escape_all(&function, &self.tokenizer) })
    }

    /// Tells the model of its tools, where the template does not.
    fn guide(&self, tools: &[Value]) -> Result<String, Error> {
        let tools = tools.iter().map(|tool| dumps(&tool["function"])).collect::<Result<Vec<_>, _>>()?.join("\n");
        let example = self.syntax.calls.write([("TOOL_NAME".into(), r#"{"ARGUMENT": "VALUE"}"#.into())].into_iter());
        Ok(format!(
            "# Tools\n\nYou can call these tools, whose parameters are given as JSON Schemas:\n\n{tools}\n\n\
             To call one, write exactly this, with its name and your arguments, and wait for the result:\n\n{example}"
        ))
    }
}

fn with_defaults(mut variables: Value, tokenizer: &Tokenizer) -> Value {
    // Qwen3.6 and GLM would drop earlier reasoning when the user speaks, and with it the cached tokens that follow.
    let keep_reasoning = [("preserve_thinking", true.into()), ("clear_thinking", false.into())];
    let tokens = tokenizer.named_tokens().map(|(name, spelling)| (name, Value::from(spelling)));
    for (name, value) in tokens.chain(keep_reasoning).chain([("add_generation_prompt", true.into())]) {
        if variables.get(name).is_none() {
            variables[name] = value;
        }
    }
    variables
}

/// An answer that has begun is past its reasoning.
fn effort_of(conversation: &Conversation) -> Option<Effort> {
    conversation.split_unfinished().1.map(|_| Effort::None).or(conversation.effort)
}

/// Templates' names for levels of effort, nearest first.
fn nearest_levels(effort: Effort) -> &'static [&'static str] {
    match effort {
        Effort::None | Effort::Low => &["low", "medium", "high"],
        Effort::Medium => &["medium", "high", "low"],
        Effort::High => &["high", "xhigh", "max", "medium"],
        Effort::Max => &["max", "xhigh", "high", "medium"],
    }
}

/// gpt-oss's template fails on an enumeration or a union whose default is not a string.
fn spell_defaults_of_choices(parameters: &mut Value) {
    let properties = parameters.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(|properties| properties.values_mut()) {
        let is_choice = property.get("enum").or(property.get("oneOf")).is_some();
        if let Some(default) = property.get_mut("default").filter(|default| is_choice && !default.is_string()) {
            *default = default.to_string().into();
        }
    }
}
