//! The handle that callers share.

mod direct;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

pub use direct::Dimensions;
use rufous_checkpoint::Checkpoint;
use rufous_model::{Decoder, Profile};
use rufous_store::system;
use worker::Command;

use crate::disk::Disk;
use crate::draft::{Governor, with_drafter};
use crate::scheduler::Scheduler;
use crate::sequence::Sequence;
use crate::shared::Shared;
use crate::status::SharedStatus;
use crate::{Activity, Canceller, Draft, Error, Generation, Options, Plan, Request, Status, device, pinning, pressure};

/// A loaded model that answers requests, several at a time.
pub struct Engine {
    plan: Plan,
    dimensions: Dimensions,
    takes_snapshots: bool,
    commands: flume::Sender<Command>,
    ready: Arc<AtomicBool>,
    status: SharedStatus,
    activity: Shared<Activity>,
    stopper: Canceller,
    /// The memory watcher ends when this is dropped.
    watching: Option<flume::Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Engine {
    /// Loads the dense weights and starts warming the experts. What the process holds now counts against the budget.
    pub fn open(checkpoint: &Checkpoint, options: Options) -> Result<Self, Error> {
        let mut decoder = Decoder::open_for(checkpoint, options.context)?;
        if let Some(limit) = &decoder.context_limit {
            tracing::warn!("{limit}");
        }
        if let Some(folder) = &options.mirror {
            rufous_store::mirror(&mut decoder.files, &checkpoint.files, folder, options.home.as_deref());
        }
        let (drafted, drafter_files) = with_drafter(&decoder, checkpoint, &options)?;
        let (decoder, drafted) = (Arc::new(decoder), drafted.map(Arc::new));
        let (plan, mut backend) = device::start(&decoder, drafted.as_ref(), &options)?;
        if options.ram.is_some_and(|ram| ram > plan.budget) {
            tracing::warn!("only {}M of memory is available, so that is the budget", plan.budget >> 20);
        }
        let decoder = drafted.filter(|_| backend.drafting().is_some()).unwrap_or(decoder);
        let (dimensions, ready) = (Dimensions::of(&decoder), Arc::new(AtomicBool::new(false)));
        let (status, takes_snapshots) = (SharedStatus::default(), backend.state_pages() > 0);
        let disk = Disk::open(checkpoint, &drafter_files, &decoder, &options, &plan, backend.page_bytes(), &status)?;
        checkpoint.stamps.check().map_err(rufous_model::Error::from)?;
        let hot_set = options.home.map(|home| hot_set_path(&home, checkpoint));
        let ((commands, inbox), (watching, watch_ended)) = (flume::unbounded(), flume::bounded(0));

        let (mut scheduler, warmed) = (Scheduler::new(decoder, backend, disk, status.clone()), Arc::clone(&ready));
        scheduler.governor = (options.draft != Draft::Off).then(Governor::default);
        let (stopper, activity) = (scheduler.stopper.clone(), scheduler.observer.activity.clone());
        let pinned_threads = options.pin_threads.then_some(plan.threads);
        let thread = spawn("rufous-engine", move || {
            if let Some(threads) = pinned_threads {
                pinning::pin(&mut *scheduler.pool.backend, threads);
            }
            worker::run(scheduler, &inbox, hot_set.as_deref(), &warmed);
        })?;
        let (budget, outbox) = (plan.budget, commands.clone());
        let watcher = spawn("rufous-memory", move || {
            pressure::watch(budget, &watch_ended, |bytes| _ = outbox.send(Command::YieldMemory(bytes)));
        })?;
        let (watching, threads) = (Some(watching), vec![thread, watcher]);
        Ok(Self { plan, dimensions, takes_snapshots, commands, ready, status, activity, stopper, watching, threads })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Whether a request's [`preamble`](Request::preamble) is of any use.
    pub fn takes_snapshots(&self) -> bool {
        self.takes_snapshots
    }

    /// True once the expert cache is full, or holds all of a model that fits. Requests need not wait for it.
    /// False again if the engine has stopped on a bug.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Relaxed) && !self.stopper.is_cancelled()
    }

    pub fn status(&self) -> Status {
        let status = *self.status.lock();
        Status { memory: system::process_memory(), peak_memory: system::peak_memory(), ..status }
    }

    pub fn activity(&self) -> Activity {
        self.activity.lock().clone()
    }

    /// Leaves `bytes` more of the budget to the caller, for good, as far as evicting experts and prefixes allows.
    /// Returns once they are free.
    pub fn set_aside(&self, bytes: u64) {
        // An engine that has stopped holds no memory.
        let _ = self.commands.send(Command::SetAside(bytes));
        if system::process_memory() + bytes > self.plan.budget {
            // Commands are obeyed in order, between steps, so any reply shows that there is room.
            let _ = self.profile();
        }
    }

    /// Where the time has gone since the model was opened.
    pub fn profile(&self) -> Result<Profile, Error> {
        self.ask(Command::Profile)
    }

    /// Sends a command, and waits for its reply.
    fn ask<T>(&self, command: impl FnOnce(flume::Sender<T>) -> Command) -> Result<T, Error> {
        let (reply, answer) = flume::bounded(1);
        self.commands.send(command(reply)).ok().and_then(|()| answer.recv().ok()).ok_or(Error::Stopped)
    }

    pub fn submit(&self, request: Request) -> Result<Generation, Error> {
        let (sequence, generation) = self.accept(request)?;
        self.enqueue(sequence).map(|()| generation)
    }

    fn accept(&self, request: Request) -> Result<(Sequence, Generation), Error> {
        let (prompt, context) = (request.prompt.len(), self.plan.context);
        if prompt + usize::from(request.max_tokens != Some(0)) > context {
            return Err(Error::PromptTooLong { prompt, context });
        }
        if prompt == 0 {
            return Err(Error::InvalidRequest("the prompt is empty".into()));
        }
        let size = self.dimensions.vocabulary;
        if let Some(token) = request.prompt.iter().find(|&&token| token as usize >= size) {
            return Err(Error::InvalidRequest(format!("the token {token} is not in the model's vocabulary of {size}")));
        }
        request.sampling.validate().map_err(Error::InvalidRequest)?;
        Ok(Sequence::new(request, context))
    }

    fn enqueue(&self, sequence: Sequence) -> Result<(), Error> {
        if self.stopper.is_cancelled() {
            return Err(Error::Stopped);
        }
        self.status.enter()?;
        self.commands.send(Command::Submit(sequence)).map_err(|_| Error::Stopped)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.stopper.cancel();
        self.watching = None;
        // Either fails only if a thread has panicked, which it has reported itself.
        let _ = self.commands.send(Command::Stop);
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    Ok(thread::Builder::new().name(name.into()).spawn(work).map_err(rufous_store::Error::refused("a thread"))?)
}

/// A wrong match would only warm the wrong experts, so the name need not prove the weights' identity.
fn hot_set_path(home: &Path, checkpoint: &Checkpoint) -> PathBuf {
    rufous_store::path_in_home(home, "hot", checkpoint.files.first().and_then(|file| file.canonicalize().ok()))
}
