//! Turns arguments written as tagged keys and values into a JSON object, as they arrive.

use serde_json::Value;

use super::json::{Json, Progress, push_escaped, scalar};
use super::scanner::Scanner;
use crate::schema::Kinds;
use crate::syntax::{Around, LONGEST_NAME};

/// Anything longer is no number or constant, and need not be held back.
const LONGEST_SCALAR: usize = 64;

enum State {
    Key,
    /// At the start of a value, whose kind is still open.
    Value(Kinds),
    Text,
    Json(Json),
}

pub struct Tagged {
    key: Around,
    value: Around,
    /// The tags that follow the arguments.
    end: &'static str,
    state: State,
    is_first: bool,
}

impl Tagged {
    pub fn new(key: Around, value: Around, end: &'static str) -> Self {
        Self { key, value, end, state: State::Key, is_first: true }
    }

    pub fn step(&mut self, scanner: &mut Scanner, schema: &Value, out: &mut String) -> Option<Progress> {
        match &mut self.state {
            State::Key => return self.read_key(scanner, schema, out),
            State::Value(kinds) => {
                let kinds = kinds.clone();
                self.state = self.begin_value(&kinds, scanner, out)?;
            }
            State::Text => return self.continue_text(scanner, out),
            State::Json(json) => match json.step(scanner, out)? {
                Progress::Done => self.state = State::Key,
                other => return Some(other),
            },
        }
        Some(Progress::Going)
    }

    fn read_key(&mut self, scanner: &mut Scanner, schema: &Value, out: &mut String) -> Option<Progress> {
        scanner.skip_space()?;
        if scanner.eat(self.value.close.trim())? {
            return Some(Progress::Going);
        }
        if scanner.at_end()? || scanner.sees_any(self.end)? {
            out.push_str(if self.is_first { "{}" } else { "}" });
            return Some(Progress::Done);
        }
        let Some(key) = scanner.attempt(|scanner| self.key_in_tags(scanner))? else { return Some(Progress::Broken) };
        out.push(if std::mem::take(&mut self.is_first) { '{' } else { ',' });
        out.push_str(&format!("{}:", Value::from(&*key)));
        self.state = State::Value(Kinds::of_argument(schema, &key));
        Some(Progress::Going)
    }

    fn key_in_tags(&self, scanner: &mut Scanner) -> Option<Option<String>> {
        let is_opened = scanner.eat(self.key.open)?;
        let key = scanner.take_while(LONGEST_NAME, |letter| !"<>\n".contains(letter))?;
        let is_closed = scanner.eat(self.key.close)? && scanner.eat_loosely(self.value.open)?;
        // Only the white space that the syntax itself writes may go: the rest belongs to the value.
        if self.value.open.trim().is_empty() {
            scanner.eat(self.value.open)?;
        }
        Some((is_opened && is_closed).then(|| key.trim().into()))
    }

    fn begin_value(&self, kinds: &Kinds, scanner: &mut Scanner, out: &mut String) -> Option<State> {
        let start = scanner.cursor;
        if !kinds.is_only_text() {
            scanner.skip_space()?;
            let is_container = kinds.has("object") && scanner.sees("{")? || kinds.has("array") && scanner.sees("[")?;
            if is_container && !kinds.has("string") {
                return Some(State::Json(Json::new("", self.value.close)));
            }
            let text = self.text_of_value(scanner, if is_container { usize::MAX } else { LONGEST_SCALAR })?;
            let text = text.trim();
            // Where a string is allowed, `True` is one.
            let text = scalar(text).filter(|_| !kinds.has("string")).unwrap_or(text);
            if serde_json::from_str(text).is_ok_and(|value: Value| !value.is_string() && kinds.has_kind_of(&value)) {
                out.push_str(text);
                return Some(State::Key);
            }
        }
        scanner.cursor = start;
        out.push('"');
        Some(State::Text)
    }

    fn continue_text(&mut self, scanner: &mut Scanner, out: &mut String) -> Option<Progress> {
        if self.ends_value(scanner)? {
            out.push('"');
            self.state = State::Key;
        } else if scanner.at_end()? {
            return Some(Progress::Broken);
        } else if let Some(letter) = scanner.take()? {
            push_escaped(letter, out);
        }
        Some(Progress::Going)
    }

    /// The whole of a value, or nothing if it has more than `most` bytes or no end.
    fn text_of_value(&self, scanner: &mut Scanner, most: usize) -> Option<String> {
        let mut text = String::new();
        while !self.ends_value(scanner)? {
            if text.len() > most || scanner.at_end()? {
                return Some(String::new());
            }
            text.extend(scanner.take()?);
        }
        Some(text)
    }

    /// Passes the closing tag, if the next key or the call's end follows it. Otherwise the value merely quotes it.
    fn ends_value(&self, scanner: &mut Scanner) -> Option<bool> {
        let close = self.value.close.trim_end();
        let found = scanner.attempt(|scanner| {
            if !(scanner.eat(close)? || scanner.eat(close.trim_start())?) {
                return Some(None);
            }
            scanner.skip_space()?;
            Some((scanner.at_end()? || scanner.sees(self.key.open)? || scanner.sees_any(self.end)?).then_some(()))
        });
        Some(found?.is_some())
    }
}
