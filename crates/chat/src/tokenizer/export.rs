//! Describes a folder's tokenizer in GGUF's terms, for the converter.

use std::collections::HashMap;

use rufous_checkpoint::{GgufVocabulary, SpecialToken, Text, TokenizerSource};
use serde_json::Value;
use tokenizers::Result;

use super::gguf::{CONTROL, UNKNOWN, UNUSED, USER_DEFINED};
use super::patterns::{DIGIT, GPT2, Splitting};
use super::recipe::Recipe;
use super::{SPACE_MARK, Tokenizer, in_file, json, tiktoken};
use crate::Error;

// The other values of `tokenizer.ggml.token_type`.
const NORMAL: i32 = 1;
const BYTE: i32 = 6;

/// One name that llama.cpp knows for each way of splitting. Its others differ only in defaults.
const SPLITTINGS: [&str; 10] =
    ["gpt-2", "smollm", "dbrx", "llama-bpe", "qwen2", "qwen35", "gpt-4o", "tekken", "kimi-k2", "deepseek-v3"];

/// The same text settings with a vocabulary of `rows` tokens, and special tokens named by id.
pub fn text_for_gguf(text: &Text, rows: usize) -> std::result::Result<Text, Error> {
    let Tokenizer { bos, eos, adds_bos, .. } = Tokenizer::new(text)?;
    let describe = |recipe: Result<Recipe>, path| recipe.and_then(|it| vocabulary(it, rows)).map_err(in_file(path));
    let tokenizer = match &text.tokenizer {
        TokenizerSource::Json(path) => TokenizerSource::Gguf(describe(json::read(path), path)?),
        TokenizerSource::Tiktoken { path, added } => {
            TokenizerSource::Gguf(describe(tiktoken::read(path, added), path)?)
        }
        source => source.clone(),
    };
    Ok(Text {
        tokenizer,
        bos: bos.map(SpecialToken::Id),
        eos: eos.or(text.stop_tokens.first().copied()).map(SpecialToken::Id),
        add_bos: Some(adds_bos && bos.is_some()),
        ..text.clone()
    })
}

fn vocabulary(Recipe { bpe, added, normalizer, pre_tokenizer, .. }: Recipe, rows: usize) -> Result<GgufVocabulary> {
    let unknown = bpe.unk_token.as_ref().and_then(|token| bpe.vocab.get(token)).copied();
    let is_byte = |token: &str| bpe.byte_fallback && token.len() == 6 && token.starts_with("<0x");
    let ordinary = bpe.vocab.iter().map(|(token, &id)| (id, token, if is_byte(token) { BYTE } else { NORMAL }));
    let added = added.iter().map(|(&id, token)| match token.special {
        true => (id, &token.content, if Some(id) == unknown { UNKNOWN } else { CONTROL }),
        false => (id, &token.content, USER_DEFINED),
    });
    let mut entries: Vec<_> = (0..rows).map(|id| (format!("[PAD{id}]"), UNUSED)).collect();
    for (id, token, kind) in ordinary.chain(added) {
        let entry = entries.get_mut(id as usize);
        *entry.ok_or_else(|| format!("the token {token:?} is beyond the model's {rows} embeddings"))? =
            (token.clone(), kind);
    }
    let (tokens, token_types): (Vec<_>, _) = entries.into_iter().unzip();

    let steps = [steps(&normalizer, "normalizers"), steps(&pre_tokenizer, "pretokenizers")].concat();
    let joined = || bpe.merges.iter().map(|(left, right)| format!("{left} {right}")).collect();
    let rest = if steps.iter().any(|step| step["type"] == "ByteLevel") {
        let pre = splitting_name(&pre_tokenizer, bpe.ignore_merges)?;
        GgufVocabulary { model: "gpt2".into(), pre: Some(pre.into()), merges: joined(), ..Default::default() }
    } else if bpe.byte_fallback && steps.iter().any(|step| step.to_string().contains(SPACE_MARK)) {
        let add_space_prefix = Some(steps.iter().any(|step| prepends_space(step)));
        // Gemma's tokenizer keeps its merges. The others of this kind come from SentencePiece, and go back to it.
        match steps.iter().any(|step| step["type"] == "Split") {
            true => GgufVocabulary { model: "gemma4".into(), merges: joined(), add_space_prefix, ..Default::default() },
            false => GgufVocabulary {
                model: "llama".into(),
                scores: scores(&tokens, &bpe.merges),
                add_space_prefix,
                ..Default::default()
            },
        }
    } else {
        return Err("GGUF holds only byte-level and SentencePiece tokenizers".into());
    };
    let nfc = steps.iter().any(|step| step["type"] == "NFC");
    Ok(GgufVocabulary { tokens, token_types, unknown, nfc, ..rest })
}

/// The members of a step that may be a sequence, which lists them under `key`.
fn steps<'a>(step: &'a Value, key: &str) -> Vec<&'a Value> {
    match &step[key] {
        Value::Array(members) => members.iter().flat_map(|member| steps(member, key)).collect(),
        _ => vec![step],
    }
}

fn prepends_space(step: &Value) -> bool {
    let declines = step["prepend_scheme"] == "never" || step["add_prefix_space"] == false;
    step["type"] == "Prepend" || step["type"] == "Metaspace" && !declines
}

fn splitting_name(pre_tokenizer: &Value, whole_words: bool) -> Result<&'static str> {
    let wanted = patterns(pre_tokenizer);
    let named = SPLITTINGS.into_iter().filter_map(|name| Some((name, Splitting::named(Some(name)).ok()?)));
    let same = named.filter(|(_, splitting)| patterns(&splitting.pre_tokenizer()) == wanted);
    // Whether words are taken whole rarely changes a token, so it only decides between equals.
    let best = same.min_by_key(|(_, splitting)| splitting.whole_words != whole_words);
    Ok(best.ok_or_else(|| format!("GGUF has no name for the pre-tokenizer {pre_tokenizer}"))?.0)
}

/// What a pre-tokenizer splits by, in order; `None` if it does anything else.
fn patterns(pre_tokenizer: &Value) -> Option<Vec<String>> {
    let mut patterns = Vec::new();
    for step in steps(pre_tokenizer, "pretokenizers") {
        let pattern = match step["type"].as_str()? {
            "Split" => step["pattern"]["Regex"].as_str()?,
            "Digits" if step["individual_digits"] == true => DIGIT,
            "ByteLevel" if step["add_prefix_space"] == true => return None,
            "ByteLevel" if step["use_regex"] == false => continue,
            "ByteLevel" => GPT2,
            _ => return None,
        };
        // Some files have the line breaks themselves in a pattern.
        patterns.push(pattern.replace('\r', r"\r").replace('\n', r"\n"));
    }
    Some(patterns)
}

/// SentencePiece joins the neighbours that make the best-scored token, so an earlier merge means a higher score.
fn scores(tokens: &[String], merges: &[(String, String)]) -> Vec<f32> {
    let ranks: HashMap<_, _> =
        merges.iter().enumerate().rev().map(|(rank, (left, right))| (format!("{left}{right}"), rank)).collect();
    tokens.iter().map(|token| -(*ranks.get(token).unwrap_or(&merges.len()) as f32)).collect()
}
