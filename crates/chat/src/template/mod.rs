//! Renders a model's Jinja chat template as transformers does.

mod tojson;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind};
use serde_json::{Value, json};

use crate::{Error, Message, Tokenizer};

const NAME: &str = "template";
/// A template comes with a download, so it may not run for ever. Published ones need far less.
const FUEL: u64 = 20_000_000;

pub struct ChatTemplate(Environment<'static>);

impl ChatTemplate {
    pub fn new(source: &str) -> Result<Self, Error> {
        let invalid = |error: minijinja::Error| Error::TemplateSyntax(error.to_string());
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(invalid)?);
        jinja.set_fuel(Some(FUEL));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_filter("tojson", tojson::tojson);
        // minijinja can iterate over `none`; Python cannot, and templates rely on that to detect "no tools".
        jinja.add_test("iterable", |value: &minijinja::Value| !value.is_none() && value.try_iter().is_ok());
        jinja.add_function("raise_exception", |message: String| Err::<(), _>(failure(message)));
        jinja.add_function("strftime_now", |format: &str| {
            jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(failure)
        });
        jinja.add_global("tools", ());
        jinja.add_global("documents", ());
        jinja.add_template_owned(NAME, standard_jinja(source)).map_err(invalid)?;
        Ok(Self(jinja))
    }

    /// Renders with the given variables: `messages`, `tools`, `add_generation_prompt` and so on.
    pub fn render(&self, variables: &Value) -> Result<String, Error> {
        let rendered = self.0.get_template(NAME).and_then(|template| template.render(Serde(variables)));
        rendered.map_err(|error| Error::TemplateRender(error.to_string()))
    }

    /// The prompt that asks for the assistant's next turn. Only the template's own text yields control tokens.
    pub fn encode(&self, messages: &[Message], tokenizer: &Tokenizer) -> Result<Vec<u32>, Error> {
        let escape = |message: &Message| json!({ "role": message.role, "content": tokenizer.escape(&message.content) });
        let messages: Vec<Value> = messages.iter().map(escape).collect();
        let mut variables = json!({ "messages": messages, "add_generation_prompt": true });
        for (name, spelling) in tokenizer.named_tokens() {
            variables[name] = spelling.into();
        }
        tokenizer.encode_escaped(&self.render(&variables)?)
    }
}

/// Unifies line endings, as Jinja does, and turns transformers' `generation` blocks, which only mark text for
/// training, into blocks that always render.
fn standard_jinja(source: &str) -> String {
    let source = source.replace("\r\n", "\n");
    let tags =
        source.split("{%").map(|rest| match rest.split_once("%}").map(|(tag, _)| tag.trim_matches(['-', '+', ' '])) {
            Some("generation") => rest.replacen("generation", "if true", 1),
            Some("endgeneration") => rest.replacen("endgeneration", "endif", 1),
            _ => rest.into(),
        });
    tags.collect::<Vec<_>>().join("{%")
}

fn failure(message: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str, variables: Value) -> Result<String, Error> {
        ChatTemplate::new(source)?.render(&variables)
    }

    #[test]
    fn whitespace_and_methods_follow_python() {
        let source = "{% for m in messages %}\r\n  {% generation %}\r\n{{ m.strip().upper() }};{% endgeneration %}\r\n\
                      {% endfor %}{{ tools is none and tools is not iterable }}\r\n";
        assert_eq!(render(source, json!({ "messages": [" a ", "<b>"] })).unwrap(), "A;<B>;True");
    }

    #[test]
    fn tojson_writes_what_python_writes() {
        let dump = |arguments: &str| {
            let value = json!({ "z": ["<é🦀>\n", 1.0, 1e-7, null], "a": {} });
            render(&format!("{{{{ value | tojson({arguments}) }}}}"), json!({ "value": value })).unwrap()
        };
        assert_eq!(dump(""), r#"{"z": ["<é🦀>\n", 1.0, 1e-07, null], "a": {}}"#);
        assert_eq!(
            dump("ensure_ascii=true, sort_keys=true, separators=(',', ':')"),
            r#"{"a":{},"z":["<\u00e9\ud83e\udd80>\n",1.0,1e-07,null]}"#
        );
        assert_eq!(dump("indent=1"), "{\n \"z\": [\n  \"<é🦀>\\n\",\n  1.0,\n  1e-07,\n  null\n ],\n \"a\": {}\n}");
    }

    #[test]
    fn failures_are_explained() {
        let error = |source| render(source, json!({})).unwrap_err().to_string();
        assert!(error("{{ raise_exception('Roles must alternate') }}").contains("Roles must alternate"));
        assert!(error("{% if %}").contains("not valid"));
        assert!(error("{% for a in range(99999) %}{% set b = range(99999) | list %}{% endfor %}").contains("fuel"));
    }

    #[test]
    fn the_date_is_available() {
        let year: i16 = render("{{ strftime_now('%Y') }}", json!({})).unwrap().parse().unwrap();
        assert!(year >= 1970);
    }
}
