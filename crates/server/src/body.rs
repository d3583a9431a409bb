//! Reads a JSON request, within limits that keep bodies from eating into the memory budget.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;

use crate::{App, Failure};

/// Room for about 250,000 tokens of text, or 150,000 token ids.
const LIMIT: usize = 1 << 20;
/// For all the bodies being read at one time. Others wait.
pub const TOTAL_LIMIT: usize = 2 * LIMIT;
/// So that a stalled client cannot keep the others waiting.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Unlike axum's `Json`, this ignores the content type, which `curl -d` gets wrong.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for JsonBody<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Failure> {
        let body = request.into_body();
        let size = body.size_hint().upper().unwrap_or(u64::MAX).min(LIMIT as u64);
        let _room = app.body_room.acquire_many(size as u32).await;
        let bytes = tokio::time::timeout(TIME_LIMIT, to_bytes(body, LIMIT))
            .await
            .map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive in time"))?
            .map_err(|_| {
                Failure::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {LIMIT} bytes, or was cut off"))
            })?;
        parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).map(Self)
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    let invalid = |error| Failure::new(StatusCode::BAD_REQUEST, format!("the body is not a valid request: {error}"));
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
