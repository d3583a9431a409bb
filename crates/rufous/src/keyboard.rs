//! Lines from the user, with editing and history, or from a pipe.

use std::cell::LazyCell;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use crate::signals;

/// Gives the next line, or `None` at the end.
type Lines = Box<dyn FnMut() -> Result<Option<String>> + Send>;

pub struct Keyboard {
    /// Lent to a thread for each line, and gone if a signal comes first.
    lines: Option<Lines>,
    #[cfg(unix)]
    original_modes: Option<rustix::termios::Termios>,
}

impl Keyboard {
    pub fn new() -> Result<Self> {
        Ok(Self {
            lines: Some(if io::stdin().is_terminal() { typed()? } else { piped() }),
            #[cfg(unix)]
            original_modes: rustix::termios::tcgetattr(io::stdin()).ok(),
        })
    }

    /// `None` at the end of the input or on a signal. Reading cannot be woken, so it happens on another thread.
    pub fn next_line(&mut self) -> Result<Option<String>> {
        if signals::terminated() {
            return Ok(None);
        }
        let Some(mut lines) = self.lines.take() else { return Ok(None) };
        let (sender, receiver) = mpsc::channel();
        let wake = sender.clone();
        let _interrupt = signals::on_signal(move || _ = wake.send(None))?;
        thread::Builder::new().spawn(move || _ = sender.send(Some((lines(), lines))))?;

        let Ok(Some((line, lines))) = receiver.recv() else { return Ok(None) };
        self.lines = Some(lines);
        line.context("cannot read stdin")
    }
}

fn typed() -> Result<Lines> {
    // Editing happens on the terminal even when the answers are sent to a file.
    let config = Config::builder().auto_add_history(true).behavior(Behavior::PreferTerm).build();
    let mut editor = DefaultEditor::with_config(config).context("cannot set up the terminal")?;
    Ok(Box::new(move || match editor.readline("> ") {
        Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
        Err(ReadlineError::Eof) => Ok(None),
        line => Ok(Some(line?)),
    }))
}

fn piped() -> Lines {
    let mut lines = LazyCell::new(|| {
        let mut stdin = BufReader::new(io::stdin());
        // The decoder waits for three bytes, and a program that writes a shorter line waits for its answer.
        let text: Box<dyn Read + Send> = match stdin.fill_buf() {
            Ok([b'\n'] | [_, b'\n']) => Box::new(stdin),
            _ => Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stdin)),
        };
        BufReader::new(text).lines()
    });
    Box::new(move || Ok(lines.next().transpose()?))
}

/// An editor abandoned in mid-line never gets to take the terminal out of raw mode.
#[cfg(unix)]
impl Drop for Keyboard {
    fn drop(&mut self) {
        if let (None, Some(modes)) = (&self.lines, &self.original_modes) {
            let _ = rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, modes);
        }
    }
}
