//! An answer as a row of parts, each opened, filled and closed once: Anthropic's blocks and OpenAI's output items.

use rufous_api::{Event, Summary};

#[derive(Clone, PartialEq)]
pub enum Kind {
    Reasoning,
    Text,
    Call { id: String, name: String },
}

pub struct Part {
    pub kind: Kind,
    /// A call's text is its arguments.
    pub text: String,
}

/// What an event did to the part with this index.
pub enum Change {
    Opened(usize),
    Grew(usize, String),
    Closed(usize),
}

#[derive(Default)]
pub struct Parts {
    /// Until there is a summary, the last is open.
    pub all: Vec<Part>,
    pub summary: Option<Summary>,
}

impl Parts {
    pub fn add(&mut self, event: Event) -> Vec<Change> {
        let mut changes = Vec::new();
        match event {
            Event::Reasoning(text) => self.write(Kind::Reasoning, text, &mut changes),
            Event::Generated { text, .. } => self.write(Kind::Text, text, &mut changes),
            Event::ToolCall { id, name, .. } => self.open(Kind::Call { id, name }, &mut changes),
            Event::ToolArguments { fragment, .. } => self.grow(fragment, &mut changes),
            Event::Finished { summary, text } => {
                self.write(Kind::Text, text, &mut changes);
                changes.extend(self.last().map(Change::Closed));
                self.summary = Some(summary);
            }
            Event::Prefill { .. } | Event::Scored(_) => {}
        }
        changes
    }

    fn last(&self) -> Option<usize> {
        self.all.len().checked_sub(1)
    }

    fn write(&mut self, kind: Kind, text: String, changes: &mut Vec<Change>) {
        if !text.is_empty() && self.all.last().is_none_or(|open| open.kind != kind) {
            self.open(kind, changes);
        }
        self.grow(text, changes);
    }

    fn open(&mut self, kind: Kind, changes: &mut Vec<Change>) {
        changes.extend(self.last().map(Change::Closed));
        changes.push(Change::Opened(self.all.len()));
        self.all.push(Part { kind, text: String::new() });
    }

    fn grow(&mut self, text: String, changes: &mut Vec<Change>) {
        if let Some(index) = self.last().filter(|_| !text.is_empty()) {
            self.all[index].text += &text;
            changes.push(Change::Grew(index, text));
        }
    }
}
