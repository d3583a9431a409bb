//! What grammars allow, and that all of it can be read.

use rufous_chat::{Conversation, Error, Format, Grammar, Tool, ToolChoice};
use serde_json::{Value, json};

use crate::families::*;
use crate::support::{calls_of, read, tool, with_tools};

fn choosing(tool_choice: ToolChoice) -> Conversation {
    Conversation { tool_choice, ..with_tools() }
}

fn formatted(schema: Value) -> Conversation {
    Conversation { format: Format::Schema(schema), ..with_tools().messages.into() }
}

fn strict(parameters: Value) -> Conversation {
    Conversation { tools: vec![Tool { strict: true, ..tool("edit", parameters) }], ..choosing(ToolChoice::Required) }
}

fn compile(family: &Family, conversation: &Conversation) -> Result<Option<Grammar>, Error> {
    family.sketch(family.tokenizer()).turn(conversation)?.grammar()
}

fn allowed(grammar: &mut Grammar) -> Vec<u32> {
    let mask = grammar.mask().unwrap();
    (0..32 * mask.len() as u32).filter(|id| mask[*id as usize / 32] >> (id % 32) & 1 == 1).collect()
}

/// Whether the model could write these pieces and then stop.
fn accepts(family: &Family, conversation: &Conversation, script: &[&str]) -> bool {
    let (tokenizer, mut grammar) = (family.tokenizer(), compile(family, conversation).unwrap().unwrap());
    let mut tokens = tokenizer.encode_raw(&script.concat()).unwrap().into_iter();
    tokens.all(|token| grammar.advance(token).is_ok()) && allowed(&mut grammar).contains(&tokenizer.stop_tokens()[0])
}

#[test]
fn the_tool_choice_holds_after_any_reasoning() {
    let mut one_strict = with_tools();
    one_strict.tools[0].strict = true;
    for family in FAMILIES {
        let name = family.template;
        let (calls, words) = ([family.reasoning, family.calls], [family.reasoning, family.answer, "No."]);
        let outcomes = |conversation: &Conversation| {
            (accepts(&family, conversation, &calls), accepts(&family, conversation, &words))
        };
        assert_eq!(outcomes(&choosing(ToolChoice::Required)), (true, false), "{name}");
        assert_eq!(outcomes(&choosing(ToolChoice::Named("now".into()))), (false, false), "{name}");
        // A syntax that is only text cannot be kept out of an answer, but is then not read as a call.
        assert_eq!(outcomes(&choosing(ToolChoice::None)), (name == PHI.template, true), "{name}");
        assert_eq!(outcomes(&one_strict), (true, true), "{name}");
        let misspelt = family.calls.replace("line", "lime");
        assert!(!accepts(&family, &one_strict, &[family.reasoning, &misspelt]), "{name}");
        assert!(compile(&family, &with_tools()).unwrap().is_none(), "{name}");
    }
}

