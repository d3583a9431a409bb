//! Finds out what a template can express, by rendering small conversations and looking for their words.

use serde_json::{Value, json};

use crate::syntax::Syntax;

/// Every name that a template gives to a level of effort.
const LEVELS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
/// Those of gpt-oss, whose template repeats whatever it is given.
const REPEATED_LEVELS: [&str; 3] = ["low", "medium", "high"];

#[derive(Debug)]
pub struct Abilities {
    pub system: bool,
    /// A system message after the first stays where it is.
    pub late_system: bool,
    /// Two messages in a row may have the same role.
    pub repeated_roles: bool,
    pub tools: bool,
    pub calls: bool,
    /// Arguments have to be JSON text, not an object.
    pub arguments_as_text: bool,
    pub parallel_calls: bool,
    /// One message may have reasoning, text and calls, in that order.
    pub text_before_calls: bool,
    pub results: bool,
    /// Reasoning is repeated with nothing trimmed from it or put around it.
    pub exact_reasoning: bool,
    /// The values of `reasoning_effort` that mean something.
    pub levels: Vec<&'static str>,
}

impl Abilities {
    pub fn probe(source: &str, syntax: &Syntax, render: impl Fn(Value) -> Option<String>) -> Self {
        let shows = |variables: Value, words: &[&str]| {
            let Some(text) = render(variables) else { return false };
            words.iter().try_fold(&*text, |rest, word| Some(rest.split_once(word)?.1)).is_some()
        };
        let chat = |messages: &[&Value]| json!({ "messages": messages });
        let says = |role: &str, content: &str| json!({ "role": role, "content": content });
        let (system, user, answer) = (says("system", "SYSTEM"), says("user", "USER"), says("assistant", "ANSWER"));

        let call = |name: &str, arguments: &Value| json!({ "id": "call00000", "type": "function", "function": { "name": name, "arguments": arguments } });
        let calling = |calls: &[Value]| json!({ "role": "assistant", "content": "", "tool_calls": calls });
        let result = json!({ "role": "tool", "content": "RESULT", "tool_call_id": "call00000", "name": "FIRST" });
        let shows_round = |message: &Value, words| syntax.is_native && shows(chat(&[&user, message, &result]), words);
        let takes = |arguments: &&Value| shows_round(&calling(&[call("FIRST", arguments)]), &["FIRST", "VALUE"]);
        let forms = [json!({ "key": "VALUE" }), json!(r#"{"key": "VALUE"}"#)];
        let accepted = forms.iter().find(takes);
        let calls = ["FIRST", "SECOND"].map(|name| call(name, accepted.unwrap_or(&forms[0])));

        let mut wordy = calling(&calls[..1]);
        for (key, text) in [("content", "ANSWER"), ("reasoning_content", "THOUGHT"), ("thinking", "THOUGHT")] {
            wordy[key] = text.into();
        }
        let tagged_thought = syntax.reasoning.map(|tags| [tags.open, "THOUGHT", tags.close].concat());
        let parameters = json!({ "type": "object", "properties": {} });
        let tool =
            json!({ "type": "function", "function": { "name": "TOOL", "description": "", "parameters": parameters } });

        let at_level = |level: &str| json!({ "messages": [user], "reasoning_effort": level });
        let is_quoted =
            |level: &&str| ['\'', '"'].iter().any(|quote| source.contains(&format!("{quote}{level}{quote}")));
        Self {
            // Mistral's templates show it only while the last message is the user's.
            system: shows(chat(&[&system, &user, &answer]), &["SYSTEM"]),
            late_system: shows(chat(&[&user, &answer, &user, &system]), &["ANSWER", "USER", "SYSTEM"]),
            repeated_roles: shows(chat(&[&user, &user]), &[]),
            tools: syntax.is_native && shows(json!({ "messages": [user], "tools": [tool] }), &["TOOL"]),
            calls: accepted.is_some(),
            arguments_as_text: accepted.is_some_and(Value::is_string),
            parallel_calls: accepted.is_none() || shows_round(&calling(&calls), &["FIRST", "SECOND"]),
            text_before_calls: accepted.is_none() || shows_round(&wordy, &["ANSWER", "FIRST"]),
            results: shows_round(&calling(&calls[..1]), &["RESULT"]),
            exact_reasoning: tagged_thought.is_some_and(|thought| shows(chat(&[&user, &wordy, &result]), &[&thought])),
            levels: if shows(at_level("LEVEL"), &["LEVEL"]) {
                REPEATED_LEVELS.into()
            } else {
                LEVELS.into_iter().filter(is_quoted).filter(|level| shows(at_level(level), &[])).collect()
            },
        }
    }
}
