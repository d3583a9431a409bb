//! Ctrl-C and SIGTERM.
//!
//! A command stops by returning, so that the model is dropped and saves its hot set. It says how to bring that about
//! with [`on_signal`]. Before that, and on a second signal, the process simply exits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, process, thread};

use anyhow::{Context, Result};

use crate::output;

enum Action {
    Once(Box<dyn FnOnce() + Send>),
    Always(Box<dyn Fn() + Send>),
}

static ACTION: Mutex<Option<Action>> = Mutex::new(None);
static TERMINATED: AtomicBool = AtomicBool::new(false);
static LISTENING: OnceLock<()> = OnceLock::new();

/// The next signal runs the action for as long as this is held.
#[must_use]
pub struct Armed(());

pub fn on_signal(stop: impl FnOnce() + Send + 'static) -> Result<Armed> {
    arm(Action::Once(Box::new(stop)))
}

/// For a command that no signal ends directly.
pub fn on_every_signal(handle: impl Fn() + Send + 'static) -> Result<Armed> {
    arm(Action::Always(Box::new(handle)))
}

fn arm(next: Action) -> Result<Armed> {
    *action() = Some(next);
    if LISTENING.set(()).is_ok() {
        listen().context("cannot listen for Ctrl-C")?;
    }
    Ok(Armed(()))
}

impl Armed {
    pub fn fired(&self) -> bool {
        action().is_none()
    }
}

impl Drop for Armed {
    fn drop(&mut self) {
        *action() = None;
    }
}

/// Whether a SIGTERM has come. Unlike Ctrl-C, it ends a conversation as well as an answer.
pub fn terminated() -> bool {
    TERMINATED.load(Ordering::SeqCst)
}

fn action() -> MutexGuard<'static, Option<Action>> {
    ACTION.lock().unwrap_or_else(PoisonError::into_inner)
}

fn act() {
    let mut action = action();
    match action.take() {
        Some(Action::Once(stop)) => {
            drop(action);
            stop();
        }
        Some(Action::Always(handle)) => {
            handle();
            *action = Some(Action::Always(handle));
        }
        None => {
            output::note("error: interrupted");
            process::exit(1);
        }
    }
}

fn listen() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);

    let dispatch = async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => TERMINATED.store(true, Ordering::SeqCst),
            }
            act();
        }
    };
    thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(dispatch)).map(drop)
}
