//! Reads a JSON request, within limits that keep bodies from eating into the memory budget.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Bytes, HttpBody, to_bytes};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use rufous_api::Claim;
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{App, Failure};

const LEAST_SIZE_LIMIT: usize = 1 << 20;
const MOST_SIZE_LIMIT: usize = 64 << 20;
/// Several times what a token takes, since a history also holds reasoning that the template leaves out.
const BYTES_PER_TOKEN: usize = 32;
const MOST_VALUES: usize = 100_000;
/// On its way to tokens, a conversation is copied about this many times, and even a short value takes up to this much.
const COPIES: usize = 8;
const BYTES_PER_VALUE: usize = 1300;
/// So that a stalled client cannot keep the others waiting.
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub struct Limits {
    size: usize,
    /// One permit for each byte of the bodies being read or prepared, with room for two of the largest. Others wait.
    room: Arc<Semaphore>,
}

impl Limits {
    pub fn new(context: usize) -> Self {
        let size = context.saturating_mul(BYTES_PER_TOKEN).clamp(LEAST_SIZE_LIMIT, MOST_SIZE_LIMIT);
        Self { size, room: Arc::new(Semaphore::new(2 * size)) }
    }
}

/// Unlike axum's `Json`, this ignores the content type, which `curl -d` gets wrong.
pub struct Body {
    bytes: Bytes,
    app: Arc<App>,
    /// For what is made of the bytes.
    claim: Cell<Option<Claim>>,
    _room: OwnedSemaphorePermit,
}

impl FromRequest<Arc<App>> for Body {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Failure> {
        let (body, limit) = (request.into_body(), app.bodies.size);
        let size = body.size_hint().upper().unwrap_or(u64::MAX).min(limit as u64);
        let room = app.bodies.room.clone().acquire_many_owned(size as u32).await.expect("it is never closed");
        let bytes = tokio::time::timeout(TIME_LIMIT, to_bytes(body, limit))
            .await
            .map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive in time"))?
            .map_err(|_| too_large(format!("the body is over {limit} bytes, or was cut off")))?;
        Ok(Self { bytes, app: app.clone(), claim: Cell::default(), _room: room })
    }
}

impl Body {
    /// Runs `work` off the thread that streams the answers, which a long prompt would hold up.
    pub async fn prepare<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let panicked = || Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the request could not be prepared");
        tokio::task::spawn_blocking(move || work(&self)).await.map_err(|_| panicked())?
    }

    /// For a conversation, whose memory counts against the budget until the request has been prepared.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let bytes = COPIES * self.bytes.len() + BYTES_PER_VALUE * self.count_values(MOST_VALUES)?;
        drop(self.claim.take());
        self.claim.set(Some(self.app.service.model.claim(bytes as u64)?));
        self.deserialize()
    }

    /// For a body that may also hold a whole context of token ids, which take little memory.
    pub fn parse_with_tokens<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        self.count_values(MOST_VALUES + self.app.service.model.plan().context)?;
        self.deserialize()
    }

    fn count_values(&self, most: usize) -> Result<usize, Failure> {
        let count = count_values(&self.bytes);
        if count > most { Err(too_large(format!("the body has over {most} JSON values"))) } else { Ok(count) }
    }

    fn deserialize<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let invalid =
            |error| Failure::new(StatusCode::BAD_REQUEST, format!("the body is not a valid request: {error}"));
        let bytes = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        let mut json = serde_json::Deserializer::from_slice(bytes);
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            if error.inner().is_data() && error.path().iter().next().is_some() {
                Failure::bad_field(&error.path().to_string(), error.inner())
            } else {
                invalid(error.into_inner())
            }
        })?;
        json.end().map_err(invalid)?;
        Ok(value)
    }
}

fn too_large(message: String) -> Failure {
    Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// Every value but the outermost follows a comma or an opening bracket.
fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut count) = (json.iter(), false, 1);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

#[test]
fn punctuation_in_strings_is_not_counted() {
    assert_eq!(count_values(br#"{"a": [1, 2], "b": "\",[{\\", "c": 3}"#), 6);
}
