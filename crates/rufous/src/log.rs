use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Where warnings go: to stderr, unless another program is drawing on the terminal.
pub struct Log;

/// Keeps warnings back until it is dropped.
#[must_use]
pub struct HeldLog(());

static HELD: Mutex<Option<Vec<u8>>> = Mutex::new(None);
const MOST_HELD: usize = 1 << 16;

pub fn hold() -> HeldLog {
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
