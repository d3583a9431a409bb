//! Finding the network that guesses for a model.

use std::path::PathBuf;

use rufous_checkpoint::Checkpoint;
use rufous_model::Decoder;

use crate::{Draft, Error, Options};

/// `decoder` with the drafter that the options name or the checkpoint offers, if any, and the files that this adds.
pub(crate) fn with_drafter(
    decoder: &Decoder,
    checkpoint: &Checkpoint,
    options: &Options,
) -> Result<(Option<Decoder>, Vec<PathBuf>), Error> {
    match &options.draft {
        Draft::Off => Ok((None, Vec::new())),
        Draft::Model(path) => {
            let drafter = Checkpoint::open(path).map_err(rufous_model::Error::from)?;
            Ok((Some(decoder.with_drafter(&drafter)?), drafter.files))
        }
        Draft::Auto => {
            let warn = |error: &_| tracing::warn!("the model's own drafter cannot be used: {error}");
            Ok((decoder.with_own_drafter(checkpoint, options.context).inspect_err(warn).unwrap_or(None), Vec::new()))
        }
    }
}