#[test]
fn whatever_a_grammar_allows_is_read_as_a_call_that_fits_the_schema() {
    let node = json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } }, "additionalProperties": false });
    let properties = json!({
        "text": { "type": "string", "minLength": 1, "maxLength": 5 },
        "count": { "anyOf": [{ "type": "integer", "minimum": 1, "maximum": 9 }, { "const": "all" }] },
        "flags": { "type": "array", "items": { "type": "boolean" }, "maxItems": 2 },
        "node": { "$ref": "#/$defs/node" },
    });
    let schema = json!({ "properties": properties, "required": ["text", "count"], "$defs": { "node": node } });
    let conversation =
        Conversation { parallel_calls: false, effort: Some(rufous_chat::Effort::None), ..strict(schema) };
    let mut random = fastrand::Rng::with_seed(3);
    for family in FAMILIES {
        let tokenizer = family.tokenizer();
        let chat = family.sketch(tokenizer.clone());
        let turn = chat.turn(&conversation).unwrap();
        for _ in 0..8 {
            let (mut grammar, mut tokens) = (turn.grammar().unwrap().unwrap(), Vec::new());
            loop {
                let token = grammar.forced_tokens().first().copied().or(random.choice(allowed(&mut grammar))).unwrap();
                if tokenizer.stop_tokens().contains(&token) {
                    break;
                }
                grammar.advance(token).unwrap();
                tokens.push(token);
            }
            let message = read(turn.reader(Vec::new()), &tokens);
            let calls = calls_of(&message);
            let Value::Array(calls) = &calls else { unreachable!() };
            assert!(calls.len() == 1 && calls[0][0] == "edit" && message.content.is_empty(), "{message:?}");
            let (text, count, flags) = (&calls[0][1]["text"], &calls[0][1]["count"], &calls[0][1]["flags"]);
            assert!((1..=5).contains(&text.as_str().unwrap().chars().count()), "{message:?}");
            assert!(count == "all" || (1..=9).contains(&count.as_u64().unwrap()), "{message:?}");
            assert!(flags.is_null() || flags.as_array().unwrap().len() <= 2, "{message:?}");
        }
    }
}

