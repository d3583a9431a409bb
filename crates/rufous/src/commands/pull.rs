use anyhow::Result;
use rufous_api::hub;
use serde_json::json;

use crate::{output, progress};

#[derive(clap::Args)]
pub struct Pull {
    /// OWNER/REPO[:QUANT] on Hugging Face, or a folder with colibri's container to complete [default: as for --model]
    name: Option<String>,
    /// The same as NAME
    #[arg(short, long, env = "RUFOUS_MODEL", default_value = hub::DEFAULT_MODEL)]
    model: String,
    /// Print the name and path as JSON
    #[arg(long)]
    json: bool,
}

impl Pull {
    pub fn execute(self) -> Result<()> {
        let name = self.name.as_ref().unwrap_or(&self.model).trim();
        let path = progress::download(|report| hub::pull(name, report))?.display().to_string();
        if self.json { output::line(json!({ "name": name, "path": path })) } else { output::line(path) }
    }
}
