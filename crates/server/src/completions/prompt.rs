//! The `prompt` field: a string or an array of token ids, either of which may come wrapped as a batch of one.

use std::iter::{from_fn, once};

use rufous_api::Prompt;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, SeqAccess};
use serde_untagged::UntaggedEnumVisitor;

const EXPECTED: &str = "a string or an array of token ids";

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
            Element::Token(_) => Err(Error::custom(format!("expected {EXPECTED}"))),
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
        UntaggedEnumVisitor::new()
            .expecting(EXPECTED)
            .u32(|id| Ok(Self::Token(id)))
            .string(|text| Ok(Self::Prompt(WirePrompt::Text(text.into()))))
            .seq(|mut array| match array.next_element()? {
                Some(Self::Token(first)) => {
                    let tokens = once(Ok(first)).chain(from_fn(|| array.next_element().transpose()));
                    Ok(Self::Prompt(WirePrompt::Tokens(tokens.collect::<Result<_, _>>()?)))
                }
                Some(_) if array.next_element::<IgnoredAny>()?.is_some() => {
                    Err(Error::custom("send one prompt in each request; concurrent requests are batched"))
                }
                prompt => prompt.ok_or_else(|| Error::custom("the array is empty")),
            })
            .deserialize(deserializer)
    }
}
