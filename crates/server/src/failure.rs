//! A refused or failed request, in OpenAI's error format.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rufous_api::Error;
use serde_json::{Value, json};

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    message: String,
    /// The request field at fault.
    param: Option<String>,
    /// A name that clients act on.
    code: Option<&'static str>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), param: None, code: None }
    }

    pub fn bad_field(field: &str, problem: impl std::fmt::Display) -> Self {
        Self { param: Some(field.into()), ..Self::new(StatusCode::BAD_REQUEST, format!("`{field}`: {problem}")) }
    }

    pub fn with_code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn body(&self) -> Value {
        let kind = if self.status.is_server_error() { "server_error" } else { "invalid_request_error" };
        json!({ "error": { "message": self.message, "type": kind, "param": self.param, "code": self.code } })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let with_status = |status| Self::new(status, error.to_string());
        match error {
            Error::PromptTooLong { .. } => with_status(StatusCode::BAD_REQUEST).with_code("context_length_exceeded"),
            Error::InvalidRequest(_) | Error::NoChatTemplate | Error::Text(_) => with_status(StatusCode::BAD_REQUEST),
            _ => with_status(StatusCode::INTERNAL_SERVER_ERROR),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(self.body())).into_response()
    }
}
