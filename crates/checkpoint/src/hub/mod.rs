//! Finds a model by name, downloading it from the Hugging Face Hub when needed.
//!
//! Files go into the cache that `huggingface_hub` uses, so each finds what the other has downloaded.

mod cache;
mod client;
mod download;
mod environment;
mod listing;
mod name;
mod quantisation;
#[cfg(test)]
mod tests;
mod transfer;

use std::path::{Path, PathBuf};

use crate::{Checkpoint, Error};
use cache::Repository;
use environment::Environment;
use name::ModelName;

pub const DEFAULT_MODEL: &str = "ibm-granite/granite-3.1-1b-a400m-instruct";

/// Fails if a model cannot run, given a checkpoint that may be no more than a config.
pub type Check = fn(&Checkpoint) -> Result<(), Error>;

/// How far a download has come. `done` and `total` count bytes over all the files that it has to fetch.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    pub file: &'a str,
    pub done: u64,
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CachedModel {
    /// What [`resolve`] takes to find this model.
    pub name: String,
    /// The size of the weight files.
    pub bytes: u64,
    pub path: PathBuf,
}

/// The path to open for `model`, which is a file, a folder or `OWNER/REPO[:QUANT]`.
///
/// The network is used only when the cache does not hold the whole model.
pub fn resolve(check: Check, model: &str, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, Error> {
    if Path::new(model).exists() {
        return Ok(model.into());
    }
    resolve_in(&Environment::read(check)?, model, progress)
}

/// Like [`resolve`], but asks the Hub for the latest revision even when the model is cached.
pub fn pull(check: Check, model: &str, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, Error> {
    if Path::new(model).exists() {
        return Ok(model.into());
    }
    download::latest(&Environment::read(check)?, &ModelName::parse(model)?, progress)
}

/// The complete models in the cache, by name. Safetensors models that fail the `check` are left out.
pub fn list(check: Check) -> Result<Vec<CachedModel>, Error> {
    cache::list(&Environment::read(check)?.cache, check)
}

fn resolve_in(environment: &Environment, model: &str, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, Error> {
    let name = ModelName::parse(model)?;
    if let Some(path) = Repository::new(&environment.cache, name.repository).find(name.quantisation) {
        return Ok(path);
    }
    // `models/granit` has the form of a repository's name, but beside a folder `models` it is a slip of the hand.
    if name.quantisation.is_none() && Path::new(name.owner).is_dir() && model != DEFAULT_MODEL {
        return Err(Error::Missing { path: model.into() });
    }
    download::latest(environment, &name, progress)
}
