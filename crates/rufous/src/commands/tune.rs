use anyhow::{Result, ensure};
use rufous_api::measure::{self, Contest, Trial};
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
        let tuning = measure::tune(&path, options.clone(), |trial| output::note(describe(trial)))?;
        let contest = measure::choose_device(path, options)?;
        if let Some(contest) = &contest {
            output::note(verdict(contest));
        }
        if self.json {
            let mut report = json!(tuning);
            report["gpu"] = json!(contest);
            return output::line(report);
        }
        output::line(format_args!(
            "Saved for later runs: {} threads, {} rows in a pass, {} KiB of rows in a block, {} reads at once.",
            tuning.threads, tuning.pass_rows, tuning.block_kibibytes, tuning.read_depth
        ))
    }
}

fn verdict(Contest { gpu, agrees, speed, wins }: &Contest) -> String {
    let (winner, doubt) = (if *wins { "GPU" } else { "CPU" }, if *agrees { "" } else { ", with wrong answers" });
    format!("device: the {winner} ({gpu}: {speed:.2}×{doubt})")
}

fn describe(trial: &Trial) -> String {
    let speeds: Vec<_> = trial.speeds.iter().map(|(candidate, speed)| format!("{candidate}: {speed:.2}×")).collect();
    format!("{}: {} ({})", trial.setting, trial.winner, speeds.join(", "))
}
