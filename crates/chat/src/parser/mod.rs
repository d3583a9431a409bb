//! Sorts an answer into reasoning, text and tool calls, as it arrives and wherever its tokens happen to end.

mod call;
mod json;
mod scanner;
mod tagged;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::Tokenizer;
use crate::syntax::{Start, Syntax, channels, is_in_names};
use call::Call;
use scanner::Scanner;

/// More bytes than the header of a message on a channel has.
const LONGEST_HEADER: usize = 400;

/// A step that has held back more than this is tried again only once that has grown by an eighth, which keeps reading linear.
const LONG_HOLD: usize = 1024;

/// A piece of an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Text(String),
    Reasoning(String),
    /// The start of a call to this tool.
    Call(String),
    /// More of the latest call's arguments, as JSON.
    Arguments(String),
}

/// What an answer may contain.
pub struct Rules {
    pub syntax: Syntax,
    pub start: Start,
    /// The schema of each tool that may be called. With none, nothing is a call.
    pub tools: HashMap<String, Value>,
    pub parallel_calls: bool,
    /// The template repeats reasoning exactly, so its line ends must be kept for the next prompt to match.
    pub exact_reasoning: bool,
}

impl Rules {
    pub fn plain() -> Self {
        let (syntax, start) = (Syntax::PLAIN, Start::Answer);
        Self { syntax, start, tools: HashMap::new(), parallel_calls: false, exact_reasoning: false }
    }
}

enum State {
    /// Nothing has been written yet, and reasoning may open.
    Start,
    Header,
    /// The line ends that follow a tag, before reasoning or text.
    Gap {
        is_reasoning: bool,
    },
    Reasoning,
    Text,
    Call(Box<Call>),
    /// After a call: its closing tags, and then another or text.
    Between,
    /// A second call has begun where only one is allowed.
    Over,
}

pub struct Parser {
    rules: Rules,
    scanner: Scanner,
    state: State,
    /// Some models call a tool without closing their reasoning. Only a control token shows that they mean to.
    call_ends_reasoning: bool,
    has_called: bool,
    has_arguments: bool,
    /// How much text has to be waiting before it is read.
    retry_at: usize,
    parts: Vec<Part>,
}

impl Parser {
    pub fn new(rules: Rules, tokenizer: Arc<Tokenizer>) -> Self {
        let state = match rules.start {
            Start::Undecided if rules.syntax.has_channels() => State::Header,
            Start::Undecided => State::Start,
            Start::Reasoning => State::Gap { is_reasoning: true },
            Start::Answer => State::Text,
        };
        let call_ends_reasoning = rules.syntax.calls.begin_with_token(&tokenizer);
        let scanner = Scanner::new(tokenizer);
        Self {
            rules,
            scanner,
            state,
            call_ends_reasoning,
            has_called: false,
            has_arguments: false,
            retry_at: 0,
            parts: Vec::new(),
        }
    }

    /// Takes more text, which is the spelling of `control` if that is given.
    pub fn push(&mut self, text: &str, control: Option<u32>) -> Vec<Part> {
        self.scanner.push(text, control);
        if self.scanner.rest().len() >= self.retry_at {
            self.run();
        }
        std::mem::take(&mut self.parts)
    }

    /// Releases what was held back. A call that was `cut_short` stays unfinished, so that nobody runs half of it.
    pub fn finish(&mut self, cut_short: bool) -> Vec<Part> {
        self.run();
        let is_opening =
            self.rules.syntax.calls.triggers().any(|tag| self.scanner.rest().trim_start().starts_with(tag));
        let in_call = matches!(self.state, State::Call(_) | State::Between) || is_opening && self.reads_calls();
        self.scanner.ended = !(cut_short && in_call);
        self.run();
        std::mem::take(&mut self.parts)
    }

