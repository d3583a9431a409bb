use rufous_api::{Effort, Tool, ToolChoice};

use super::*;
use crate::messages::Messages;

#[tokio::test]
async fn what_claude_code_sends_is_read() {
    let block = |text| json!({ "type": "text", "text": text, "cache_control": { "type": "ephemeral" } });
    let request = json!({
        "system": [block("x-anthropic-billing-header: cc_version=2.1; cch=1f3a;"), block("Be brief."), block("Be right.")],
        "messages": [
            { "role": "user", "content": "Read it." },
            { "role": "system", "content": [block("A note.")] },
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": "hm", "signature": "x" },
                { "type": "redacted_thinking", "data": "x" },
                { "type": "tool_use", "id": "1", "name": "Read", "input": { "path": "x" } },
            ] },
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "1", "content": [block("A picture:"), { "type": "image" }] },
                block("Go on."),
            ] },
        ],
        "tools": [
            { "name": "Read", "input_schema": { "type": "object" }, "strict": true, "defer_loading": true },
            { "type": "web_search_20250305", "name": "web_search" },
            { "type": "browser_toolset_20260801" },
        ],
        "tool_choice": { "type": "any", "disable_parallel_tool_use": true },
        "thinking": { "type": "adaptive", "display": "omitted" },
        "output_config": { "effort": "high" },
        "context_management": { "edits": [] },
    });
    let expected = Conversation {
        tools: vec![Tool {
            name: "Read".into(),
            parameters: json!({ "type": "object" }),
            strict: true,
            ..Tool::default()
        }],
        tool_choice: ToolChoice::Required,
        parallel_calls: false,
        effort: Some(Effort::High),
        ..Conversation::from(vec![
            Message::system("Be brief.\nBe right."),
            Message::user("Read it."),
            Message::system("A note."),
            Message { reasoning: "hm".into(), ..calling("1", "Read", "{\"path\":\"x\"}") },
            Message::tool_result("1", "A picture:\n[An image or file was left out: this model reads only text.]"),
            Message::user("Go on."),
        ])
    };
    assert_eq!(conversation::<Messages>(request).await, expected);
}

#[tokio::test]
async fn documents_and_search_results_are_read_if_they_are_text() {
    let says = |content| json!({ "messages": [{ "role": "user", "content": content }] });
    let text = json!([{ "type": "text", "text": "c" }]);
    let blocks = json!([
        { "type": "document", "title": "A", "source": { "type": "text", "media_type": "text/plain", "data": "a" } },
        { "type": "document", "source": { "type": "content", "content": "b" } },
        { "type": "search_result", "title": "C", "source": "url", "content": text },
    ]);
    let result = json!([{ "type": "tool_result", "tool_use_id": "1", "content": blocks }]);
    for content in [blocks, result] {
        assert_eq!(conversation::<Messages>(says(content)).await.messages[0].content, "A\na\nb\nC\nurl\nc");
    }
    let pdf = json!([{ "type": "document", "source": { "type": "base64", "data": "x" } }]);
    assert!(refusal::<Messages>(says(pdf)).await.contains("only text"));
}

#[tokio::test]
async fn a_last_assistant_message_is_continued_without_reasoning() {
    let messages = json!([{ "role": "user", "content": "Count." }, { "role": "assistant", "content": "1, 2," }]);
    let conversation = conversation::<Messages>(json!({ "messages": messages })).await;
    assert_eq!((conversation.continues, conversation.effort), (true, Some(Effort::None)));
}

#[tokio::test]
async fn each_block_starts_and_stops_once_and_thinking_is_signed() {
    let frames = streamed::<Messages>(greeting(), play(full_turn())).await;
    let outline = frames.iter().map(|frame| {
        let kind = [&frame["delta"], &frame["content_block"], frame].into_iter().find_map(|part| part["type"].as_str());
        format!("{}{}", frame["index"].as_u64().map_or(String::new(), |index| format!("{index}:")), kind.unwrap())
    });
    let expected = "message_start \
        0:thinking 0:thinking_delta 0:thinking_delta 0:thinking_delta 0:signature_delta 0:content_block_stop \
        1:text 1:text_delta 1:text_delta 1:content_block_stop \
        2:tool_use 2:input_json_delta 2:input_json_delta 2:content_block_stop \
        3:tool_use 3:input_json_delta 3:content_block_stop \
        message_delta message_stop";
    assert_eq!(Vec::from_iter(outline).join(" "), expected);
    assert_eq!(frames[11]["content_block"], json!({ "type": "tool_use", "id": "call_0", "name": "read", "input": {} }));

    let usage = |output| json!({ "input_tokens": 10, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 90, "output_tokens": output });
    let ending = &frames[frames.len() - 2];
    assert_eq!((&frames[0]["message"]["usage"], &ending["usage"]), (&usage(0), &usage(12)));
    assert_eq!(ending["delta"], json!({ "stop_reason": "tool_use", "stop_sequence": null }));
}

#[tokio::test]
async fn a_whole_message_has_arguments_as_objects() {
    let message = whole::<Messages>(greeting(), full_turn()).await;
    let expected = json!([
        { "type": "thinking", "thinking": "abc", "signature": message["content"][0]["signature"].as_str().unwrap() },
        { "type": "text", "text": "On it" },
        { "type": "tool_use", "id": "call_0", "name": "read", "input": { "path": "x" } },
        { "type": "tool_use", "id": "call_1", "name": "list", "input": {} },
    ]);
    assert_eq!(message["content"], expected);
}

#[tokio::test]
async fn a_stop_string_is_named_and_held_text_is_not_lost() {
    let summary = Summary { stop_string: Some("END".into()), ..summary(Finish::StopToken) };
    let message = whole::<Messages>(greeting(), vec![text("a"), Event::Finished { summary, text: "#".into() }]).await;
    assert_eq!(message["content"], json!([{ "type": "text", "text": "a#" }]));
    assert_eq!((&message["stop_reason"], &message["stop_sequence"]), (&json!("stop_sequence"), &json!("END")));
}

#[tokio::test]
async fn a_full_context_is_told_from_the_limit_that_was_asked_for() {
    let message = whole::<Messages>(greeting(), vec![finished(Finish::Length)]).await;
    assert_eq!(message["stop_reason"], "model_context_window_exceeded");
}

#[tokio::test]
async fn broken_arguments_do_not_become_a_call_without_any() {
    let message = whole::<Messages>(greeting(), vec![call(0, "rm"), arguments(0, "{\"a"), awaiting_results()]).await;
    assert_eq!(message["content"][0]["input"], json!({ "invalid_json": "{\"a" }));
    let cut_at_once = whole::<Messages>(greeting(), vec![call(0, "rm"), finished(Finish::Length)]).await;
    assert_eq!(cut_at_once["content"][0]["input"], json!({ "invalid_json": "" }));
}

#[tokio::test]
async fn a_failed_result_says_so_and_the_providers_own_tools_are_skipped() {
    let search = json!([
        { "type": "server_tool_use", "id": "s", "name": "web_search", "input": {} },
        { "type": "web_search_tool_result", "tool_use_id": "s", "content": [] },
        { "type": "text", "text": "Found." },
    ]);
    let failure = json!([{ "type": "tool_result", "tool_use_id": "1", "is_error": true }]);
    let messages = json!([{ "role": "assistant", "content": search }, { "role": "user", "content": failure }]);
    let read = conversation::<Messages>(json!({ "messages": messages })).await;
    assert_eq!(read.messages, [Message::assistant("Found."), Message::tool_result("1", "Error: ")]);
}
