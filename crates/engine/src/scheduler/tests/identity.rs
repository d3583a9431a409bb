//! A request's tokens and log-probabilities are the same alone, among others, cached, parked and after a restart.

use fastrand::Rng;

use super::*;

const REQUESTS: usize = 8;
const PROCESSES: usize = 4;

/// Requests that mostly begin like an earlier one and its answer, each with its tokens alone.
fn conversations(setup: &Setup, random: &mut Rng) -> Vec<(Request, Vec<Token>)> {
    let (mut histories, mut cases) = (vec![text(0, 300)], Vec::new());
    for _ in 0..REQUESTS {
        let history = random.choice(&histories).unwrap();
        let shared = *random.choice(&[history.len(), history.len() - 3, 2 * PAGE_TOKENS, 0]).unwrap();
        let prompt = fork(history, shared.min(history.len()).min(380), random.usize(3..50));
        let mut request = Request { preamble: random.usize(..300), ..request(prompt, random.usize(1..130)) };
        request.sampling = Sampling { temperature: random.u8(..2).into(), seed: random.u64(..), ..request.sampling };
        let expected = setup.alone(&request);
        histories.push([request.prompt.clone(), ids(&expected)].concat());
        cases.push((request, expected));
    }
    cases
}

/// Returns whether a sequence was parked, and whether a prefix came from disk.
fn check(model: &str, seed: u64) -> [bool; 2] {
    let (home, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
    let (setup, mut seen) = (Setup::new(model).home(home.path()), [false; 2]);
    let (mut cases, state_pages) = (conversations(&setup, &mut random), setup.start().pool.backend.state_pages());
    for process in 0..PROCESSES {
        let pages = (process != 1).then(|| random.usize(9..12) + random.usize(..4) * state_pages);
        let (mut scheduler, mut generations) = (setup.clone().pages(pages).start(), Vec::new());
        scheduler.governor = random.bool().then(Governor::default);
        random.shuffle(&mut cases);
        while generations.len() < cases.len() || !scheduler.is_idle() {
            match random.u8(..200) {
                0..60 if generations.len() < cases.len() => {
                    generations.push(scheduler.submit(copy(&cases[generations.len()].0)));
                }
                60 if process == 2 => _ = random.choice(&generations).map(|generation| generation.canceller().cancel()),
                61 => scheduler.yield_memory(random.usize(..2) << 30),
                62..66 if !scheduler.running.is_empty() => scheduler.park(scheduler.running.len() - 1),
                _ => {}
            }
            seen[0] |= scheduler.waiting.iter().any(|sequence| sequence.tokens.len() > sequence.prompt_len);
            // The step would admit too, but then read the whole prefix before it could be seen doing so.
            scheduler.admit();
            seen[1] |= scheduler.running.iter().any(|sequence| sequence.holding.is_loading());
            scheduler.step();
        }
        assert_eq!(scheduler.pool.available(), scheduler.pool.backend.page_capacity());
        scheduler.stop();
        for (generation, (_, expected)) in generations.into_iter().zip(&cases) {
            let (tokens, summary) = outcome(generation).unwrap();
            let expected = if summary.finish == Finish::Cancelled { &expected[..tokens.len()] } else { expected };
            assert!(tokens == expected, "{model}, seed {seed}, process {process}, {pages:?} pages: {summary:?}");
        }
    }
    seen
}

/// `RUFOUS_TEST_SEEDS` asks for a longer search.
fn check_seeds(model: &str) {
    let seeds = std::env::var("RUFOUS_TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    let seen = (0..seeds).map(|seed| check(model, seed)).reduce(|a, b| [a[0] | b[0], a[1] | b[1]]);
    assert_eq!(seen, Some([true; 2]), "the seeds must park a sequence and restore a prefix");
}

#[test]
fn with_plain_attention() {
    check_seeds(PLAIN);
}

#[test]
fn with_latent_and_sparse_attention() {
    check_seeds("glm_moe_dsa");
}

#[test]
fn with_recurrent_state() {
    check_seeds(RECURRENT);
}

#[test]
fn with_sliding_windows() {
    STATEFUL[1..].iter().for_each(|model| check_seeds(model));
}
