//! The `rufous` command. Results go to stdout; progress, statistics and errors go to stderr.

// `launch` alone needs some of the shared helpers.
#![cfg_attr(not(feature = "server"), allow(dead_code))]

mod answer;
mod commands;
mod examples;
mod figures;
mod input;
mod keyboard;
mod log;
mod options;
mod output;
mod progress;
mod signals;
mod statistics;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;
use options::WrongUsage;
use output::OutputClosed;

/// Run Mixture-of-Experts language models, including those larger than your memory.
#[derive(Parser)]
#[command(version, args_override_self = true, after_help = examples::RUFOUS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let level = std::env::var("RUFOUS_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt()
        .with_max_level(level.unwrap_or(tracing::Level::INFO))
        .with_writer(|| log::Log)
        .without_time()
        .with_target(false)
        .with_level(false)
        .log_internal_errors(false)
        .init();

    match cli.command.execute() {
        Ok(()) => ExitCode::SUCCESS,
        // As in `rufous run | head`: the reader has all it wants.
        Err(error) if error.is::<OutputClosed>() => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            if error.is::<WrongUsage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}
