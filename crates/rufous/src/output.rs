//! Writing to stdout and stderr. `print!` panics on a closed pipe or a full disk, so it is not used.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

/// Whatever was reading stdout has gone.
#[derive(Debug)]
pub struct OutputClosed;

impl Display for OutputClosed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("stdout was closed")
    }
}

impl std::error::Error for OutputClosed {}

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

/// Where warnings go: to stderr, unless another program is drawing on the terminal.
pub struct Log;

/// Keeps warnings back until it is dropped.
#[must_use]
pub struct HeldLog(());

static HELD: Mutex<Option<Vec<u8>>> = Mutex::new(None);
const MOST_HELD: usize = 1 << 16;

pub fn hold_log() -> HeldLog {
    *held() = Some(Vec::new());
    HeldLog(())
}

fn held() -> MutexGuard<'static, Option<Vec<u8>>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut *held() {
            Some(held) if held.len() < MOST_HELD => held.write(bytes),
            Some(_) => Ok(bytes.len()),
            None => io::stderr().write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for HeldLog {
    fn drop(&mut self) {
        let _ = io::stderr().write_all(&held().take().unwrap_or_default());
    }
}

/// Writes to stderr, dimmed on a terminal.
pub fn aside(text: &str) {
    let _ = write!(io::stderr(), "{}", console::style(text).for_stderr().dim());
}
