//! What a checkpoint says of its architecture. Only the model's family knows what the settings mean.

use crate::{Error, Settings};

#[derive(Clone, Debug)]
pub struct Config {
    /// GGUF's `general.architecture`, or transformers' `model_type`.
    pub architecture: String,
    /// The text model's own settings, under the container's names.
    pub settings: Settings,
}

impl Config {
    /// Keeps the keys that begin with the architecture's name, without it.
    pub fn from_gguf(metadata: &Settings) -> Result<Self, Error> {
        let architecture: String = metadata.require("general.architecture")?;
        let mut settings = metadata.section(&architecture)?;
        // A drafter's setting, which GGUF files with the tokenizer.
        if let Some(mask) = metadata.value("tokenizer.ggml.mask_token_id") {
            settings.set("mask_token_id", mask.clone());
        }
        Ok(Self { settings, architecture })
    }

    /// Whether this is DFlash, which borrows the tokenizer, the embedding and the head of the model that it drafts for.
    pub fn is_block_drafter(&self) -> bool {
        self.architecture == "dflash" || self.settings.value("dflash_config").is_some()
    }

    /// A multimodal model has the text model's settings in `text_config`, and those that its parts share outside.
    pub(crate) fn from_json(config: &Settings) -> Result<Self, Error> {
        let text = Settings::new(config.path(), config.get("text_config")?.unwrap_or_default());
        Ok(Self { architecture: config.require("model_type")?, settings: text.or(config) })
    }
}
