//! Generates an answer and sends it, whichever API asked for it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response, Sse, sse};
use futures_util::stream::{self, BoxStream, StreamExt};
use rufous_api::{Event, Generation};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::body::Body;
use crate::sampling::Sampling;
use crate::wire::{Api, Frames, Input};
use crate::{App, Failure, Stopper};

/// The longest silence in a stream, so that a client does not time out while it is queued or its prompt is computed.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a client may read nothing before its answer is given up.
const PATIENCE: Duration = Duration::from_secs(60);
/// How many frames may wait for a connection whose own buffers are full.
const BACKLOG: usize = 16;

/// An answer's events. Dropping them cancels the work. If they stop before `Finished`, so has the server.
pub type Events = BoxStream<'static, Result<Event, Failure>>;

pub async fn handle<A: Api>(State(app): State<Arc<App>>, body: Body) -> Result<Response, Failure> {
    let stopper = app.stopper.clone();
    let (streamed, reply, started) = body
        .prepare(move |body| {
            let sampling: Sampling = body.parse_with_tokens()?;
            let streamed = sampling.stream == Some(true);
            let mut settings = sampling.settings(&app.service.defaults)?;
            let (mut input, reply) = A::read(body, &mut settings, &app)?;
            if let Input::Conversation(conversation) = input {
                input = Input::Conversation(app.service.with_defaults(conversation));
            }
            Ok((streamed, reply, app.service.model.generate(input.as_prompt(), &settings).map_err(Failure::from)))
        })
        .await?;
    match started {
        Ok(generation) if streamed => Ok(in_frames(reply, generation.prompt_tokens(), events(generation, stopper))),
        Ok(generation) => whole(reply, events(generation, stopper)).await,
        Err(failure) if streamed && A::STREAMS_OVERFLOW && failure.is_overflow() => {
            Ok(in_frames(reply, 0, stream::iter([Err(failure)]).boxed()))
        }
        Err(failure) => Err(failure),
    }
}

fn events(generation: Generation, stopper: Stopper) -> Events {
    let events = stream::unfold(generation, |mut generation| async {
        Some((generation.next_async().await?.map_err(Failure::from), generation))
    });
    events.take_until(async move { stopper.stopped().await }).boxed()
}

async fn next(events: &mut Events) -> Result<Event, Failure> {
    events.next().await.ok_or_else(|| Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shutting down"))?
}

/// If the client leaves, this future is dropped, and the events with it.
pub async fn whole(mut reply: impl Api, mut events: Events) -> Result<Response, Failure> {
    loop {
        let event = next(&mut events).await?;
        let is_last = matches!(event, Event::Finished { .. });
        reply.gather(event);
        if is_last {
            return Ok(reply.whole());
        }
    }
}

pub fn in_frames(reply: impl Api, prompt_tokens: usize, events: Events) -> Response {
    let (sender, mut receiver) = mpsc::channel(BACKLOG);
    // A task of its own, since a response's body is not polled while its client is not reading.
    tokio::spawn(async move {
        tokio::select! {
            () = relay(reply, prompt_tokens, events, &sender) => {}
            () = sender.closed() => {}
        }
    });
    Sse::new(stream::poll_fn(move |task| receiver.poll_recv(task)).map(Ok::<_, Infallible>)).into_response()
}

async fn relay(mut reply: impl Api, prompt_tokens: usize, mut events: Events, client: &mpsc::Sender<sse::Event>) {
    let (mut frames, mut last_sent, mut ended) = (Frames::default(), Instant::now(), false);
    reply.begin(prompt_tokens, &mut frames);
    loop {
        for frame in frames.0.drain(..) {
            if client.send_timeout(frame, PATIENCE).await.is_err() {
                return;
            }
            last_sent = Instant::now();
        }
        if ended {
            return;
        }
        tokio::select! {
            event = next(&mut events) => {
                ended = matches!(event, Ok(Event::Finished { .. }) | Err(_));
                match event {
                    Ok(event) => reply.stream(event, &mut frames),
                    Err(failure) => reply.fail(&failure, &mut frames),
                }
            }
            () = sleep_until(last_sent + HEARTBEAT) => reply.keep_alive(&mut frames),
        }
    }
}
