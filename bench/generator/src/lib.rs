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

const LAYERS: &str = "num_hidden_layers";

impl Model {
    /// Leaves as many layers as `bytes` hold in the container of `output`.
    pub fn shrink_to(&mut self, bytes: u64, output: &Path) -> Result<()> {
        for layers in 1..=self.layers() {
            self.set(LAYERS, layers);
            if self.image(output)?.size > bytes {
                ensure!(layers > 1, "not even one layer fits in {bytes} bytes");
                self.set(LAYERS, layers - 1);
                break;
            }
        }
        Ok(())
    }

    /// Returns the size of the weights' file.
    pub fn generate(&self, output: &Path) -> Result<u64> {
        ensure!(!output.exists(), "{} exists already", output.display());
        let image = self.image(output)?;
        if is_gguf(output) { image.write(output) } else { colibri::write(output, &self.config, &image) }?;
        Ok(image.size)
    }

    fn image(&self, output: &Path) -> Result<Image> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("config.json"), self.config.to_string())?;
        let inventory = Inventory::of(&Checkpoint::from_config(folder.path())?)?;
        if is_gguf(output) {
            return gguf::image(self, &inventory);
        }
        ensure!(self.fits_colibri(), "only glm-5.2 can be a folder; name a file that ends in .gguf");
        Ok(colibri::image(self, &inventory))
    }
}

fn is_gguf(output: &Path) -> bool {
    output.extension().is_some_and(|extension| extension == "gguf")
}
