//! Keeping the [`Activity`](crate::Activity) up to date.

use std::time::{Duration, Instant};

use rufous_model::{Backend, Decoder, Profile};

use crate::Activity;
use crate::sequence::Sequence;
use crate::shared::Shared;

/// A survey visits every expert, so a busy engine makes few.
const SURVEY_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Observer {
    pub activity: Shared<Activity>,
    surveyed: Instant,
}

/// How far the running sequences had come at some moment.
pub(super) struct Mark {
    time: Instant,
    profile: Profile,
    prompt_tokens: usize,
    generated_tokens: usize,
}

impl Mark {
    pub fn now(backend: &dyn Backend, running: &[Sequence]) -> Self {
        Self {
            time: Instant::now(),
            profile: backend.profile(),
            prompt_tokens: running.iter().map(|sequence| sequence.holding.computed.min(sequence.prompt_len)).sum(),
            generated_tokens: running.iter().map(|sequence| sequence.tokens.len() - sequence.prompt_len).sum(),
        }
    }
}

impl Observer {
    pub(super) fn new(decoder: &Decoder, backend: &dyn Backend) -> Self {
        let layer_sizes = decoder.experts.iter().map(|layer| layer.len()).collect();
        let activity = Shared::new(Activity { layer_sizes, ..Activity::default() });
        backend.survey(&mut activity.lock().survey);
        Self { activity, surveyed: Instant::now() }
    }

    pub fn survey(&mut self, backend: &dyn Backend) {
        backend.survey(&mut self.activity.lock().survey);
        self.surveyed = Instant::now();
    }

    pub fn survey_if_due(&mut self, backend: &dyn Backend) {
        if self.surveyed.elapsed() > SURVEY_INTERVAL {
            self.survey(backend);
        }
    }

    /// Hears that `share` of the current batch is done.
    pub(super) fn follow_prompts(&self, running: &[Sequence], share: f32) {
        let prompts = &mut self.activity.lock().prompts;
        prompts.clear();
        prompts.extend(running.iter().filter_map(|sequence| sequence.prefill_progress(share)));
    }

    /// Counts the batch between two marks, unless it gave no tokens.
    pub(super) fn count(&self, before: &Mark, after: &Mark) {
        let activity = &mut *self.activity.lock();
        let (phase, tokens) = match after.prompt_tokens.saturating_sub(before.prompt_tokens) {
            0 => (&mut activity.decode, after.generated_tokens - before.generated_tokens),
            computed => (&mut activity.prefill, computed),
        };
        if tokens > 0 {
            phase.tokens += tokens as u64;
            phase.time += after.time - before.time;
            phase.profile = phase.profile + (after.profile - before.profile);
        }
    }
}
