//! Runs a coding agent against a Rufous server.

mod agents;
mod server;

use std::env;
use std::ffi::OsString;
use std::process::{self, Command, ExitStatus};

use anyhow::{Context, Result};

use crate::{output, signals};
use agents::Agent;
use server::{LOOPBACK, ServerOptions};

#[derive(clap::Args)]
pub struct Launch {
    agent: Agent,
    /// For the agent: everything from the first argument that is not an option below, or after `--`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
    #[command(flatten)]
    server: ServerOptions,
}

impl Launch {
    pub fn execute(self) -> Result<()> {
        let status = self.run()?;
        process::exit(exit_code(status))
    }

    fn run(self) -> Result<ExitStatus> {
        // Before the model is loaded, which can take a while.
        let (name, installation) = self.agent.program();
        let program =
            which::which(name).ok().with_context(|| format!("{name} is not on the PATH; try `{installation}`"))?;
        let (endpoint, own_server) = self.server.find_or_start()?;

        let files = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mut command = Command::new(program);
        self.agent.configure(&mut command, self.arguments, &endpoint, files.path())?;
        bypass_proxies(&mut command);
        let status = supervise(&mut command).with_context(|| format!("cannot run {name}"));
        own_server.map(server::Running::stop).transpose()?;
        status
    }
}

/// Otherwise the prompts of a user behind a proxy would go to it, and find no server there.
fn bypass_proxies(command: &mut Command) {
    for (name, twin) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
        let hosts = env::var(name).or_else(|_| env::var(twin)).unwrap_or_default();
        if hosts != "*" {
            command.env(name, format!("{LOOPBACK},{hosts}").trim_end_matches(','));
        }
    }
}

/// Lends the terminal to the agent until it exits.
fn supervise(command: &mut Command) -> Result<ExitStatus> {
    let _quiet = output::hold_log();
    let mut agent = command.spawn()?;
    // Ctrl-C reaches the agent by itself, and mostly means "stop this answer", which the server must outlive.
    #[cfg(unix)]
    let pid = rustix::process::Pid::from_child(&agent);
    let _relay = signals::on_every_signal(move || {
        #[cfg(unix)]
        if signals::terminated() {
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
        }
    })?;
    Ok(agent.wait()?)
}

/// As a shell would report it.
fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}
