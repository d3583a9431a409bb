//! The grammar of a call's arguments. llguidance does JSON; notations with bare strings are built here.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::lark::{Lark, any_of, literal};
use super::schemas::{self, Rigour};
use crate::schema::{KINDS, allows, alternatives, constants};
use crate::syntax::{Around, Notation};

/// Keywords that only llguidance's JSON can enforce, or nothing can.
const BEYOND_BARE: &[&str] = &[
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "pattern",
    "patternProperties",
    "propertyNames",
    "minProperties",
    "maxProperties",
    "dependentRequired",
    "dependentSchemas",
    "prefixItems",
    "uniqueItems",
    "contains",
];
const ANY_KEY: &str = r"/[A-Za-z_][A-Za-z0-9_.\-]{0,100}/";

/// The expression for arguments that fit `parameters`, or the reason why there can be none.
pub fn compile(lark: &mut Lark, notation: Notation, parameters: &Value, rigour: Rigour) -> Result<String, String> {
    let mut root = schemas::of_arguments(parameters, rigour);
    if notation != Notation::Json {
        // Nothing but an object can be written here, and a type would hide the members of a union.
        root.as_object_mut().and_then(|keywords| keywords.shift_remove("type"));
    }
    let root = &root;
    let mut builder = Builder { lark, root, rigour, names: HashMap::new(), pending: Vec::new() };
    match notation {
        Notation::Json => Ok(builder.json(root)),
        Notation::Tagged { key, value } => builder.either(root, |builder, object| builder.tagged(object, key, value)),
        Notation::Quoted(quote) => {
            let start = builder.either(root, |builder, object| Ok(builder.quoted_object(object)))?;
            while let Some((name, schema)) = builder.pending.pop() {
                let body = builder.either(schema, |builder, plain| builder.quoted(plain, quote))?;
                builder.lark.define(&name, &body);
            }
            Ok(start)
        }
    }
}

struct Builder<'a, 'tokenizer> {
    lark: &'a mut Lark<'tokenizer>,
    root: &'a Value,
    rigour: Rigour,
    /// The rule for each schema that has been met, since a schema may refer to itself.
    names: HashMap<*const Value, String>,
    pending: Vec<(String, &'a Value)>,
}

impl<'a> Builder<'a, '_> {
    fn json(&mut self, schema: &Value) -> String {
        self.lark.json(&schemas::standalone(self.root, schema, self.rigour))
    }

