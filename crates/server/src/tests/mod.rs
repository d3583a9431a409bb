//! The translations, with a script in the place of the model's events. Expected shapes are those of the official SDKs.

mod chat;
mod messages;
mod responses;
mod streams;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{FromRequest, Request};
use axum::response::Response;
use futures_util::stream::{self, StreamExt};
use rufous_api::{Conversation, Device, Event, Finish, Message, Model, Options, Settings, Summary, Token, ToolCall};
use serde_json::{Value, json};

use crate::answer::{self, Events};
use crate::body::Body;
use crate::wire::{Api, Input};
use crate::{App, Failure, Service, Stopper};

const PROMPT_TOKENS: usize = 100;

static APP: LazyLock<Arc<App>> = LazyLock::new(|| {
    let options = Options { threads: Some(1), device: Device::Cpu, home: None, ..Options::default() };
    let model = Model::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/granitemoe.gguf"), options).unwrap();
    App::new(Service { model, name: "tiny".into(), defaults: Settings::default(), effort: None }, Stopper::default())
});

/// Has what every API requires.
fn greeting() -> Value {
    let messages = json!([{ "role": "user", "content": "hi" }]);
    json!({ "prompt": "hi", "input": "hi", "messages": messages, "stream_options": { "include_usage": true } })
}

async fn read<A: Api>(request: Value) -> Result<(Input, A), Failure> {
    let body = Body::from_request(Request::new(request.to_string().into()), &APP).await?;
    A::read(&body, &mut Settings::default(), &APP)
}

async fn conversation<A: Api>(request: Value) -> Conversation {
    let (Input::Conversation(conversation), _) = read::<A>(request).await.unwrap() else { panic!("a raw prompt") };
    conversation
}

async fn refusal<A: Api>(request: Value) -> String {
    read::<A>(request).await.err().unwrap().for_openai()["error"]["message"].as_str().unwrap().into()
}

async fn whole<A: Api>(request: Value, script: Vec<Event>) -> Value {
    let response = answer::whole(read::<A>(request).await.unwrap().1, play(script)).await.unwrap();
    serde_json::from_str(&body(response).await).unwrap()
}

async fn respond<A: Api>(request: Value, events: Events) -> Response {
    answer::in_frames(read::<A>(request).await.unwrap().1, PROMPT_TOKENS, events)
}

/// Each frame's data. A comment or `[DONE]` becomes a string.
async fn streamed<A: Api>(request: Value, events: Events) -> Vec<Value> {
    let frame = |frame: &str| {
        let (head, data) = frame.split_once("data: ").unwrap_or(("", frame));
        let data = serde_json::from_str(data).unwrap_or_else(|_| json!(data));
        assert_eq!(head.strip_prefix("event: ").map(str::trim_end), data["type"].as_str());
        data
    };
    body(respond::<A>(request, events).await).await.split_terminator("\n\n").map(frame).collect()
}

async fn body(response: Response) -> String {
    String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
}

fn types(frames: &[Value]) -> Vec<&str> {
    frames.iter().map(|frame| frame["type"].as_str().unwrap()).collect()
}

fn play(script: Vec<Event>) -> Events {
    stream::iter(script).map(Ok).boxed()
}

fn text(text: &str) -> Event {
    Event::Generated { token: Token { id: 5, logprob: None, alternatives: Vec::new() }, text: text.into() }
}

fn call(index: usize, name: &str) -> Event {
    Event::ToolCall { index, id: format!("call_{index}"), name: name.into() }
}

fn arguments(index: usize, fragment: &str) -> Event {
    Event::ToolArguments { index, fragment: fragment.into() }
}

/// Of 100 prompt tokens, 90 were cached. Of 12 generated, 3 were reasoning.
fn summary(finish: Finish) -> Summary {
    Summary {
        finish,
        stop_string: None,
        awaits_results: false,
        prompt_tokens: PROMPT_TOKENS,
        cached_tokens: 90,
        generated_tokens: 12,
        reasoning_tokens: 3,
        prefill_time: Duration::ZERO,
        decode_time: Duration::ZERO,
        expert_hits: 0,
        expert_misses: 0,
        bytes_read: 0,
        peak_memory: 0,
        speculation: Default::default(),
    }
}

fn finished(finish: Finish) -> Event {
    Event::Finished { summary: summary(finish), text: String::new() }
}

fn awaiting_results() -> Event {
    Event::Finished { summary: Summary { awaits_results: true, ..summary(Finish::StopToken) }, text: String::new() }
}

/// Reasoning, text, a call in two fragments, and a call with no parameters.
fn full_turn() -> Vec<Event> {
    let mut script = vec![Event::Prefill { done: 90, total: PROMPT_TOKENS }];
    script.extend(["a", "b", "c"].into_iter().flat_map(|thought| [text(""), Event::Reasoning(thought.into())]));
    script.extend([text("On"), text(" it"), call(0, "read"), arguments(0, "{\"path\":"), text("")]);
    script.extend([arguments(0, "\"x\"}"), call(1, "list"), arguments(1, "{}"), awaiting_results()]);
    script
}

fn calling(id: &str, name: &str, arguments: &str) -> Message {
    let tool_calls = vec![ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }];
    Message { tool_calls, ..Message::assistant("") }
}
