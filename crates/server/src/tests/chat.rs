use rufous_api::{Effort, Format, ToolChoice};

use super::*;
use crate::chat::Chat;

#[tokio::test]
async fn a_history_is_read_in_all_its_spellings() {
    let called =
        |arguments| json!([{ "id": "1", "type": "function", "function": { "name": "f", "arguments": arguments } }]);
    let request = json!({
        "messages": [
            { "role": "developer", "content": "Be brief." },
            { "role": "user", "content": [{ "type": "text", "text": "one" }, { "type": "text", "text": "two" }] },
            { "role": "assistant", "content": null, "reasoning_content": "hm", "tool_calls": called(json!("{\"b\": 1}")) },
            { "role": "tool", "tool_call_id": "1", "content": "done" },
            { "role": "assistant", "tool_calls": called(json!({ "b": 1, "a": 2 })) },
        ],
        "tool_choice": { "type": "function", "function": { "name": "f" } },
        "parallel_tool_calls": false,
        "reasoning_effort": "minimal",
        "response_format": { "type": "json_schema", "json_schema": { "name": "n", "schema": { "type": "integer" } } },
        "store": false,
    });
    let expected = Conversation {
        tool_choice: ToolChoice::Named("f".into()),
        parallel_calls: false,
        effort: Some(Effort::Low),
        format: Format::LooseSchema(json!({ "type": "integer" })),
        ..Conversation::from(vec![
            Message::system("Be brief."),
            Message::user("one\ntwo"),
            Message { reasoning: "hm".into(), ..calling("1", "f", "{\"b\": 1}") },
            Message::tool_result("1", "done"),
            calling("1", "f", "{\"b\":1,\"a\":2}"),
        ])
    };
    assert_eq!(conversation::<Chat>(request).await, expected);
}

#[tokio::test]
async fn allowed_tools_leave_the_others_out() {
    let (mut request, tool) = (greeting(), |name| json!({ "type": "function", "function": { "name": name } }));
    request["tools"] = json!([tool("f"), tool("g")]);
    request["tool_choice"] =
        json!({ "type": "allowed_tools", "allowed_tools": { "mode": "required", "tools": [tool("g")] } });
    let Conversation { tools, tool_choice, .. } = conversation::<Chat>(request).await;
    assert_eq!((tools.len(), &*tools[0].name, tool_choice), (1, "g", ToolChoice::Required));
}

#[tokio::test]
async fn a_schema_keeps_every_keyword_in_order() {
    let schema = r#"{"type":"object","properties":{"z":{"anyOf":[{"type":"number"},{"const":"all"}]},"a":{}}}"#;
    let mut request = greeting();
    request["tools"] =
        json!([{ "type": "function", "function": { "name": "f", "parameters": schema.parse::<Value>().unwrap() } }]);
    assert_eq!(conversation::<Chat>(request).await.tools[0].parameters.to_string(), schema);
}

#[tokio::test]
async fn what_is_wrong_is_named() {
    let with =
        |content| json!({ "messages": [{ "role": "user", "content": "a" }, { "role": "user", "content": content }] });
    let image = refusal::<Chat>(with(json!([{ "type": "image_url", "image_url": { "url": "data:," } }]))).await;
    assert!(image.starts_with("`messages[1]`: images, audio and files are not supported"), "{image}");
    let part = refusal::<Chat>(with(json!([{ "type": "text" }]))).await;
    assert!(part.starts_with("`messages[1].content[0]`: missing field `text`"), "{part}");
    assert!(refusal::<Chat>(json!({ "messages": [] })).await.contains("at least one"));
}

#[tokio::test]
async fn calls_stream_under_their_own_indices_and_usage_comes_last() {
    let frames = streamed::<Chat>(greeting(), play(full_turn())).await;
    let [chunks @ .., usage, done] = frames.as_slice() else { panic!() };
    let opening = |index: usize, name| {
        let function = json!({ "name": name, "arguments": "" });
        json!({ "tool_calls": [{ "index": index, "id": format!("call_{index}"), "type": "function", "function": function }] })
    };
    let more = |index, text| json!({ "tool_calls": [{ "index": index, "function": { "arguments": text } }] });
    let deltas = Value::from_iter(chunks.iter().map(|chunk| chunk["choices"][0]["delta"].clone()));
    let expected = json!([
        { "role": "assistant", "content": "" },
        { "reasoning_content": "a" }, { "reasoning_content": "b" }, { "reasoning_content": "c" },
        { "content": "On" }, { "content": " it" },
        opening(0, "read"), more(0, "{\"path\":"), more(0, "\"x\"}"),
        opening(1, "list"), more(1, "{}"),
        {},
    ]);
    assert_eq!(deltas, expected);
    let reasons = Vec::from_iter(chunks.iter().map(|chunk| chunk["choices"][0]["finish_reason"].as_str()));
    assert_eq!(reasons, [vec![None; 11], vec![Some("tool_calls")]].concat());
    assert_eq!((&usage["choices"], done), (&json!([]), &json!("[DONE]")));
    assert_eq!(usage["usage"], whole::<Chat>(greeting(), full_turn()).await["usage"]);
}

#[tokio::test]
async fn progress_through_the_prompt_is_streamed_on_request() {
    let mut request = greeting();
    request["return_progress"] = true.into();
    let mut script = Vec::from([90, 95].map(|done| Event::Prefill { done, total: PROMPT_TOKENS }));
    script.push(finished(Finish::StopToken));
    let frames = streamed::<Chat>(request, play(script)).await;
    let counts = |frame: &Value| json!(["cache", "processed", "total"].map(|name| &frame["prompt_progress"][name]));
    assert_eq!(Value::from_iter(frames[1..3].iter().map(counts)), json!([[90, 90, 100], [90, 95, 100]]));
    assert_eq!(frames[1]["choices"][0]["delta"], json!({}));
}

#[tokio::test]
async fn a_whole_completion_has_arguments_as_text_and_counts_cached_tokens_within_the_prompt() {
    let completion = whole::<Chat>(greeting(), full_turn()).await;
    let calls = json!([
        { "id": "call_0", "type": "function", "function": { "name": "read", "arguments": "{\"path\":\"x\"}" } },
        { "id": "call_1", "type": "function", "function": { "name": "list", "arguments": "{}" } },
    ]);
    assert_eq!(
        completion["choices"][0]["message"],
        json!({ "role": "assistant", "content": "On it", "refusal": null, "reasoning_content": "abc", "tool_calls": calls })
    );
    let usage = json!({
        "prompt_tokens": 100, "completion_tokens": 12, "total_tokens": 112,
        "prompt_tokens_details": { "cached_tokens": 90 }, "completion_tokens_details": { "reasoning_tokens": 3 },
    });
    assert_eq!(completion["usage"], usage);
}
