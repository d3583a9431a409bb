//! A byte-level tokenizer of any size. Its tokens are all the short runs of letters, so real text gives varied ids.

use anyhow::{Context, Result};
use rufous_checkpoint::{GgufVocabulary, SpecialToken, Text, TokenizerSource};
use serde_json::{Map, Value, json};

/// The one control token, which follows the 256 bytes.
pub(crate) const END: u32 = 256;
const END_TEXT: &str = "<|endoftext|>";

pub(crate) const TEMPLATE: &str =
    "{% for message in messages %}{{ message.role }}: {{ message.content }}<|endoftext|>{% endfor %}assistant:";

/// Values of `tokenizer.ggml.token_type`.
const NORMAL: i32 = 1;
const CONTROL: i32 = 3;

pub(crate) fn size(config: &Value) -> Result<usize> {
    let size = config["vocab_size"].as_u64().filter(|&size| size > u64::from(END) + 1);
    Ok(size.context("vocab_size must leave room for a token beyond the bytes")? as usize)
}

/// Tokens, and the merges that make them.
fn tokens(size: usize) -> (Vec<String>, Vec<String>) {
    // GPT-2's alphabet: the printable bytes stand for themselves, and the others for the characters from U+0100.
    let printable = ('!'..='~').chain('¡'..='¬').chain('®'..='ÿ');
    let mut tokens: Vec<_> =
        printable.chain('\u{100}'..='\u{143}').map(String::from).chain([END_TEXT.into()]).collect();
    let (mut merges, mut words) = (Vec::new(), ('a'..='z').chain(['Ġ']).map(String::from).collect::<Vec<_>>());
    while tokens.len() < size {
        let pairs = words.iter().flat_map(|word| ('a'..='z').map(move |letter| format!("{word} {letter}")));
        let pairs: Vec<_> = pairs.take(size - tokens.len()).collect();
        words = pairs.iter().map(|pair| pair.replace(' ', "")).collect();
        tokens.extend_from_slice(&words);
        merges.extend(pairs);
    }
    (tokens, merges)
}

pub(crate) fn text(size: usize) -> Text {
    let (tokens, merges) = tokens(size);
    let token_types = (0..size as u32).map(|id| if id == END { CONTROL } else { NORMAL }).collect();
    let (model, pre) = ("gpt2".into(), Some("gpt-2".into()));
    Text {
        tokenizer: TokenizerSource::Gguf(GgufVocabulary {
            model,
            pre,
            tokens,
            token_types,
            merges,
            ..Default::default()
        }),
        chat_template: Some(TEMPLATE.into()),
        bos: Some(SpecialToken::Id(END)),
        eos: Some(SpecialToken::Id(END)),
        add_bos: Some(false),
        ..Text::default()
    }
}

/// The same as a `tokenizer.json`.
pub(crate) fn json(size: usize) -> Value {
    let (tokens, merges) = tokens(size);
    let ids: Map<_, _> = tokens.into_iter().zip((0..size).map(Value::from)).collect();
    json!({
        "added_tokens": [{ "id": END, "content": END_TEXT, "special": true }],
        "pre_tokenizer": { "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true },
        "model": { "type": "BPE", "vocab": ids, "merges": merges },
    })
}
