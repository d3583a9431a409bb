use super::*;
use crate::MOST_REQUESTS;

#[test]
fn requests_that_share_too_few_pages_wait_and_answer_as_they_would_alone() {
    let scoring = Request { score_from: Some(30), ..request(text(1, 60), 20) };
    let shared = |length, max_tokens| request(text(0, length), max_tokens);
    let requests = [shared(50, 150), shared(60, 100), scoring, request(vec![5], 90), shared(200, 56)];
    let expected: Vec<_> = requests.iter().map(|request| Setup::new(PLAIN).alone(request)).collect();
    assert_eq!(expected.iter().map(Vec::len).collect::<Vec<_>>(), [150, 100, 50, 90, 56]);
    for pages in [None, Some(4), Some(6)] {
        let outcomes = Setup::new(PLAIN).pages(pages).start().run(&requests);
        assert!(outcomes.into_iter().map(|(tokens, _)| tokens).eq(expected.iter().cloned()), "with {pages:?} pages");
    }
}

#[test]
fn a_request_that_needs_every_page_is_not_starved_by_later_ones() {
    let mut scheduler = Setup::new(PLAIN).pages(8).start();
    let _first = scheduler.submit(request(text(0, 10), 20));
    scheduler.step();
    let large = scheduler.submit(request(text(1, 500), 10));
    let small: Vec<_> = (2..8).map(|seed| scheduler.submit(request(text(seed, 10), 5))).collect();
    while scheduler.status.lock().requests < 2 {
        assert!(scheduler.waiting.len() >= small.len());
        scheduler.step();
    }
    assert_eq!(outcome(large).unwrap().0.len(), 10);
}

#[test]
fn answers_end_at_a_stop_token_the_context_or_a_cancellation() {
    let mut scheduler = Setup::new(PLAIN).start();
    let tokens = Setup::new(PLAIN).alone(&request(text(0, 10), 5));
    let stopping = Request { stop_tokens: vec![tokens[3].id], ..request(text(0, 10), 5) };
    let outcomes = scheduler.run(&[stopping, request(text(0, CONTEXT - 6), 100), request(text(0, 10), 0)]);
    let ends: Vec<_> = outcomes.iter().map(|(tokens, summary)| (tokens.len(), summary.finish)).collect();
    assert_eq!(ends, [(3, Finish::StopToken), (6, Finish::Length), (0, Finish::Length)]);

    let generation = scheduler.submit(request(text(1, 10), 100));
    scheduler.steps(3);
    generation.canceller().cancel();
    scheduler.step();
    let (tokens, summary) = outcome(generation).unwrap();
    assert_eq!((tokens.len(), summary.finish, scheduler.is_idle()), (3, Finish::Cancelled, true));
}

#[test]
fn a_long_prompt_holds_up_neither_an_answer_nor_a_short_prompt() {
    for pages in [None, Some(24)] {
        let mut scheduler = Setup::new(PLAIN).pages(pages).start();
        let _answer = scheduler.submit(request(text(0, 2), 200));
        scheduler.step();
        let _prompts = [1000, 4].map(|length| scheduler.submit(request(text(length % 256, length as usize), 50)));
        for step in 1.. {
            scheduler.step();
            assert_eq!(scheduler.running[0].tokens.len(), 3 + step);
            if scheduler.running[2].is_answering() {
                break;
            }
        }
        assert!((1..500).contains(&scheduler.running[1].holding.computed));
    }
}

#[test]
fn a_failed_step_fails_its_requests_and_no_later_one() {
    for model in [PLAIN, RECURRENT] {
        let (setup, request) = (Setup::new(model).pages(4), request(text(0, 100), 40));
        let mut scheduler = setup.start();
        let generation = scheduler.submit(copy(&request));
        scheduler.steps(20);
        setup.suffer(Mishap::Failure);
        scheduler.run_until_idle();
        assert!(outcome(generation).unwrap_err().to_string().contains("broken"));
        setup.suffer(None);
        scheduler.cached(&setup, &request);
    }
}

#[test]
fn the_queue_is_bounded_and_the_status_adds_up() {
    let mut scheduler = Setup::new(PLAIN).start();
    let mut generations: Vec<_> = (0..MOST_REQUESTS).map(|_| scheduler.submit(request(text(0, 3), 3))).collect();
    assert!(matches!(scheduler.status.enter(), Err(Error::QueueFull)));
    drop(generations.pop());
    scheduler.step();
    let status = *scheduler.status.lock();
    assert_eq!((status.running, status.waiting, status.requests, status.pages_in_use), (64, 63, 1, 64));

    scheduler.run_until_idle();
    let status = *scheduler.status.lock();
    assert_eq!((status.running, status.waiting, status.requests, status.failures), (0, 0, 128, 0));
    assert_eq!((status.prompt_tokens, status.cached_tokens, status.generated_tokens), (128 * 3, 63 * 2, 127 * 3));
    assert_eq!((status.pages_in_use, status.cached_pages), (1, 1));
}

#[test]
fn decoding_allocates_nothing() {
    for (model, pages) in [(PLAIN, None), (PLAIN, Some(4)), (RECURRENT, None)] {
        let mut scheduler = Setup::new(model).pages(pages).start();
        let mut generation = scheduler.submit(Request { logprobs: None, ..request(text(0, 4), 200) });
        scheduler.steps(3);
        // The channel then has room for the next event.
        generation.next();
        let allocations = allocation_counter::measure(|| {
            for _ in 0..150 {
                scheduler.step();
                assert!(generation.next().is_some());
            }
        });
        assert_eq!(allocations.count_total, 0, "{model} with {pages:?} pages");
    }
}
