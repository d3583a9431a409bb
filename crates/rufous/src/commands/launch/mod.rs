//! Runs a coding agent against a Rufous server.

mod agents;
mod server;

use std::ffi::OsString;
use std::process::{self, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{env, io};

use anyhow::{Context, Result};
#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};

use crate::{log, signals};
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

        // Ctrl-C reaches the agent by itself, and must not stop the server, nor keep it from saving its cache.
        let running = Arc::new(AtomicU32::new(0));
        let agent = running.clone();
        let _relay = signals::on_every_signal(move || pass_on_termination(&agent))?;
        let status = supervise(&mut command, &running).with_context(|| format!("cannot run {name}"));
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

/// Lends the terminal to the agent until it exits. Meanwhile, `running` has its process id, and otherwise 0.
fn supervise(command: &mut Command, running: &AtomicU32) -> io::Result<ExitStatus> {
    let _quiet = log::hold();
    let mut agent = command.spawn()?;
    running.store(agent.id(), SeqCst);
    pass_on_termination(running);
    let status = agent.wait();
    running.store(0, SeqCst);
    status
}

/// On Windows, the console has told the agent already.
#[cfg_attr(not(unix), expect(unused_variables))]
fn pass_on_termination(running: &AtomicU32) {
    #[cfg(unix)]
    if let Some(agent) = Pid::from_raw(running.load(SeqCst).cast_signed()).filter(|_| signals::terminated()) {
        let _ = kill_process(agent, Signal::TERM);
    }
}

/// As a shell would report it.
fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}
