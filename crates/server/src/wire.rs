//! What an API has to supply, and the small things that all of them need.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::response::{Response, sse};
use rufous_api::{Conversation, Event, Prompt, Settings};
use serde::Serialize;
use serde_json::Value;

use crate::body::Body;
use crate::{App, Failure};

/// One reply in one API's format. It hears the answer's events through either `stream` or `gather`.
pub trait Api: Sized + Send + 'static {
    /// Whether a stream reports a prompt that is too long as an event, instead of with a status.
    const STREAMS_OVERFLOW: bool = false;

    /// Translates a request. `settings` already has what [`crate::sampling`] reads.
    fn read(body: &Body, settings: &mut Settings, app: &Arc<App>) -> Result<(Input, Self), Failure>;

    /// Starts a stream, before any of the prompt has been computed.
    fn begin(&mut self, _prompt_tokens: usize, _frames: &mut Frames) {}

    fn stream(&mut self, event: Event, frames: &mut Frames);

    /// Breaks a silence, in a way that resets the client's timer.
    fn keep_alive(&mut self, frames: &mut Frames) {
        frames.0.push(sse::Event::DEFAULT_KEEP_ALIVE);
    }

    /// Ends a stream that cannot be completed.
    fn fail(&mut self, failure: &Failure, frames: &mut Frames) {
        frames.data(failure.for_openai());
    }

    fn gather(&mut self, event: Event);

    /// Everything gathered, as one response.
    fn whole(self) -> Response;
}

/// What the model is to continue.
#[allow(clippy::large_enum_variant)]
pub enum Input {
    Conversation(Conversation),
    Tokens(Vec<u32>),
}

impl Input {
    pub fn as_prompt(&self) -> Prompt<'_> {
        match self {
            Self::Conversation(conversation) => Prompt::Conversation(conversation),
            Self::Tokens(tokens) => Prompt::Tokens(tokens),
        }
    }
}

/// Server-sent events that are ready to go.
#[derive(Default)]
pub struct Frames(pub Vec<sse::Event>);

impl Frames {
    pub fn data(&mut self, data: impl Serialize) {
        self.push(sse::Event::default(), data);
    }

    /// An event that is named after its `type`, since some clients read the one and some the other.
    pub fn named(&mut self, data: Value) {
        self.push(sse::Event::default().event(data["type"].as_str().unwrap_or_default()), &data);
    }

    fn push(&mut self, event: sse::Event, data: impl Serialize) {
        self.0.push(event.json_data(data).expect("replies hold only strings, numbers and string-keyed maps"));
    }
}

pub fn new_id(prefix: &str) -> String {
    format!("{prefix}{:016x}", RandomState::new().hash_one(()))
}

/// In seconds since 1970.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
