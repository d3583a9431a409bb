//! transformers' `tojson` filter, which is Python's `json.dumps`. Jinja's own escapes HTML and sorts keys.

use minijinja::value::Kwargs;
use serde_json::Value;

use super::failure;

const MAX_INDENT: usize = 64;

pub fn tojson(value: &minijinja::Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|width| width.min(MAX_INDENT));
    let (comma, colon) = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([comma, colon]) => (comma.clone(), colon.clone()),
        Some(_) => return Err(failure("tojson takes two separators")),
        None => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
    };
    let ascii = options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false);
    let mut value = serde_json::to_value(value).map_err(failure)?;
    if options.get::<Option<bool>>("sort_keys")?.unwrap_or(false) {
        value.sort_all_objects();
    }
    options.assert_all_used()?;
    Ok(Style { indent, comma, colon, ascii }.write(&value, 0))
}

struct Style {
    indent: Option<usize>,
    comma: String,
    colon: String,
    ascii: bool,
}

impl Style {
    fn write(&self, value: &Value, depth: usize) -> String {
        match value {
            Value::Array(items) => {
                let items = items.iter().map(|item| self.write(item, depth + 1));
                format!("[{}]", self.join(items.collect(), depth))
            }
            Value::Object(fields) => {
                let field = |(key, item): (&String, _)| self.quote(key) + &self.colon + &self.write(item, depth + 1);
                format!("{{{}}}", self.join(fields.iter().map(field).collect(), depth))
            }
            Value::String(text) => self.quote(text),
            Value::Number(number) if number.is_f64() => python_float(number.as_f64().unwrap_or_default()),
            other => other.to_string(),
        }
    }

    fn join(&self, items: Vec<String>, depth: usize) -> String {
        if items.is_empty() {
            return String::new();
        }
        let line = |depth| self.indent.map_or(String::new(), |width| format!("\n{}", " ".repeat(width * depth)));
        line(depth + 1) + &items.join(&(self.comma.clone() + &line(depth + 1))) + &line(depth)
    }

    fn quote(&self, text: &str) -> String {
        let quoted = Value::from(text).to_string();
        if !self.ascii {
            return quoted;
        }
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        quoted.encode_utf16().map(escape).collect()
    }
}

/// Rust and Python switch to exponents at the same sizes, but Python writes a sign and two digits.
fn python_float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}
