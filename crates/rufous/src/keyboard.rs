//! Lines from the user, with editing and history, or from a pipe.

use std::io::{self, IsTerminal};
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, bail};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use crate::signals;

pub struct Keyboard {
    /// Lent to a thread for each line, and gone if a signal comes first.
    editor: Option<DefaultEditor>,
    prompt: &'static str,
    #[cfg(unix)]
    original_modes: Option<rustix::termios::Termios>,
}

impl Keyboard {
    pub fn new() -> Result<Self> {
        // Editing happens on the terminal even when the answers are sent to a file.
        let (behavior, prompt) =
            if io::stdin().is_terminal() { (Behavior::PreferTerm, "> ") } else { (Behavior::Stdio, "") };
        let config = Config::builder().auto_add_history(true).behavior(behavior).build();
        Ok(Self {
            editor: Some(DefaultEditor::with_config(config).context("cannot set up the terminal")?),
            prompt,
            #[cfg(unix)]
            original_modes: rustix::termios::tcgetattr(io::stdin()).ok(),
        })
    }

    /// `None` at the end of the input or on a signal. Reading cannot be woken, so it happens on another thread.
    pub fn next_line(&mut self) -> Result<Option<String>> {
        if signals::terminated() {
            return Ok(None);
        }
        let Some(mut editor) = self.editor.take() else { return Ok(None) };
        let (sender, receiver) = mpsc::channel();
        let (wake, prompt) = (sender.clone(), self.prompt);
        let _interrupt = signals::on_signal(move || _ = wake.send(None))?;
        thread::Builder::new().spawn(move || _ = sender.send(Some((editor.readline(prompt), editor))))?;

        let Ok(Some((line, editor))) = receiver.recv() else { return Ok(None) };
        self.editor = Some(editor);
        match line {
            Ok(line) => Ok(Some(line.trim_start_matches('\u{feff}').into())),
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => bail!("cannot read stdin: {error}"),
        }
    }
}

/// An editor abandoned in mid-line never gets to take the terminal out of raw mode.
#[cfg(unix)]
impl Drop for Keyboard {
    fn drop(&mut self) {
        if let (None, Some(modes)) = (&self.editor, &self.original_modes) {
            let _ = rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, modes);
        }
    }
}
