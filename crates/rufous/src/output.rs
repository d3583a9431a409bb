//! Writing to stdout and stderr. `print!` panics on a closed pipe or a full disk, so it is not used.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};

/// Whatever was reading stdout has gone.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct OutputClosed;

/// Writes to stdout at once.
pub fn write(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        result => result.context("cannot write to stdout"),
    }
}

pub fn line(text: impl Display) -> Result<()> {
    write(format_args!("{text}\n"))
}

/// Writes a line to stderr. If that fails there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Writes to stderr, dimmed on a terminal.
pub fn aside(text: &str) {
    let _ = write!(io::stderr(), "{}", console::style(text).for_stderr().dim());
}
