//! Finding the network that guesses for a model.

use rufous_checkpoint::Checkpoint;
use rufous_model::Decoder;

use crate::{Draft, Error, Options};

/// `decoder` with the drafter that the options name or the checkpoint offers, if any.
pub(crate) fn with_drafter(
    decoder: &Decoder,
    checkpoint: &Checkpoint,
    options: &Options,
) -> Result<Option<Decoder>, Error> {
    match &options.draft {
        Draft::Off => Ok(None),
        Draft::Model(path) => {
            Ok(Some(decoder.with_drafter(&Checkpoint::open(path).map_err(rufous_model::Error::from)?)?))
        }
        Draft::Auto => Ok(decoder.with_own_drafter(checkpoint, options.context).unwrap_or_else(|error| {
            tracing::warn!("the model's own drafter cannot be used: {error}");
            None
        })),
    }
}
