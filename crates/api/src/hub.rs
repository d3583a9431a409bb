//! Finding and downloading models, in the standard Hugging Face cache.
//!
//! Without the `hub` feature there is only [`resolve`], which then takes only paths.

use std::path::PathBuf;

use rufous_checkpoint::Error;
use rufous_checkpoint::hub;
pub use rufous_checkpoint::hub::{CachedModel, DEFAULT_MODEL, Progress};
use rufous_model::check_supported;

/// The path to open for `model`, which is a file, a folder or `OWNER/REPO[:QUANT]`.
///
/// The network is used only when the cache does not hold the whole model.
pub fn resolve(model: &str, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, Error> {
    hub::resolve(check_supported, model, progress)
}

/// Like [`resolve`], but asks the Hub for the latest revision even when the model is cached. For colibri's container,
/// on the Hub or not, it also fetches the indexer and the chat template if they are absent.
#[cfg(feature = "hub")]
pub fn pull(model: &str, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf, Error> {
    hub::pull(check_supported, model, progress)
}

/// The complete models in the cache, by name. Safetensors models that cannot run are left out.
#[cfg(feature = "hub")]
pub fn list() -> Result<Vec<CachedModel>, Error> {
    hub::list(check_supported)
}
