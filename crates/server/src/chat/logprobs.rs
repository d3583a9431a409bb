//! A chat choice's `logprobs`. As for completions, tokens are spelled only as they are written out.

use rufous_api::{Model, Token};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::openai;

#[derive(Serialize)]
pub struct Logprobs<'a> {
    content: Content<'a>,
    refusal: (),
}

struct Content<'a>(Vec<Token>, &'a Model);

impl<'a> Logprobs<'a> {
    pub fn new(tokens: Vec<Token>, model: &'a Model) -> Self {
        Self { content: Content(tokens, model), refusal: () }
    }
}

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(tokens, model) = self;
        let entry = |id, logprob: Option<f32>| {
            let bytes = model.token_bytes(id);
            json!({ "token": openai::spell(bytes.clone()), "logprob": logprob, "bytes": bytes })
        };
        serializer.collect_seq(tokens.iter().map(|token| {
            let mut chosen = entry(token.id, token.logprob);
            chosen["top_logprobs"] =
                Value::from_iter(token.alternatives.iter().map(|&(id, logprob)| entry(id, Some(logprob))));
            chosen
        }))
    }
}
