//! The `logprobs` object: four parallel arrays. Tokens are spelled only as they are written out, since a long
//! prompt with 256 alternatives a position would otherwise be a great many strings.

use rufous_api::{Model, Token};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::openai;

pub struct Entry {
    pub token: Token,
    /// Characters of the text before this token's.
    pub offset: usize,
}

pub struct Logprobs<'a> {
    pub entries: Vec<Entry>,
    pub model: &'a Model,
    pub tokens_as_ids: bool,
}

impl Logprobs<'_> {
    fn spell(&self, id: u32) -> String {
        if self.tokens_as_ids { format!("token_id:{id}") } else { openai::spell(self.model.token_bytes(id)) }
    }

    fn column<'a, T>(&'a self, cell: impl Fn(&'a Entry) -> T) -> Vec<T> {
        self.entries.iter().map(cell).collect()
    }
}

impl Serialize for Logprobs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("tokens", &self.column(|entry| self.spell(entry.token.id)))?;
        object.serialize_entry("token_logprobs", &self.column(|entry| entry.token.logprob))?;
        object.serialize_entry("top_logprobs", &self.column(|entry| Likeliest(self, &entry.token)))?;
        object.serialize_entry("text_offset", &self.column(|entry| entry.offset))?;
        object.end()
    }
}

/// One position's alternatives, best first. As with OpenAI, the chosen token is always among them.
struct Likeliest<'a>(&'a Logprobs<'a>, &'a Token);

impl Serialize for Likeliest<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(logprobs, token) = self;
        let Some(logprob) = token.logprob else { return serializer.serialize_none() };
        let is_listed = token.alternatives.iter().any(|(id, _)| *id == token.id);
        let listed = token.alternatives.iter().copied().chain((!is_listed).then_some((token.id, logprob)));
        serializer.collect_map(listed.map(|(id, logprob)| (logprobs.spell(id), logprob)))
    }
}
