//! A cursor over text that is still arriving.
//!
//! Whatever needs text that has not come yet returns `None`. The parser then puts the cursor back to where its step
//! began and tries again after the next token, so a step can look ahead as if it had the whole answer.

use std::ops::Range;
use std::sync::Arc;

use crate::Tokenizer;

/// A longer run of white space is not skipped, so a model that writes nothing else is still heard.
const LONGEST_GAP: usize = 256;

pub struct Scanner {
    tokenizer: Arc<Tokenizer>,
    text: String,
    pub cursor: usize,
    /// Where control tokens lie in `text`, in order.
    controls: Vec<(Range<usize>, u32)>,
    /// No more text will come.
    pub ended: bool,
}

impl Scanner {
    pub fn new(tokenizer: Arc<Tokenizer>) -> Self {
        Self { tokenizer, text: String::new(), cursor: 0, controls: Vec::new(), ended: false }
    }

    /// Appends text, which is the spelling of `control` if that is given.
    pub fn push(&mut self, text: &str, control: Option<u32>) {
        let start = self.text.len();
        self.text += text;
        self.controls.extend(control.map(|id| (start..self.text.len(), id)));
    }

    /// Forgets what lies before the cursor.
    pub fn commit(&mut self) {
        let read = std::mem::take(&mut self.cursor);
        self.text.drain(..read);
        self.controls.retain(|(range, _)| range.start >= read);
        self.controls.iter_mut().for_each(|(range, _)| *range = range.start - read..range.end - read);
    }

    pub fn rest(&self) -> &str {
        &self.text[self.cursor..]
    }

    pub fn at_end(&self) -> Option<bool> {
        (self.ended || !self.rest().is_empty()).then(|| self.rest().is_empty())
    }

    /// Whether `tag` comes next. What the vocabulary has a control token for must be that token, not its spelling.
    pub fn sees(&self, tag: &str) -> Option<bool> {
        if tag.is_empty() {
            return Some(false);
        }
        if !self.rest().starts_with(tag) {
            return (self.ended || !tag.starts_with(self.rest())).then_some(false);
        }
        Some(self.tokenizer.controls_in(tag).all(|(range, _)| self.control_at(self.cursor + range.start).is_some()))
    }

    /// Passes `tag` if it comes next.
    pub fn eat(&mut self, tag: &str) -> Option<bool> {
        let found = self.sees(tag)?;
        self.cursor += if found { tag.len() } else { 0 };
        Some(found)
    }

    /// Passes `tags` with any white space before and between them. On `false`, the cursor may have passed some.
    pub fn eat_loosely(&mut self, tags: &str) -> Option<bool> {
        for tag in tags.split_whitespace() {
            self.skip_space()?;
            if !self.eat(tag)? {
                return Some(false);
            }
        }
        Some(true)
    }

    /// Whether any of the words of `tags` comes next.
    pub fn sees_any(&self, tags: &str) -> Option<bool> {
        tags.split_whitespace().try_fold(false, |found, tag| Some(found || self.sees(tag)?))
    }

    /// Passes one character and returns it, or passes a special token, which is no part of any text.
    pub fn take(&mut self) -> Option<Option<char>> {
        if let Some((range, _)) = self.control_at(self.cursor).filter(|(_, id)| self.tokenizer.is_special(*id)) {
            self.cursor = range.end;
            return Some(None);
        }
        let letter = self.rest().chars().next()?;
        self.cursor += letter.len_utf8();
        Some(Some(letter))
    }

    /// Passes and returns up to `most` characters that `fit`, stopping at a control token.
    pub fn take_while(&mut self, most: usize, fit: impl Fn(char) -> bool) -> Option<String> {
        let start = self.cursor;
        for _ in 0..most {
            if self.at_end()? || self.control_at(self.cursor).is_some() || !self.rest().starts_with(&fit) {
                break;
            }
            self.take();
        }
        Some(self.text[start..self.cursor].into())
    }

    pub fn skip_space(&mut self) -> Option<String> {
        self.take_while(LONGEST_GAP, char::is_whitespace)
    }

    pub fn skip_line_ends(&mut self) -> Option<String> {
        self.take_while(LONGEST_GAP, |letter| letter == '\n')
    }

    /// The next `count` characters, or as many as the text ends with.
    pub fn peek(&self, count: usize) -> Option<&str> {
        let last = self.rest().char_indices().nth(count - 1);
        last.map(|(at, letter)| &self.rest()[..at + letter.len_utf8()]).or(self.ended.then(|| self.rest()))
    }

    /// Runs `read`, and puts the cursor back if that finds nothing.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<Option<T>>) -> Option<Option<T>> {
        let start = self.cursor;
        let found = read(self)?;
        if found.is_none() {
            self.cursor = start;
        }
        Some(found)
    }

    fn control_at(&self, position: usize) -> Option<&(Range<usize>, u32)> {
        self.controls.binary_search_by_key(&position, |(range, _)| range.start).ok().map(|index| &self.controls[index])
    }
}
