//! Progress on stderr: a bar on a terminal, an occasional line in a log, and nothing for work that is soon over.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rufous_api::hub;

use crate::output;

const BAR_DELAY: Duration = Duration::from_millis(500);
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// Clears itself when dropped.
pub struct Progress {
    bar: ProgressBar,
    on_terminal: bool,
    quiet_until: Instant,
}

impl Progress {
    /// Counts things of the given name, such as "tokens".
    pub fn counting(unit: &str) -> Self {
        Self::new(&format!("{{pos}}/{{len}} {unit}"))
    }

    pub fn bytes() -> Self {
        Self::new("{bytes}/{total_bytes}, {bytes_per_sec}")
    }

    fn new(amounts: &str) -> Self {
        let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {amounts}, {{eta}} left"));
        let bar = ProgressBar::hidden().with_style(style.expect("the template is fixed"));
        let on_terminal = io::stderr().is_terminal();
        Self { bar, on_terminal, quiet_until: Instant::now() + if on_terminal { BAR_DELAY } else { LOG_INTERVAL } }
    }

    pub fn set(&mut self, task: &str, done: u64, total: u64) {
        if Instant::now() < self.quiet_until {
            return;
        }
        if !self.on_terminal {
            self.quiet_until = Instant::now() + LOG_INTERVAL;
            return output::note(format_args!("{task}: {:.0}%", 100.0 * done as f64 / total.max(1) as f64));
        }
        self.bar.set_message(task.to_owned());
        self.bar.set_length(total);
        self.bar.set_position(done);
        if self.bar.is_hidden() {
            self.bar.reset_eta();
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            self.bar.tick();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Runs a hub call, showing its download if it makes one.
pub fn download<T>(fetch: impl FnOnce(&mut dyn FnMut(hub::Progress)) -> T) -> T {
    let mut progress = Progress::bytes();
    fetch(&mut |report| progress.set(&format!("Downloading {}", report.file), report.done, report.total))
}
