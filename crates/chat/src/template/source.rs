//! Rewrites a template's source before it is compiled.

/// Unifies line endings, as Jinja does, and rewrites each statement that needs it.
pub fn prepare(source: &str) -> String {
    let source = source.replace("\r\n", "\n");
    let mut pieces = source.split("{%");
    let opening = pieces.next().map(String::from);
    let statements = pieces.map(|rest| match statement_in(rest) {
        Some(statement) => rest.replacen(statement, &rewrite(statement), 1),
        None => rest.into(),
    });
    opening.into_iter().chain(statements).collect::<Vec<_>>().join("{%")
}

/// What stands before the first `%}` that is not quoted, without its white space control.
fn statement_in(text: &str) -> Option<&str> {
    let (mut letters, mut quote) = (text.char_indices(), None);
    while let Some((at, letter)) = letters.next() {
        match (letter, quote) {
            ('\\', Some(_)) => _ = letters.next(),
            ('"' | '\'', None) => quote = Some(letter),
            (_, Some(open)) if letter == open => quote = None,
            (_, None) if text[at..].starts_with("%}") => return Some(text[..at].trim_matches(['-', '+']).trim()),
            _ => {}
        }
    }
    None
}

fn rewrite(statement: &str) -> String {
    match statement.split_once('=') {
        Some((target, value)) if is_in_namespace(target) => format!("{target}= ({value}) | copy"),
        // transformers' own blocks, which only mark text for training.
        None if statement == "generation" => "if true".into(),
        None if statement == "endgeneration" => "endif".into(),
        _ => statement.into(),
    }
}

/// Whether this is the `set NAME.MEMBER` of an assignment, and not a block with a filter.
fn is_in_namespace(target: &str) -> bool {
    target.split_whitespace().next() == Some("set") && target.contains('.') && !target.contains('|')
}
