//! Checkpoints with a real model's dimensions and random weights. The same arguments always give the same bytes.

mod colibri;
mod gguf;
mod image;
mod models;
mod vocabulary;
mod weights;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use image::Image;
pub use models::Model;
use rufous_checkpoint::Checkpoint;
use rufous_model::Inventory;
use serde_json::Value;

pub struct Specification {
    pub model: Model,
    pub layers: usize,
    /// Settings of `config.json` that differ from the real model's.
    pub changes: Vec<(String, Value)>,
}

impl Specification {
    /// Leaves as many layers as `bytes` hold.
    pub fn shrink_to(&mut self, bytes: u64) -> Result<()> {
        for layers in 1..=self.layers {
            if self.image(layers)?.size > bytes {
                ensure!(layers > 1, "not even one layer fits in {bytes} bytes");
                self.layers = layers - 1;
                break;
            }
        }
        Ok(())
    }

    /// Returns the size of the weights' file.
    pub fn generate(&self, output: &Path) -> Result<u64> {
        ensure!(!output.exists(), "{} exists already", output.display());
        let image = self.image(self.layers)?;
        match self.model {
            Model::Glm => colibri::write(output, &self.config(self.layers), &image)?,
            Model::Qwen | Model::Granite => image.write(output)?,
        }
        Ok(image.size)
    }

    fn config(&self, layers: usize) -> Value {
        let mut config = self.model.config(layers);
        self.changes.iter().for_each(|(key, value)| config[key] = value.clone());
        config
    }

    fn image(&self, layers: usize) -> Result<Image> {
        let (config, folder) = (self.config(layers), tempfile::tempdir()?);
        fs::write(folder.path().join("config.json"), config.to_string())?;
        let inventory = Inventory::of(&Checkpoint::from_config(folder.path())?)?;
        match self.model {
            Model::Glm => Ok(colibri::image(self.model, &inventory)),
            Model::Qwen | Model::Granite => gguf::image(self.model, &inventory, vocabulary::size(&config)?),
        }
    }
}
