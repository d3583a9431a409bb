//! The scheduler on tiny models, stepped by hand.

mod activity;
mod batching;
mod constraints;
mod guessing;
mod identity;
mod prefixes;
mod restarts;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rufous_checkpoint::Checkpoint;
use rufous_kernels::PAGE_TOKENS;
use rufous_model::cpu::{Cpu, Footprint};
use rufous_store::Source;

use super::*;
use crate::{Event, Finish, Generation, Options, Plan, Request, Sampling, Summary, Token};

const CONTEXT: usize = 1024;

const PLAIN: &str = "granitemoe.gguf";
const RECURRENT: &str = "qwen3_5_moe";
const STATEFUL: [&str; 3] = [RECURRENT, "gemma4", "gpt_oss"];

/// Joining an absolute path replaces the folder, so this also passes a copy of a fixture through.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

/// How to make a scheduler.
#[derive(Clone)]
struct Setup {
    model: String,
    /// Memory for just this many token pages and one sequence's state, so that experts stream. By default, ample.
    pages: Option<usize>,
    options: Options,
    mishap: Arc<Mutex<Option<Mishap>>>,
}

/// What happens in the middle of a pass, when it reads an expert.
enum Mishap {
    Failure,
    Cancellation(Canceller),
}

struct Unlucky(Arc<dyn Source>, Arc<Mutex<Option<Mishap>>>);

impl Source for Unlucky {
    fn read<'a>(&self, offset: u64, len: usize, buffer: &'a mut [u8]) -> Result<&'a [u8], rufous_store::Error> {
        match &*self.1.lock().unwrap() {
            Some(Mishap::Failure) => {
                return Err(rufous_store::Error::Read { file: "weights".into(), cause: "broken".into() });
            }
            Some(Mishap::Cancellation(canceller)) => canceller.cancel(),
            None => {}
        }
        self.0.read(offset, len, buffer)
    }
}

impl Setup {
    fn new(model: &str) -> Self {
        let options = Options {
            threads: Some(1),
            prefix_cache: Some(1 << 30),
            draft: crate::Draft::Off,
            home: None,
            ..Options::default()
        };
        Self { model: model.into(), pages: None, options, mishap: Arc::default() }
    }

    fn pages(self, pages: impl Into<Option<usize>>) -> Self {
        Self { pages: pages.into(), ..self }
    }

    fn home(mut self, home: &Path) -> Self {
        self.options.home = Some(home.into());
        self
    }

    fn suffer(&self, mishap: impl Into<Option<Mishap>>) {
        *self.mishap.lock().unwrap() = mishap.into();
    }

    fn start(&self) -> Scheduler {
        let mut checkpoint = Checkpoint::open(&fixture(&self.model)).unwrap();
        if self.options.draft == crate::Draft::Auto {
            guessing::add_head(&mut checkpoint, &self.model);
        }
        let (mut decoder, settings) =
            (Decoder::open_for(&checkpoint, self.options.context).unwrap(), self.options.settings().unwrap());
        for file in &mut decoder.files {
            *file = Arc::new(Unlucky(Arc::clone(file), Arc::clone(&self.mishap)));
        }
        let (drafted, files) = crate::draft::with_drafter(&decoder, &checkpoint, &self.options).unwrap();
        let decoder = drafted.unwrap_or(decoder);
        let least = |pages| Footprint::new(&decoder, &settings).least_budget(pages * PAGE_TOKENS);
        let (budget, decoder) = (self.pages.map_or(1 << 30, least), Arc::new(decoder));
        let backend = Box::new(Cpu::new(Arc::clone(&decoder), &settings, budget).unwrap());
        let plan = Plan { budget: budget as u64, context: CONTEXT, threads: 1, resident: false, gpu: None };
        let status = SharedStatus::default();
        let disk =
            Disk::open(&checkpoint, &files, &decoder, &self.options, &plan, backend.page_bytes(), &status).unwrap();
        Scheduler::new(decoder, backend, disk, status)
    }

    /// A request's tokens from a scheduler that has seen nothing else.
    fn alone(&self, request: &Request) -> Vec<Token> {
        Self::new(&self.model).start().answer(request).0
    }

    /// How much of `request` comes from the cache in a process of its own. Its tokens must be as they are alone.
    fn cached_in_new_process(&self, request: &Request) -> usize {
        let mut scheduler = self.start();
        let cached = scheduler.cached(self, request);
        scheduler.stop();
        cached
    }
}

/// `length` tokens, which share no start with another `seed`'s.
fn text(seed: u32, length: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed.into());
    [seed].into_iter().chain(std::iter::repeat_with(|| random.u32(..256))).take(length).collect()
}

/// The first `shared` of `tokens`, and then `more` others.
fn fork(tokens: &[u32], shared: usize, more: usize) -> Vec<u32> {
    [&tokens[..shared], &text(tokens.get(shared).map_or(0, |token| (token + 1) % 256), more)].concat()
}

fn request(prompt: Vec<u32>, max_tokens: usize) -> Request {
    let sampling = Sampling { temperature: 1.0, seed: 7, ..Sampling::default() };
    Request { prompt, max_tokens: Some(max_tokens), sampling, logprobs: Some(2), ..Request::default() }
}

fn copy(request: &Request) -> Request {
    let Request { prompt, sampling, stop_tokens, .. } = request;
    Request {
        prompt: prompt.clone(),
        sampling: sampling.clone(),
        stop_tokens: stop_tokens.clone(),
        constraint: None,
        ..*request
    }
}

fn ids(tokens: &[Token]) -> Vec<u32> {
    tokens.iter().map(|token| token.id).collect()
}

impl Scheduler {
    fn submit(&mut self, request: Request) -> Generation {
        let (sequence, generation) = Sequence::new(request, CONTEXT);
        self.status.enter().unwrap();
        self.enqueue(sequence);
        generation
    }

    fn steps(&mut self, count: usize) {
        (0..count).for_each(|_| self.step());
    }

    /// Returns the number of steps.
    fn run_until_idle(&mut self) -> usize {
        std::iter::from_fn(|| (!self.is_idle()).then(|| self.step())).count()
    }

    fn run(&mut self, requests: &[Request]) -> Vec<(Vec<Token>, Summary)> {
        let generations: Vec<_> = requests.iter().map(|request| self.submit(copy(request))).collect();
        self.run_until_idle();
        generations.into_iter().map(|generation| outcome(generation).unwrap()).collect()
    }

    fn answer(&mut self, request: &Request) -> (Vec<Token>, Summary) {
        self.run(std::slice::from_ref(request)).remove(0)
    }

    /// How much of `request` comes from the cache. Its tokens must be as they are alone.
    fn cached(&mut self, setup: &Setup, request: &Request) -> usize {
        let (tokens, summary) = self.answer(request);
        assert!(tokens == setup.alone(request), "{} with {} tokens cached", setup.model, summary.cached_tokens);
        summary.cached_tokens
    }
}

/// The scored and generated tokens.
fn outcome(generation: Generation) -> Result<(Vec<Token>, Summary), Error> {
    let mut tokens = Vec::new();
    for event in generation {
        match event {
            Event::Scored(token) | Event::Generated(token) => tokens.push(token),
            Event::Finished(summary) => return Ok((tokens, summary)),
            Event::Failed(error) => return Err(error),
            Event::Prefill { .. } => {}
        }
    }
    unreachable!("a generation ends with Finished or Failed")
}
