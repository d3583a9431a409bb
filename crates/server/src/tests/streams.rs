//! Silence, failure and clients that leave or stall. The clock is paused, and jumps whenever everything waits.

use std::iter;

use axum::http::StatusCode;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::*;
use crate::chat::Chat;
use crate::completions::Completions;
use crate::messages::Messages;
use crate::responses::Responses;

/// Progress that no client is shown, for three and a half seconds.
fn slow_prefill() -> Events {
    let progress = stream::iter(1..=7).then(|done| async move {
        sleep(Duration::from_millis(490)).await;
        Ok(Event::Prefill { done, total: PROMPT_TOKENS })
    });
    play(vec![Event::Prefill { done: 0, total: PROMPT_TOKENS }])
        .chain(progress)
        .chain(play(vec![finished(Finish::StopToken)]))
        .boxed()
}

#[tokio::test(start_paused = true)]
async fn each_second_of_silence_is_broken_as_the_client_needs() {
    let comments = |frames: Vec<Value>| frames.iter().filter(|frame| *frame == ":").count();
    assert_eq!(comments(streamed::<Chat>(greeting(), slow_prefill()).await), 3);
    assert_eq!(comments(streamed::<Completions>(greeting(), slow_prefill()).await), 3);
    assert_eq!(
        types(&streamed::<Messages>(greeting(), slow_prefill()).await),
        ["message_start", "ping", "ping", "ping", "message_delta", "message_stop"]
    );
    assert_eq!(types(&streamed::<Responses>(greeting(), slow_prefill()).await)[1..5], ["response.in_progress"; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_queued_message_starts_before_its_first_ping() {
    let admitted_late = stream::once(sleep(Duration::from_millis(1500))).flat_map(|()| play(full_turn()));
    let frames = streamed::<Messages>(greeting(), admitted_late.boxed()).await;
    assert_eq!(types(&frames)[..3], ["message_start", "ping", "content_block_start"]);
}

#[tokio::test]
async fn a_failure_midway_ends_the_stream_in_each_format() {
    let failing = || {
        let failure = Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the disk is gone");
        play(vec![text("a")]).chain(stream::iter([Err(failure)])).boxed()
    };
    let chat = streamed::<Chat>(greeting(), failing()).await.pop().unwrap();
    assert_eq!(
        (&chat["error"]["type"], &chat["error"]["message"]),
        (&json!("server_error"), &json!("the disk is gone"))
    );
    let message = streamed::<Messages>(greeting(), failing()).await.pop().unwrap();
    assert_eq!(message, json!({ "type": "error", "error": { "type": "api_error", "message": "the disk is gone" } }));
    let response = streamed::<Responses>(greeting(), failing()).await.pop().unwrap();
    assert_eq!((&response["type"], &response["response"]["status"]), (&json!("response.failed"), &json!("failed")));
    assert_eq!(response["response"]["error"], json!({ "code": "server_error", "message": "the disk is gone" }));
}

#[tokio::test(start_paused = true)]
async fn arguments_are_sent_before_the_call_is_complete() {
    let unfinished = play(vec![call(0, "write"), arguments(0, "{\"text\": \"first line")]).chain(stream::pending());
    let frames = respond::<Messages>(greeting(), unfinished.boxed()).await.into_body().into_data_stream();
    let sent = frames.take(3).map(Result::unwrap).collect::<Vec<_>>().await.concat();
    assert!(String::from_utf8(sent).unwrap().contains("first line"));
}

/// These events, and a channel that closes when they are dropped, which is what cancels an answer.
fn watched(events: Events) -> (Events, mpsc::Receiver<()>) {
    let (alive, watcher) = mpsc::channel(1);
    (events.inspect(move |_| _ = alive.is_closed()).boxed(), watcher)
}

#[tokio::test(start_paused = true)]
async fn a_client_that_leaves_cancels_its_answer_without_waiting_for_an_event() {
    let (events, watcher) = watched(stream::pending().boxed());
    let response = respond::<Chat>(greeting(), events).await;
    sleep(Duration::from_millis(1)).await;
    assert!(!watcher.is_closed());
    drop(response);
    sleep(Duration::from_millis(1)).await;
    assert!(watcher.is_closed());
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stops_reading_is_sent_little_and_given_up() {
    let (events, watcher) = watched(stream::iter(iter::repeat_with(|| Ok(text("more")))).boxed());
    let unread = respond::<Chat>(greeting(), events).await;
    sleep(Duration::from_secs(59)).await;
    assert!(!watcher.is_closed());
    sleep(Duration::from_secs(2)).await;
    assert!(watcher.is_closed());
    let backlog = body(unread).await;
    assert!(backlog.len() < 10_000 && !backlog.contains("[DONE]"));
}
