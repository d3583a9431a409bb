//! Reads one tool call, in any syntax.

use serde_json::Value;

use super::json::{Json, Progress};
use super::scanner::Scanner;
use super::tagged::Tagged;
use crate::syntax::{Around, Body, Calls, LONGEST_NAME, Notation, is_in_names};

/// A call whose name has been read.
pub struct Call {
    pub name: String,
    syntax: Calls,
    state: State,
}

enum State {
    Json(Json),
    Tagged(Tagged),
    /// Arguments that came before the name.
    Whole(String),
    /// The members of a call's object that follow its arguments.
    ObjectEnd,
    /// The rest is passed on as it was written, so that the client can show the model its mistake.
    Broken,
}

impl Call {
    /// As [`Self::open`], from the white space before the tag that begins a turn's calls.
    pub fn open_first(syntax: Calls, scanner: &mut Scanner) -> Option<Option<Self>> {
        scanner.skip_space()?;
        for trigger in syntax.triggers() {
            if scanner.sees(trigger)? {
                if let Some(bracket) = syntax.section.open.strip_prefix(syntax.trigger()) {
                    scanner.eat(trigger)?;
                    scanner.eat_loosely(bracket)?;
                }
                return Self::open(syntax, scanner);
            }
        }
        Some(None)
    }

    /// Reads from a call's opening tag to its arguments. Until then, it may be text that only mentions the tag.
    pub fn open(syntax: Calls, scanner: &mut Scanner) -> Option<Option<Self>> {
        // Models sometimes leave out the brackets of a list, or the tags between the objects of several calls.
        if !scanner.eat_loosely(syntax.call.open)? && syntax.body != Body::Object {
            return Some(None);
        }
        let call = match syntax.body {
            Body::Object => Self::open_object(syntax, scanner)?,
            Body::Named { name, .. } => read_name(syntax, name, scanner)?.map(|name| Self::named(name, syntax)),
        };
        Some(call.filter(|call| !call.name.is_empty()))
    }

    /// A call whose arguments come next.
    pub fn named(name: String, syntax: Calls) -> Self {
        let end = syntax.call.close;
        let state = match syntax.notation() {
            Notation::Json => State::Json(Json::new("", end)),
            Notation::Quoted(quote) => State::Json(Json::new(quote, end)),
            Notation::Tagged { key, value } => State::Tagged(Tagged::new(key, value, end)),
        };
        Self { name, syntax, state }
    }

    fn open_object(syntax: Calls, scanner: &mut Scanner) -> Option<Option<Self>> {
        if !scanner.eat_loosely("{")? {
            return Some(None);
        }
        let (mut name, mut arguments) = (None, "{}".to_owned());
        while let Some(key) = next_key(scanner)? {
            let is_arguments = matches!(&*key, "arguments" | "parameters");
            if is_arguments && let Some(name) = name.take_if(|_| scanner.rest().starts_with('{')) {
                return Some(Some(Self::named(name, syntax)));
            }
            let Some(value) = Json::new("", syntax.call.close).read(scanner)? else { return Some(None) };
            if key == "name" {
                name = serde_json::from_str(&value).ok();
            } else if is_arguments && value != "null" {
                // Some models put the object in a string, as OpenAI's API does.
                arguments = serde_json::from_str(&value).unwrap_or(value);
            }
        }
        let is_closed = scanner.eat("}")? || scanner.at_end()? || scanner.sees_any(syntax.call.close)?;
        Some(name.filter(|_| is_closed).map(|name| Self { name, syntax, state: State::Whole(arguments) }))
    }

    /// Adds to `out` some more of the arguments, and says whether the call is over.
    pub fn step(&mut self, scanner: &mut Scanner, schema: &Value, out: &mut String) -> Option<bool> {
        let progress = match &mut self.state {
            State::Json(json) => json.step(scanner, out)?,
            State::Tagged(tagged) => tagged.step(scanner, schema, out)?,
            State::Whole(arguments) => {
                out.push_str(arguments);
                return Some(true);
            }
            State::ObjectEnd => {
                while next_key(scanner)?.is_some() && Json::new("", "").read(scanner)?.is_some() {}
                return scanner.eat("}").map(|_| true);
            }
            State::Broken if scanner.at_end()? || scanner.sees_any(self.syntax.call.close)? => return Some(true),
            State::Broken => {
                out.extend(scanner.take()?);
                Progress::Going
            }
        };
        match progress {
            Progress::Going => {}
            Progress::Broken => self.state = State::Broken,
            Progress::Done if self.syntax.body == Body::Object => self.state = State::ObjectEnd,
            Progress::Done => return Some(true),
        }
        Some(false)
    }
}

fn read_name(syntax: Calls, tags: Around, scanner: &mut Scanner) -> Option<Option<String>> {
    let is_opened = scanner.eat_loosely(tags.open)?;
    scanner.skip_space()?;
    let mut name = scanner.take_while(LONGEST_NAME, is_in_names)?;
    if syntax.is_numbered() {
        name.truncate(name.rfind(':').unwrap_or(name.len()));
    }
    let is_closed = scanner.eat_loosely(tags.close)?;
    scanner.skip_space()?;
    let first = if let Notation::Tagged { key, .. } = syntax.notation() { key.open } else { "{" };
    let arguments_follow = scanner.sees(first)? || scanner.sees_any(syntax.call.close)?;
    Some((is_opened && is_closed && arguments_follow).then_some(name))
}

/// Reads up to the value of an object's next member, if it has one.
fn next_key(scanner: &mut Scanner) -> Option<Option<String>> {
    scanner.eat_loosely(",")?;
    scanner.skip_space()?;
    scanner.attempt(|scanner| {
        if !scanner.rest().starts_with(['"', '\'']) {
            return Some(None);
        }
        let key = Json::new("", "").read(scanner)?.and_then(|key| serde_json::from_str(&key).ok());
        let has_value = scanner.eat_loosely(":")?;
        scanner.skip_space()?;
        Some(key.filter(|_| has_value))
    })
}
