//! Builds a grammar in llguidance's dialect of Lark. Each method returns an expression for use in other rules.

use serde_json::Value;

use crate::Tokenizer;

/// The most bytes of grammar. An agent's tools need a few hundredths of this.
const LONGEST: usize = 4 << 20;

pub struct Lark<'a> {
    tokenizer: &'a Tokenizer,
    rules: String,
    names: usize,
}

impl<'a> Lark<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        Self { tokenizer, rules: String::new(), names: 0 }
    }

    pub fn finish(self, start: &str) -> String {
        format!("start: {start}\n{}", self.rules)
    }

    pub fn check_size(&self) -> Result<(), String> {
        if self.rules.len() > LONGEST { Err(format!("its grammar is over {} MiB", LONGEST >> 20)) } else { Ok(()) }
    }

    /// A name for a rule that is defined later.
    pub fn name(&mut self) -> String {
        self.names += 1;
        format!("rule_{}", self.names)
    }

    pub fn define(&mut self, name: &str, body: &str) {
        self.rules.extend([name, ": ", body, "\n"]);
    }

    pub fn rule(&mut self, body: &str) -> String {
        let name = self.name();
        self.define(&name, body);
        name
    }

    pub fn json(&mut self, schema: &Value) -> String {
        self.rule(&format!("%json {schema}"))
    }

    /// A syntax's own `tags`, with its control tokens as tokens.
    pub fn tags(&self, tags: &str) -> String {
        let (mut pieces, mut copied) = (Vec::new(), 0);
        for (range, id) in self.tokenizer.controls_in(tags) {
            pieces.extend([literal(&tags[copied..range.start]), format!("<[{id}]>")]);
            copied = range.end;
        }
        pieces.push(literal(&tags[copied..]));
        pieces.join(" ")
    }

    /// The space that SentencePiece puts before a text's first word, and that is no part of the text.
    pub fn leading_space(&self) -> &'static str {
        if self.tokenizer.adds_leading_space() { "\" \"?" } else { "" }
    }

    /// Any text, and then `tags`.
    pub fn text_until(&mut self, tags: &str) -> String {
        self.counted_until(0, None, tags)
    }

    /// Text of `least` to `most` characters, and then `tags`.
    pub fn counted_until(&mut self, least: u64, most: Option<u64>, tags: &str) -> String {
        let text = format!("/(?s:.){{{least},{}}}/", most.map(|most| most.to_string()).unwrap_or_default());
        let spelled =
            tags[..self.tokenizer.controls_in(tags).next().map_or(tags.len(), |(range, _)| range.start)].trim_end();
        if spelled.is_empty() {
            // Text never has a control token, so that ends it.
            return format!("{text} {}", self.tags(tags));
        }
        let name = self.name();
        self.define(&format!("{name}[lazy]"), &format!("{text} {}", literal(spelled)));
        format!("{name} {}", self.tags(&tags[spelled.len()..]))
    }
}

/// Exactly this text, in which nothing is a control token.
pub fn literal(text: &str) -> String {
    // JSON leaves DEL as it is, which Lark's strings do not allow.
    if text.is_empty() { String::new() } else { Value::from(text).to_string().replace('\u{7f}', "\\u007f") }
}

pub fn any_of(choices: &[String]) -> String {
    format!("({})", choices.join(" | "))
}
