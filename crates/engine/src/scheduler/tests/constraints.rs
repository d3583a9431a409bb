use super::*;
use crate::{Constraint, Device, Engine};

const STOP: u32 = 40;

/// Allows tokens 33 and 34, then forces 1 to 5, then allows only the last mask.
struct Script {
    heard: usize,
    last_mask: Result<&'static [u32], &'static str>,
}

impl Constraint for Script {
    fn mask(&mut self) -> Result<&[u32], String> {
        Ok(if self.heard == 0 { &[0, 0b110] } else { self.last_mask? })
    }

    fn advance(&mut self, _: u32) -> Result<(), String> {
        self.heard += 1;
        Ok(())
    }

    fn forced_tokens(&mut self) -> Vec<u32> {
        (1..=5).collect()
    }
}

fn scripted(last_mask: Result<&'static [u32], &'static str>, max_tokens: usize) -> Request {
    let constraint = Some(Box::new(Script { heard: 0, last_mask }) as Box<dyn Constraint>);
    Request { constraint, stop_tokens: vec![STOP], ..request(text(0, 10), max_tokens) }
}

#[test]
fn forced_tokens_take_one_step_unless_each_is_to_be_scored() {
    for (logprobs, max_tokens, steps, forced, finish) in
        [(None, 20, 2, 5, Finish::StopToken), (Some(0), 20, 7, 5, Finish::StopToken), (None, 3, 1, 2, Finish::Length)]
    {
        let mut scheduler = Setup::new(PLAIN).start();
        let generation = scheduler.submit(Request { logprobs, ..scripted(Ok(&[0, 1 << (STOP - 32)]), max_tokens) });
        assert_eq!(scheduler.run_until_idle(), steps);
        let (tokens, summary) = outcome(generation).unwrap();
        assert!([33, 34].contains(&tokens[0].id));
        assert_eq!((ids(&tokens[1..]), summary.finish), ((1..=forced).collect(), finish));
        assert!(tokens.iter().all(|token| token.logprob.map(f32::is_finite) == logprobs.map(|_| true)));
    }
}

#[test]
fn forced_tokens_that_are_to_be_scored_are_verified_as_guesses() {
    let [plain, guessing] = [None, Some(Governor::default())].map(|governor| {
        let mut scheduler = Setup::new(RECURRENT).start();
        scheduler.governor = governor;
        let generation = scheduler.submit(scripted(Ok(&[0, 1 << (STOP - 32)]), 20));
        (scheduler.run_until_idle(), outcome(generation).unwrap().0)
    });
    assert_eq!((plain.0, guessing.0), (7, 2));
    assert!(plain.1 == guessing.1);
}

#[test]
fn a_constraint_that_fails_or_allows_nothing_fails_only_its_own_request() {
    let mut scheduler = Setup::new(PLAIN).start();
    let requests = [scripted(Err("too complex"), 20), scripted(Ok(&[]), 20), request(text(0, 10), 20)];
    let generations = requests.map(|request| scheduler.submit(request));
    scheduler.run_until_idle();
    let [failing, impossible, free] = generations.map(outcome);
    assert!(failing.unwrap_err().to_string().ends_with("too complex"));
    assert!(impossible.unwrap_err().to_string().ends_with("allows no token"));
    assert_eq!(free.unwrap().0.len(), 20);
}

#[test]
fn a_panic_fails_every_request_and_leaves_nobody_waiting() {
    /// Panics once it is let go.
    struct Bug(flume::Receiver<()>);

    impl Constraint for Bug {
        fn mask(&mut self) -> Result<&[u32], String> {
            self.0.iter().for_each(drop);
            panic!("a bug")
        }

        fn advance(&mut self, _: u32) -> Result<(), String> {
            Ok(())
        }
    }

    let checkpoint = Checkpoint::open(&fixture(PLAIN)).unwrap();
    let engine = Engine::open(&checkpoint, Options { home: None, device: Device::Cpu, ..Options::default() }).unwrap();
    let (hold, held) = flume::bounded(0);
    let fatal = engine.submit(Request { constraint: Some(Box::new(Bug(held))), ..request(text(0, 10), 5) }).unwrap();
    hold.send(()).unwrap();
    let queued = engine.submit(request(text(1, 10), 5)).unwrap();
    drop(hold);
    assert!([fatal, queued].map(outcome).iter().all(|outcome| matches!(outcome, Err(Error::Stopped))));
    assert!(!engine.is_ready() && matches!(engine.submit(request(text(2, 10), 5)), Err(Error::Stopped)));
}
