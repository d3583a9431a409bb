//! The `tokenizer.*` and `general.sampling.*` keys.

use super::{Metadata, Value};
use crate::{SamplingDefaults, SpecialToken, Text, TokenizerSource};

/// Of a tokenizer and its special tokens, only those in GGUF's own form are written: a vocabulary, and ids.
pub fn text_metadata(text: Text, sampling: &SamplingDefaults) -> Metadata {
    let id = |token| if let Some(SpecialToken::Id(id)) = token { Some(id) } else { None };
    let (bos, eos) = (id(text.bos), id(text.eos));
    // GGUF has room for two more tokens that end an answer.
    let mut other_stops = text.stop_tokens.into_iter().filter(|&stop| Some(stop) != eos).map(Value::from);
    let mut settings = vec![
        ("general.sampling.temp", sampling.temperature.map(Value::from)),
        ("general.sampling.top_k", sampling.top_k.and_then(|count| i32::try_from(count).ok()).map(Value::from)),
        ("general.sampling.top_p", sampling.top_p.map(Value::from)),
        ("general.sampling.min_p", sampling.min_p.map(Value::from)),
        ("general.sampling.penalty_repeat", sampling.repetition_penalty.map(Value::from)),
        ("tokenizer.chat_template", text.chat_template.map(Value::from)),
        ("tokenizer.ggml.bos_token_id", bos.map(Value::from)),
        ("tokenizer.ggml.eos_token_id", eos.map(Value::from)),
        ("tokenizer.ggml.eot_token_id", other_stops.next()),
        ("tokenizer.ggml.eom_token_id", other_stops.next()),
        ("tokenizer.ggml.add_bos_token", text.add_bos.map(Value::from)),
    ];
    if let TokenizerSource::Gguf(vocabulary) = text.tokenizer {
        settings.extend([
            ("tokenizer.ggml.model", Some(vocabulary.model.into())),
            ("tokenizer.ggml.pre", vocabulary.pre.map(Value::from)),
            ("tokenizer.ggml.unknown_token_id", vocabulary.unknown.map(Value::from)),
            ("tokenizer.ggml.add_space_prefix", vocabulary.add_space_prefix.map(Value::from)),
            ("tokenizer.ggml.normalizer.nfc", vocabulary.nfc.then_some(true.into())),
            ("tokenizer.ggml.tokens", list(vocabulary.tokens)),
            ("tokenizer.ggml.token_type", list(vocabulary.token_types)),
            ("tokenizer.ggml.scores", list(vocabulary.scores)),
            ("tokenizer.ggml.merges", list(vocabulary.merges)),
        ]);
    }
    settings.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

fn list<T>(items: Vec<T>) -> Option<Value>
where
    Value: From<Vec<T>>,
{
    (!items.is_empty()).then(|| items.into())
}
