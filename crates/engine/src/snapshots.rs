//! Where in a prompt to take snapshots of recurrent and window state. A later prompt can resume only at one, and a
//! batch has to end there.

use rufous_kernels::PAGE_TOKENS;

/// A template writes the last tokens of a prompt, which open the answer, differently once the answer is history.
const TAIL: usize = 8;

/// The fewest tokens that a snapshot must save.
const LEAST_GAP: usize = 32;

/// The same for one that cuts a long batch in two when experts stream, since each half then reads nearly all of them.
const LEAST_STREAMING_GAP: usize = 512;

#[derive(Default)]
pub(crate) struct Snapshots {
    stops: Vec<usize>,
    /// The position of the latest, or 0.
    pub last: usize,
    /// Where a batch ends anyway, one is taken this many tokens after the last. They then take no more pages than the
    /// tokens do.
    period: Option<usize>,
}

impl Snapshots {
    /// Plans for a prompt that is computed from `start`. Other prompts are likely to leave it at its `forks`.
    pub fn plan(start: usize, prompt_len: usize, mut forks: [usize; 2], state_pages: usize, streams: bool) -> Self {
        let period = Some((state_pages * PAGE_TOKENS).max(LEAST_STREAMING_GAP));
        let (mut plan, tail) = (Self { stops: Vec::new(), last: start, period }, prompt_len.saturating_sub(TAIL));
        forks.sort_unstable();
        for fork in forks.into_iter().filter(|&fork| fork < tail) {
            plan.add(fork, if streams { LEAST_STREAMING_GAP } else { LEAST_GAP });
        }
        plan.add(tail, LEAST_GAP);
        plan
    }

    /// Adds a stop for another request that is waiting to resume there.
    pub fn request(&mut self, position: usize) {
        if self.period.is_some() {
            self.add(position, LEAST_GAP);
        }
    }

    fn add(&mut self, position: usize, least_gap: usize) {
        let earlier = self.stops.iter().copied().filter(|&stop| stop <= position).fold(self.last, usize::max);
        if position >= earlier + least_gap {
            self.stops.push(position);
        }
    }

    pub fn next_stop(&self, computed: usize) -> Option<usize> {
        self.stops.iter().copied().filter(|&stop| stop > computed).min()
    }

    pub fn is_due(&self, computed: usize) -> bool {
        self.stops.contains(&computed) || self.period.is_some_and(|period| computed >= self.last + period)
    }
}
