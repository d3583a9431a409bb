use std::io;
use std::path::PathBuf;

/// Each message is one line, written for the user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{} is a GGUF already; only safetensors can be quantised", .0.display())]
    AlreadyGguf(PathBuf),
    #[error("{} exists already", .0.display())]
    Exists(PathBuf),
    #[error("cannot write {}: {cause}", file.display())]
    Write { file: PathBuf, cause: io::Error },
    #[error("GGUF cannot hold this model's {0}")]
    Setting(String),
    #[error("{0} has a weight that is not a number, or too large to quantise; the model is probably damaged")]
    Weights(String),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Files(#[from] rufous_checkpoint::Error),
    #[error(transparent)]
    Text(#[from] rufous_chat::Error),
    #[error(transparent)]
    Model(#[from] rufous_model::Error),
    #[error(transparent)]
    Read(#[from] rufous_store::Error),
}
