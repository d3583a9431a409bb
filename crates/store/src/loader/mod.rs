//! Threads that read matrices and tile them into place.
//!
//! A load is cut into chunks of whole tiles, so that several threads keep the disk busy with one expert and an urgent
//! load never waits for more than a chunk.

#![allow(unsafe_code)]

mod chunk;
mod pages;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

pub(crate) use chunk::CHUNK_BYTES;
use chunk::{Chunks, Effort};

use crate::part::BUFFER_SLACK;
use crate::region::{HUGE_PAGE, PAGE};
use crate::{Error, Part, Region, Source};

/// The most loads under way.
pub(crate) const MAX_LOADS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Computation needs it now.
    Demand,
    /// The next layer will probably need it.
    Guess,
    /// There is room for it.
    Warm,
}

/// How a load ended.
pub(crate) enum Outcome {
    Loaded,
    Abandoned,
    Failed(Error),
}

struct Load {
    id: usize,
    urgency: Urgency,
    unstarted: Chunks,
    chunks_in_flight: usize,
    outcome: Outcome,
}

impl Load {
    fn end(&mut self, outcome: Outcome) {
        self.unstarted.clear();
        self.outcome = outcome;
    }

    fn has_ended(&self) -> bool {
        self.unstarted.is_empty() && self.chunks_in_flight == 0
    }
}

struct Queue {
    /// Oldest first.
    loads: Vec<Load>,
    /// Warming starts no chunk while this many are in flight.
    warming_depth: usize,
    effort: Effort,
    stopping: bool,
}

impl Queue {
    /// The load to take a chunk from. A guess waits until every demanded read has been issued, and warming until
    /// they have all ended.
    fn next(&mut self) -> Option<&mut Load> {
        let demanded = self.loads.iter().any(|load| load.urgency == Urgency::Demand && !load.has_ended());
        let busy = demanded || self.loads.iter().map(|load| load.chunks_in_flight).sum::<usize>() >= self.warming_depth;
        let startable = |load: &&mut Load| !(load.unstarted.is_empty() || busy && load.urgency == Urgency::Warm);
        self.loads.iter_mut().filter(startable).min_by_key(|load| load.urgency)
    }

    fn find(&mut self, id: usize) -> &mut Load {
        self.loads.iter_mut().find(|load| load.id == id).expect("a load stays queued until it is collected")
    }
}

struct Shared {
    sources: Vec<Arc<dyn Source>>,
    queue: Mutex<Queue>,
    work_arrived: Condvar,
    load_ended: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, buffer: &mut [u8]) {
        let mut queue = self.lock();
        while !queue.stopping {
            let Some(load) = queue.next() else {
                queue = self.work_arrived.wait(queue).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let (id, chunk) = (load.id, load.unstarted.take());
            load.chunks_in_flight += 1;
            // Each thread wakes the next, so that the computing thread wakes only one.
            if queue.next().is_some() {
                self.work_arrived.notify_one();
            }
            drop(queue);

            let read = chunk.load(&self.sources, buffer);

            queue = self.lock();
            queue.effort.add(read.as_ref().copied().unwrap_or_default());
            let load = queue.find(id);
            load.chunks_in_flight -= 1;
            if let Err(error) = read {
                load.end(Outcome::Failed(error));
            }
            if load.has_ended() {
                self.load_ended.notify_one();
            }
        }
    }
}

/// A pool of reading threads.
pub struct Loader {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Loader {
    /// The memory of a loader with `threads` threads whose largest [`Part::tile_read_bytes`] is `tile_bytes`.
    pub fn footprint(threads: usize, tile_bytes: usize) -> usize {
        const STACK_BYTES: usize = 32 << 10;
        (threads * buffer_bytes(tile_bytes)).next_multiple_of(HUGE_PAGE) + threads * STACK_BYTES
    }

