//! Requesting quantised weights from memory before they are needed.

use std::marker::PhantomData;

use super::PREFETCH_BYTES;
use crate::isa::{Isa, LANES, prefetch};
use crate::unpack::Unpack;

/// Requests weights from memory, a little after each run.
pub(super) trait Prefetch {
    fn next_run(&mut self);
}

/// Keeps just ahead of the blocks being unpacked.
pub(super) struct Ahead<F>(*const u8, PhantomData<F>);

impl<F: Unpack> Ahead<F> {
    #[inline(always)]
    pub fn of<I: Isa>(blocks: &[u8]) -> Self {
        // The fields of a large block are not read in order, so all of it must be there at its start.
        let lead = if F::RUNS > 1 { F::BYTES * LANES } else { PREFETCH_BYTES };
        let lead = if I::ONE_STREAM && F::RUNS == 1 { 4 * lead } else { lead };
        Self(blocks.as_ptr().wrapping_add(lead), PhantomData)
    }
}

impl<F: Unpack> Prefetch for Ahead<F> {
    #[inline(always)]
    fn next_run(&mut self) {
        let run_bytes = F::BYTES * LANES / F::RUNS;
        for line in 0..run_bytes.div_ceil(64) {
            prefetch(self.0.wrapping_add(64 * line));
        }
        self.0 = self.0.wrapping_add(run_bytes);
    }
}

/// Spreads the requests for a range over many runs.
#[derive(Clone, Copy)]
pub(super) struct Spread<const PER_RUN: usize> {
    next: *const u8,
    step: usize,
}

impl<const PER_RUN: usize> Spread<PER_RUN> {
    /// Requests as many bytes as `blocks` has, from where it ends, in the course of `runs` runs.
    pub fn after(blocks: &[u8], runs: usize) -> Self {
        Self { next: blocks.as_ptr_range().end, step: blocks.len().div_ceil(PER_RUN * runs) }
    }
}

impl<const PER_RUN: usize> Prefetch for Spread<PER_RUN> {
    #[inline(always)]
    fn next_run(&mut self) {
        for _ in 0..PER_RUN {
            prefetch(self.next);
            self.next = self.next.wrapping_add(self.step);
        }
    }
}
