use std::path::Path;

use rufous_checkpoint::Checkpoint;
use rufous_model::cpu::{Cpu, Footprint};

use super::*;
use crate::{Event, Generation, Options, Request, Sampling, Summary, Token};

const CONTEXT: usize = 256;

/// A scheduler for the tiny MoE model, with ample memory or with just enough for `Some(pages)`.
fn scheduler(pages: Option<usize>) -> Scheduler {
    let checkpoint = Checkpoint::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/granitemoe.gguf"));
    let decoder = Arc::new(Decoder::open(&checkpoint.unwrap()).unwrap());
    let settings = Options { threads: Some(1), ..Options::default() }.settings().unwrap();
    let budget = pages.map_or(1 << 30, |pages| Footprint::new(&decoder, &settings).least_budget(pages * PAGE_TOKENS));
    Scheduler::new(Arc::clone(&decoder), Box::new(Cpu::new(decoder, &settings, budget).unwrap()))
}

fn request(prompt: impl IntoIterator<Item = u32>, max_tokens: usize) -> Request {
    let sampling = Sampling { temperature: 1.0, seed: 7, ..Sampling::default() };
    Request {
        prompt: prompt.into_iter().collect(),
        max_tokens: Some(max_tokens),
        sampling,
        logprobs: Some(2),
        ..Request::default()
    }
}

fn copy(request: &Request) -> Request {
    let (prompt, sampling, stop_tokens) =
        (request.prompt.clone(), request.sampling.clone(), request.stop_tokens.clone());
    Request { prompt, sampling, stop_tokens, constraint: None, ..*request }
}

impl Scheduler {
    fn submit(&mut self, request: Request) -> Generation {
        let (sequence, generation) = Sequence::new(request, CONTEXT);
        self.enqueue(sequence);
        generation
    }

    /// Runs the requests together, and returns each one's scored and generated tokens.
    fn run(&mut self, requests: &[Request]) -> Vec<(Vec<Token>, Summary)> {
        let generations: Vec<_> = requests.iter().map(|request| self.submit(copy(request))).collect();
        while !self.is_idle() {
            self.step();
        }
        generations.into_iter().map(outcome).collect()
    }
}

fn outcome(generation: Generation) -> (Vec<Token>, Summary) {
    let mut tokens = Vec::new();
    for event in generation {
        match event {
            Event::Scored(token) | Event::Generated(token) => tokens.push(token),
            Event::Finished(summary) => return (tokens, summary),
            Event::Failed(error) => panic!("{error}"),
            Event::Prefill { .. } => {}
        }
    }
    unreachable!("a generation ends with Finished or Failed")
}

fn alone(request: &Request) -> Vec<Token> {
    scheduler(None).run(std::slice::from_ref(request)).remove(0).0
}

#[test]
fn requests_that_share_too_few_pages_wait_and_answer_as_they_would_alone() {
    let scoring = Request { score_from: Some(30), ..request(100..160, 20) };
    let requests = [request(0..50, 150), request(0..60, 100), scoring, request(5..6, 90), request(0..200, 56)];
    let expected: Vec<_> = requests.iter().map(alone).collect();
    assert_eq!(expected.iter().map(Vec::len).collect::<Vec<_>>(), [150, 100, 50, 90, 56]);
    for pages in [None, Some(4), Some(6)] {
        let found: Vec<_> = scheduler(pages).run(&requests).into_iter().map(|(tokens, _)| tokens).collect();
        assert!(found == expected, "with {pages:?} pages");
    }
}

#[test]
fn a_shared_prefix_is_not_computed_again_and_changes_nothing() {
    let turns = [
        (request(0..150, 1), 0),
        (request(0..150, 1), 149),
        (request((0..100).chain(200..240), 9), 100),
        (request((0..64).chain(250..260), 9), 64),
        (request(0..170, 9), 150),
    ];
    for pages in [None, Some(4)] {
        let mut scheduler = scheduler(pages);
        for (index, (request, cached)) in turns.iter().enumerate() {
            let (tokens, summary) = scheduler.run(std::slice::from_ref(request)).remove(0);
            assert_eq!(tokens, alone(request));
            // With little memory only the latest sequence is kept.
            assert_eq!(summary.cached_tokens, if pages.is_some() && index == 4 { 64 } else { *cached });
        }
    }
}

#[test]
fn answers_end_at_a_stop_token_the_context_or_a_cancellation() {
    let mut scheduler = scheduler(None);
    let tokens = alone(&request(0..10, 5));
    let stopping = Request { stop_tokens: vec![tokens[3].id], ..request(0..10, 5) };
    let outcomes = scheduler.run(&[stopping, request(0..250, 100), request(0..10, 0)]);
    let ends: Vec<_> = outcomes.iter().map(|(tokens, summary)| (tokens.len(), summary.finish)).collect();
    assert_eq!(ends, [(3, Finish::StopToken), (6, Finish::Length), (0, Finish::Length)]);

    let generation = scheduler.submit(request(20..30, 100));
    (0..3).for_each(|_| scheduler.step());
    generation.canceller().cancel();
    scheduler.step();
    let (tokens, summary) = outcome(generation);
    assert_eq!((tokens.len(), summary.finish, scheduler.is_idle()), (3, Finish::Cancelled, true));
}

#[test]
fn decoding_allocates_nothing() {
    for pages in [None, Some(4)] {
        let mut scheduler = scheduler(pages);
        let mut generation = scheduler.submit(Request { logprobs: None, ..request(0..4, 200) });
        (0..3).for_each(|_| scheduler.step());
        let allocations = allocation_counter::measure(|| {
            for _ in 0..150 {
                scheduler.step();
                assert!(generation.next().is_some());
            }
        });
        assert_eq!(allocations.count_total, 0);
    }
}
