//! Continuous batching: each step takes a row from every sequence that is answering, and fills up with prompts.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use rufous_kernels::PAGE_TOKENS;
use rufous_model::{Backend, Batch, Decoder, Demand};

use crate::pages::Pages;
use crate::sampler::Sampler;
use crate::sequence::Sequence;
use crate::status::SharedStatus;
use crate::{Error, Finish};

const MOST_RUNNING: usize = 64;

/// The most prompt rows in a step that others are waiting on for their next token, when all weights are in memory.
const SHARED_STEP_ROWS: usize = 128;

/// Finished sequences kept for their prefixes, when all weights fit. Otherwise each displaces experts, so one is kept.
const REMEMBERED: usize = 8;

pub(crate) struct Scheduler {
    decoder: Arc<Decoder>,
    pub backend: Box<dyn Backend>,
    pub status: SharedStatus,
    sampler: Sampler,
    pages: Pages,
    batch: Batch,
    waiting: VecDeque<Sequence>,
    /// Oldest first.
    running: Vec<Sequence>,
}

impl Scheduler {
    pub fn new(decoder: Arc<Decoder>, backend: Box<dyn Backend>) -> Self {
        let pages = Pages::new(backend.page_capacity(), if backend.holds_everything() { REMEMBERED } else { 1 });
        let mut batch = Batch::default();
        batch.page_table.reserve(pages.capacity().min(1 << 16));
        let sampler = Sampler::new(decoder.vocabulary());
        Self {
            decoder,
            backend,
            status: SharedStatus::default(),
            sampler,
            pages,
            batch,
            waiting: VecDeque::new(),
            running: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn enqueue(&mut self, sequence: Sequence) {
        self.waiting.push_back(sequence);
    }

    /// Runs one batch. If it fails, so do the requests in it, and the others carry on.
    pub fn step(&mut self) {
        if let Err(error) = self.admit().and_then(|()| self.run_batch()) {
            for sequence in self.running.iter_mut().filter(|sequence| sequence.rows > 0 || sequence.computed == 0) {
                sequence.end = Some(Err(error.clone()));
            }
        }
        self.publish();
        self.retire();
    }

    fn publish(&self) {
        let (store, mut status) = (self.backend.profile().store, self.status.lock());
        status.waiting = (status.waiting + status.running).saturating_sub(self.running.len());
        status.running = self.running.len();
        (status.pages_in_use, status.page_capacity) = (self.pages.extent(), self.pages.capacity());
        (status.expert_hits, status.expert_misses, status.bytes_read) = (store.hits, store.misses, store.bytes_read);
    }

    fn admit(&mut self) -> Result<(), Error> {
        // One that is admitted must not push out another at once.
        let pages_to_go_on = |sequence: &Sequence| (sequence.tokens.len() + 1).div_ceil(PAGE_TOKENS);
        while self.running.len() < MOST_RUNNING
            && let Some(next) = self.waiting.front()
            && (self.running.is_empty()
                || self.running.iter().chain([next]).map(pages_to_go_on).sum::<usize>() <= self.pages.capacity())
        {
            let mut sequence = self.waiting.pop_front().expect("there is a front");
            let mut pages = std::mem::take(&mut sequence.pages);
            let reuse = self.pages.reuse(sequence.reusable(), &mut pages);
            sequence.pages = pages;
            let copied = reuse.copy.map_or(Ok(()), |(from, to)| {
                self.backend.reserve(Demand { rows: 1, pages: self.pages.extent() })?;
                self.backend.copy_page(from, to)
            });
            sequence.admit(if copied.is_ok() { reuse.tokens } else { 0 }, self.backend.profile().store);
            self.running.push(sequence);
            copied?;
        }
        Ok(())
    }

    /// Gives every running sequence pages for all its tokens. Where they run short, the youngest go back to wait, and
    /// compute again what they lose.
    fn assign_pages(&mut self) {
        let mut index = 0;
        while let Some(sequence) = self.running.get_mut(index) {
            if self.pages.grow(&mut sequence.pages, sequence.tokens.len()) {
                index += 1;
            } else if let Some(mut youngest) = self.running.pop() {
                self.pages.release(&mut youngest.pages, 0);
                youngest.computed = 0;
                self.waiting.push_front(youngest);
            }
        }
    }

    fn fill_batch(&mut self) {
        let answering = self.running.iter().filter(|sequence| sequence.pending() == 1).count();
        let mut room =
            if answering == 1 && self.running.len() == 1 { 1 } else { self.backend.row_capacity(self.pages.extent()) };
        if answering > 0 && self.backend.holds_everything() {
            room = room.min(answering + SHARED_STEP_ROWS);
        }
        for prompts in [false, true] {
            for sequence in self.running.iter_mut().filter(|sequence| (sequence.pending() > 1) == prompts) {
                // Even batches, so that a prompt does not end in one too short to be efficient.
                let batches = sequence.pending().div_ceil(room.max(1));
                sequence.schedule(sequence.pending().div_ceil(batches).min(room));
                room -= sequence.rows;
            }
        }
        self.batch.clear();
        for sequence in self.running.iter().filter(|sequence| sequence.rows > 0) {
            let tokens = &sequence.tokens[sequence.computed..][..sequence.rows];
            self.batch.push(tokens, sequence.computed, &[], &sequence.pages, sequence.outputs);
        }
    }

    fn run_batch(&mut self) -> Result<(), Error> {
        self.assign_pages();
        self.fill_batch();
        self.backend.reserve(Demand { rows: self.batch.rows(), pages: self.pages.extent() })?;
        let between_layers = |share| {
            self.running.iter().for_each(|sequence| sequence.report_prefill(share));
            let wanted = self.running.iter().any(|sequence| sequence.rows > 0 && !sequence.is_cancelled());
            if wanted { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        if self.decoder.forward(&mut *self.backend, &self.batch, between_layers)?.is_break() {
            return Ok(());
        }
        for sequence in &mut self.running {
            sequence.report_prefill(1.0);
            sequence.computed += sequence.rows;
        }
        let mut owner = 0;
        Ok(self.decoder.read_logits(&mut *self.backend, self.batch.outputs.len(), |_, logits| {
            owner += self.running[owner..].iter().take_while(|sequence| sequence.outputs == 0).count();
            self.running[owner].outputs -= 1;
            self.running[owner].take_logits(logits, &mut self.sampler);
        })?)
    }

    fn retire(&mut self) {
        let ended = |sequence: &mut Sequence| sequence.end.is_some() || sequence.is_cancelled();
        for mut sequence in self.running.extract_if(.., ended) {
            let end = sequence.end.take().unwrap_or(Ok(Finish::Cancelled));
            let trusted = if end.is_ok() { sequence.computed } else { 0 };
            sequence.finish(end, self.backend.profile().store, &self.status);
            sequence.tokens.truncate(trusted);
            self.pages.remember(sequence.tokens, sequence.pages);
        }
        self.waiting.retain(|sequence| {
            let cancelled = sequence.is_cancelled();
            if cancelled {
                sequence.finish(Ok(Finish::Cancelled), self.backend.profile().store, &self.status);
            }
            !cancelled
        });
    }
}

#[cfg(test)]
mod tests;
