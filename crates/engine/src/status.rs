//! What the engine is doing, for anyone to read without waiting for a step.

use serde::Serialize;

use crate::shared::Shared;
use crate::{Error, Summary};

/// The most requests that may be running or waiting. One more is refused with [`Error::QueueFull`].
pub const MOST_REQUESTS: usize = 128;

/// The state after the latest step. Totals are since the model was opened.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Status {
    /// Requests that are being computed.
    pub running: usize,
    /// Requests that have yet to start, or are parked.
    pub waiting: usize,
    /// KV pages that requests and cached prefixes hold.
    pub pages_in_use: usize,
    /// The most KV pages that there can be.
    pub page_capacity: usize,
    /// The size of one page.
    pub page_bytes: usize,
    /// The pages in use that only cached prefixes hold.
    pub cached_pages: usize,
    /// The size of the prefix cache on disk, all models together, as last seen.
    pub cache_disk_bytes: u64,
    /// Requests that have ended in any way.
    pub requests: u64,
    /// Those of them that failed.
    pub failures: u64,
    /// The prompt tokens of the requests that have ended.
    pub prompt_tokens: u64,
    /// Those of them that came from the prefix cache.
    pub cached_tokens: u64,
    /// The tokens that those requests generated.
    pub generated_tokens: u64,
    /// Tokens that speculation guessed.
    pub guessed_tokens: u64,
    /// Those of them that were right.
    pub accepted_tokens: u64,
    /// Uses of an expert that was in memory.
    pub expert_hits: u64,
    /// Uses of an expert that had to be read.
    pub expert_misses: u64,
    /// Bytes of weights read from disk.
    pub bytes_read: u64,
    /// The bytes that the process holds now.
    pub memory: u64,
    /// The most that it has held.
    pub peak_memory: u64,
}

pub(crate) type SharedStatus = Shared<Status>;

impl SharedStatus {
    /// Counts a new request, if there is room for it.
    pub fn enter(&self) -> Result<(), Error> {
        let mut status = self.lock();
        if status.running + status.waiting >= MOST_REQUESTS {
            return Err(Error::QueueFull);
        }
        status.waiting += 1;
        Ok(())
    }

    pub fn leave(&self, summary: &Summary, failed: bool) {
        let status = &mut *self.lock();
        // Only the sum matters here: the scheduler's next report divides it again.
        *(if status.waiting > 0 { &mut status.waiting } else { &mut status.running }) -= 1;
        status.requests += 1;
        status.failures += u64::from(failed);
        status.prompt_tokens += summary.prompt_tokens as u64;
        status.cached_tokens += summary.cached_tokens as u64;
        status.generated_tokens += summary.generated_tokens as u64;
        status.guessed_tokens += summary.speculation.guessed as u64;
        status.accepted_tokens += summary.speculation.accepted as u64;
    }
}
