//! What an answer cost, for people and as JSON.

use std::time::Duration;

use indicatif::HumanBytes;
use rufous_api::{Finish, Speculation, Summary};
use serde_json::Value;

/// The line that follows an answer.
pub fn closing_line(summary: &Summary) -> String {
    let cached = if summary.cached_tokens > 0 { format!(" ({} cached)", summary.cached_tokens) } else { String::new() };
    format!(
        "prefill {}{cached} | decode {}{} | {}",
        tokens_at(computed_tokens(summary), prefill_rate(summary)),
        tokens_at(summary.generated_tokens, decode_rate(summary)),
        guesses(&summary.speculation),
        Resources::of(summary).describe(),
    )
}

fn guesses(speculation: &Speculation) -> String {
    match speculation {
        Speculation { guessed: 0, .. } => String::new(),
        Speculation { guessed, accepted, .. } => {
            format!(" ({accepted} of {guessed} guesses right, saving {:.1} s)", speculation.seconds_saved())
        }
    }
}

pub fn add_to(record: &mut Value, summary: &Summary) {
    record["finish_reason"] = match summary.finish {
        Finish::StopToken => "stop",
        Finish::Length => "length",
        Finish::Cancelled => "cancelled",
    }
    .into();
    record["prompt_tokens"] = summary.prompt_tokens.into();
    record["cached_tokens"] = summary.cached_tokens.into();
    record["generated_tokens"] = summary.generated_tokens.into();
    record["prefill_seconds"] = summary.prefill_time.as_secs_f64().into();
    record["decode_seconds"] = summary.decode_time.as_secs_f64().into();
    record["prefill_tokens_per_second"] = prefill_rate(summary).into();
    record["decode_tokens_per_second"] = decode_rate(summary).into();
    record["guessed_tokens"] = summary.speculation.guessed.into();
    record["accepted_tokens"] = summary.speculation.accepted.into();
    record["seconds_saved"] = summary.speculation.seconds_saved().into();
    record["expert_hits"] = summary.expert_hits.into();
    record["expert_misses"] = summary.expert_misses.into();
    record["bytes_read"] = summary.bytes_read.into();
    record["peak_memory"] = summary.peak_memory.into();
}

/// The running totals of a batch.
#[derive(Default)]
pub struct Totals {
    answers: usize,
    tokens: usize,
    resources: Resources,
}

impl Totals {
    /// Adds answers that ran side by side. Each one's expert and disk figures include the others', so the one that
    /// ran longest speaks for them all.
    pub fn add(&mut self, group: &[Summary]) {
        self.answers += group.len();
        self.tokens += group.iter().map(|summary| summary.generated_tokens).sum::<usize>();
        let longest = group.iter().map(Resources::of).max_by_key(|used| used.hits + used.misses).unwrap_or_default();
        self.resources.hits += longest.hits;
        self.resources.misses += longest.misses;
        self.resources.bytes_read += longest.bytes_read;
        self.resources.peak_memory = self.resources.peak_memory.max(longest.peak_memory);
    }

    pub fn closing_line(&self, elapsed: Duration) -> String {
        let generated = tokens_at(self.tokens, rate(self.tokens, elapsed));
        format!("{} prompts | {generated} overall | {}", self.answers, self.resources.describe())
    }
}

#[derive(Default)]
struct Resources {
    hits: u64,
    misses: u64,
    bytes_read: u64,
    peak_memory: u64,
}

impl Resources {
    fn of(summary: &Summary) -> Self {
        let Summary { expert_hits: hits, expert_misses: misses, bytes_read, peak_memory, .. } = *summary;
        Self { hits, misses, bytes_read, peak_memory }
    }

    fn describe(&self) -> String {
        let hit_rate = match self.hits + self.misses {
            0 => String::new(),
            uses => format!("expert hit rate {:.1}% | ", 100.0 * self.hits as f64 / uses as f64),
        };
        format!("{hit_rate}read {} | peak memory {}", HumanBytes(self.bytes_read), HumanBytes(self.peak_memory))
    }
}

fn computed_tokens(summary: &Summary) -> usize {
    summary.prompt_tokens.saturating_sub(summary.cached_tokens)
}

fn prefill_rate(summary: &Summary) -> Option<f64> {
    rate(computed_tokens(summary), summary.prefill_time).filter(|_| summary.generated_tokens > 0)
}

/// The first token comes out of prefill, so it is not counted.
fn decode_rate(summary: &Summary) -> Option<f64> {
    rate(summary.generated_tokens.saturating_sub(1), summary.decode_time)
}

fn rate(tokens: usize, time: Duration) -> Option<f64> {
    (tokens > 0 && !time.is_zero()).then(|| tokens as f64 / time.as_secs_f64())
}

fn tokens_at(tokens: usize, rate: Option<f64>) -> String {
    let noun = if tokens == 1 { "token" } else { "tokens" };
    format!("{tokens} {noun}{}", rate.map_or(String::new(), |rate| format!(" at {rate:.1} tok/s")))
}
