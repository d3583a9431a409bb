//! What a caller asks of the engine, and what it hears back.

use std::time::Duration;

use crate::{Constraint, Error, Sampling, Speculation};

/// One prompt to continue.
#[derive(Default)]
pub struct Request {
    pub prompt: Vec<u32>,
    /// The most tokens to generate; `None` runs to a stop token or the end of the context.
    pub max_tokens: Option<usize>,
    pub sampling: Sampling,
    /// Tokens that end the answer. They are counted but not sent.
    pub stop_tokens: Vec<u32>,
    /// Reports each token's log-probability with this many of the likeliest alternatives.
    pub logprobs: Option<usize>,
    /// Sends an [`Event::Scored`] for each prompt token from this index on. The first token has no score.
    pub score_from: Option<usize>,
    pub constraint: Option<Box<dyn Constraint>>,
    /// How many of the first tokens other conversations will probably share, such as a system prompt and tools; 0 if
    /// that is not known. A model with recurrent or window state takes a snapshot there.
    pub preamble: usize,
}

/// A token and how likely the model found it, before temperature and penalties.
#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub id: u32,
    pub logprob: Option<f32>,
    /// The likeliest tokens at this position, best first.
    pub alternatives: Vec<(u32, f32)>,
}

/// A request's events end with exactly one `Finished` or `Failed`.
#[derive(Clone, Debug)]
pub enum Event {
    /// Progress through the prompt, in tokens. The first event of a request that runs is one of these, with the tokens
    /// that came from the prefix cache.
    Prefill {
        done: usize,
        total: usize,
    },
    Scored(Token),
    Generated(Token),
    Finished(Summary),
    Failed(Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    StopToken,
    /// `max_tokens` or the end of the context.
    Length,
    Cancelled,
}

/// What a request cost. The expert and disk figures include requests that ran beside it.
#[derive(Clone, Debug)]
pub struct Summary {
    pub finish: Finish,
    pub prompt_tokens: usize,
    /// Prompt tokens that an earlier request had already computed.
    pub cached_tokens: usize,
    pub generated_tokens: usize,
    /// From admission to the first generated token.
    pub prefill_time: Duration,
    /// From the first generated token to the last.
    pub decode_time: Duration,
    pub speculation: Speculation,
    pub expert_hits: u64,
    pub expert_misses: u64,
    pub bytes_read: u64,
    /// The most memory the process has held, in bytes.
    pub peak_memory: u64,
}
