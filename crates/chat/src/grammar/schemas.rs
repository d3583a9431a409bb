//! Prepares JSON Schemas for llguidance.

use serde_json::{Value, json};

/// An upper bound above this is not enforced. Agents write such bounds to mean "any length", and counting to them
/// would cost time and memory at every token.
const LARGEST_BOUND: u64 = 10_000;
const UPPER_BOUNDS: [&str; 3] = ["maxLength", "maxItems", "maxProperties"];
/// What is most often beyond a grammar, in a schema that is otherwise within it.
const DETAILS: [&str; 6] = ["pattern", "minLength", "minItems", "minProperties", "multipleOf", "format"];

/// Enough for indented JSON, but a model cannot go on with it for ever.
const WHITE_SPACE: &str = r" |\n[ \t]{0,40}";

/// How much of a schema a grammar enforces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rigour {
    /// All of it, or the schema is refused.
    Strict,
    /// All but the keywords that grammars lack.
    Lenient,
    /// Names, types and choices.
    Outline,
    /// Only that the value is an object.
    Object,
}

/// The part of `schema` that is to be enforced.
pub fn relaxed(schema: &Value, rigour: Rigour) -> Value {
    let mut schema = if rigour == Rigour::Object { json!({ "type": "object" }) } else { schema.clone() };
    let mut pending = vec![&mut schema];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => {
                // A property with one of these names has an object as its value, and so stays.
                members.retain(|key, value| {
                    let is_huge =
                        UPPER_BOUNDS.contains(&&**key) && value.as_u64().is_some_and(|bound| bound > LARGEST_BOUND);
                    let is_detail = DETAILS.contains(&&**key) && (value.is_string() || value.is_number());
                    !(is_huge || is_detail && rigour == Rigour::Outline)
                });
                let is_data = |key: &str, value: &Value| key == "const" || key == "enum" && value.is_array();
                pending.extend(members.iter_mut().filter(|(key, value)| !is_data(key, value)).map(|(_, value)| value));
            }
            _ => {}
        }
    }
    schema
}

/// The schema of a call's arguments: an object, with no members but those declared unless the tool says otherwise.
pub fn of_arguments(parameters: &Value, rigour: Rigour) -> Value {
    let mut schema = relaxed(parameters, rigour);
    if schema.is_null() {
        schema = json!({ "properties": {} });
    }
    let has = |key: &str| schema.get(key).is_some();
    let is_composed = ["$ref", "anyOf", "oneOf", "allOf"].into_iter().any(has);
    let is_declared = |key: &Value| key.as_str().is_some_and(|key| schema["properties"].get(key).is_some());
    let is_complete =
        has("properties") && schema["required"].as_array().is_none_or(|keys| keys.iter().all(is_declared));
    if is_complete && !is_composed && !has("additionalProperties") {
        schema["additionalProperties"] = false.into();
    }
    schema["type"] = "object".into();
    schema
}

/// `part` of `root` as a schema of its own, with llguidance's options.
pub fn standalone(root: &Value, part: &Value, rigour: Rigour) -> Value {
    let mut schema = match part {
        Value::Object(_) => part.clone(),
        Value::Null => json!({}),
        other => json!({ "allOf": [other] }),
    };
    let refers = r##""$ref":"#"##;
    if !std::ptr::eq(root, part) && part.to_string().contains(refers) {
        // References are to the whole, which comes along as a definition. Within a string, quotes are escaped.
        schema["$defs"] = json!({ "root": root });
        let moved = schema.to_string().replace(refers, &format!("{refers}/$defs/root"));
        schema = serde_json::from_str(&moved).unwrap_or(schema);
    }
    schema["x-guidance"] = json!({ "whitespace_pattern": WHITE_SPACE, "lenient": rigour != Rigour::Strict });
    schema
}
