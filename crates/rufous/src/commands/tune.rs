use anyhow::{Result, ensure};
use rufous_api::measure::{self, Trial};
use serde_json::json;

use crate::options::ModelOptions;
use crate::output;

#[derive(clap::Args)]
pub struct Tune {
    /// Print the winning settings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
}

impl Tune {
    pub fn execute(self) -> Result<()> {
        let (path, options) = self.model.resolve()?;
        ensure!(options.home.is_some(), "there is no cache folder to save the settings in; set RUFOUS_HOME");
        let tuning = measure::tune(path, options, |trial| output::note(describe(trial)))?;
        if self.json {
            return output::line(json!(tuning));
        }
        output::line(format_args!(
            "Saved for later runs: {} threads, {} rows in a pass, {} KiB of rows in a block, {} reads at once.",
            tuning.threads, tuning.pass_rows, tuning.block_kibibytes, tuning.read_depth
        ))
    }
}

fn describe(trial: &Trial) -> String {
    let speeds: Vec<_> = trial.speeds.iter().map(|(candidate, speed)| format!("{candidate}: {speed:.2}×")).collect();
    format!("{}: {} ({})", trial.setting, trial.winner, speeds.join(", "))
}
