//! Holds an answer to its tool choice and its format, with llguidance.

mod arguments;
mod lark;
mod schemas;
mod vocabulary;

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{InferenceCapabilities, SimpleVob, TokEnv};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

use crate::syntax::{Calls, Start, Syntax};
use crate::{Conversation, Error, Format, Tokenizer, Tool, ToolChoice};
use lark::{Lark, any_of, literal};
use schemas::Rigour;
use vocabulary::Vocabulary;

/// The tokens that any string may go on with. llguidance keeps them apart, and allows them all at once.
const STRING_TOKENS: &str = r#"[^"\\\x00-\x1F\x7F]+"#;
const BYTES_PER_TOKEN: u64 = 200;
/// Bounds the memory of one grammar, which has a row of transitions for each state.
const LEXER_STATES: usize = 50_000;

/// The state of one answer within its grammar.
pub struct Grammar {
    matcher: Matcher,
    mask: SimpleVob,
}

impl Grammar {
    /// The tokens that may come next, as a set of bits. Stop tokens are among them once the answer is complete.
    pub fn mask(&mut self) -> Result<&[u32], String> {
        self.mask = self.matcher.compute_mask_or_eos().map_err(reason)?;
        Ok(self.mask.as_slice())
    }

    pub fn advance(&mut self, token: u32) -> Result<(), String> {
        self.matcher.consume_token(token).map_err(reason)
    }

    /// The tokens that have to come next.
    pub fn forced_tokens(&mut self) -> Vec<u32> {
        if self.matcher.is_stopped() { Vec::new() } else { self.matcher.compute_ff_tokens() }
    }
}

/// A free choice among tools that are not strict needs no grammar: the model knows its syntax.
pub fn is_needed(conversation: &Conversation) -> bool {
    let Conversation { tools, tool_choice, format, .. } = conversation;
    *format != Format::Text || tools.iter().any(|tool| tool.strict || *tool_choice != ToolChoice::Auto)
}

/// What all of a model's grammars share.
pub struct Tables {
    tokenizer: Arc<Tokenizer>,
    factory: ParserFactory,
}

impl Tables {
    pub fn bytes(tokenizer: &Tokenizer) -> u64 {
        u64::from(tokenizer.size()) * BYTES_PER_TOKEN
    }

    pub fn new(tokenizer: Arc<Tokenizer>) -> Result<Self, Error> {
        let unusable = |why: String| Error::UnsupportedSchema(format!("this model cannot be held to a grammar: {why}"));
        let vocabulary = Vocabulary::new(tokenizer.clone()).ok_or_else(|| unusable("it has no stop token".into()))?;
        let vocabulary: TokEnv = Arc::new(vocabulary);
        let factory = ParserFactory::new(&vocabulary, InferenceCapabilities::default(), &[STRING_TOKENS.into()]);
        let mut factory = factory.map_err(|error| unusable(reason(error)))?;
        let limits = factory.quiet().limits_mut();
        limits.max_lexer_states = LEXER_STATES;
        // A verbose error quotes the answer so far, which has no place in a log.
        limits.verbose_errors = false;
        Ok(Self { tokenizer, factory })
    }

    pub fn compile(&self, conversation: &Conversation, syntax: Syntax, start: Start) -> Result<Grammar, Error> {
        let rigour = |tool: &Tool| if tool.strict { Rigour::Strict } else { Rigour::Lenient };
        let mut tools: Vec<_> = conversation.callable_tools().map(|tool| (tool, rigour(tool))).collect();
        let turn = |tools: &[(&Tool, Rigour)]| self.build(|lark| write_turn(lark, conversation, tools, syntax, start));
        turn(&tools).or_else(|_| {
            // Compiling each part alone finds the one at fault, to relax it or to name it.
            for (tool, rigour) in &mut tools {
                *rigour = self.workable_rigour(tool, syntax.calls)?;
            }
            let subject =
                if conversation.format == Format::Text { "the tools' schemas" } else { "the output's schema" };
            turn(&tools).map_err(|why| Error::UnsupportedSchema(format!("{subject} cannot be enforced: {why}")))
        })
    }

    fn workable_rigour(&self, tool: &Tool, calls: Calls) -> Result<Rigour, Error> {
        let build = |rigour| self.build(|lark| arguments::compile(lark, calls.notation(), &tool.parameters, rigour));
        if !tool.strict {
            let workable = [Rigour::Lenient, Rigour::Outline].into_iter().find(|rigour| build(*rigour).is_ok());
            return Ok(workable.unwrap_or(Rigour::Object));
        }
        build(Rigour::Strict).map(|_| Rigour::Strict).map_err(|why| {
            Error::UnsupportedSchema(format!("the schema of the strict tool {:?} cannot be enforced: {why}", tool.name))
        })
    }

    fn build(&self, write: impl FnOnce(&mut Lark) -> Result<String, String>) -> Result<Grammar, String> {
        let mut lark = Lark::new(&self.tokenizer);
        let start = write(&mut lark)?;
        let parser = self.factory.create_parser(TopLevelGrammar::from_lark(lark.finish(&start))).map_err(reason)?;
        Ok(Grammar { matcher: Matcher::new(Ok(parser)), mask: SimpleVob::new() })
    }
}

/// Any reasoning, and then the calls or the answer that the conversation allows.
fn write_turn(
    lark: &mut Lark,
    conversation: &Conversation,
    tools: &[(&Tool, Rigour)],
    syntax: Syntax,
    start: Start,
) -> Result<String, String> {
    let Conversation { format, .. } = conversation;
    let is_free = *format == Format::Text && !conversation.must_call();
    let mut choices = Vec::new();
    if !conversation.must_call() {
        // An answer that is being continued has its opening already.
        let opening = if start == Start::Answer { String::new() } else { lark.tags(syntax.answer) };
        choices.push(format!("{opening} {}", write_format(lark, format)));
    }
    if !tools.is_empty() {
        let opening = [syntax.calls.section.open, syntax.calls.call.open].concat();
        let after_text = is_free && !syntax.has_channels();
        let opening = if after_text { lark.text_until(&opening) } else { lark.tags(&opening) };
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
    let schema: Value = match format {
        Format::Text => return "/(?s:.)*/".into(),
        Format::Json => json!({ "type": "object" }),
        Format::Schema(schema) => schemas::relaxed(schema, Rigour::Strict),
    };
    format!("{} {}", lark.leading_space(), lark.json(&schemas::standalone(&schema, &schema, Rigour::Strict)))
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

/// llguidance's error on one line, without its place in the grammar and its excerpt of it, which nobody here wrote.
fn reason(error: impl std::fmt::Display) -> String {
    const LONGEST: usize = 400;
    let text = error.to_string();
    let text = text.split_once("): ").filter(|_| text.starts_with("at ")).map_or(&*text, |(_, rest)| rest);
    let is_excerpt = |line: &&str| line.split_once(" | ").is_some_and(|(number, _)| number.parse::<usize>().is_ok());
    let lines = text.lines().map(str::trim).take_while(|line| !is_excerpt(line));
    let lines: Vec<&str> = lines.filter(|line| line.contains(|letter| letter != '^')).collect();
    lines.join(" ").replace("failed to compile JSON schema: ", "").chars().take(LONGEST).collect()
}
