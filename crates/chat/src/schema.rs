//! What a JSON Schema says about the kind of a value. Syntaxes that write strings bare cannot be read without it.

use std::collections::HashSet;

use serde_json::Value;

pub const KINDS: [&str; 7] = ["string", "integer", "number", "boolean", "null", "array", "object"];

/// The plain schemas that `schema` offers a choice of, through references and unions.
pub fn alternatives<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![schema], HashSet::new());
    while let Some(schema) = pending.pop() {
        if !seen.insert(std::ptr::from_ref(schema)) {
            continue;
        }
        let is_plain = ["type", "enum", "const", "properties"].iter().any(|key| schema.get(key).is_some());
        let target = schema["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
        let single = schema["allOf"].as_array().filter(|members| members.len() == 1);
        let members = schema["anyOf"].as_array().or(schema["oneOf"].as_array()).or(single);
        match (target, members) {
            (Some(target), _) if !is_plain => pending.push(target),
            (_, Some(members)) if !is_plain => pending.extend(members.iter().rev()),
            _ => found.push(schema),
        }
    }
    found
}

/// A JSON value and all those within it.
pub fn values_in(root: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![root];
    std::iter::from_fn(move || {
        let value = pending.pop()?;
        pending.extend(value.as_array().into_iter().flatten());
        pending.extend(value.as_object().into_iter().flat_map(|members| members.values()));
        Some(value)
    })
}

/// The only values that a plain schema allows, if it lists them.
pub fn constants(schema: &Value) -> Option<&[Value]> {
    schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
}

/// Whether a plain schema allows values of one of the [`KINDS`].
pub fn allows(schema: &Value, kind: &str) -> bool {
    match (constants(schema), &schema["type"]) {
        (Some(values), _) => values.iter().any(|value| kind_of(value) == kind),
        (_, Value::Array(kinds)) => kinds.iter().any(|listed| listed == kind),
        (_, Value::String(only)) => only == kind,
        _ => true,
    }
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The kinds of value that one argument of a tool may have.
#[derive(Clone, Debug)]
pub struct Kinds(Vec<&'static str>);

impl Kinds {
    /// An argument that the schema does not know may be anything.
    pub fn of_argument(parameters: &Value, key: &str) -> Self {
        let objects = alternatives(parameters, parameters);
        let declared = objects.iter().filter_map(|object| object["properties"].get(key));
        let schemas: Vec<&Value> = declared.flat_map(|schema| alternatives(parameters, schema)).collect();
        let kinds: Vec<_> =
            KINDS.into_iter().filter(|kind| schemas.iter().any(|schema| allows(schema, kind))).collect();
        Self(if kinds.is_empty() { KINDS.into() } else { kinds })
    }

    pub fn has(&self, kind: &str) -> bool {
        self.0.contains(&kind)
    }

    pub fn is_only_text(&self) -> bool {
        self.0 == ["string"]
    }

    pub fn has_kind_of(&self, value: &Value) -> bool {
        self.has(kind_of(value)) || value.is_number() && self.has("integer")
    }
}