#[test]
fn the_format_holds_for_the_answer_alone() {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
    for family in FAMILIES {
        let accepts = |conversation: &Conversation, json| {
            accepts(&family, conversation, &[family.reasoning, family.answer, json])
        };
        assert!(accepts(&formatted(schema.clone()), "{\n  \"n\": 1\n}"), "{}", family.template);
        assert!(!accepts(&formatted(schema.clone()), r#"{"n": "1"}"#));
        let any_json = Conversation { format: Format::Json, ..with_tools() };
        assert!(accepts(&any_json, r#"{"a": [null]}"#) && !accepts(&any_json, "Sure: {}"));
        assert!(self::accepts(&family, &any_json, &[family.reasoning, family.calls]), "{}", family.template);
    }
    for endless in [format!("{{{}\"n\": 1}}", " ".repeat(50)), "{\n\n\n\"n\": 1}".into(), "{\"n\": 1}\n\n\n".into()] {
        assert!(!accepts(&GRANITE, &formatted(schema.clone()), &[&endless]), "{endless:?}");
    }
}

#[test]
fn huge_bounds_are_not_unrolled() {
    let list =
        json!({ "type": "array", "items": { "type": "string", "maxLength": 524288 }, "maxItems": 9007199254740991u64 });
    let schema = json!({ "properties": { "maxLength": list, "code": { "type": "string", "maxLength": 524288 } } });
    for family in FAMILIES {
        assert!(compile(&family, &strict(schema.clone())).unwrap().is_some());
    }
    assert!(accepts(&GRANITE, &formatted(list), &[r#"["a", "b"]"#]));
    let error = compile(&GRANITE, &formatted(json!({ "const": "a".repeat(5 << 20) }))).err().unwrap();
    assert!(error.to_string().contains("over 4 MiB"), "{error}");
}

#[test]
fn what_cannot_be_enforced_is_relaxed_unless_it_is_strict() {
    let having =
        |code: Value| json!({ "properties": { "code": code, "line": { "type": "integer" }, "name": {}, "tags": {} } });
    for (code, reasons) in [
        (json!({ "type": "string", "pattern": "^(?!x)" }), ["look-around", "`pattern`"]),
        (json!({ "type": "string", "not": { "const": "x" } }), ["\"not\"", "`not`"]),
        (json!({ "$ref": "#/missing" }), ["/missing", "`$ref`"]),
    ] {
        for family in [QWEN3, QWEN36, GEMMA] {
            let mut conversation = strict(having(code.clone()));
            let Some(Error::UnsupportedSchema(error)) = compile(&family, &conversation).err() else { panic!("{code}") };
            assert!(
                error.contains("strict tool \"edit\"") && reasons.iter().any(|reason| error.contains(reason)),
                "{error}"
            );
            conversation.tools = vec![tool("edit", having(code.clone())), tool("now", Value::Null)];
            assert!(accepts(&family, &conversation, &[family.reasoning, family.calls]), "{}: {code}", family.template);
        }
        let error = compile(&QWEN3, &formatted(code)).err().unwrap().to_string();
        assert!(error.contains("output's schema") && error.contains(reasons[0]) && !error.contains("rule_"), "{error}");
    }
    for nonsense in [json!(false), json!(7), json!({ "type": "text" })] {
        assert!(matches!(compile(&QWEN3, &formatted(nonsense)), Err(Error::UnsupportedSchema(_))));
    }
}

#[test]
fn a_strict_tool_is_enforced_however_its_call_begins() {
    let conversation =
        Conversation { tool_choice: ToolChoice::Auto, ..strict(json!({ "properties": { "line": { "const": 7 } } })) };
    for trigger in ["<|tool_call|>", "<tool_call>"] {
        let call = |line| ["Well.", trigger, r#"[{"name": "edit", "arguments": {"line": "#, line, "}}]"];
        assert!(accepts(&GRANITE, &conversation, &call("7")) && !accepts(&GRANITE, &conversation, &call("8")));
    }
}

#[test]
fn unions_and_recursion_are_enforced() {
    let shape = |kind: &str| json!({ "type": "object", "properties": { "kind": { "const": kind }, "inner": { "$ref": "#" } }, "required": ["kind"] });
    let schema = json!({ "oneOf": [shape("a"), shape("b")] });
    let nested = |kind| [r#"{"kind": "a", "inner": {"kind": ""#, kind, r#""}}"#];
    assert!(accepts(&GRANITE, &formatted(schema.clone()), &nested("b")));
    assert!(!accepts(&GRANITE, &formatted(schema.clone()), &nested("c")));
    let nested = |kind| ["<|tool_call>call:edit{inner:{kind:<|\"|>", kind, "<|\"|>},kind:<|\"|>a<|\"|>}<tool_call|>"];
    assert!(
        accepts(&GEMMA, &strict(schema.clone()), &nested("b"))
            && !accepts(&GEMMA, &strict(schema.clone()), &nested("c"))
    );
    let nested = |kind| {
        let start = "</think><tool_call>edit<arg_key>kind</arg_key><arg_value>a</arg_value><arg_key>inner</arg_key>";
        [start, r#"<arg_value>{"kind": ""#, kind, r#""}</arg_value></tool_call>"#]
    };
    assert!(accepts(&GLM, &strict(schema.clone()), &nested("b")) && !accepts(&GLM, &strict(schema), &nested("c")));
}

#[test]
fn only_a_loose_schema_may_have_keywords_that_cannot_be_enforced() {
    let set = json!({ "type": "array", "items": { "type": "integer" }, "uniqueItems": true });
    let (family, loose) = (&PHI, Conversation { format: Format::LooseSchema(set.clone()), ..formatted(Value::Null) });
    assert!(matches!(compile(family, &formatted(set)), Err(Error::UnsupportedSchema(_))));
    assert!(accepts(family, &loose, &["[1,1]"]) && !accepts(family, &loose, &["[true]"]));
}

#[test]
fn long_chains_of_references_and_properties_do_not_overflow_the_stack() {
    let link = |number: usize| (format!("d{number}"), json!({ "$ref": format!("#/$defs/d{}", number + 1) }));
    let chain = (0..8000).map(link).chain([("d8000".into(), json!({ "const": 7 }))]);
    let chain = json!({ "$ref": "#/$defs/d0", "$defs": Value::Object(chain.collect()) });
    assert!(accepts(&PHI, &formatted(chain), &["7"]));

    let properties = (0..5000).map(|number| (format!("p{number}"), json!(true)));
    let record =
        json!({ "type": "object", "properties": Value::Object(properties.collect()), "additionalProperties": false });
    assert!(!accepts(&PHI, &formatted(record), &["7"]));
}
