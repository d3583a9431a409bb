//! Holds an answer to its tool choice and its format, with llguidance.

mod arguments;
mod lark;
mod schemas;
mod turn;
mod vocabulary;

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{InferenceCapabilities, SimpleVob, TokEnv};
use llguidance::{Matcher, ParserFactory};

use crate::schema::values_in;
use crate::syntax::{Calls, Start, Syntax};
use crate::{Conversation, Error, Format, Tokenizer, Tool, ToolChoice};
use lark::Lark;
use schemas::Rigour;
use vocabulary::Vocabulary;

/// The tokens that any string may go on with. llguidance keeps them apart, and allows them all at once.
const STRING_TOKENS: &str = r#"[^"\\\x00-\x1F\x7F]+"#;
/// The tables take about 225 bytes a token with the vocabularies of Qwen2 and Gemma 4.
const BYTES_PER_TOKEN: u64 = 256;
/// The estimate of one grammar's memory: at least, at most, and for each value in its schemas.
const LEAST_BYTES: u64 = 1 << 20;
const MOST_BYTES: u64 = 128 << 20;
const BYTES_PER_VALUE: u64 = 8 << 10;
/// Bounds the memory of one grammar, which has a row of transitions for each state.
const LEXER_STATES: usize = 50_000;
/// llguidance recurses along a chain of references and a list of properties, so its stack grows with that estimate.
const STACK_PER_BYTE: usize = 4;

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

/// About how much memory the grammar of this conversation takes.
pub fn bytes(conversation: &Conversation) -> u64 {
    let format = match &conversation.format {
        Format::Schema(schema) | Format::LooseSchema(schema) => Some(schema),
        Format::Text | Format::Json => None,
    };
    let schemas = conversation.callable_tools().map(|tool| &tool.parameters).chain(format);
    MOST_BYTES.min(LEAST_BYTES + BYTES_PER_VALUE * schemas.flat_map(values_in).count() as u64)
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

    /// On a thread of its own, since no caller's stack would do.
    pub fn compile(&self, conversation: &Conversation, syntax: Syntax, start: Start) -> Result<Grammar, Error> {
        thread::scope(|scope| {
            let compile = || self.compile_here(conversation, syntax, start);
            let stack = STACK_PER_BYTE * bytes(conversation) as usize;
            let compiler = thread::Builder::new().stack_size(stack).spawn_scoped(scope, compile);
            let compiler =
                compiler.map_err(|error| Error::UnsupportedSchema(format!("cannot start a thread: {error}")))?;
            compiler.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    fn compile_here(&self, conversation: &Conversation, syntax: Syntax, start: Start) -> Result<Grammar, Error> {
        let rigour = |tool: &Tool| if tool.strict { Rigour::Strict } else { Rigour::Lenient };
        let mut tools: Vec<_> = conversation.callable_tools().map(|tool| (tool, rigour(tool))).collect();
        let whole =
            |tools: &[(&Tool, Rigour)]| self.build(|lark| turn::write(lark, conversation, tools, syntax, start));
        whole(&tools).or_else(|_| {
            // Compiling each part alone finds the one at fault, to relax it or to name it.
            for (tool, rigour) in &mut tools {
                *rigour = self.workable_rigour(tool, syntax.calls)?;
            }
            let subject =
                if conversation.format == Format::Text { "the tools' schemas" } else { "the output's schema" };
            whole(&tools).map_err(|why| Error::UnsupportedSchema(format!("{subject} cannot be enforced: {why}")))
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
        lark.check_size()?;
        let parser = self.factory.create_parser(TopLevelGrammar::from_lark(lark.finish(&start))).map_err(reason)?;
        Ok(Grammar { matcher: Matcher::new(Ok(parser)), mask: SimpleVob::new() })
    }
}

/// llguidance's error on one line, without its place in the grammar and its excerpt of it, which nobody here wrote.
fn reason(error: impl std::fmt::Display) -> String {
    const LONGEST: usize = 400;
    let text = error.to_string();
    let text = text.split_once("): ").filter(|_| text.starts_with("at ")).map_or(&*text, |(_, rest)| rest);
    let is_excerpt = |line: &&str| line.split_once(" | ").is_some_and(|(number, _)| number.parse::<usize>().is_ok());
    let lines = text.lines().map(str::trim).take_while(|line| !is_excerpt(line));
    let lines: Vec<&str> = lines.filter(|line| line.contains(|letter| letter != '^')).collect();
    let text = lines.join(" ").replace("failed to compile JSON schema: ", "");
    // Its options are not for the reader to set.
    text.split(" Enable '").next().unwrap_or_default().chars().take(LONGEST).collect()
}
