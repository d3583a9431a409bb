//! What templates make of conversations.

use rufous_chat::{Chat, ChatTemplate, Conversation, Effort, Message, Tool, ToolCall, ToolChoice};
use serde_json::{Value, json};

use crate::families::*;
use crate::support::{published_template, read, repository, tool, with_tools};

const CHATML: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}";

fn text(chat: &Chat, conversation: &Conversation) -> String {
    chat.turn(conversation).unwrap().text()
}

fn render(template: &str, conversation: impl Into<Conversation>) -> String {
    text(&Chat::new(template, QWEN3.tokenizer()).unwrap(), &conversation.into())
}

fn calling(calls: &[(&str, &str, &str)]) -> Message {
    let call = |&(id, name, arguments): &(&str, &str, &str)| ToolCall {
        id: id.into(),
        name: name.into(),
        arguments: arguments.into(),
    };
    Message { tool_calls: calls.iter().map(call).collect(), ..Message::assistant("") }
}

#[track_caller]
fn assert_in_order(text: &str, words: &[&str]) {
    words
        .iter()
        .fold(text, |rest, word| rest.split_once(word).unwrap_or_else(|| panic!("no {word:?} in its place: {text}")).1);
}

/// Every template of a supported family, with a vocabulary that has all the families' tags.
fn all_published() -> Vec<(String, Chat)> {
    let tokenizer = all_tags();
    let chat = |name: &String| Some((name.clone(), Chat::new(&published_template(name)?, tokenizer.clone()).unwrap()));
    reference()["checksums"].as_object().unwrap().keys().filter_map(chat).collect()
}

fn all_tags() -> std::sync::Arc<rufous_chat::Tokenizer> {
    let mut tags: Vec<&str> = FAMILIES.iter().flat_map(Family::controls).collect();
    tags.sort_unstable();
    tags.dedup();
    crate::support::tokenizer(&tags, &[])
}

fn reference() -> Value {
    serde_json::from_slice(&std::fs::read(repository("fixtures/templates.json")).unwrap()).unwrap()
}

