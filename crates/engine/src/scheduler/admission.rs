//! Who runs and who waits. The oldest running sequence never gives way, and no request is overtaken for want of pages,
//! so each gets its turn.

use std::time::Instant;

use rufous_kernels::PAGE_TOKENS;

use super::Scheduler;
use crate::Error;
use crate::key::shared_length;
use crate::pool::{Hit, Pool};
use crate::sequence::Sequence;
use crate::snapshots::Snapshots;

const MOST_RUNNING: usize = 64;

impl Scheduler {
    pub(super) fn admit(&mut self) {
        let mut index = 0;
        while self.running.len() < MOST_RUNNING
            && let Some(next) = self.waiting.get_mut(index)
        {
            if follows_another(next, &mut self.running) {
                index += 1;
                continue;
            }
            let hit = self.pool.find(next.reusable(), next.trusts_disk);
            // With a page for each to grow by, it does not push another out at once.
            let margin = if self.running.is_empty() { 0 } else { self.running.len() + 1 };
            if self.pool.needs(&hit, next.tokens.len()) + margin <= self.pool.available() {
                let sequence = self.waiting.remove(index).expect("it was just looked at");
                self.start(sequence, &hit);
            } else if self.running.is_empty() {
                // The plan's context rules this out. It must not wait for ever if the plan is wrong.
                let context = self.pool.available().saturating_sub(self.pool.backend.state_pages()) * PAGE_TOKENS;
                next.end = Some(Err(Error::PromptTooLong { prompt: next.tokens.len(), context }));
                index += 1;
            } else {
                break;
            }
        }
    }

    fn start(&mut self, mut sequence: Sequence, hit: &Hit) {
        let backend = &self.pool.backend;
        sequence.admit(backend.profile().store);
        if backend.state_pages() > 0 && sequence.request.score_from.is_none() {
            let (forks, streams) = ([hit.divergence, sequence.request.preamble], !backend.holds_everything());
            sequence.snapshots =
                Snapshots::plan(hit.tokens, sequence.prompt_len, forks, backend.state_pages(), streams);
        }
        sequence.holding.pages.reserve(sequence.limit.div_ceil(PAGE_TOKENS));
        if let Err(error) = self.pool.resume(hit, &mut sequence.holding) {
            (sequence.end, sequence.holding.computed) = (Some(Err(error)), 0);
        }
        // All its pages are taken now, so that those admitted after it count on what is really left.
        self.pool.grow(&mut sequence.holding, sequence.tokens.len());
        if !sequence.holding.is_loading() && sequence.end.is_none() {
            has_resumed(&mut sequence, &mut self.pool);
        }
        self.running.push(sequence);
    }

    /// Reads prefixes from disk, for about as long as the others' last step took.
    pub(super) fn load_prefixes(&mut self) {
        let deadline = Instant::now() + self.pace.loading_time();
        let is_loading = |sequence: &Sequence| sequence.holding.is_loading() && !sequence.has_ended();
        while let Some(index) = self.running.iter().position(is_loading) {
            let sequence = &mut self.running[index];
            match self.pool.load(&mut sequence.holding) {
                Ok(true) if sequence.holding.is_loading() => {}
                Ok(true) => {
                    has_resumed(sequence, &mut self.pool);
                    self.may_admit = true;
                }
                Ok(false) => {
                    sequence.trusts_disk = false;
                    self.park(index);
                }
                Err(error) => sequence.end = Some(Err(error)),
            }
            if Instant::now() > deadline {
                break;
            }
        }
    }

    /// Gives every running sequence pages for all its tokens. Where they run short, the youngest are parked.
    pub(super) fn assign_pages(&mut self) {
        let mut index = 0;
        while let Some(sequence) = self.running.get_mut(index) {
            if self.pool.grow(&mut sequence.holding, sequence.tokens.len()) {
                index += 1;
            } else {
                self.park(self.running.len() - 1);
            }
        }
    }

    /// Sends a sequence back to wait. It resumes from whatever the prefix cache still has of it.
    pub(super) fn park(&mut self, index: usize) {
        let mut sequence = self.running.remove(index);
        self.put_away(&mut sequence);
        self.waiting.push_front(sequence);
    }
}

fn has_resumed(sequence: &mut Sequence, pool: &mut Pool) {
    sequence.report_cached();
    // A snapshot that came from disk is not in memory yet.
    sequence.share(true, pool);
}

/// Whether a running sequence is on its way through tokens that `sequence` starts with. That one is then asked for a
/// snapshot where they part.
fn follows_another(sequence: &Sequence, running: &mut [Sequence]) -> bool {
    running.iter_mut().filter(|leader| !leader.has_ended()).any(|leader| {
        let (shared, holding) =
            (shared_length(&leader.tokens[..leader.prompt_len], sequence.reusable()), &leader.holding);
        let had = if holding.is_loading() { 0 } else { holding.resumed };
        let follows = shared > holding.computed && shared >= had + PAGE_TOKENS;
        if follows {
            leader.snapshots.request(shared);
        }
        follows
    })
}
