//! What a prompt comes to, without answering it.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use rufous_api::{Conversation, Error, Prompt};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::body::Body;
use crate::{App, Failure, chat, messages, responses};

/// Anthropic's `POST /v1/messages/count_tokens`.
pub async fn count_tokens(State(app): State<Arc<App>>, body: Body) -> Result<Json<Value>, Failure> {
    body.prepare(move |body| {
        let conversation = body.parse::<messages::Request>()?.into_conversation()?;
        Ok(Json(json!({ "input_tokens": count(conversation, &app)? })))
    })
    .await
}

/// OpenAI's `POST /v1/responses/input_tokens`.
pub async fn input_tokens(State(app): State<Arc<App>>, body: Body) -> Result<Json<Value>, Failure> {
    body.prepare(move |body| {
        let (conversation, _) = body.parse::<responses::Request>()?.into_conversation()?;
        Ok(Json(json!({ "object": "response.input_tokens", "input_tokens": count(conversation, &app)? })))
    })
    .await
}

fn count(conversation: Conversation, app: &App) -> Result<usize, Error> {
    match app.service.model.tokenize(Prompt::Conversation(&app.service.with_defaults(conversation))) {
        // Whether a prompt fits is the very thing that the client wants to know.
        Err(Error::PromptTooLong { prompt, .. }) => Ok(prompt),
        tokens => Ok(tokens?.len()),
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct TokenizeRequest {
    /// As llama.cpp and vLLM call it.
    #[serde(alias = "prompt")]
    content: Option<String>,
    messages: Option<IgnoredAny>,
}

#[derive(serde::Serialize)]
pub struct Tokenized {
    count: usize,
    tokens: Vec<u32>,
}

/// The tokens that a completion of this text, or a chat request, would be given.
pub async fn tokenize(State(app): State<Arc<App>>, body: Body) -> Result<Json<Tokenized>, Failure> {
    body.prepare(move |body| {
        let model = &app.service.model;
        let tokens = match body.parse()? {
            TokenizeRequest { content: Some(text), messages: None } => model.tokenize(Prompt::Raw(&text))?,
            TokenizeRequest { content: None, messages: Some(_) } => {
                model.tokenize(Prompt::Conversation(&chat_in(body, &app)?))?
            }
            _ => return Err(Failure::bad_field("content", "send either this or `messages`")),
        };
        Ok(Json(Tokenized { count: tokens.len(), tokens }))
    })
    .await
}

/// The text that the chat template makes of a chat request.
pub async fn apply_template(State(app): State<Arc<App>>, body: Body) -> Result<Json<Value>, Failure> {
    body.prepare(move |body| Ok(Json(json!({ "prompt": app.service.model.render(&chat_in(body, &app)?)? })))).await
}

fn chat_in(body: &Body, app: &App) -> Result<Conversation, Failure> {
    Ok(app.service.with_defaults(body.parse::<chat::Request>()?.into_conversation()?))
}
