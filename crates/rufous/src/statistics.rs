//! What an answer cost, for people and as JSON.

use std::time::Duration;

use indicatif::HumanBytes;
use rufous_api::{Finish, Speculation, Status, Summary};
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

/// The line that follows a batch, given the model's status before and after it.
pub fn batch_line(prompts: usize, tokens: usize, elapsed: Duration, [before, after]: [Status; 2]) -> String {
    let resources = Resources {
        hits: after.expert_hits - before.expert_hits,
        misses: after.expert_misses - before.expert_misses,
        bytes_read: after.bytes_read - before.bytes_read,
        peak_memory: after.peak_memory,
    };
    format!("{prompts} prompts | {} overall | {}", tokens_at(tokens, rate(tokens, elapsed)), resources.describe())
}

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
