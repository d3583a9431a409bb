//! The prefix cache in memory.

use super::*;

#[test]
fn a_shared_prefix_is_not_computed_again() {
    let whole = text(0, 170);
    let turns = [(150, 0, 0), (150, 0, 149), (100, 40, 100), (64, 10, 64), (170, 0, 150)];
    for pages in [None, Some(4)] {
        let setup = Setup::new(PLAIN).pages(pages);
        let mut scheduler = setup.start();
        // With little memory only the latest sequence is sure to be kept.
        for &(shared, more, cached) in &turns[..if pages.is_some() { 4 } else { 5 }] {
            assert_eq!(scheduler.cached(&setup, &request(fork(&whole, shared, more), 1)), cached);
        }
    }
}

#[test]
fn a_conversation_that_fills_every_page_is_still_continued() {
    for model in [PLAIN, RECURRENT] {
        let setup = Setup::new(model).pages(3);
        let mut scheduler = setup.start();
        scheduler.answer(&request(text(0, 150), 1));
        assert_eq!(scheduler.cached(&setup, &request(text(0, 170), 9)), 150, "{model}");
    }
}

#[test]
fn requests_that_arrive_together_compute_their_shared_prefix_once() {
    for model in [PLAIN, RECURRENT] {
        let (setup, system) = (Setup::new(model), text(0, 200));
        let requests = [1, 2, 3].map(|seed| request([system.clone(), text(seed, 60)].concat(), 4));
        let outcomes = setup.start().run(&requests);
        assert!(outcomes.iter().map(|(_, summary)| summary.cached_tokens).eq([0, 200, 200]), "{model}");
        assert!(outcomes.iter().zip(&requests).all(|((tokens, _), request)| *tokens == setup.alone(request)));
    }
}

#[test]
fn a_request_cancelled_during_a_step_keeps_its_finished_prefill() {
    // The step is abandoned unless that would lose state.
    for (model, steps_kept) in [(PLAIN, 1), (RECURRENT, 2)] {
        let (setup, request) = (Setup::new(model).pages(16), request(text(0, 1000), 2));
        let mut scheduler = setup.start();
        let generation = scheduler.submit(copy(&request));
        scheduler.step();
        let rows = scheduler.batch.rows();
        setup.suffer(Mishap::Cancellation(generation.canceller()));
        scheduler.step();
        assert!(scheduler.is_idle() && outcome(generation).unwrap().1.finish == Finish::Cancelled);
        let finished = rows + (steps_kept - 1) * scheduler.batch.rows();
        assert_eq!(scheduler.cached(&setup, &request), finished, "{model}");
    }
}

#[test]
fn state_resumes_after_the_answer_or_before_the_generation_prompt() {
    for model in STATEFUL {
        let (setup, prompt) = (Setup::new(model), text(0, 100));
        let mut scheduler = setup.start();
        let history = [prompt.clone(), ids(&scheduler.answer(&request(prompt.clone(), 50)).0)].concat();
        let turns = [
            ("the answer as it was", fork(&history, 150, 10), 149),
            ("the answer changed near its end", fork(&history, 146, 10), 92),
            ("the generation prompt changed", fork(&history, 97, 20), 92),
            ("the same request", prompt, 92),
        ];
        for (name, prompt, cached) in turns {
            assert_eq!(scheduler.cached(&setup, &request(prompt, 3)), cached, "{model}: {name}");
        }
    }
}

#[test]
fn dropping_the_reasoning_of_a_tool_chain_resumes_at_the_earlier_user_turn() {
    let (setup, mut history) = (Setup::new(RECURRENT), text(0, 100));
    let mut scheduler = setup.start();
    for round in 1..=3 {
        let answer = ids(&scheduler.answer(&request(history.clone(), 20)).0);
        history.extend(answer.into_iter().chain(text(round, 50)));
    }
    assert_eq!(scheduler.cached(&setup, &request(fork(&history, 98, 150), 3)), 92);
}

#[test]
fn state_is_kept_at_a_preamble_and_where_prompts_have_parted() {
    let (setup, system) = (Setup::new(RECURRENT), text(0, 200));
    for (preamble, expected) in [(0, [0, 0, 200]), (200, [0, 200, 200]), (130, [0, 130, 200])] {
        let mut scheduler = setup.start();
        let conversation = |seed| Request { preamble, ..request([system.clone(), text(seed, 60)].concat(), 3) };
        assert_eq!([1, 2, 3].map(|seed| scheduler.cached(&setup, &conversation(seed))), expected);
    }
}

#[test]
fn side_requests_do_not_evict_a_conversation() {
    for (model, cached) in [(PLAIN, 599), (RECURRENT, 592)] {
        let state_pages = Setup::new(model).start().pool.backend.state_pages();
        let (setup, main) = (Setup::new(model).pages(12 + 3 * state_pages), request(text(0, 600), 5));
        let mut scheduler = setup.start();
        scheduler.answer(&main);
        (1..6).for_each(|seed| _ = scheduler.answer(&request(text(seed, 70), 5)));
        assert_eq!(scheduler.cached(&setup, &main), cached, "{model}");
    }
}

#[test]
fn prefixes_give_way_to_experts_and_to_the_system() {
    let (home, main) = (tempfile::tempdir().unwrap(), request(text(0, 600), 5));
    for pages in [Some(12), None] {
        let setup = Setup::new(PLAIN).pages(pages).home(home.path());
        let mut scheduler = setup.start();
        scheduler.answer(&main);
        if pages.is_none() {
            scheduler.yield_memory(1 << 30);
        }
        let _side = scheduler.submit(request(text(1, 10), 5));
        scheduler.step();
        assert!(scheduler.pool.extent() <= 2, "with {pages:?} pages");
        assert_eq!(scheduler.cached(&setup, &main), 599);
    }
}