    pub fn new(sources: Vec<Arc<dyn Source>>, threads: usize, tile_bytes: usize) -> Result<Self, Error> {
        // Reading the page cache is all processor time, and warming is not to take every core.
        let spare_cores = thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
        let warming_depth = if sources.iter().all(|source| source.is_cached()) { spare_cores } else { threads };
        let queue = Mutex::new(Queue {
            loads: Vec::with_capacity(MAX_LOADS),
            warming_depth,
            effort: Effort::default(),
            stopping: false,
        });
        let shared = Arc::new(Shared { sources, queue, work_arrived: Condvar::new(), load_ended: Condvar::new() });
        let mut loader = Self { shared, threads: Vec::new() };
        let (bytes, buffers) =
            (buffer_bytes(tile_bytes), Arc::new(Region::for_reads(threads * buffer_bytes(tile_bytes))?));
        for index in 0..threads {
            let (shared, buffers) = (Arc::clone(&loader.shared), Arc::clone(&buffers));
            let serve = move || {
                // SAFETY: each thread has a part of the region to itself, and keeps the region alive.
                shared.serve(unsafe { std::slice::from_raw_parts_mut(buffers.address(index * bytes, bytes), bytes) });
            };
            let thread = thread::Builder::new().name("rufous-read".into()).spawn(serve);
            loader.threads.push(thread.map_err(Error::refused("a thread"))?);
        }
        Ok(loader)
    }

    pub(crate) fn effort(&self) -> Effort {
        self.shared.lock().effort
    }

    /// Queues a load of up to three parts, one after another.
    ///
    /// # Safety
    /// `target` must be valid for the parts' bytes, and left alone until the load is collected or the loader dropped.
    pub(crate) unsafe fn start(&self, id: usize, parts: &[Part], target: *mut u8, urgency: Urgency) {
        // SAFETY: the caller's promise covers every chunk.
        let unstarted = unsafe { Chunks::new(parts, target) };
        let load = Load { id, urgency, unstarted, chunks_in_flight: 0, outcome: Outcome::Loaded };
        self.shared.lock().loads.push(load);
        self.shared.work_arrived.notify_one();
    }

    pub(crate) fn hurry(&self, id: usize) {
        self.shared.lock().find(id).urgency = Urgency::Demand;
        self.shared.work_arrived.notify_one();
    }

    /// Starts no more of a load. It ends as `Loaded` all the same if nothing was left to start.
    pub(crate) fn abandon(&self, id: usize) {
        let mut queue = self.shared.lock();
        let load = queue.find(id);
        if !load.unstarted.is_empty() {
            load.end(Outcome::Abandoned);
        }
        self.shared.work_arrived.notify_one();
    }

    /// Takes a load that has ended. With `wait`, returns `None` only if there is no load at all.
    pub(crate) fn collect(&self, wait: bool) -> Option<(usize, Outcome)> {
        let mut queue = self.shared.lock();
        loop {
            if let Some(index) = queue.loads.iter().position(Load::has_ended) {
                let load = queue.loads.remove(index);
                return Some((load.id, load.outcome));
            }
            if !wait || queue.loads.is_empty() {
                return None;
            }
            queue = self.shared.load_ended.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Reads and tiles each part into `memory`, one after another.
    pub fn load(&mut self, parts: &[Part], mut memory: &mut [u8]) -> Result<(), Error> {
        assert!(self.shared.lock().loads.is_empty());
        assert!(parts.iter().map(|part| part.shape.bytes()).sum::<usize>() <= memory.len());
        let mut result = Ok(());
        for parts in parts.chunks(MAX_LOADS) {
            for (id, part) in parts.iter().enumerate() {
                let target;
                (target, memory) = memory.split_at_mut(part.shape.bytes());
                // SAFETY: the memory stays borrowed until every load has been collected below.
                unsafe { self.start(id, &[*part], target.as_mut_ptr(), Urgency::Demand) };
            }
            while let Some((_, outcome)) = self.collect(true) {
                if let Outcome::Failed(error) = outcome {
                    result = Err(error);
                }
            }
            result.clone()?;
        }
        result
    }
}

pub(crate) fn buffer_bytes(tile_bytes: usize) -> usize {
    (CHUNK_BYTES.max(tile_bytes) + BUFFER_SLACK).next_multiple_of(PAGE)
}

impl Drop for Loader {
    fn drop(&mut self) {
        self.shared.lock().stopping = true;
        self.shared.work_arrived.notify_all();
        for thread in self.threads.drain(..) {
            // A panic there has been reported already.
            let _ = thread.join();
        }
    }
}
