//! Getting one layer's experts for a batch, and guessing the next layer's.

use std::time::Instant;

use super::{Hold, Place, slot_bytes};
use crate::loader::{MAX_LOADS, Urgency};
use crate::{Error, Store};

/// The most loads of one urgency under way. More would only evict experts sooner than need be.
pub(super) const LOADS_AT_ONCE: usize = MAX_LOADS / 4;

pub(super) struct Fetch {
    pub layer: usize,
    /// Requested experts that have not been handed out.
    wanted: Vec<usize>,
    /// Likely experts of a later layer that are on disk, likeliest last.
    guesses: Vec<usize>,
    /// Guesses that have been given a slot.
    guessed: Vec<usize>,
}

impl Fetch {
    pub fn new(experts_per_layer: usize) -> Self {
        let list = || Vec::with_capacity(experts_per_layer);
        Self { layer: 0, wanted: list(), guesses: list(), guessed: list() }
    }
}

impl Store {
    /// Asks for experts of `layer`, each named once with the number of tokens that use it.
    pub fn request(&mut self, layer: usize, experts: impl Iterator<Item = (usize, usize)>) {
        let cache = &mut self.cache;
        cache.fetch.layer = layer;
        for (expert, uses) in experts {
            let id = cache.first_of_layer[layer] + expert;
            // The benchmark replays these lines.
            tracing::trace!(
                layer,
                id,
                of = cache.entries.len(),
                uses,
                bytes = slot_bytes(&cache.entries[id].parts),
                "expert"
            );
            let entry = &mut cache.entries[id];
            match entry.place {
                Place::Ready { .. } if entry.hold == Hold::None => cache.statistics.hits += 1,
                _ => cache.statistics.misses += 1,
            }
            if let Place::Loading { .. } = entry.place {
                self.loader.hurry(id);
            }
            entry.hold = Hold::Requested;
            cache.heat.record(id, uses);
            cache.fetch.wanted.push(id);
        }
        self.drop_guesses();
        self.start_loads();
    }

    /// Names experts that `layer` will probably request, likeliest first. They are read while nothing else is.
    pub fn guess(&mut self, layer: usize, experts: impl Iterator<Item = usize>) {
        let cache = &mut self.cache;
        let ids = experts.map(|expert| cache.first_of_layer[layer] + expert);
        cache.fetch.guesses.clear();
        cache.fetch.guesses.extend(ids.filter(|&id| cache.entries[id].place == Place::Disk));
        cache.fetch.guesses.reverse();
        self.start_loads();
    }

    /// Waits until a requested expert is in memory, then offers each one that is to `take`, which must accept the first.
    /// Those it accepts stay in memory until the store is next changed. Returns false once all have been taken.
    pub fn take_ready(&mut self, take: impl FnMut(usize) -> bool) -> Result<bool, Error> {
        // Other reads may have failed with this one, and must not fail the next request too.
        self.wait_and_offer(take).inspect_err(|_| self.settle())
    }

    /// Forgets every request, and waits until nothing is being read.
    pub(super) fn settle(&mut self) {
        self.drop_requests();
        while self.collect(true).is_some() {}
    }

    fn wait_and_offer(&mut self, mut take: impl FnMut(usize) -> bool) -> Result<bool, Error> {
        loop {
            while let Some(result) = self.collect(false) {
                result?;
            }
            self.start_loads();
            let cache = &mut self.cache;
            let (first, before) = (cache.first_of_layer[cache.fetch.layer], cache.fetch.wanted.len());
            cache.fetch.wanted.retain(|&id| {
                let entry = &mut cache.entries[id];
                let taken = matches!(entry.place, Place::Ready { .. }) && take(id - first);
                if taken {
                    entry.hold = Hold::None;
                }
                !taken
            });
            if before == 0 || cache.fetch.wanted.len() < before {
                return Ok(before > 0);
            }
            let start = Instant::now();
            self.collect(true).expect("a requested expert is ready, loading or waiting for a slot that is")?;
            self.cache.statistics.waited += start.elapsed();
        }
    }

    fn start_loads(&mut self) {
        let mut demanded = 0;
        for index in 0..self.cache.fetch.wanted.len() {
            let id = self.cache.fetch.wanted[index];
            let place = self.cache.entries[id].place;
            if place == Place::Disk && (demanded >= LOADS_AT_ONCE || !self.start_load(id, Urgency::Demand)) {
                return;
            }
            demanded += usize::from(!matches!(place, Place::Ready { .. }));
        }
        while let Some(&id) = self.cache.fetch.guesses.last() {
            // Guesses hold their slots, so they must leave most of a small cache to the current layer.
            let most = LOADS_AT_ONCE.min(self.cache.shelves[self.cache.entries[id].shelf].slots.len() / 4);
            if self.cache.fetch.guessed.len() >= most {
                break;
            }
            self.cache.fetch.guesses.pop();
            if self.cache.entries[id].place == Place::Disk && self.start_load(id, Urgency::Guess) {
                self.cache.entries[id].hold = Hold::Guessed;
                self.cache.fetch.guessed.push(id);
            }
        }
        self.start_warming(false);
    }

    /// Stops reading the guesses that nobody has requested.
    fn drop_guesses(&mut self) {
        self.cache.fetch.guesses.clear();
        while let Some(id) = self.cache.fetch.guessed.pop() {
            if self.cache.entries[id].hold == Hold::Guessed {
                self.let_go(id);
            }
        }
    }

    /// Forgets what a forward pass that failed or was cancelled left behind.
    pub(super) fn drop_requests(&mut self) {
        self.drop_guesses();
        while let Some(id) = self.cache.fetch.wanted.pop() {
            self.let_go(id);
        }
    }

    fn let_go(&mut self, id: usize) {
        self.cache.entries[id].hold = Hold::None;
        if let Place::Loading { .. } = self.cache.entries[id].place {
            self.loader.abandon(id);
        }
    }
}
