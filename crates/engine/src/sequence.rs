//! The engine's end of a request.

use std::time::Instant;

use rufous_kernels::PAGE_TOKENS;
use rufous_store::{Statistics, system};

use crate::sampler::{Sampler, log_sum_exp};
use crate::status::SharedStatus;
use crate::{Canceller, Error, Event, Finish, Generation, Request, Summary, Token, constraint};

pub(crate) struct Sequence {
    /// Its prompt has moved to `tokens`.
    request: Request,
    pub tokens: Vec<u32>,
    prompt_len: usize,
    /// The length at which it ends.
    limit: usize,
    /// How many of the tokens have their keys and values in `pages`.
    pub computed: usize,
    pub pages: Vec<u32>,
    /// The first token that has yet to be scored or generated. Logits are wanted from the position before it on.
    next_output: usize,
    /// The rows and output rows that it has in the current batch.
    pub rows: usize,
    pub outputs: usize,
    pub end: Option<Result<Finish, Error>>,
    events: flume::Sender<Event>,
    canceller: Canceller,
    admission: Option<Admission>,
    first_token: Option<Instant>,
}

struct Admission {
    time: Instant,
    cached_tokens: usize,
    store: Statistics,
}

impl Sequence {
    pub fn new(mut request: Request, context: usize) -> (Self, Generation) {
        let ((events, receiver), canceller) = (flume::unbounded(), Canceller::default());
        let mut tokens = std::mem::take(&mut request.prompt);
        let prompt_len = tokens.len();
        let limit = context.min(prompt_len.saturating_add(request.max_tokens.unwrap_or(context)));
        tokens.reserve_exact(limit - prompt_len);
        let sequence = Self {
            next_output: request.score_from.map_or(prompt_len, |first| first.clamp(1, prompt_len)),
            pages: Vec::with_capacity(limit.div_ceil(PAGE_TOKENS)),
            canceller: canceller.clone(),
            request,
            tokens,
            prompt_len,
            limit,
            computed: 0,
            rows: 0,
            outputs: 0,
            end: None,
            events,
            admission: None,
            first_token: None,
        };
        (sequence, Generation::new(receiver, canceller))
    }

    pub fn is_cancelled(&self) -> bool {
        self.canceller.is_cancelled()
    }

    /// The tokens whose logits nobody wants, which may therefore come from the cache.
    pub fn reusable(&self) -> &[u32] {
        &self.tokens[..self.next_output - 1]
    }

    pub fn admit(&mut self, cached_tokens: usize, store: Statistics) {
        self.computed = cached_tokens;
        self.admission.get_or_insert(Admission { time: Instant::now(), cached_tokens, store });
    }

    pub fn pending(&self) -> usize {
        self.tokens.len() - self.computed
    }

    /// Takes `rows` rows of the next batch.
    pub fn schedule(&mut self, rows: usize) {
        (self.rows, self.outputs) = (rows, (self.computed + rows + 1).saturating_sub(self.next_output).min(rows));
    }

    /// Reports progress through the prompt when `share` of the current batch is done.
    pub fn report_prefill(&self, share: f32) {
        if self.rows > 1 && self.computed < self.prompt_len {
            let done = self.computed + (self.rows as f32 * share) as usize;
            self.send(Event::Prefill { done: done.min(self.prompt_len), total: self.prompt_len });
        }
    }

    /// Scores or generates the next token from the logits of the position before it.
    pub fn take_logits(&mut self, logits: &mut [f32], sampler: &mut Sampler) {
        let index = self.next_output;
        self.next_output += 1;
        // A NaN in the residual stream reaches every logit.
        if logits[0].is_nan() {
            self.end = Some(Err(Error::NotANumber));
        } else if index < self.prompt_len {
            self.send(Event::Scored(scored(self.tokens[index], logits, self.request.logprobs.unwrap_or(0), sampler)));
        } else if index < self.limit {
            if let Err(reason) = self.generate(logits, sampler) {
                self.end = Some(Err(Error::Constraint(reason)));
            }
        }
        if self.next_output > self.prompt_len && self.tokens.len() >= self.limit {
            self.end.get_or_insert(Ok(Finish::Length));
        }
    }

    fn generate(&mut self, logits: &mut [f32], sampler: &mut Sampler) -> Result<(), String> {
        // Penalties change the logits, and log-probabilities are the model's own.
        let reported = self.request.logprobs.map(|alternatives| (logits.to_vec(), alternatives));
        if let Some(mask) = self.request.constraint.as_mut().map_or(Ok(None), |constraint| constraint.mask())? {
            constraint::apply(mask, logits);
        }
        let id = sampler.sample(logits, &self.request.sampling, &self.tokens, self.prompt_len);
        self.tokens.push(id);
        self.first_token.get_or_insert_with(Instant::now);
        if self.request.stop_tokens.contains(&id) {
            self.end = Some(Ok(Finish::StopToken));
            return Ok(());
        }
        self.send(Event::Generated(match reported {
            Some((logits, alternatives)) => scored(id, &logits, alternatives, sampler),
            None => Token { id, logprob: None, alternatives: Vec::new() },
        }));
        self.request.constraint.as_mut().map_or(Ok(()), |constraint| constraint.advance(id))
    }

    /// Sends the last event.
    pub fn finish(&self, end: Result<Finish, Error>, store: Statistics, status: &SharedStatus) {
        let now = Instant::now();
        let never_admitted = Admission { time: now, cached_tokens: 0, store };
        let (admission, first_token) =
            (self.admission.as_ref().unwrap_or(&never_admitted), self.first_token.unwrap_or(now));
        let summary = |finish| Summary {
            finish,
            prompt_tokens: self.prompt_len,
            cached_tokens: admission.cached_tokens,
            generated_tokens: self.tokens.len() - self.prompt_len,
            prefill_time: first_token - admission.time,
            decode_time: now - first_token,
            expert_hits: store.hits - admission.store.hits,
            expert_misses: store.misses - admission.store.misses,
            bytes_read: store.bytes_read - admission.store.bytes_read,
            peak_memory: system::peak_memory(),
        };
        {
            let mut status = status.lock();
            match self.computed > 0 && status.running > 0 {
                true => status.running -= 1,
                false => status.waiting = status.waiting.saturating_sub(1),
            }
            status.requests += 1;
            status.failures += u64::from(end.is_err());
            status.prompt_tokens += self.prompt_len as u64;
            status.cached_tokens += admission.cached_tokens as u64;
            status.generated_tokens += (self.tokens.len() - self.prompt_len) as u64;
        }
        self.send(end.map(summary).map_or_else(Event::Failed, Event::Finished));
    }

    fn send(&self, event: Event) {
        // A caller that has gone has also cancelled.
        let _ = self.events.send(event);
    }
}

fn scored(id: u32, logits: &[f32], alternatives: usize, sampler: &mut Sampler) -> Token {
    let total = log_sum_exp(logits);
    let alternatives = sampler.likeliest(logits, alternatives).iter().map(|&(id, logit)| (id, logit - total)).collect();
    Token { id, logprob: Some(logits[id as usize] - total), alternatives }
}
