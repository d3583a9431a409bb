//! A refused or failed request, in OpenAI's error format or Anthropic's.

use std::fmt::Display;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use rufous_api::Error;
use serde_json::{Value, json};

const OVERFLOW: &str = "context_length_exceeded";

#[derive(Clone, Debug)]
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

    pub fn bad_field(field: &str, problem: impl Display) -> Self {
        Self { param: Some(field.into()), ..Self::new(StatusCode::BAD_REQUEST, format!("`{field}`: {problem}")) }
    }

    pub fn with_code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn is_overflow(&self) -> bool {
        self.code == Some(OVERFLOW)
    }

    pub fn for_openai(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({ "error": { "message": self.openai_message(), "type": kind, "param": self.param, "code": self.code } })
    }

    /// The `error` of a failed response, in the Responses API.
    pub fn for_response(&self) -> Value {
        let general = if self.status.is_server_error() { "server_error" } else { "invalid_prompt" };
        json!({ "code": self.code.unwrap_or(general), "message": self.openai_message() })
    }

    /// Some of OpenAI's clients know an overflow only by OpenAI's words for it.
    fn openai_message(&self) -> String {
        self.message.clone() + if self.is_overflow() { "; it exceeds the context window" } else { "" }
    }

    pub fn for_anthropic(&self) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::NOT_FOUND => "not_found_error",
            StatusCode::PAYLOAD_TOO_LARGE => "request_too_large",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "api_error",
            _ => "invalid_request_error",
        };
        json!({ "type": "error", "error": { "type": kind, "message": self.message } })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let with_status = |status| Self::new(status, error.to_string());
        match error {
            Error::PromptTooLong { prompt, context } => {
                // Claude Code, opencode and pi compact a conversation when they read these very words.
                // A prompt that fills the context exactly is too long as well, since it leaves no room for an answer.
                let most = context.min(prompt.saturating_sub(1));
                let message = format!("prompt is too long: {prompt} tokens > {most} maximum");
                Self::new(StatusCode::BAD_REQUEST, message).with_code(OVERFLOW)
            }
            Error::InvalidRequest(_)
            | Error::InvalidTools(_)
            | Error::UnsupportedSchema(_)
            | Error::NoChatTemplate
            | Error::Text(_) => with_status(StatusCode::BAD_REQUEST),
            Error::QueueFull | Error::Crowded => {
                with_status(StatusCode::TOO_MANY_REQUESTS).with_code("rate_limit_exceeded")
            }
            Error::Stopped => with_status(StatusCode::SERVICE_UNAVAILABLE),
            _ => with_status(StatusCode::INTERNAL_SERVER_ERROR),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, body) = (self.status, self.for_openai());
        let retry = (status == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "1")]);
        (status, retry, Extension(self), Json(body)).into_response()
    }
}

/// Rewrites the failures that Anthropic's clients get, wherever in the server they arose.
pub async fn in_clients_format(request: Request, next: Next) -> Response {
    let is_anthropic =
        request.uri().path().starts_with("/v1/messages") || request.headers().contains_key("anthropic-version");
    let mut response = next.run(request).await;
    if is_anthropic && let Some(failure) = response.extensions_mut().remove::<Failure>() {
        response.headers_mut().remove(header::CONTENT_LENGTH);
        *response.body_mut() = failure.for_anthropic().to_string().into();
    }
    response
}