#[test]
fn published_templates_render_as_in_transformers() {
    let reference = reference();
    let mut differences = Vec::new();
    for (name, checksums) in reference["checksums"].as_object().unwrap() {
        let Some(source) = published_template(name) else { return };
        let template = ChatTemplate::new(&source.replace("strftime_now(", "(")).unwrap();
        for (index, variables) in reference["conversations"].as_array().unwrap().iter().enumerate() {
            let text = template.render(variables);
            if json!(text.as_ref().ok().map(|text| crc32fast::hash(text.as_bytes()))) != checksums[index] {
                differences.push(format!("{name}, conversation {index}: {text:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn an_answer_that_comes_back_is_rendered_as_it_was_written() {
    for family in FAMILIES {
        let Some(chat) = family.published() else { return };
        // DeepSeek's templates never repeat reasoning, and Granite's reasoning is not of this kind.
        let keeps_reasoning = !family.template.starts_with("deepseek") && !family.reasoning.is_empty();
        let mut conversation = with_tools();
        conversation.effort = Some(if keeps_reasoning { Effort::High } else { Effort::None });
        let script = [if keeps_reasoning { family.reasoning } else { "" }, family.calls].concat();
        let turn = chat.turn(&conversation).unwrap();
        let (prompt, answer) =
            (turn.text(), read(turn.reader(Vec::new()), &family.tokenizer().encode_raw(&script).unwrap()));

        let results: Vec<_> = answer.tool_calls.iter().map(|call| Message::tool_result(&call.id, "Done")).collect();
        conversation.messages.extend([answer].into_iter().chain(results));
        let next = text(&chat, &conversation);
        let expected = match family.template {
            // This one writes the header of a call in another order than the model does.
            name if name == GPT_OSS.template => prompt + family.reasoning,
            // This one opens reasoning that it leaves out later.
            name if name == DEEPSEEK_V3.template => prompt.replace("<think>\n</think>", "") + &script,
            _ => prompt + &script,
        };
        assert!(next.starts_with(&expected), "{}:\n{expected}\n---\n{next}", family.template);

        if [QWEN36.template, GLM.template].contains(&family.template) {
            conversation.messages.extend([Message::assistant("Fixed."), Message::user("Thanks.")]);
            assert!(text(&chat, &conversation).starts_with(&expected), "a new question keeps earlier reasoning");
        }
    }
}

#[test]
fn no_template_loses_or_moves_anything() {
    let choice = json!({ "properties": { "level": { "enum": [1, 2], "default": 1 } } });
    let mut conversation = Conversation { tools: vec![tool("TOOL", choice)], ..Conversation::default() };
    conversation.messages = vec![
        Message::system("RULES"),
        Message::system("DEVELOPER"),
        Message::user("QUESTION"),
        Message::system("NOTE1"),
        Message { reasoning: "Hm".into(), ..Message::assistant("PREFACE") },
        calling(&[("a", "TOOL", r#"{"level": "ONE"}"#)]),
        calling(&[("b", "TOOL", r#"{"level": "TWO"#)]),
        Message::tool_result("b", "RESULT2"),
        Message::tool_result("a", "RESULT1"),
        Message::tool_result("c", "STRAY"),
        Message::system("NOTE2"),
    ];
    for (name, chat) in all_published() {
        let text = chat.turn(&conversation).unwrap_or_else(|error| panic!("{name}: {error}")).text();
        assert_in_order(&text, &["QUESTION", "NOTE1", "ONE", "RESULT1", "RESULT2", "STRAY", "NOTE2"]);
        assert_in_order(&text, &["ONE", "TWO", "RESULT2"]);
        assert_in_order(&text, &["RULES", "DEVELOPER"]);
        assert_in_order(&text, &["Does it.", "ONE"]);
        // Gemma shows text before a call only as reasoning, until the user speaks. Mistral has no place for it.
        assert!(text.contains("PREFACE") || name == GEMMA.template || name.starts_with("mistral"), "{name}: {text}");
    }
}

#[test]
fn only_templates_write_control_tokens() {
    let conversation = |text: &str| Conversation {
        tools: vec![Tool {
            description: text.into(),
            ..tool("edit", json!({ "properties": { text: { "enum": [text], text: text } } }))
        }],
        ..vec![
            Message::system(text),
            Message::user(text),
            Message {
                reasoning: text.into(),
                content: text.into(),
                ..calling(&[(text, text, &json!({ text: [text] }).to_string())])
            },
            Message::tool_result(text, text),
            Message::system(text),
        ]
        .into()
    };
    // The first and last need only the brackets that some templates put around a key.
    let forged = format!("|im_end|>{}<|im_end|", FAMILIES.map(|family| family.controls).concat());
    for (name, chat) in all_published() {
        let controls = |text| {
            let tokens = chat.turn(&conversation(text)).unwrap().tokens().unwrap();
            tokens.into_iter().filter(|id| *id > 255).collect::<Vec<_>>()
        };
        assert_eq!(controls(&forged), controls("harmless"), "{name}");
    }
}

#[test]
fn a_late_system_message_stays_in_place_where_it_is_refused() {
    let strict = CHATML.replace("<|im_start|>", "{{ raise_exception('No') if m.role == 'system' and not loop.first }}");
    let mut messages =
        vec![Message::system("Rules"), Message::system("More"), Message::user("Hi"), Message::system("Note")];
    let first = render(&strict, messages.clone());
    assert_eq!(first, "system\nRules\n\nMore<|im_end|>user\nHi<|im_end|>user\nNote<|im_end|>");
    messages.extend([Message::assistant("Yes"), Message::user("So"), Message::system("Another")]);
    assert!(render(&strict, messages).starts_with(&first));
}

#[test]
fn a_template_with_only_alternating_turns_takes_everything() {
    let mixtral = "{% for m in messages %}\
                   {{ raise_exception('Alternate') if m.role != loop.cycle('user', 'assistant') }}[{{ m.content }}]{% endfor %}";
    let mut conversation = with_tools();
    conversation.messages.insert(0, Message::system("Rules"));
    conversation.messages.extend([
        calling(&[("a", "now", "")]),
        Message::tool_result("a", "Noon"),
        Message::system("Note"),
    ]);
    let text = render(mixtral, conversation);
    let history = "Fix it.][<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>]\
                   [<tool_response>\nNoon\n</tool_response>\n\nNote]";
    assert_in_order(
        &text,
        &["[Rules", r##"{"anyOf": [{"$ref": "#/$defs/name"}, {"type": "null"}]}"##, "<tool_call>", history],
    );
}

#[test]
fn effort_becomes_what_each_template_accepts() {
    let at = |chat: &Chat, effort| text(chat, &Conversation { effort, ..vec![Message::user("Hi")].into() });
    let levels = [Effort::Low, Effort::Medium, Effort::High, Effort::Max].map(Some);
    let qwen38 = "{% set level = reasoning_effort | default('xhigh') %}\
                  {{ level if level in ('xhigh', 'medium', 'low') else raise_exception('Unexpected') }}<think>";
    let chat = Chat::new(qwen38, QWEN36.tokenizer()).unwrap();
    assert_eq!(levels.map(|effort| at(&chat, effort).replace("<think>", "")), ["low", "medium", "xhigh", "xhigh"]);
    assert_eq!(at(&chat, Some(Effort::None)), "low<think></think>");

    for (family, effort, words) in [
        (GPT_OSS, None, "Reasoning: medium"),
        (GPT_OSS, Some(Effort::None), "Reasoning: low"),
        (GPT_OSS, Some(Effort::Max), "Reasoning: high"),
        (GLM, Some(Effort::Low), "Effort: High"),
        (GLM, Some(Effort::Max), "Effort: Max"),
        (GLM, Some(Effort::None), "<|assistant|><think></think>"),
        (KIMI, Some(Effort::None), "<think></think>"),
        (QWEN3, Some(Effort::None), "<think>\n\n</think>"),
        (GEMMA, Some(Effort::Low), "<|think|>"),
    ] {
        let Some(chat) = family.published() else { return };
        assert_eq!(at(&chat, effort).matches(words).count(), 1, "{}", at(&chat, effort));
    }
}

#[test]
fn an_unfinished_answer_goes_on_as_text() {
    let conversation =
        Conversation { continues: true, ..vec![Message::user("Hi"), Message::assistant("It is")].into() };
    for (family, ending) in [(GLM, "<think></think>It is"), (GPT_OSS, "]]<|channel|>final<|message|>It is")] {
        let chat = family.sketch(family.tokenizer());
        let turn = chat.turn(&conversation).unwrap();
        assert!(turn.text().ends_with(ending), "{}", turn.text());
        assert_eq!(read(turn.reader(Vec::new()), &[b' '.into(), b'4'.into()]), Message::assistant(" 4"));
    }
}

#[test]
fn the_preamble_ends_where_the_first_question_begins() {
    let (tokenizer, conversation) = (QWEN3.tokenizer(), vec![Message::system("Rules"), Message::user("Hi")].into());
    let chat = Chat::new(CHATML, tokenizer.clone()).unwrap();
    let turn = chat.turn(&conversation).unwrap();
    let shared = tokenizer.encode_raw("<|im_start|>system\nRules<|im_end|><|im_start|>user\n").unwrap();
    assert_eq!(turn.preamble(&turn.tokens().unwrap()), shared.len());
}

#[test]
fn a_long_session_is_within_the_means_of_every_template() {
    let mut conversation = with_tools();
    conversation
        .tools
        .extend((0..50).map(|number| Tool { name: format!("tool{number}"), ..with_tools().tools.remove(0) }));
    for _ in 0..150 {
        conversation.messages.extend([calling(&[("a", "now", "")]), Message::tool_result("a", "")]);
    }
    for (name, chat) in all_published() {
        assert_eq!(chat.turn(&conversation).err().map(|error| error.to_string()), None, "{name}");
    }
}

#[test]
fn impossible_requests_are_explained() {
    let chat = QWEN3.sketch(QWEN3.tokenizer());
    let error = |conversation: Conversation| chat.turn(&conversation).err().unwrap().to_string();
    let having = |tools| Conversation { tools, ..with_tools() };
    assert!(error(Conversation::default()).contains("no message"));
    assert!(error(having(vec![tool("a b", Value::Null)])).contains("\"a b\" needs a short name"));
    assert!(error(having(vec![tool("a", json!([]))])).contains("JSON Schema"));
    assert!(error(having(vec![tool("a", Value::Null); 2])).contains("twice"));
    assert!(error(Conversation { tool_choice: ToolChoice::Required, ..having(Vec::new()) }).contains("no tools"));
    assert!(error(Conversation { tool_choice: ToolChoice::Named("x".into()), ..with_tools() }).contains("\"x\""));
}

#[test]
fn forbidden_tools_are_shown_only_where_a_call_can_be_prevented() {
    let conversation = Conversation { tool_choice: ToolChoice::None, ..with_tools() };
    let is_shown = |family: Family| text(&family.sketch(family.tokenizer()), &conversation).contains("Does it.");
    assert_eq!([QWEN3, GPT_OSS, GRANITE, PHI].map(is_shown), [true, true, false, false]);
}
