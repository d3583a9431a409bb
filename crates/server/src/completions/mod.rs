//! OpenAI's `POST /v1/completions`.

mod logprobs;
mod prompt;
mod reply;
mod request;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use rufous_api::{Event, Prompt};
use serde::Serialize;

use crate::body::JsonBody;
use crate::job::Job;
use crate::{App, Failure};
use reply::Reply;
use request::CompletionRequest;

/// Keeps a client from timing out during a long prefill.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub async fn handle(
    State(app): State<Arc<App>>,
    JsonBody(request): JsonBody<CompletionRequest>,
) -> Result<Response, Failure> {
    let settings = request.settings(&app.service.defaults)?;
    let (job, reply) = {
        let tokens = app.service.model.tokenize(request.prompt.as_prompt())?;
        (Job::start(&app, Prompt::Tokens(&tokens), &settings)?, Reply::new(app.clone(), &request, &tokens))
    };
    let streamed = request.stream == Some(true);
    drop(request);
    if streamed { Ok(in_chunks(job, reply)) } else { whole(job, reply).await }
}

async fn whole(mut job: Job, mut reply: Reply) -> Result<Response, Failure> {
    while !reply.is_finished() {
        reply.add(job.next().await?);
    }
    Ok(Json(reply.whole()).into_response())
}

fn in_chunks(job: Job, reply: Reply) -> Response {
    let steps = stream::unfold(Some((job, reply)), |state| async {
        let (mut job, mut reply) = state?;
        let (messages, more) = match job.next().await {
            Ok(event) => (messages_for(event, &mut reply), !reply.is_finished()),
            Err(failure) => (vec![message(failure.body())], false),
        };
        Some((stream::iter(messages), more.then_some((job, reply))))
    });
    Sse::new(steps.flatten().map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(HEARTBEAT)).into_response()
}

/// A chunk for each generated token; at the end, one with the finish reason, one with usage if asked for, and `[DONE]`.
fn messages_for(event: Event, reply: &mut Reply) -> Vec<sse::Event> {
    let is_output = matches!(event, Event::Generated { .. } | Event::Finished { .. });
    reply.add(event);
    let mut messages = Vec::from_iter(is_output.then(|| message(reply.chunk())));
    if reply.is_finished() {
        messages.extend(reply.usage_chunk().map(message));
        messages.push(sse::Event::default().data("[DONE]"));
    }
    messages
}

fn message(data: impl Serialize) -> sse::Event {
    sse::Event::default().json_data(data).expect("replies hold only strings, numbers and string-keyed maps")
}
