//! A model's side of a conversation: its prompt, the grammar of its answer, and the reading of that answer.

use std::sync::{Arc, OnceLock};

use crate::grammar::{self, Grammar, Tables};
use crate::parser::Rules;
use crate::prompt::Prompter;
use crate::syntax::Start;
use crate::tokenizer::unescape;
use crate::{Conversation, Detokenizer, Error, Format, Reader, Tokenizer};

pub struct Chat {
    tokenizer: Arc<Tokenizer>,
    prompter: Prompter,
    /// Most users never ask for a grammar, so its tables wait for the first who does.
    tables: OnceLock<Result<Tables, Error>>,
}

impl Chat {
    /// `template` is Jinja source, from which the syntax of reasoning and tool calls is recognised.
    pub fn new(template: &str, tokenizer: Arc<Tokenizer>) -> Result<Self, Error> {
        Ok(Self { prompter: Prompter::new(template, tokenizer.clone())?, tokenizer, tables: OnceLock::new() })
    }

    /// Renders the prompt for the assistant's next turn.
    pub fn turn<'a>(&'a self, conversation: &'a Conversation) -> Result<Turn<'a>, Error> {
        conversation.check_tools()?;
        if conversation.split_unfinished().1.is_some() && conversation.format != Format::Text {
            return Err(Error::InvalidConversation("an answer that has begun cannot be held to a JSON format".into()));
        }
        let (prompt, start) = self.prompter.write(conversation)?;
        Ok(Turn { chat: self, conversation, prompt, start })
    }

    /// About how many bytes the tables of grammars take, once they are built.
    pub fn table_bytes(&self) -> u64 {
        Tables::bytes(&self.tokenizer)
    }
}

pub struct Turn<'a> {
    chat: &'a Chat,
    conversation: &'a Conversation,
    /// Escaped, so that only the template's own text yields control tokens.
    prompt: String,
    start: Start,
}

impl Turn<'_> {
    pub fn text(&self) -> String {
        unescape(&self.prompt)
    }

    pub fn tokens(&self) -> Result<Vec<u32>, Error> {
        self.chat.tokenizer.encode_escaped(&self.prompt)
    }

    /// As [`Tokenizer::count_if_over`], for the prompt.
    pub fn count_if_over(&self, limit: usize) -> Result<Option<usize>, Error> {
        self.chat.tokenizer.count_if_over(&[&self.prompt], limit)
    }

    /// How many of the prompt's `tokens` any conversation with these instructions and tools begins with.
    pub fn preamble(&self, tokens: &[u32]) -> usize {
        let stranger = self.chat.prompter.write_stranger(self.conversation);
        let others = stranger.and_then(|prompt| self.chat.tokenizer.encode_escaped(&prompt)).unwrap_or_default();
        tokens.iter().zip(&others).take_while(|(token, other)| token == other).count()
    }

    /// About how many bytes [`Self::grammar`] takes, if there is one.
    pub fn grammar_bytes(&self) -> Option<u64> {
        grammar::is_needed(self.conversation).then(|| grammar::bytes(self.conversation))
    }

    /// What holds the answer to the tool choice, the strict tools and the format, if any of them needs that.
    pub fn grammar(&self) -> Result<Option<Grammar>, Error> {
        if !grammar::is_needed(self.conversation) {
            return Ok(None);
        }
        let Chat { tokenizer, prompter, tables } = self.chat;
        let tables = tables.get_or_init(|| Tables::new(tokenizer.clone())).as_ref().map_err(Clone::clone)?;
        tables.compile(self.conversation, prompter.syntax, self.start).map(Some)
    }

    pub fn reader(&self, stops: Vec<String>) -> Reader {
        let Chat { tokenizer, prompter, .. } = self.chat;
        let tools = self.conversation.callable_tools().map(|tool| (tool.name.clone(), tool.parameters.clone()));
        let rules = Rules {
            syntax: prompter.syntax,
            start: self.start,
            tools: tools.collect(),
            parallel_calls: self.conversation.may_call_several(),
            exact_reasoning: prompter.repeats_reasoning_exactly(),
        };
        let begins_text = self.conversation.split_unfinished().1.is_none();
        Reader::new(tokenizer.clone(), rules, Detokenizer::new(begins_text && tokenizer.adds_leading_space()), stops)
    }
}
