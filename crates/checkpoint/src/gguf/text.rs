//! Tokenizer, chat template and sampling, from GGUF's `tokenizer.*` and `general.sampling.*` keys.

use super::header::Header;
use crate::settings::Settings;
use crate::text::{stop_tokens, token_id, top_k};
use crate::{Error, GgufVocabulary, SamplingDefaults, SpecialToken, Text, TokenizerSource};

pub(super) fn read(header: Header) -> Result<Text, Error> {
    let Header { settings, vocabulary, .. } = header;
    let tokenizer = settings.section("tokenizer.ggml")?;
    // As in llama.cpp, an id outside the vocabulary means that there is no such token.
    let count = vocabulary.tokens.len();
    let id =
        |key| Ok::<_, Error>(tokenizer.get(key)?.and_then(token_id).filter(|&id| count == 0 || (id as usize) < count));
    let (eos, unknown) = (id("eos_token_id")?, id("unknown_token_id")?);
    let stops = [eos, id("eot_token_id")?, id("eom_token_id")?];
    Ok(Text {
        chat_template: settings.get("tokenizer.chat_template")?,
        bos: id("bos_token_id")?.map(SpecialToken::Id),
        eos: eos.map(SpecialToken::Id),
        add_bos: tokenizer.get("add_bos_token")?,
        stop_tokens: stop_tokens(stops.into_iter().flatten().map(i64::from)),
        tokenizer: read_tokenizer(&tokenizer, GgufVocabulary { unknown, ..vocabulary })?,
    })
}

fn read_tokenizer(tokenizer: &Settings, vocabulary: GgufVocabulary) -> Result<TokenizerSource, Error> {
    let count = vocabulary.tokens.len();
    if count == 0 {
        return Ok(TokenizerSource::Missing);
    }
    for (key, length) in [("token_type", vocabulary.token_types.len()), ("scores", vocabulary.scores.len())] {
        if length != 0 && length != count {
            return Err(tokenizer.invalid(key, format!("{length} values for {count} tokens")));
        }
    }
    Ok(TokenizerSource::Gguf(GgufVocabulary {
        model: tokenizer.require("model")?,
        pre: tokenizer.get("pre")?,
        add_space_prefix: tokenizer.get("add_space_prefix")?,
        nfc: tokenizer.get("normalizer.nfc")?.unwrap_or(false),
        ..vocabulary
    }))
}

pub(super) fn read_sampling(metadata: &Settings) -> Result<SamplingDefaults, Error> {
    let sampling = metadata.section("general.sampling")?;
    Ok(SamplingDefaults {
        temperature: sampling.get("temp")?,
        top_k: sampling.get("top_k")?.map(top_k),
        top_p: sampling.get("top_p")?,
        min_p: sampling.get("min_p")?,
        repetition_penalty: sampling.get("penalty_repeat")?,
    })
}
