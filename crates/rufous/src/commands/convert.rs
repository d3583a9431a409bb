use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rufous_api::convert::{self, Conversion, Recipe};
use rufous_api::{Error, hub};
use serde_json::json;

use crate::options::one_of;
use crate::progress::{self, Progress};
use crate::{output, signals};

pub const RECIPES: &[(&str, Recipe)] =
    &[("Q4_K_M", Recipe::Q4_K_M), ("Q5_K_M", Recipe::Q5_K_M), ("Q6_K", Recipe::Q6_K), ("Q8_0", Recipe::Q8_0)];

#[derive(clap::Args)]
pub struct Convert {
    /// A folder of safetensors, or OWNER/REPO on Hugging Face
    #[arg(short, long, env = "RUFOUS_MODEL", default_value = hub::DEFAULT_MODEL,
          value_parser = crate::options::trimmed)]
    model: String,
    /// The mix of formats, as llama.cpp names it
    #[arg(short, long, value_name = "TYPE", default_value = "Q4_K_M", ignore_case = true, value_parser = one_of(RECIPES))]
    quant: Recipe,
    /// The file to write [default: NAME-TYPE.gguf in the current folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Threads that quantise [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Print the file's path and size as JSON
    #[arg(long)]
    json: bool,
}

impl Convert {
    pub fn execute(self) -> Result<()> {
        let (name, recipe) = (short_name(&self.model), self.quant);
        let file = self.output.unwrap_or_else(|| format!("{name}-{recipe:?}.gguf").into());
        let conversion = Conversion { recipe, output: file, name, overwrite: self.force, threads: self.threads };
        let source = progress::download(|report| hub::resolve(&self.model, report))?;

        let (interruption, mut progress) = (signals::on_signal(|| {})?, Progress::bytes());
        let result = convert::convert(source, &conversion, |done, total| {
            progress.set("Converting", done, total);
            if interruption.fired() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        drop(progress);
        let bytes = match result {
            Err(Error::Convert(exists @ convert::Error::Exists(_))) => bail!("{exists}; --force replaces it"),
            result => result?,
        };
        let path = conversion.output.display().to_string();
        if self.json { output::line(json!({ "path": path, "bytes": bytes })) } else { output::line(path) }
    }
}

/// The name of the model's folder or repository.
fn short_name(model: &str) -> String {
    let mut path = Path::new(model).canonicalize().unwrap_or_else(|_| model.into());
    if path.is_file() {
        path.pop();
    }
    path.file_name().map_or("model".into(), |name| name.to_string_lossy().into_owned())
}
