//! Continuous batching: requests join and leave between steps, and each step is one batch for all of them.

mod admission;
mod batching;
mod guessing;
mod observer;
mod pace;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use observer::{Mark, Observer};
use pace::Pace;
use rufous_model::{Backend, Batch, Decoder, Demand};

use crate::disk::Disk;
use crate::draft::{Governor, Learned};
use crate::pool::Pool;
use crate::sampler::Sampler;
use crate::sequence::Sequence;
use crate::status::SharedStatus;
use crate::{Canceller, Error};

pub(crate) struct Scheduler {
    decoder: Arc<Decoder>,
    pub pool: Pool,
    status: SharedStatus,
    pub observer: Observer,
    /// Abandons the step under way, because the engine is stopping.
    pub stopper: Canceller,
    sampler: Sampler,
    batch: Batch,
    /// One sequence's tokens and guesses in the batch.
    row_tokens: Vec<u32>,
    pace: Pace,
    /// Without one, nothing is guessed.
    pub governor: Option<Governor>,
    learned: Learned,
    /// Both oldest first.
    waiting: VecDeque<Sequence>,
    running: Vec<Sequence>,
    /// Whether anything has happened that could let a waiting sequence in.
    may_admit: bool,
}

impl Scheduler {
    pub fn new(decoder: Arc<Decoder>, backend: Box<dyn Backend>, disk: Option<Disk>, status: SharedStatus) -> Self {
        let mut batch = Batch::default();
        batch.page_table.reserve(backend.page_capacity().min(1 << 16));
        let scheduler = Self {
            observer: Observer::new(&decoder, &*backend),
            pool: Pool::new(backend, disk),
            sampler: Sampler::new(decoder.vocabulary()),
            stopper: Canceller::default(),
            row_tokens: Vec::new(),
            pace: Pace::default(),
            governor: None,
            learned: Learned::new(&decoder),
            waiting: VecDeque::new(),
            running: Vec::new(),
            may_admit: false,
            decoder,
            status,
            batch,
        };
        scheduler.report();
        scheduler
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn enqueue(&mut self, sequence: Sequence) {
        self.waiting.push_back(sequence);
        self.may_admit = true;
    }

    /// Runs one batch. If it fails, so do the requests in it, and the others carry on.
    pub fn step(&mut self) {
        self.retire();
        if std::mem::take(&mut self.may_admit) {
            self.admit();
        }
        self.load_prefixes();
        self.assign_pages();
        self.pool.tidy(self.running.iter_mut().map(|sequence| &mut sequence.holding));
        self.report();
        let before = Mark::now(&*self.pool.backend, &self.running);
        self.run_batch();
        self.observer.count(&before, &Mark::now(&*self.pool.backend, &self.running));
        self.observer.follow_prompts(&self.running, 0.0);
        self.retire();
        self.pool.save(Duration::ZERO);
    }

    /// Takes rows that belong to no sequence through the feed-forward half of a layer.
    pub fn feed_forward(&mut self, layer: usize, states: &mut [f32]) -> Result<(), Error> {
        let (pages, hidden, backend) = (self.pool.extent(), self.decoder.hidden(), &mut self.pool.backend);
        for batch in states.chunks_mut(backend.row_capacity(pages) * hidden) {
            backend.reserve(Demand { rows: batch.len() / hidden, pages })?;
            backend.feed_forward_alone(layer, &self.decoder.layers[layer].feed_forward, batch)?;
        }
        self.report();
        Ok(())
    }

    pub fn yield_memory(&mut self, bytes: usize) {
        self.pool.yield_memory(bytes);
        if self.running.is_empty() && bytes > 0 {
            self.pool.shrink();
            self.report();
        }
    }

    /// Ends all requests, and saves what they and earlier ones computed.
    pub fn stop(mut self) {
        for sequence in self.running.iter_mut().chain(&mut self.waiting).filter(|sequence| !sequence.has_ended()) {
            sequence.end = Some(Err(Error::Stopped));
        }
        self.retire();
        self.pool.save_all();
    }

    /// Brings the status up to date.
    pub fn report(&self) {
        let (store, mut status) = (self.pool.backend.profile().store, self.status.lock());
        let running = self.running.iter().filter(|sequence| !sequence.has_ended()).count();
        (status.running, status.waiting) = (running, status.running + status.waiting - running);
        (status.expert_hits, status.expert_misses, status.bytes_read) = (store.hits, store.misses, store.bytes_read);
        self.pool.report(&mut status);
    }

    fn retire(&mut self) {
        while let Some(mut sequence) = self.take_ended() {
            self.put_away(&mut sequence);
            self.report();
            sequence.finish(self.pool.backend.profile().store, &self.status);
        }
    }

    fn take_ended(&mut self) -> Option<Sequence> {
        match self.running.iter().position(Sequence::has_ended) {
            Some(index) => Some(self.running.remove(index)),
            None => self.waiting.remove(self.waiting.iter().position(Sequence::has_ended)?),
        }
    }

    /// Gives a sequence's pages to the prefix cache.
    fn put_away(&mut self, sequence: &mut Sequence) {
        let mut holding = std::mem::take(&mut sequence.holding);
        if let Some(Err(Error::NotANumber)) = sequence.end {
            holding.computed = 0;
        }
        // Logits are often wanted a token at a time, which would write a page to disk for each.
        self.pool.put_away(&sequence.tokens, sequence.prompt_len, holding, !sequence.is_evaluation);
        self.may_admit = true;
    }
}

#[cfg(test)]
mod tests;
