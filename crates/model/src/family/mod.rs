//! Families: each maps a checkpoint's names and config onto the shared blocks.

mod granite_moe;
mod llama;
mod tensors;

use std::sync::Arc;

use rufous_checkpoint::{Checkpoint, Family};
use rufous_store::Source;
use tensors::Tensors;

use crate::{Decoder, Error};

pub(crate) fn describe(checkpoint: &Checkpoint, files: Vec<Arc<dyn Source>>) -> Result<Decoder, Error> {
    let tensors = Tensors::new(checkpoint, files);
    match checkpoint.config.family {
        Family::Llama => llama::describe(tensors, llama::mlp),
        Family::GraniteMoe => llama::describe(tensors, granite_moe::experts),
    }
}
