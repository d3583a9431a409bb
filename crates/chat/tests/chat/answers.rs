//! Scripted answers, read as a model's would be.

use rufous_chat::{Conversation, Message, Part, ToolChoice};
use serde_json::json;

use crate::families::*;
use crate::support::{calls_of, gather, read, tokenizer, with_tools};

fn answer_to(conversation: &Conversation, family: &Family, script: &str) -> Message {
    let tokenizer = family.tokenizer();
    let reader = family.sketch(tokenizer.clone()).turn(conversation).unwrap().reader(Vec::new());
    read(reader, &tokenizer.encode_raw(script).unwrap())
}

fn answer(family: &Family, script: &str) -> Message {
    answer_to(&with_tools(), family, script)
}

/// What has been sent when the script ends, and what more is sent if the answer is cut short there.
fn cut_short(family: &Family, script: &str) -> (Message, Vec<Part>) {
    let tokenizer = family.tokenizer();
    let mut reader = family.sketch(tokenizer.clone()).turn(&with_tools()).unwrap().reader(Vec::new());
    let sent = gather(tokenizer.encode_raw(script).unwrap().into_iter().flat_map(|token| reader.push(token)));
    (sent, reader.finish(true))
}

#[test]
fn every_syntax_is_read_with_its_own_tokens() {
    for family in FAMILIES {
        let message = answer(&family, &[family.reasoning, family.calls].concat());
        assert_eq!(calls_of(&message), family.expected_calls(), "{}", family.template);
        assert_eq!(message.reasoning, if family.reasoning.is_empty() { "" } else { THOUGHT }, "{}", family.template);
        assert_eq!(message.content, "", "{}", family.template);

        let message = answer(&family, &[family.reasoning, family.answer, "  It is <b>4</b>.\n"].concat());
        assert_eq!((&*message.content, message.tool_calls.len()), ("  It is <b>4</b>.\n", 0), "{}", family.template);
    }
}

#[test]
fn token_boundaries_change_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    for family in FAMILIES {
        let text = if family.answer.is_empty() { "Let me <look>.\n\n" } else { "" };
        let script = [family.reasoning, text, family.calls].concat();
        for longest in [2, 5, 20, script.len()] {
            let (mut words, mut rest) = (Vec::new(), script.as_bytes());
            while !rest.is_empty() {
                words.extend(rest.split_off(..random.usize(1..=longest).min(rest.len())));
            }
            let mut vocabulary: Vec<&[u8]> = words.iter().copied().filter(|word| word.len() > 1).collect();
            vocabulary.sort_unstable();
            vocabulary.dedup();
            let id = |word: &&[u8]| vocabulary.binary_search(word).map_or(word[0].into(), |index| 256 + index as u32);

            let chat = family.sketch(tokenizer(&["<|endoftext|>"], &vocabulary));
            let message =
                read(chat.turn(&with_tools()).unwrap().reader(Vec::new()), &words.iter().map(id).collect::<Vec<_>>());
            assert_eq!(calls_of(&message), family.expected_calls(), "{}", family.template);
            assert_eq!(message.content, text.trim_end(), "{}", family.template);
        }
    }
}

#[test]
fn any_jumble_of_syntax_is_read_to_its_end() {
    let mut random = fastrand::Rng::with_seed(2);
    for family in FAMILIES {
        let (tokenizer, conversation) = (family.tokenizer(), with_tools());
        let chat = family.sketch(tokenizer.clone());
        let turn = chat.turn(&conversation).unwrap();
        let script = tokenizer.encode_raw(&[family.reasoning, family.calls].concat()).unwrap();
        for _ in 0..40 {
            let mut tokens = script.clone();
            for _ in 0..random.usize(1..4) {
                let (at, other) = (random.usize(..tokens.len()), random.choice(&script).copied());
                tokens.splice(at..at + random.usize(0..2), other.filter(|_| random.bool()));
            }
            let message = read(turn.reader(Vec::new()), &tokens);
            let is_usable = |call: &rufous_chat::ToolCall| !call.name.is_empty() && !call.arguments.is_empty();
            assert!(message.tool_calls.iter().all(is_usable), "{message:?}");
        }
    }
}

