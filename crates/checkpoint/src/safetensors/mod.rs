//! A Hugging Face folder: safetensors weights, with settings and tokenizer in JSON files beside them.

mod config;
mod header;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::settings::Settings;
use crate::tensor::Index;
use crate::{Checkpoint, Container, Error, file};

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const INDEX: &str = "model.safetensors.index.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const SPECIAL_TOKENS: &str = "special_tokens_map.json";
const GENERATION_CONFIG: &str = "generation_config.json";
const TEMPLATE: &str = "chat_template.jinja";
const TEMPLATE_JSON: &str = "chat_template.json";

/// The other files that are read when present.
#[cfg(feature = "hub")]
pub(crate) const OPTIONAL_FILES: [&str; 5] =
    [TOKENIZER_CONFIG, SPECIAL_TOKENS, GENERATION_CONFIG, TEMPLATE, TEMPLATE_JSON];

/// `found` is used when the folder has neither of the standard names for its weights.
pub(crate) fn open(folder: &Path, found: &[PathBuf]) -> Result<Checkpoint, Error> {
    if !folder.join(CONFIG).exists() {
        return Err(Error::invalid(folder, format!("{CONFIG} is missing, and safetensors cannot be used without it")));
    }
    let model = Settings::from_json(&folder.join(CONFIG))?;
    let config = config::read(&model)?;
    let generation = Settings::from_optional_json(&folder.join(GENERATION_CONFIG))?;

    let mut index = Index::default();
    for path in weight_files(folder, found)? {
        let (size, entries) = header::read(&path)?;
        index.add_file(&path, size, entries)?;
    }
    let (files, tensors) = index.finish(folder)?;

    Ok(Checkpoint {
        path: folder.to_owned(),
        files,
        container: Container::Safetensors,
        config,
        tensors,
        text: text::read(folder, &model, &generation)?,
        sampling: text::read_sampling(&generation)?,
    })
}

/// Whether the folder's config is one that can run; the weights need not be there.
#[cfg(feature = "hub")]
pub(crate) fn check_config(folder: &Path) -> Result<(), Error> {
    config::read(&Settings::from_json(&folder.join(CONFIG))?).map(drop)
}

/// In transformers' order of preference.
fn weight_files(folder: &Path, found: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    if folder.join(WEIGHTS).exists() {
        return Ok(vec![folder.join(WEIGHTS)]);
    }
    if folder.join(INDEX).exists() {
        let shards: Vec<_> = shard_names(&folder.join(INDEX))?.iter().map(|name| folder.join(name)).collect();
        file::require_shards(&shards)?;
        return Ok(shards);
    }
    match found {
        [only] if !file::name(only).contains("-of-") => Ok(vec![only.clone()]),
        _ => Err(Error::invalid(folder, format!("{INDEX} is missing, so it is unknown which files hold the model"))),
    }
}

/// The files that an index names, sorted.
pub(crate) fn shard_names(index: &Path) -> Result<Vec<String>, Error> {
    let index = Settings::from_json(index)?;
    let names: BTreeSet<_> = index.require::<BTreeMap<String, String>>("weight_map")?.into_values().collect();
    match names.iter().find(|name| !file::is_contained(name)) {
        Some(name) => Err(index.invalid("weight_map", format!("{name:?} is outside the model's folder"))),
        None if names.is_empty() => Err(index.invalid("weight_map", "it names no files")),
        None => Ok(names.into_iter().collect()),
    }
}
