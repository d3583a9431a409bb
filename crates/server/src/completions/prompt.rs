//! The `prompt` field: a string or an array of token ids, either of which may come wrapped as a batch of one.
//!
//! The visitor is written out because serde's untagged enums buffer 32 bytes for every token id.

use std::fmt;

use rufous_api::Prompt;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, SeqAccess, Visitor};

pub enum WirePrompt {
    Text(String),
    Tokens(Vec<u32>),
}

impl WirePrompt {
    pub fn as_prompt(&self) -> Prompt<'_> {
        match self {
            Self::Text(text) => Prompt::Raw(text),
            Self::Tokens(tokens) => Prompt::Tokens(tokens),
        }
    }
}

impl<'de> Deserialize<'de> for WirePrompt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Element::deserialize(deserializer)? {
            Element::Prompt(prompt) => Ok(prompt),
            Element::Token(_) => Err(Error::custom("expected a string or an array of token ids")),
        }
    }
}

/// What an array's first element turns out to be, which decides how to read the rest.
enum Element {
    Token(u32),
    Prompt(WirePrompt),
}

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ElementVisitor)
    }
}

struct ElementVisitor;

impl<'de> Visitor<'de> for ElementVisitor {
    type Value = Element;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string or an array of token ids")
    }

    fn visit_u64<E: Error>(self, id: u64) -> Result<Element, E> {
        id.try_into().map(Element::Token).map_err(|_| E::custom(format!("{id} is not a token id")))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Element, E> {
        Ok(Element::Prompt(WirePrompt::Text(text.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Element, A::Error> {
        let mut tokens = Vec::new();
        match array.next_element()? {
            Some(Element::Token(first)) => tokens.push(first),
            Some(_) if array.next_element::<IgnoredAny>()?.is_some() => {
                return Err(Error::custom("send one prompt in each request; concurrent requests are batched"));
            }
            Some(prompt) => return Ok(prompt),
            None => return Err(Error::custom("the array is empty")),
        }
        while let Some(token) = array.next_element()? {
            tokens.push(token);
        }
        Ok(Element::Prompt(WirePrompt::Tokens(tokens)))
    }
}
