//! The request fields that mean the same in every API, so that each API has all the samplers.

use std::collections::HashMap;

use rufous_api::Settings;
use serde::Deserialize;

use crate::Failure;
use crate::content::StringOr;

const MAX_STOPS: usize = 64;
const MAX_STOP_BYTES: usize = 4096;

/// Here as in every request, other fields are ignored, and `null` is the same as leaving one out. Synonyms are fields
/// of their own, since serde would refuse a client that sends two aliases.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Sampling {
    pub stream: Option<bool>,

    max_tokens: Option<usize>,
    max_completion_tokens: Option<usize>,
    max_output_tokens: Option<usize>,
    temperature: Option<f32>,
    /// Both 0 and -1 are in use for "off".
    top_k: Option<isize>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    seed: Option<Seed>,
    repetition_penalty: Option<f32>,
    repeat_penalty: Option<f32>,
    presence_penalty: Option<f32>,
    frequency_penalty: Option<f32>,
    stop: Option<StringOr<String>>,
    stop_sequences: Option<StringOr<String>>,
    ignore_eos: Option<bool>,

    // Read only to be refused, since ignoring them would give a wrong answer.
    n: Option<usize>,
    best_of: Option<usize>,
    logit_bias: Option<HashMap<String, f32>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an integer")]
enum Seed {
    Unsigned(u64),
    Signed(i64),
}

impl Sampling {
    pub fn settings(self, defaults: &Settings) -> Result<Settings, Failure> {
        self.check_supported()?;
        let stop = self.stop.or(self.stop_sequences).map(|stop| stop.into_vec(|only| only));
        if stop
            .as_ref()
            .is_some_and(|stop| stop.len() > MAX_STOPS || stop.iter().any(|stop| stop.len() > MAX_STOP_BYTES))
        {
            return Err(Failure::bad_field(
                "stop",
                format!("at most {MAX_STOPS} strings of {MAX_STOP_BYTES} bytes are supported"),
            ));
        }
        Ok(Settings {
            max_tokens: self
                .max_output_tokens
                .or(self.max_completion_tokens)
                .or(self.max_tokens)
                .or(defaults.max_tokens),
            temperature: self.temperature.or(defaults.temperature),
            top_k: self.top_k.map(|count| count.max(0) as usize).or(defaults.top_k),
            top_p: self.top_p.or(defaults.top_p),
            min_p: self.min_p.or(defaults.min_p),
            seed: match self.seed {
                Some(Seed::Unsigned(seed)) => Some(seed),
                Some(Seed::Signed(seed)) => Some(seed.cast_unsigned()),
                None => defaults.seed,
            },
            repetition_penalty: self.repetition_penalty.or(self.repeat_penalty).or(defaults.repetition_penalty),
            presence_penalty: self.presence_penalty.or(defaults.presence_penalty),
            frequency_penalty: self.frequency_penalty.or(defaults.frequency_penalty),
            stop: stop.unwrap_or_else(|| defaults.stop.clone()),
            ignore_eos: self.ignore_eos.unwrap_or(defaults.ignore_eos),
            ..defaults.clone()
        })
    }

    fn check_supported(&self) -> Result<(), Failure> {
        let refuse = |field, problem: &str| Err(Failure::bad_field(field, problem));
        match self {
            Self { n: Some(0 | 2..), .. } => refuse("n", "only 1 is supported"),
            Self { best_of: Some(0 | 2..), .. } => refuse("best_of", "only 1 is supported"),
            Self { logit_bias: Some(bias), .. } if !bias.is_empty() => refuse("logit_bias", "not supported"),
            _ => Ok(()),
        }
    }
}

#[test]
fn a_request_may_have_both_names_of_a_field() {
    let request = r#"{"repetition_penalty": 2, "repeat_penalty": 3, "stop": null, "stop_sequences": ["a"]}"#;
    let settings = serde_json::from_str::<Sampling>(request).unwrap().settings(&Settings::default()).unwrap();
    assert_eq!((settings.repetition_penalty, settings.stop), (Some(2.0), vec!["a".into()]));
}