    pub fn is_reasoning(&self) -> bool {
        matches!(self.state, State::Reasoning | State::Gap { is_reasoning: true })
    }

    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Over)
    }

    fn reads_calls(&self) -> bool {
        !self.rules.tools.is_empty()
    }

    fn run(&mut self) {
        let mut settled = 0;
        while self.step().is_some() {
            settled = self.scanner.cursor;
        }
        self.scanner.cursor = settled;
        self.scanner.commit();
        let held = self.scanner.rest().len();
        self.retry_at = if held > LONG_HOLD { held + held / 8 } else { 0 };
    }

    /// A step changes nothing but the cursor until it has all the text that it needs.
    fn step(&mut self) -> Option<()> {
        match &mut self.state {
            State::Over => None,
            State::Call(call) => {
                let mut fragment = String::new();
                let schema = self.rules.tools.get(&call.name).unwrap_or(&Value::Null);
                let is_over = call.step(&mut self.scanner, schema, &mut fragment)?;
                self.has_arguments |= !fragment.is_empty();
                if is_over && !self.has_arguments {
                    fragment += "{}";
                }
                self.add(Part::Arguments(fragment));
                if is_over {
                    self.state = if self.rules.syntax.has_channels() { State::Header } else { State::Between };
                }
                Some(())
            }
            _ if self.scanner.rest().is_empty() => None,
            State::Start => self.read_start(),
            State::Header => self.read_header(),
            &mut State::Gap { is_reasoning } => {
                if !(is_reasoning && self.rules.exact_reasoning) {
                    self.scanner.skip_line_ends()?;
                }
                self.state = if is_reasoning { State::Reasoning } else { State::Text };
                Some(())
            }
            State::Reasoning | State::Text if self.rules.syntax.has_channels() => self.read_message(),
            State::Reasoning => self.read_reasoning(),
            State::Text => self.read_text(),
            State::Between => self.read_between(),
        }
    }

    fn read_start(&mut self) -> Option<()> {
        let tags = self.rules.syntax.reasoning?;
        let opened = self.scanner.attempt(|scanner| Some(scanner.eat_loosely(tags.open)?.then_some(())))?;
        self.state = if opened.is_some() { State::Gap { is_reasoning: true } } else { State::Text };
        Some(())
    }

    fn read_reasoning(&mut self) -> Option<()> {
        if self.call_ends_reasoning && self.opens_call()? {
            return Some(());
        }
        let mut text = if self.rules.exact_reasoning { String::new() } else { self.scanner.skip_line_ends()? };
        if self.scanner.eat(self.rules.syntax.reasoning?.close)? {
            self.state = State::Gap { is_reasoning: false };
            return Some(());
        }
        if text.is_empty() {
            text.extend(self.scanner.take()?);
        }
        self.add(Part::Reasoning(text));
        Some(())
    }

    fn read_text(&mut self) -> Option<()> {
        if !self.opens_call()? {
            let letter = self.scanner.take()?;
            self.add(Part::Text(letter.into_iter().collect()));
        }
        Some(())
    }

    /// Begins a turn's first call if that comes next, dropping the white space before it.
    fn opens_call(&mut self) -> Option<bool> {
        if !self.reads_calls() {
            return Some(false);
        }
        let call = self.scanner.attempt(|scanner| Call::open_first(self.rules.syntax.calls, scanner))?;
        Some(call.map(|call| self.begin(call)).is_some())
    }

    fn read_between(&mut self) -> Option<()> {
        let calls = self.rules.syntax.calls;
        self.scanner.skip_space()?;
        // A brace or a tag too many is as harmless here as one too few.
        for tags in [calls.call.close, calls.section.close, calls.separator.unwrap_or_default(), "} </tool_call>"] {
            for tag in tags.split_whitespace() {
                if self.scanner.eat(tag)? {
                    return Some(());
                }
            }
        }
        match self.scanner.attempt(|scanner| Call::open(calls, scanner))? {
            Some(call) => self.begin(call),
            None => self.state = State::Text,
        }
        Some(())
    }

    /// Reads what precedes a message on a channel. The recipient may stand before the channel's name or after it.
    fn read_header(&mut self) -> Option<()> {
        let (start, mut header) = (self.scanner.cursor, String::new());
        while !self.scanner.eat(channels::BODY)? {
            if header.len() > LONGEST_HEADER || self.scanner.at_end()? {
                // A header that was cut off is dropped. Text that has no header at all is the answer.
                let end = std::mem::replace(&mut self.scanner.cursor, start);
                if self.scanner.rest().contains("<|") && header.len() <= LONGEST_HEADER {
                    self.scanner.cursor = end;
                }
                self.state = State::Text;
                return Some(());
            }
            header.push(self.scanner.take()?.unwrap_or(' '));
        }
        let recipient =
            header.split_once(channels::RECIPIENT).and_then(|(_, to)| to.split(|letter| !is_in_names(letter)).next());
        match recipient.map(|name| name.strip_prefix(channels::FUNCTIONS).unwrap_or(name)) {
            Some(name) if self.reads_calls() && !name.is_empty() => {
                self.begin(Call::named(name.into(), self.rules.syntax.calls));
            }
            None if !header.contains(channels::REASONING) => self.state = State::Text,
            _ => self.state = State::Reasoning,
        }
        Some(())
    }

    fn read_message(&mut self) -> Option<()> {
        if self.scanner.eat(channels::END)? {
            self.state = State::Header;
        } else {
            let text = self.scanner.take()?.into_iter().collect();
            self.add(if self.is_reasoning() { Part::Reasoning(text) } else { Part::Text(text) });
        }
        Some(())
    }

    fn begin(&mut self, call: Call) {
        if self.has_called && !self.rules.parallel_calls {
            self.state = State::Over;
            return;
        }
        self.parts.push(Part::Call(call.name.clone()));
        self.has_called = true;
        self.has_arguments = false;
        self.state = State::Call(Box::new(call));
    }

    fn add(&mut self, part: Part) {
        match (self.parts.last_mut(), part) {
            (_, Part::Text(text) | Part::Reasoning(text) | Part::Arguments(text)) if text.is_empty() => {}
            (Some(Part::Text(last)), Part::Text(text))
            | (Some(Part::Reasoning(last)), Part::Reasoning(text))
            | (Some(Part::Arguments(last)), Part::Arguments(text)) => *last += &text,
            (_, part) => self.parts.push(part),
        }
    }
}
