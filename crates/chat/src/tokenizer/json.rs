//! Reads Hugging Face's `tokenizer.json`.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tokenizers::Result;
use tokenizers::models::bpe::BpeConfig;
use tokenizers::vocab::AddedToken;

use super::recipe::{Recipe, split_merge};

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    added_tokens: Vec<Added>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
    model: Model,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Added {
    id: u32,
    content: String,
    special: bool,
    normalized: bool,
    single_word: bool,
    lstrip: bool,
    rstrip: bool,
}

#[derive(Deserialize)]
struct Model {
    /// Present only to refuse other kinds by name.
    #[serde(rename = "type")]
    _kind: Option<Kind>,
    vocab: HashMap<String, u32>,
    merges: Vec<Merge>,
    unk_token: Option<String>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    #[serde(default)]
    fuse_unk: bool,
    #[serde(default)]
    byte_fallback: bool,
    #[serde(default)]
    ignore_merges: bool,
}

#[derive(Deserialize)]
enum Kind {
    #[serde(rename = "BPE")]
    Bpe,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair(String, String),
}

pub fn read(path: &Path) -> Result<Recipe> {
    let File { added_tokens, normalizer, pre_tokenizer, post_processor, model } =
        serde_json::from_str(&rufous_checkpoint::read_text(path)?)?;
    if [&model.continuing_subword_prefix, &model.end_of_word_suffix].into_iter().flatten().any(|s| !s.is_empty()) {
        return Err("subword prefixes and suffixes are not supported".into());
    }

    let mut bpe = BpeConfig::default();
    bpe.vocab = model.vocab;
    bpe.merges = (model.merges.into_iter())
        .map(|merge| match merge {
            Merge::Joined(merge) => split_merge(&merge),
            Merge::Pair(left, right) => Ok((left, right)),
        })
        .collect::<Result<_>>()?;
    bpe.unk_token = model.unk_token;
    bpe.fuse_unk = model.fuse_unk;
    bpe.byte_fallback = model.byte_fallback;
    bpe.ignore_merges = model.ignore_merges;

    let added =
        added_tokens.into_iter().map(|Added { id, content, special, normalized, single_word, lstrip, rstrip }| {
            (
                id,
                AddedToken::from(content, special)
                    .normalized(normalized)
                    .single_word(single_word)
                    .lstrip(lstrip)
                    .rstrip(rstrip),
            )
        });
    Ok(Recipe { bpe, added: added.collect(), normalizer, pre_tokenizer, post_processor })
}
