//! What a model says about its tokenizer, chat template and sampling.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{Error, gguf};

#[derive(Clone, Debug, Default)]
pub struct Text {
    pub tokenizer: TokenizerSource,
    pub chat_template: Option<String>,
    pub bos: Option<SpecialToken>,
    pub eos: Option<SpecialToken>,
    /// Whether a raw prompt starts with `bos`, if the model says.
    pub add_bos: Option<bool>,
    /// Every id that the model lists as ending a turn or a text, in ascending order.
    pub stop_tokens: Vec<u32>,
}

impl Text {
    /// Reads only the text settings, so it also opens vocabulary-only files, of any architecture.
    pub fn from_gguf(path: &Path) -> Result<Self, Error> {
        gguf::open_text(path)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SpecialToken {
    Id(u32),
    Text(String),
}

#[derive(Clone, Debug, Default)]
pub enum TokenizerSource {
    /// A `tokenizer.json`.
    Json(PathBuf),
    /// Kimi's `tiktoken.model`, with the control tokens that `tokenizer_config.json` adds to it.
    Tiktoken {
        path: PathBuf,
        added: BTreeMap<u32, ListedToken>,
    },
    Gguf(GgufVocabulary),
    #[default]
    Missing,
}

/// An entry of `added_tokens_decoder`.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct ListedToken {
    pub content: String,
    #[serde(default)]
    pub special: bool,
}

/// GGUF's `tokenizer.ggml.*` keys.
#[derive(Clone, Debug, Default)]
pub struct GgufVocabulary {
    /// The algorithm: `gpt2` is byte-level BPE, `llama` is SentencePiece, `gemma4` is BPE over characters.
    pub model: String,
    /// The name of the pre-tokenizer.
    pub pre: Option<String>,
    pub tokens: Vec<String>,
    /// One for each token, or none.
    pub token_types: Vec<i32>,
    /// One for each token, or none.
    pub scores: Vec<f32>,
    pub merges: Vec<String>,
    pub unknown: Option<u32>,
    pub add_space_prefix: Option<bool>,
    /// Whether text is put in Unicode's normal form C first.
    pub nfc: bool,
}

/// The sampling that the model's publisher recommends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SamplingDefaults {
    pub temperature: Option<f32>,
    pub top_k: Option<usize>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    pub repetition_penalty: Option<f32>,
}

/// Publishers write -1 for "no token".
pub(crate) fn token_id(id: i64) -> Option<u32> {
    u32::try_from(id).ok().filter(|&id| id != u32::MAX)
}

pub(crate) fn stop_tokens(ids: impl IntoIterator<Item = i64>) -> Vec<u32> {
    let mut ids: Vec<_> = ids.into_iter().filter_map(token_id).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// Publishers write both 0 and -1 for "no limit".
pub(crate) fn top_k(count: i64) -> usize {
    usize::try_from(count).unwrap_or(0)
}
