use anyhow::Result;
use indicatif::HumanBytes;
use rufous_api::hub::{self, CachedModel};
use serde_json::{Value, json};

use crate::output;

#[derive(clap::Args)]
pub struct List {
    /// Print a JSON array of names, sizes and paths
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn execute(self) -> Result<()> {
        let models = hub::list()?;
        if self.json {
            let record = |CachedModel { name, bytes, path }| json!({ "name": name, "bytes": bytes, "path": path.display().to_string() });
            return output::line(Value::from_iter(models.into_iter().map(record)));
        }
        if models.is_empty() {
            output::note("No models have been downloaded. `rufous pull` fetches the default one.");
        }
        let width = models.iter().map(|model| model.name.len()).max().unwrap_or(0);
        for model in models {
            output::line(format_args!("{:width$}  {:>10}", model.name, HumanBytes(model.bytes).to_string()))?;
        }
        Ok(())
    }
}
