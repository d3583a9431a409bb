//! Rebuilds a tokenizer from a GGUF's vocabulary.

use std::collections::HashMap;

use rufous_checkpoint::GgufVocabulary;
use serde_json::{Value, json};
use tokenizers::Result;
use tokenizers::models::bpe::{BpeConfig, Merges, Vocab};
use tokenizers::vocab::AddedToken;

use super::patterns::Splitting;
use super::recipe::{Recipe, split_merge};
use super::{SPACE_MARK, Tokenizer};

// Values of `tokenizer.ggml.token_type`.
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

pub fn load(vocabulary: &GgufVocabulary) -> Result<Tokenizer> {
    let mut recipe = sort_tokens(vocabulary);
    // What to do when the file does not say whether texts open with a BOS token.
    let adds_bos = match vocabulary.model.as_str() {
        "gpt2" => {
            let splitting = Splitting::named(vocabulary.pre.as_deref())?;
            recipe.bpe.merges = vocabulary.merges.iter().map(|merge| split_merge(merge)).collect::<Result<_>>()?;
            recipe.bpe.ignore_merges = splitting.whole_words;
            recipe.pre_tokenizer = splitting.pre_tokenizer();
            splitting.adds_bos
        }
        "llama" => {
            sentence_piece(vocabulary, &mut recipe)?;
            true
        }
        other => return Err(format!("the tokenizer model `{other}` is not supported").into()),
    };
    Ok(Tokenizer { adds_bos, ..recipe.build()? })
}

/// Separates the tokens that are matched whole from those that merges build.
fn sort_tokens(vocabulary: &GgufVocabulary) -> Recipe {
    let mut bpe = BpeConfig::default();
    bpe.vocab.reserve(vocabulary.tokens.len());
    let mut added = HashMap::new();
    for (index, token) in vocabulary.tokens.iter().enumerate().filter(|(_, token)| !token.is_empty()) {
        let id = index as u32;
        match vocabulary.token_types.get(index).copied() {
            Some(kind @ (UNKNOWN | CONTROL | USER_DEFINED)) => {
                added.insert(id, AddedToken::from(token, kind != USER_DEFINED).normalized(false));
            }
            Some(UNUSED) => {}
            _ => _ = bpe.vocab.insert(token.clone(), id),
        }
    }
    Recipe { bpe, added, normalizer: Value::Null, pre_tokenizer: Value::Null, post_processor: Value::Null }
}

fn sentence_piece(vocabulary: &GgufVocabulary, recipe: &mut Recipe) -> Result<()> {
    if vocabulary.scores.len() != vocabulary.tokens.len() {
        return Err(format!("it has {} tokens but {} scores", vocabulary.tokens.len(), vocabulary.scores.len()).into());
    }
    let bpe = &mut recipe.bpe;
    bpe.merges = merges_by_score(&bpe.vocab, &vocabulary.scores);
    bpe.byte_fallback = true;
    if let Some((id, token)) = vocabulary.unknown.and_then(|id| Some((id, vocabulary.tokens.get(id as usize)?))) {
        bpe.vocab.insert(token.clone(), id);
        bpe.unk_token = Some(token.clone());
    }

    let mut steps = vec![json!({ "type": "Replace", "pattern": { "String": " " }, "content": SPACE_MARK })];
    if vocabulary.add_space_prefix.unwrap_or(true) {
        steps.push(json!({ "type": "Prepend", "prepend": SPACE_MARK }));
    }
    recipe.normalizer = json!({ "type": "Sequence", "normalizers": steps });
    Ok(())
}

/// SentencePiece stores no merges: it joins whichever neighbours make the token with the best score.
fn merges_by_score(vocab: &Vocab, scores: &[f32]) -> Merges {
    let mut tokens: Vec<(&String, usize)> = vocab.iter().map(|(token, id)| (token, *id as usize)).collect();
    tokens.sort_unstable_by(|(_, a), (_, b)| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b)));
    tokens
        .into_iter()
        .flat_map(|(token, _)| token.char_indices().skip(1).map(|(cut, _)| token.split_at(cut)))
        .filter(|(left, right)| vocab.contains_key(*left) && vocab.contains_key(*right))
        .map(|(left, right)| (left.into(), right.into()))
        .collect()
}
