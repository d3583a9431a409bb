//! Copies one value from what a model writes to strict JSON, as it arrives.
//!
//! Slips with only one meaning are mended: raw line ends and stray backslashes in strings, single quotes, bare keys,
//! Python's constants, trailing commas and missing final brackets. Anything else is [`Progress::Broken`], since a
//! guess could have a tool write the wrong thing.

use serde_json::Value;

use super::scanner::Scanner;
use crate::syntax::LONGEST_NAME;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Going,
    Done,
    Broken,
}

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Key,
    Colon,
    Value,
    /// An array's next value, or its end.
    Item,
    Comma,
}

pub struct Json {
    /// A further kind of quote, within which nothing is escaped.
    raw_quote: &'static str,
    /// The tags that follow the value.
    end: &'static str,
    /// The closing bracket of each open container.
    open: Vec<&'static str>,
    expect: Expect,
    /// The quote that opened the current string.
    quote: Option<&'static str>,
    /// A comma waits for what follows it, which may be a closing bracket.
    comma: bool,
}

impl Json {
    pub fn new(raw_quote: &'static str, end: &'static str) -> Self {
        Self { raw_quote, end, open: Vec::new(), expect: Expect::Value, quote: None, comma: false }
    }

    /// Reads a whole value, if there is one.
    pub fn read(mut self, scanner: &mut Scanner) -> Option<Option<String>> {
        let mut text = String::new();
        loop {
            match self.step(scanner, &mut text)? {
                Progress::Going => {}
                outcome => return Some((outcome == Progress::Done).then_some(text)),
            }
        }
    }

    pub fn step(&mut self, scanner: &mut Scanner, out: &mut String) -> Option<Progress> {
        match self.quote {
            Some(quote) => self.continue_string(quote, scanner, out),
            None => self.read_structure(scanner, out),
        }
    }

    fn continue_string(&mut self, quote: &str, scanner: &mut Scanner, out: &mut String) -> Option<Progress> {
        if scanner.at_end()? {
            return Some(Progress::Broken);
        }
        if scanner.eat(quote)? {
            self.quote = None;
            return Some(self.end_item("\"", out));
        }
        let letter =
            if quote != self.raw_quote && scanner.sees("\\")? { read_escape(scanner)? } else { scanner.take()? };
        letter.into_iter().for_each(|letter| push_escaped(letter, out));
        Some(Progress::Going)
    }

    fn read_structure(&mut self, scanner: &mut Scanner, out: &mut String) -> Option<Progress> {
        if !scanner.skip_space()?.is_empty() {
            return Some(Progress::Going);
        }
        if let Some(&bracket) = self.open.last()
            && !matches!(self.expect, Expect::Colon | Expect::Value)
            && (scanner.eat(bracket)? || scanner.at_end()? || scanner.sees_any(self.end)?)
        {
            self.open.pop();
            (self.expect, self.comma) = (Expect::Value, false);
            return Some(self.end_item(bracket, out));
        }
        match self.expect {
            Expect::Colon if scanner.eat(":")? => {
                out.push(':');
                self.expect = Expect::Value;
            }
            Expect::Comma if scanner.eat(",")? => {
                self.comma = true;
                self.expect = if self.open.last() == Some(&"}") { Expect::Key } else { Expect::Item };
            }
            Expect::Colon | Expect::Comma => return Some(Progress::Broken),
            _ => return self.read_item(scanner, out),
        }
        Some(Progress::Going)
    }

    fn read_item(&mut self, scanner: &mut Scanner, out: &mut String) -> Option<Progress> {
        for quote in [self.raw_quote, "\"", "'"] {
            if scanner.eat(quote)? {
                self.quote = Some(quote);
                self.write("\"", out);
                return Some(Progress::Going);
            }
        }
        for (open, close, first) in [("{", "}", Expect::Key), ("[", "]", Expect::Item)] {
            if self.expect != Expect::Key && scanner.eat(open)? {
                self.open.push(close);
                self.expect = first;
                self.write(open, out);
                return Some(Progress::Going);
            }
        }
        let is_key = self.expect == Expect::Key;
        let word = scanner.attempt(|scanner| {
            let word = scanner.take_while(LONGEST_NAME, |letter| !"\"{}[]<>,:\n".contains(letter))?;
            let word = word.trim();
            Some(if is_key {
                (!word.is_empty()).then(|| Value::from(word).to_string())
            } else {
                scalar(word).map(String::from)
            })
        })?;
        Some(word.map_or(Progress::Broken, |word| self.end_item(&word, out)))
    }

    fn write(&mut self, text: &str, out: &mut String) {
        if std::mem::take(&mut self.comma) {
            out.push(',');
        }
        out.push_str(text);
    }

    fn end_item(&mut self, text: &str, out: &mut String) -> Progress {
        self.write(text, out);
        self.expect = if self.expect == Expect::Key { Expect::Colon } else { Expect::Comma };
        if self.open.is_empty() { Progress::Done } else { Progress::Going }
    }
}

/// A number or a constant, as JSON spells it.
pub fn scalar(word: &str) -> Option<&str> {
    match word {
        "true" | "True" => Some("true"),
        "false" | "False" => Some("false"),
        "null" | "None" => Some("null"),
        _ => word.parse::<serde_json::Number>().is_ok().then_some(word),
    }
}

/// Appends a character to a JSON string.
pub fn push_escaped(letter: char, out: &mut String) {
    if letter < ' ' || matches!(letter, '"' | '\\') {
        let quoted = Value::from(letter.to_string()).to_string();
        out.push_str(&quoted[1..quoted.len() - 1]);
    } else {
        out.push(letter);
    }
}

/// The character that a backslash begins. One that begins no escape is itself.
fn read_escape(scanner: &mut Scanner) -> Option<Option<char>> {
    if scanner.eat("\\'")? {
        return Some(Some('\''));
    }
    // `\n`, `\u00e9`, and a surrogate pair.
    for length in [2, 6, 12] {
        let escape = scanner.peek(length)?;
        if let Ok(letter) = serde_json::from_str(&format!("\"{escape}\"")) {
            scanner.cursor += escape.len();
            return Some(Some(letter));
        }
        if !escape.starts_with("\\u") {
            break;
        }
    }
    scanner.take()
}