#[test]
fn arguments_are_sent_as_they_are_written_and_a_cut_call_is_not_completed() {
    for family in FAMILIES {
        let script = [family.reasoning, &family.calls[..family.calls.find(" = ").unwrap()]].concat();
        let (sent, more) = cut_short(&family, &script);
        assert_eq!((&*sent.tool_calls[0].name, &*sent.tool_calls[0].arguments), ("edit", r#"{"code":"  y"#));
        assert_eq!(more, []);
    }
    // Half an opening is neither a call nor text, but half a tag may be text.
    assert_eq!(cut_short(&QWEN3, "Hi\n<tool_call>\n{\"name\": \"ed"), (Message::assistant("Hi"), vec![]));
    assert_eq!(cut_short(&PHI, "Hi <to"), (Message::assistant("Hi"), vec![Part::Text(" <to".into())]));
}

#[test]
fn long_arguments_that_are_held_back_arrive_whole() {
    let code = "a".repeat(50_000);
    let message =
        answer(&QWEN3, &format!(r#"<tool_call>{{"arguments": {{"code": "{code}"}}, "name": "edit"}}</tool_call>"#));
    assert_eq!(calls_of(&message), json!([["edit", { "code": code }]]));
}

#[test]
fn slips_with_one_meaning_are_mended() {
    let cases = [
        (r#"{"arguments": {"code": "a"}, "name": "edit"}"#, json!({ "code": "a" })),
        (r#"{"name": "edit", "arguments": "{\"code\": \"a\"}"}"#, json!({ "code": "a" })),
        (r#"{"name": "edit", "parameters": {"tags": ["a",],}, "id": "x"}"#, json!({ "tags": ["a"] })),
        (r"{'name': 'edit', 'arguments': {code: 'it\'s', name: None}}", json!({ "code": "it's", "name": null })),
        (
            "{\"name\": \"edit\", \"arguments\": {\"code\": \"\\d\n\\ud83e\\udd80\\ud83e\"}}",
            json!({ "code": "\\d\n🦀\\ud83e" }),
        ),
        (
            r#"{"name": "edit", "arguments": {"code": "</tool_call>", "tags": ["a""#,
            json!({ "code": "</tool_call>", "tags": ["a"] }),
        ),
        (r#"{"name": "edit", "arguments": {"line": -1.5e3}}}"#, json!({ "line": -1500.0 })),
        (r#"{"name": "edit"}"#, json!({})),
    ];
    for (object, arguments) in cases {
        for (family, script) in [
            (QWEN3, format!("<tool_call>{object}</tool_call>")),
            (GRANITE, format!("<|tool_call|> {object}")),
            (GRANITE, format!("<tool_call>[{object}")),
        ] {
            let message = answer(&family, &script);
            assert_eq!((calls_of(&message), &*message.content), (json!([["edit", arguments]]), ""), "{script}");
        }
    }
}

#[test]
fn a_call_in_doubt_is_passed_on_broken() {
    let arguments = |family, script| answer(&family, script).tool_calls.remove(0).arguments;
    let unescaped = r#"<tool_call>{"name": "edit", "arguments": {"code": "say "hi""}}</tool_call>"#;
    assert_eq!(arguments(QWEN3, unescaped), r#"{"code":"say "hi""}}"#);
    assert_eq!(arguments(GLM, "</think><tool_call>edit<arg_key>code</arg_key><arg_value>half"), r#"{"code":"half"#);
}

#[test]
fn bare_values_get_their_kinds_from_the_schema() {
    let value = |key: &str, text: &str| {
        let script = format!("<tool_call>\n<function=edit>\n<parameter={key}>\n{text}\n</parameter>\n</function>");
        calls_of(&answer(&QWEN36, &script))[0][1][key].clone()
    };
    for text in ["7", "null", "{\"a\": 1}", "", "\n  y = 2\n", "a\n</parameter> b", "</think><tool_call>"] {
        assert_eq!(value("code", text), text);
    }
    assert_eq!([value("line", " 7"), value("line", "seven")], [json!(7), json!("seven")]);
    assert_eq!(
        [value("name", "null"), value("name", "None"), value("name", "7")],
        [json!(null), json!("None"), json!("7")]
    );
    assert_eq!([value("unknown", "[1, 2]"), value("unknown", "[1] 2")], [json!([1, 2]), json!("[1] 2")]);
}

#[test]
fn a_mention_of_a_tag_is_text() {
    for (family, text) in [(QWEN3, "Use <tool_call> and <think> tags."), (GLM, "The <tool_call> tag opens it.")] {
        assert_eq!(answer(&family, &[family.reasoning, text].concat()).content, text);
    }
    // A model that quotes a tool's result spells its tags, since that is how it saw them.
    let tokenizer = QWEN36.tokenizer();
    let quoted = ["</think>", QWEN36.calls].concat();
    let reader = QWEN36.sketch(tokenizer.clone()).turn(&with_tools()).unwrap().reader(Vec::new());
    assert_eq!(read(reader, &tokenizer.encode_plain(&quoted).unwrap()).reasoning, quoted);

    for conversation in [Conversation { tool_choice: ToolChoice::None, ..with_tools() }, with_tools().messages.into()] {
        assert_eq!(answer_to(&conversation, &QWEN3, QWEN3.calls), Message::assistant(QWEN3.calls));
    }
}

#[test]
fn reasoning_may_be_open_already_or_never_closed() {
    let tokenizer = GLM.tokenizer();
    let mut reader = GLM.sketch(tokenizer.clone()).turn(&with_tools()).unwrap().reader(Vec::new());
    let message = gather(tokenizer.encode_raw("hm</think>4").unwrap().into_iter().flat_map(|token| reader.push(token)));
    assert_eq!((&*message.reasoning, &*message.content, reader.reasoning_tokens()), ("hm", "4", 3));

    let message = answer(&QWEN36, &["hm\n", QWEN36.calls].concat());
    assert_eq!((&*message.reasoning, calls_of(&message)), ("hm", QWEN36.expected_calls()));
}

#[test]
fn channels_may_name_their_recipient_first_and_follow_a_preamble() {
    let script = "<|channel|>commentary<|message|>One moment.<|end|>\
                  <|start|>assistant to=functions.now<|channel|>commentary json<|message|>{}";
    let message = answer(&GPT_OSS, script);
    assert_eq!((&*message.content, calls_of(&message)), ("One moment.", json!([["now", {}]])));
    assert_eq!(answer(&GPT_OSS, "No header").content, "No header");
    assert_eq!(answer(&GPT_OSS, GPT_OSS.reasoning).content, "");
}

#[test]
fn a_second_call_ends_the_answer_where_one_is_allowed() {
    let message = answer_to(&Conversation { parallel_calls: false, ..with_tools() }, &GRANITE, GRANITE.calls);
    assert_eq!((calls_of(&message), &*message.content), (json!([GRANITE.expected_calls()[0]]), ""));
}

#[test]
fn stop_strings_end_only_the_text() {
    let (tokenizer, conversation) = (QWEN3.tokenizer(), with_tools());
    let stopped = |stop: &str, script: &[&str]| {
        let reader = QWEN3.sketch(tokenizer.clone()).turn(&conversation).unwrap().reader(vec![stop.into()]);
        read(reader, &tokenizer.encode_raw(&script.concat()).unwrap())
    };
    let message = stopped("\n", &[QWEN3.reasoning, "Hi!\nMore", QWEN3.calls]);
    assert_eq!((&*message.reasoning, &*message.content, message.tool_calls.len()), (THOUGHT, "Hi!", 0));
    let message = stopped("y =", &["Say y", QWEN3.calls, "y"]);
    assert_eq!((&*message.content, calls_of(&message)), ("Say yy", QWEN3.expected_calls()));
}

#[test]
fn mistral_lists_its_calls_with_ids() {
    let calls =
        r#"[TOOL_CALLS][{"name": "now", "arguments": {}, "id": "a1b2c3d4e"}, {"name": "now", "arguments": {}}]"#;
    let message = answer(&Family { controls: "</s> [TOOL_CALLS]", calls, ..GRANITE }, calls);
    assert_eq!((calls_of(&message), &*message.content), (json!([["now", {}], ["now", {}]]), ""));
}