    /// A choice of what `build` makes of each of the schema's alternatives.
    fn either(
        &mut self,
        schema: &'a Value,
        mut build: impl FnMut(&mut Self, &'a Value) -> Result<String, String>,
    ) -> Result<String, String> {
        let mut choices = Vec::new();
        for plain in alternatives(self.root, schema) {
            self.check(plain)?;
            self.lark.check_size()?;
            choices.push(build(self, plain)?);
        }
        if choices.is_empty() { Err("a schema allows no value".into()) } else { Ok(any_of(&choices)) }
    }

    fn check(&self, plain: &Value) -> Result<(), String> {
        match BEYOND_BARE.iter().find(|keyword| self.rigour == Rigour::Strict && plain.get(keyword).is_some()) {
            Some(keyword) => Err(format!("`{keyword}` cannot be enforced there in this model's syntax for calls")),
            None => Ok(()),
        }
    }

    fn tagged(&mut self, object: &'a Value, key: Around, value: Around) -> Result<String, String> {
        let (open, close) = (self.lark.tags(key.open), self.lark.tags(&[key.close, value.open].concat()));
        let mut members = Vec::new();
        for Member { key, schema, count } in members_of(object) {
            self.lark.check_size()?;
            let member = format!("{open} {key} {close} {}", self.tagged_value(schema, value.close)?);
            members.push(self.lark.rule(&member) + count);
        }
        Ok(members.join(" ") + " \"\"")
    }

    /// A value and the tag that closes it.
    fn tagged_value(&mut self, schema: &'a Value, close: &str) -> Result<String, String> {
        let (plain, end) = (alternatives(self.root, schema), self.lark.tags(close));
        if !plain.iter().any(|plain| allows(plain, "string")) {
            return Ok(format!("{} {end}", self.json(schema)));
        }
        // Free text takes in every other alternative.
        if let Some(text) = plain.iter().find(|plain| allows(plain, "string") && constants(plain).is_none()) {
            self.check(text)?;
            return Ok(self.text_until(text, close));
        }
        let value = self.either(schema, |builder, plain| match constants(plain) {
            Some(values) => Ok(any_of(&values.iter().map(bare_constant).collect::<Vec<_>>())),
            None => Ok(builder.json(plain)),
        });
        Ok(format!("{} {end}", value?))
    }

    fn text_until(&mut self, schema: &Value, close: &str) -> String {
        self.lark.counted_until(schema["minLength"].as_u64().unwrap_or(0), schema["maxLength"].as_u64(), close)
    }

    /// The name of the rule for a value in the quoted notation.
    fn quoted_rule(&mut self, schema: &'a Value) -> String {
        let name = self.names.entry(std::ptr::from_ref(schema)).or_insert_with(|| {
            let name = self.lark.name();
            self.pending.push((name.clone(), schema));
            name
        });
        name.clone()
    }

    fn quoted(&mut self, plain: &'a Value, quote: &'static str) -> Result<String, String> {
        let mark = self.lark.tags(quote);
        if let Some(values) = constants(plain) {
            let constant = |value: &Value| match value {
                Value::String(text) => format!("{mark} {} {mark}", literal(text)),
                other => bare_constant(other),
            };
            return Ok(any_of(&values.iter().map(constant).collect::<Vec<_>>()));
        }
        let mut choices = Vec::new();
        for kind in KINDS.into_iter().filter(|kind| allows(plain, kind)) {
            choices.push(match kind {
                "string" => format!("{mark} {}", self.text_until(plain, quote)),
                "array" => self.quoted_array(plain),
                "object" => self.quoted_object(plain),
                _ => {
                    let mut scalar = if plain.is_object() { plain.clone() } else { json!({}) };
                    scalar["type"] = kind.into();
                    self.json(&scalar)
                }
            });
        }
        if choices.is_empty() { Err(format!("{} is not a type", plain["type"])) } else { Ok(any_of(&choices)) }
    }

    fn quoted_array(&mut self, plain: &'a Value) -> String {
        let item = self.quoted_rule(&plain["items"]);
        let least = plain["minItems"].as_u64().unwrap_or(0);
        let others = match plain["maxItems"].as_u64() {
            Some(0) => return literal("[]"),
            Some(1) => String::new(),
            most => {
                let most = most.map(|most| (most - 1).to_string()).unwrap_or_default();
                format!("(\",\" {item}){{{},{most}}}", least.saturating_sub(1))
            }
        };
        format!("\"[\" ({item} {others}){} \"]\"", if least == 0 { "?" } else { "" })
    }

    fn quoted_object(&mut self, plain: &'a Value) -> String {
        let mut members = members_of(plain);
        // Gemma's template sorts keys, so that is the order the model knows.
        members.sort_by_key(|member| member.key.to_lowercase());
        // From the last member back: the rest of the object if something precedes it, and if nothing does.
        let (mut following, mut leading) = (String::from("\"}\""), String::from("\"}\""));
        for Member { key, schema, count } in members.into_iter().rev() {
            let member = format!("{key} \":\" {}", self.quoted_rule(schema));
            let repeated = self.lark.rule(&format!("(\",\" {member}){count} {following}"));
            leading = self.lark.rule(&match count {
                "" => format!("{member} {following}"),
                "?" => format!("{member} {following} | {leading}"),
                _ => format!("{member} {repeated} | {leading}"),
            });
            following = repeated;
        }
        format!("\"{{\" {leading}")
    }
}

struct Member<'a> {
    /// An expression.
    key: String,
    schema: &'a Value,
    /// How often it appears: once, `?` or `*`.
    count: &'static str,
}

/// An object's declared members, or any members if it declares none.
fn members_of(object: &Value) -> Vec<Member<'_>> {
    let (declared, others) = (&object["properties"], &object["additionalProperties"]);
    let required: Vec<&str> = object["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let undeclared = required.iter().filter(|key| declared.get(key).is_none()).map(|key| (*key, others));
    let named = declared.as_object().into_iter().flatten().map(|(key, schema)| (&**key, schema)).chain(undeclared);
    let needed: HashSet<_> = required.iter().copied().collect();
    let member =
        |(key, schema)| Member { key: literal(key), schema, count: if needed.contains(key) { "" } else { "?" } };
    let mut members: Vec<Member> = named.filter(|(_, schema)| **schema != false).map(member).collect();
    if members.is_empty() && *others != false {
        members.push(Member { key: ANY_KEY.into(), schema: others, count: "*" });
    }
    members
}

fn bare_constant(value: &Value) -> String {
    match value.as_str() {
        Some("") => "\"\"".into(),
        Some(text) => literal(text),
        None => literal(&value.to_string()),
    }
}
