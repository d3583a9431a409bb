//! The fields of a completion request, besides those of [`crate::sampling`].

use rufous_api::Settings;
use serde::Deserialize;

use super::prompt::WirePrompt;
use crate::Failure;
use crate::openai::StreamOptions;

/// OpenAI's default for this endpoint.
const DEFAULT_MAX_TOKENS: usize = 16;
const MAX_ALTERNATIVES: usize = 256;

#[derive(Deserialize)]
pub struct Request {
    pub prompt: WirePrompt,
    pub stream_options: Option<StreamOptions>,
    pub echo: Option<bool>,
    pub logprobs: Option<usize>,
    pub return_tokens_as_token_ids: Option<bool>,
    /// Read only to be refused.
    suffix: Option<String>,
}

impl Request {
    pub fn apply(&self, settings: &mut Settings) -> Result<(), Failure> {
        if self.suffix.as_ref().is_some_and(|suffix| !suffix.is_empty()) {
            return Err(Failure::bad_field("suffix", "not supported"));
        }
        if self.logprobs > Some(MAX_ALTERNATIVES) {
            return Err(Failure::bad_field(
                "logprobs",
                format!("at most {MAX_ALTERNATIVES} alternatives are supported"),
            ));
        }
        settings.max_tokens.get_or_insert(DEFAULT_MAX_TOKENS);
        settings.logprobs = self.logprobs;
        settings.score_from = (self.echo == Some(true) && self.logprobs.is_some()).then_some(1);
        Ok(())
    }
}
