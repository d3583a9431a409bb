//! Turns an answer's tokens into its parts.

use std::sync::Arc;

use crate::parser::{Parser, Part, Rules};
use crate::stop::StopStrings;
use crate::{Detokenizer, Tokenizer};

/// Stop strings apply to the text alone: one in reasoning or in a call's arguments ends nothing.
pub struct Reader {
    tokenizer: Arc<Tokenizer>,
    detokenizer: Detokenizer,
    parser: Parser,
    stops: StopStrings,
    reasoning_tokens: usize,
}

impl Reader {
    /// For the continuation of a raw prompt, which is all text.
    pub fn plain(tokenizer: Arc<Tokenizer>, stops: Vec<String>) -> Self {
        Self::new(tokenizer, Rules::plain(), Detokenizer::default(), stops)
    }

    pub(crate) fn new(tokenizer: Arc<Tokenizer>, rules: Rules, detokenizer: Detokenizer, stops: Vec<String>) -> Self {
        let parser = Parser::new(rules, tokenizer.clone());
        Self { tokenizer, detokenizer, parser, stops: StopStrings::new(stops), reasoning_tokens: 0 }
    }

    pub fn push(&mut self, token: u32) -> Vec<Part> {
        let was_reasoning = self.parser.is_reasoning();
        let bytes = self.tokenizer.token_bytes(token);
        let parts = if self.tokenizer.is_control(token) {
            let mut parts = self.parser.push(&self.detokenizer.finish(), None);
            parts.extend(self.parser.push(&String::from_utf8_lossy(&bytes), Some(token)));
            parts
        } else {
            self.parser.push(&self.detokenizer.push(&bytes), None)
        };
        self.reasoning_tokens += usize::from(was_reasoning || self.parser.is_reasoning());
        self.until_stop(parts)
    }

    /// Releases what was held back. `cut_short` says that the model did not end its turn itself.
    pub fn finish(&mut self, cut_short: bool) -> Vec<Part> {
        let mut parts = self.parser.push(&self.detokenizer.finish(), None);
        parts.extend(self.parser.finish(cut_short));
        let mut parts = self.until_stop(parts);
        parts.extend(text(self.stops.finish()));
        parts
    }

    /// Whether the answer has ended although the model has not: at a stop string, or at a call too many.
    pub fn is_over(&self) -> bool {
        self.stop_string().is_some() || self.parser.is_over()
    }

    pub fn stop_string(&self) -> Option<&str> {
        self.stops.matched()
    }

    /// How many tokens so far were reasoning, or the tags around it.
    pub fn reasoning_tokens(&self) -> usize {
        self.reasoning_tokens
    }

    fn until_stop(&mut self, parts: Vec<Part>) -> Vec<Part> {
        let mut kept = Vec::new();
        for part in parts {
            match part {
                _ if self.stop_string().is_some() => break,
                Part::Text(more) => kept.extend(text(self.stops.push(&more))),
                other => kept.extend(text(self.stops.finish()).into_iter().chain([other])),
            }
        }
        kept
    }
}

fn text(text: String) -> Option<Part> {
    (!text.is_empty()).then_some(Part::Text(text))
}
