//! The parts of a tokenizer, as either kind of file describes them, and their assembly.
//!
//! The `tokenizers` crate can load a whole file, but holds it as two JSON trees on the way. Handing it the
//! vocabulary directly keeps the peak low, and that peak counts against the memory budget.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokenizers::Result;
use tokenizers::models::bpe::{BPE, BpeConfig};
use tokenizers::normalizers::{NFC, NFKC, Prepend, Replace};
use tokenizers::pipeline::{Model, Normalizer, NormalizerChain, PieceNormalizer, PostProcessor};
use tokenizers::vocab::{AddedToken, AddedVocabulary};

use super::Tokenizer;
use super::escape::{Escaper, MARKER};

/// The steps around byte-pair encoding are in `tokenizer.json`'s format.
pub struct Recipe {
    pub bpe: BpeConfig,
    pub added: HashMap<u32, AddedToken>,
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub post_processor: Value,
}

impl Recipe {
    pub fn build(self) -> Result<Tokenizer> {
        let Self { mut bpe, mut added, normalizer, pre_tokenizer, post_processor } = self;

        let mut normalizers = vec![Normalizer::Replace(Replace::new(MARKER, "")?)];
        read_normalizers(&normalizer, &mut normalizers)?;
        let steps = read_steps(pre_tokenizer, post_processor)?;
        let piece_normalizer = match steps.get_piece_normalizer() {
            None => None,
            Some(PieceNormalizer::Metaspace(step)) => Some(PieceNormalizer::Metaspace(step.clone())),
            Some(PieceNormalizer::PrefixSpace(step)) => Some(PieceNormalizer::PrefixSpace(step.clone())),
            Some(other) => return Err(format!("{other:?} is not supported").into()),
        };
        let bos = steps.get_post_processor().single().prefix.first().map(|(token, _)| token.id());
        let byte_level = matches!(steps.get_model(), Model::BPE(model) if model.is_byte_level());

        for token in added.values_mut().filter(|token| is_control(token)) {
            // Matched before the normaliser removes the escape marker, and out of reach of any merge.
            token.normalized = false;
            if bpe.unk_token.as_ref() != Some(&token.content) {
                bpe.vocab.remove(&token.content);
            }
        }
        let escaper = Escaper::new(added.values().filter(|token| is_control(token)).map(|token| &*token.content))?;
        let ids: HashMap<&str, u32> = added.iter().map(|(id, token)| (&*token.content, *id)).collect();
        let mut matcher = AddedVocabulary::new();
        let chain = NormalizerChain(&normalizers);
        matcher.add_tokens(added.values().cloned(), 0, |spelling| ids.get(spelling).copied(), Some(&chain))?;

        let known = |token: &String| bpe.vocab.contains_key(token);
        bpe.merges.retain(|(left, right)| known(left) && known(right) && known(&format!("{left}{right}")));
        bpe.byte_level = byte_level;
        // A word cache would be allocated later, outside the budget, to save microseconds.
        bpe.cache_capacity = 0;
        let pipeline = tokenizers::Tokenizer::from_parts(
            matcher,
            normalizers,
            piece_normalizer,
            steps.get_pre_tokenizer().clone(),
            Model::BPE(BPE::from_config(bpe)?),
            PostProcessor::default(),
            None,
            Default::default(),
            None,
            None,
        );
        let adds_bos = bos.is_some();
        Ok(Tokenizer { pipeline, added, escaper, byte_level, bos, eos: None, adds_bos, stop_tokens: Vec::new() })
    }
}

/// Tags such as `</think>` steer a model although they are not flagged as special. Runs of spaces do not.
fn is_control(token: &AddedToken) -> bool {
    let is_tag = token.content.starts_with(['<', '[']) && token.content.ends_with(['>', ']']);
    !token.content.is_empty() && (token.special || is_tag)
}

/// Has the library interpret these two steps, by loading them around a vocabulary of one token.
fn read_steps(pre_tokenizer: Value, post_processor: Value) -> Result<tokenizers::Tokenizer> {
    let model = json!({ "type": "BPE", "vocab": { "a": 0 }, "merges": [] });
    let file = json!({ "pre_tokenizer": pre_tokenizer, "post_processor": post_processor, "model": model });
    tokenizers::from_str(&file.to_string())
}

fn read_normalizers(config: &Value, normalizers: &mut Vec<Normalizer>) -> Result<()> {
    if config.is_null() {
        return Ok(());
    }
    let unsupported = || format!("the normalizer {config} is not supported");
    let string = |pointer| config.pointer(pointer).and_then(Value::as_str).ok_or_else(unsupported);
    match string("/type")? {
        "Sequence" => {
            for member in config["normalizers"].as_array().ok_or_else(unsupported)? {
                read_normalizers(member, normalizers)?;
            }
        }
        "NFC" => normalizers.push(Normalizer::NFC(NFC)),
        "NFKC" => normalizers.push(Normalizer::NFKC(NFKC)),
        "Prepend" => normalizers.push(Normalizer::Prepend(Prepend::new(string("/prepend")?.into()))),
        "Replace" => {
            normalizers.push(Normalizer::Replace(Replace::new(string("/pattern/String")?, string("/content")?)?));
        }
        _ => return Err(unsupported().into()),
    }
    Ok(())
}

/// Splits a merge written as `left right`.
pub fn split_merge(merge: &str) -> Result<(String, String)> {
    let (left, right) = merge.split_once(' ').ok_or_else(|| format!("the merge {merge:?} is not a pair of tokens"))?;
    Ok((left.into(), right.into()))
}
