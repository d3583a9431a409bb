//! Room in the budget for what requests hold outside the engine, such as parsed JSON and grammars.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rufous_engine::Engine;

use crate::Error;

/// The engine's plan leaves more than this free anyway.
const ALLOWANCE: u64 = 2 << 20;
/// Room is taken in steps, so that a growing conversation seldom has to wait for it.
const STEP: u64 = 4 << 20;

/// Memory that counts against the budget until this is dropped.
#[must_use]
pub struct Claim {
    bytes: u64,
    held: Arc<AtomicU64>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.held.fetch_sub(self.bytes, SeqCst);
    }
}

#[derive(Default)]
pub(crate) struct Claims {
    held: Arc<AtomicU64>,
    /// What the engine has given up. It never gets it back, since the allocator keeps freed memory for reuse.
    set_aside: AtomicU64,
}

impl Claims {
    pub fn claim(&self, engine: &Engine, bytes: u64) -> Result<Claim, Error> {
        let budget = engine.plan().budget;
        let bytes = bytes.min(budget);
        let others = self.held.fetch_add(bytes, SeqCst);
        let claim = Claim { bytes, held: self.held.clone() };
        // One claim may be larger than this quarter, or else its request could never be served.
        if others > budget / 4 {
            return Err(Error::Crowded);
        }
        let needed = (others + bytes).saturating_sub(ALLOWANCE).next_multiple_of(STEP).min(budget / 2);
        let lacking = needed.saturating_sub(self.set_aside.fetch_max(needed, SeqCst));
        if lacking > 0 {
            engine.set_aside(lacking);
        }
        Ok(claim)
    }
}

#[test]
fn claims_are_refused_while_others_hold_a_quarter_of_the_budget() {
    let model = crate::model::tiny();
    let large = model.claim(model.plan().budget / 3).unwrap();
    assert!(matches!(model.claim(1), Err(Error::Crowded)));
    drop(large);
    assert!(model.claim(1).is_ok());
}
