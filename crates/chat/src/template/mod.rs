//! Renders a model's Jinja chat template as transformers does.

mod copy;
mod list;
mod python;
mod source;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind};
use serde_json::Value;

use crate::Error;
use crate::schema::values_in;
pub(crate) use python::dumps;

const NAME: &str = "template";
/// minijinja's rate for the text and lists that a template builds.
const BYTES_PER_FUEL: usize = 64;
/// More than a request's JSON can have.
const MAX_DEPTH: usize = 160;

pub struct ChatTemplate(Environment<'static>);

impl ChatTemplate {
    pub fn new(source: &str) -> Result<Self, Error> {
        let invalid = |error: minijinja::Error| Error::TemplateSyntax(error.to_string());
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(invalid)?);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_filter("copy", copy::copy);
        jinja.add_filter("tojson", python::tojson);
        jinja.add_filter("string", python::string);
        jinja.set_formatter(|out, state, value| Ok(write!(out, "{}", python::string(state, value)?)?));
        // minijinja can iterate over `none`; Python cannot, and templates rely on that to detect "no tools".
        jinja.add_test("iterable", |value: &minijinja::Value| !value.is_none() && value.try_iter().is_ok());
        jinja.add_function("namespace", list::namespace);
        jinja.add_function("raise_exception", |message: String| Err::<(), _>(failure(message)));
        jinja.add_function("strftime_now", |format: &str| {
            jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(failure)
        });
        jinja.add_global("tools", ());
        jinja.add_global("documents", ());
        jinja.add_template_owned(NAME, source::prepare(source)).map_err(invalid)?;
        Ok(Self(jinja))
    }

    /// Renders with the given variables: `messages`, `tools`, `add_generation_prompt` and so on.
    pub fn render(&self, variables: &Value) -> Result<String, Error> {
        let mut jinja = self.0.clone();
        jinja.set_fuel(Some(fuel(variables)));
        Ok(jinja.get_template(NAME)?.render(Serde(variables))?)
    }
}

/// A template comes with a download, so it may use only so much time and memory: several times what published ones
/// need for these variables. One unit pays for an instruction, or for [`BYTES_PER_FUEL`] bytes.
fn fuel(variables: &Value) -> u64 {
    const FIXED: u64 = 200_000;
    const PER_VALUE: u64 = 256;
    /// Some templates go through all the messages again for each.
    const PER_PAIR_OF_MESSAGES: u64 = 16;
    const MOST: u64 = 100_000_000;

    let messages = variables["messages"].as_array().map_or(0, Vec::len) as u64;
    let for_values: u64 = values_in(variables).map(|value| PER_VALUE + value.as_str().map_or(0, str::len) as u64).sum();
    (FIXED + PER_PAIR_OF_MESSAGES * messages * messages + for_values).min(MOST)
}

impl From<minijinja::Error> for Error {
    fn from(error: minijinja::Error) -> Self {
        Self::TemplateRender(match error.kind() {
            ErrorKind::OutOfFuel => "it needs more time or memory than is allowed for this conversation".into(),
            _ => error.to_string(),
        })
    }
}

fn check_depth(depth: usize) -> Result<(), minijinja::Error> {
    if depth > MAX_DEPTH { Err(failure("a value is nested too deeply")) } else { Ok(()) }
}

fn failure(message: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
    }

    #[test]
    fn no_template_can_loop_or_allocate_without_bound() {
        let doubled = |start: &str, twice: &str, last: &str| {
            format!(
                "{{% set n = namespace(x={start}) %}}{{% for _ in range(64) %}}{{% set n.x = {twice} %}}{{% endfor %}}{last}"
            )
        };
        for source in [
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}".into(),
            "{{ 'a' * 90000000 }}".into(),
            "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}".into(),
            "{% set n = namespace() %}{% for _ in range(9999) %}{% set n.x = n %}{% endfor %}".into(),
            "{% set n = namespace(x=[]) %}{{ n.x.append(n.x) }}".into(),
            doubled("'a'", "n.x + n.x", ""),
            doubled("1", "[n.x, n.x]", "{{ n.x ~ '' }}"),
            doubled("1", "{'%}': n.x, 'b': n.x}", "{{ n.x | upper }}"),
            "{% set x = [x, x] %}".repeat(64) + "{{ x | tojson }}",
            "{% set x = [x, x] %}".repeat(64) + "{{ x }}",
        ] {
            assert!(matches!(render(&source, json!({})), Err(Error::TemplateRender(_))), "{source}");
        }
    }

    #[test]
    fn a_namespace_holds_copies_and_so_never_itself() {
        let source =
            "{% set n = namespace(x=1) %} {%- set n.x = n if n.x == 1 else '%}' -%} {{ n.x.x ~ (n.x | length) }}";
        assert_eq!(render(source, json!({})).unwrap(), "11");
    }

    #[test]
    fn a_list_in_a_namespace_is_a_queue() {
        let source = "{% set n = namespace(ids=[]) %}{% for id in 'abc' %}{% set _ = n.ids.append(id) %}{% endfor %}\
                      {{ n.ids.pop(0) }}{{ n.ids.pop() }}{{ n.ids | join }}";
        assert_eq!(render(source, json!({})).unwrap(), "acb");
    }

    #[test]
    fn the_date_is_available() {
        let year: i16 = render("{{ strftime_now('%Y') }}", json!({})).unwrap().parse().unwrap();
        assert!(year >= 1970);
    }
}
