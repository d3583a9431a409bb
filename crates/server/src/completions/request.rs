//! The fields of a completion request. Others are ignored, and `null` is the same as leaving one out.

use std::collections::HashMap;

use rufous_api::Settings;
use serde::Deserialize;

use super::prompt::WirePrompt;
use crate::Failure;

/// OpenAI's default for this endpoint.
const DEFAULT_MAX_TOKENS: usize = 16;
const MAX_ALTERNATIVES: usize = 256;
const MAX_STOPS: usize = 64;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct CompletionRequest {
    pub prompt: WirePrompt,
    pub stream: Option<bool>,
    pub stream_options: Option<StreamOptions>,
    pub echo: Option<bool>,
    pub logprobs: Option<usize>,
    pub return_tokens_as_token_ids: Option<bool>,

    max_tokens: Option<usize>,
    temperature: Option<f32>,
    /// Both 0 and -1 are in use for "off".
    top_k: Option<isize>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    seed: Option<Seed>,
    #[serde(alias = "repeat_penalty")]
    repetition_penalty: Option<f32>,
    presence_penalty: Option<f32>,
    frequency_penalty: Option<f32>,
    stop: Option<Stop>,
    ignore_eos: Option<bool>,

    // Read only to be refused, since ignoring them would give a wrong answer.
    n: Option<usize>,
    best_of: Option<usize>,
    suffix: Option<String>,
    logit_bias: Option<HashMap<String, f32>>,
}

#[derive(Deserialize)]
pub struct StreamOptions {
    pub include_usage: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or an array of strings")]
enum Stop {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an integer")]
enum Seed {
    Unsigned(u64),
    Signed(i64),
}

impl CompletionRequest {
    pub fn settings(&self, defaults: &Settings) -> Result<Settings, Failure> {
        self.check_supported()?;
        let scores_prompt = self.echo == Some(true) && self.logprobs.is_some();
        Ok(Settings {
            max_tokens: self.max_tokens.or(defaults.max_tokens).or(Some(DEFAULT_MAX_TOKENS)),
            temperature: self.temperature.or(defaults.temperature),
            top_k: self.top_k.map(|count| count.max(0) as usize).or(defaults.top_k),
            top_p: self.top_p.or(defaults.top_p),
            min_p: self.min_p.or(defaults.min_p),
            seed: match self.seed {
                Some(Seed::Unsigned(seed)) => Some(seed),
                Some(Seed::Signed(seed)) => Some(seed.cast_unsigned()),
                None => defaults.seed,
            },
            repetition_penalty: self.repetition_penalty.or(defaults.repetition_penalty),
            presence_penalty: self.presence_penalty.or(defaults.presence_penalty),
            frequency_penalty: self.frequency_penalty.or(defaults.frequency_penalty),
            penalty_window: defaults.penalty_window,
            stop: match &self.stop {
                Some(Stop::One(stop)) => vec![stop.clone()],
                Some(Stop::Many(stops)) => stops.clone(),
                None => defaults.stop.clone(),
            },
            ignore_eos: self.ignore_eos.unwrap_or(defaults.ignore_eos),
            logprobs: self.logprobs,
            score_from: scores_prompt.then_some(1),
        })
    }

    fn check_supported(&self) -> Result<(), Failure> {
        let refuse = |field, problem: &str| Err(Failure::bad_field(field, problem));
        match self {
            Self { n: Some(0 | 2..), .. } => refuse("n", "only 1 is supported"),
            Self { best_of: Some(0 | 2..), .. } => refuse("best_of", "only 1 is supported"),
            Self { suffix: Some(suffix), .. } if !suffix.is_empty() => refuse("suffix", "not supported"),
            Self { logit_bias: Some(bias), .. } if !bias.is_empty() => refuse("logit_bias", "not supported"),
            Self { logprobs: Some(count), .. } if *count > MAX_ALTERNATIVES => {
                refuse("logprobs", &format!("at most {MAX_ALTERNATIVES} alternatives are supported"))
            }
            Self { stop: Some(Stop::Many(stops)), .. } if stops.len() > MAX_STOPS => {
                refuse("stop", &format!("at most {MAX_STOPS} strings are supported"))
            }
            _ => Ok(()),
        }
    }
}
