//! Tokenizer, chat template and sampling, from the files that transformers saves.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{SPECIAL_TOKENS, TEMPLATE, TEMPLATE_JSON, TIKTOKEN, TOKENIZER, TOKENIZER_CONFIG, TOKENIZERS};
use crate::settings::Settings;
use crate::text::{stop_tokens, token_id, top_k};
use crate::{Error, SamplingDefaults, SpecialToken, Text, TokenizerSource, file};

pub(super) fn read(folder: &Path, model: &Settings, generation: &Settings) -> Result<Text, Error> {
    let tokenizer = Settings::from_optional_json(&folder.join(TOKENIZER_CONFIG))?;
    let special_tokens = Settings::from_optional_json(&folder.join(SPECIAL_TOKENS))?;
    // A multimodal checkpoint has ids at the top of its config, within its text model's, or both.
    let ids = |key: &str| {
        Ok::<_, Error>([model.one_or_many(key)?, model.one_or_many(&format!("text_config.{key}"))?].concat())
    };
    let special = |role: &str| -> Result<_, Error> {
        let key = format!("{role}_token");
        if let Some(text) = token_text(&tokenizer, &key)?.or(token_text(&special_tokens, &key)?) {
            return Ok(Some(SpecialToken::Text(text)));
        }
        Ok(ids(&format!("{key}_id"))?.into_iter().find_map(token_id).map(SpecialToken::Id))
    };
    Ok(Text {
        tokenizer: find_tokenizer(folder, &tokenizer)?,
        chat_template: read_template(folder, &tokenizer)?,
        bos: special("bos")?,
        eos: special("eos")?,
        add_bos: tokenizer.get("add_bos_token")?,
        stop_tokens: stop_tokens([ids("eos_token_id")?, generation.one_or_many("eos_token_id")?].concat()),
    })
}

fn find_tokenizer(folder: &Path, settings: &Settings) -> Result<TokenizerSource, Error> {
    let Some(path) = TOKENIZERS.map(|name| folder.join(name)).into_iter().find(|path| path.exists()) else {
        return Ok(TokenizerSource::Missing);
    };
    // Large tokenizers are kept in Git LFS, so this one may be only a pointer.
    file::open(&path)?;
    if path.ends_with(TOKENIZER) {
        return Ok(TokenizerSource::Json(path));
    }
    // The file does not say how to cut text into words: the class does, and only Kimi's is known.
    match settings.require::<String>("tokenizer_class")?.as_str() {
        "TikTokenTokenizer" => Ok(TokenizerSource::Tiktoken { path, added: settings.require("added_tokens_decoder")? }),
        other => Err(settings.invalid("tokenizer_class", format!("`{other}` is not supported for {TIKTOKEN}"))),
    }
}

/// A special token is written as its text, or as an object with the text under `content`.
fn token_text(settings: &Settings, key: &str) -> Result<Option<String>, Error> {
    match settings.value(key) {
        Some(Value::Object(_)) => settings.section(key)?.get("content"),
        _ => settings.get(key),
    }
}

fn read_template(folder: &Path, tokenizer: &Settings) -> Result<Option<String>, Error> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
        template: String,
    }

    let path = folder.join(TEMPLATE);
    if path.exists() {
        return file::read_text(&path).map(Some);
    }
    match tokenizer.value("chat_template") {
        Some(Value::Array(_)) => {
            let templates: Vec<Named> = tokenizer.require("chat_template")?;
            Ok(templates.into_iter().find(|named| named.name == "default").map(|named| named.template))
        }
        Some(_) => tokenizer.get("chat_template"),
        None => Settings::from_optional_json(&folder.join(TEMPLATE_JSON))?.get("chat_template"),
    }
}

pub(super) fn read_sampling(generation: &Settings) -> Result<SamplingDefaults, Error> {
    let greedy = generation.get("do_sample")? == Some(false);
    Ok(SamplingDefaults {
        temperature: if greedy { Some(0.0) } else { generation.get("temperature")? },
        top_k: generation.get("top_k")?.map(top_k),
        top_p: generation.get("top_p")?,
        min_p: generation.get("min_p")?,
        repetition_penalty: generation.get("repetition_penalty")?,
    })
}
