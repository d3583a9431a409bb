//! The grammar of a whole turn.

use serde_json::Value;

use super::arguments;
use super::lark::{Lark, any_of, literal};
use super::schemas::{self, Rigour};
use crate::syntax::{Calls, Start, Syntax};
use crate::{Conversation, Format, Tool};

/// Any reasoning, and then the calls or the answer that the conversation allows.
pub fn write(
    lark: &mut Lark,
    conversation: &Conversation,
    tools: &[(&Tool, Rigour)],
    syntax: Syntax,
    start: Start,
) -> Result<String, String> {
    let format = &conversation.format;
    let is_free = *format == Format::Text && !conversation.must_call();
    let mut choices = Vec::new();
    if !conversation.must_call() {
        // An answer that is being continued has its opening already.
        let opening = if start == Start::Answer { String::new() } else { lark.tags(syntax.answer) };
        choices.push(format!("{opening} {}", write_format(lark, format)));
    }
    if !tools.is_empty() {
        let opening = write_opening(lark, syntax.calls, is_free && !syntax.has_channels());
        choices.push(format!("{opening} {}", write_calls(lark, syntax.calls, tools, conversation.may_call_several())?));
    }

    let gap = if is_free || syntax.has_channels() { "" } else { r"/\n{1,2}/?" };
    let reasoning = match syntax.reasoning {
        Some(tags) if start == Start::Reasoning => format!("{} {gap}", lark.text_until(tags.close)),
        Some(tags) if start == Start::Undecided => {
            format!("({} {} {gap})?", lark.tags(tags.open), lark.text_until(tags.close))
        }
        _ => String::new(),
    };
    Ok(format!("{reasoning} {}", any_of(&choices)))
}

fn write_format(lark: &mut Lark, format: &Format) -> String {
    let (schema, rigour) = match format {
        Format::Text => return "/(?s:.)*/".into(),
        Format::Json => (&Value::Null, Rigour::Object),
        Format::Schema(schema) => (schema, Rigour::Strict),
        Format::LooseSchema(schema) => (schema, Rigour::Lenient),
    };
    let schema = schemas::relaxed(schema, rigour);
    format!("{} {}", lark.leading_space(), lark.json(&schemas::standalone(&schema, &schema, rigour)))
}

/// What precedes the name or the object of a turn's first call.
fn write_opening(lark: &mut Lark, syntax: Calls, after_text: bool) -> String {
    let tags = [syntax.section.open, syntax.call.open].concat();
    if !after_text {
        return lark.tags(&tags);
    }
    let rest = lark.tags(&tags[syntax.trigger().len()..]);
    // Text ends at the trigger itself, so that no call can begin outside the grammar.
    format!("{} {rest}", any_of(&syntax.triggers().map(|trigger| lark.text_until(trigger)).collect::<Vec<_>>()))
}

/// A turn's calls, from just after the tag that opens the first.
fn write_calls(lark: &mut Lark, syntax: Calls, tools: &[(&Tool, Rigour)], several: bool) -> Result<String, String> {
    let (name, end) = syntax.frame();
    let number = if syntax.is_numbered() { "/:[0-9]{1,4}/" } else { "" };
    let mut choices = Vec::new();
    for (tool, rigour) in tools {
        let arguments = arguments::compile(lark, syntax.notation(), &tool.parameters, *rigour)?;
        choices.push(format!("{} {number} {} {arguments}", literal(&tool.name), lark.tags(name.close)));
    }
    let call = lark.rule(&format!("{} {} {}", lark.tags(name.open), any_of(&choices), lark.tags(&end)));
    let others = match syntax.separator.filter(|_| several) {
        Some(separator) => format!("({} {call})*", lark.tags(&[separator, syntax.call.open].concat())),
        None => String::new(),
    };
    Ok(format!("{call} {others} {}", lark.tags(syntax.section.close)))
}
