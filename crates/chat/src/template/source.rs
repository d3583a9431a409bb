//! Checks and rewrites a template's source before it is parsed.

use minijinja::Error;
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::failure;

const MAX_BYTES: usize = 1 << 20;
// minijinja limits the nesting of brackets and blocks, but also recurses along a chain of operators or of `elif`.
const MAX_TOKENS_IN_TAG: usize = 500;
const MAX_ELIFS: usize = 250;

/// Unifies line endings, as Jinja does, and disarms transformers' own blocks, which only mark text for training.
pub fn prepare(source: &str, syntax: &SyntaxConfig) -> Result<String, Error> {
    let source = source.trim_start_matches('\u{feff}');
    if source.trim().is_empty() {
        return Err(failure("it is empty"));
    }
    check(source.len(), MAX_BYTES, "bytes")?;
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let (mut prepared, mut copied) = (String::new(), 0);
    let (mut in_tag, mut elifs, mut is_keyword) = (0, 0, false);
    // The parser meets the same errors, and says where they are.
    for (token, span) in tokenize(&source, false, syntax.clone()).map_while(Result::ok) {
        match token {
            Token::BlockStart | Token::VariableStart => in_tag = 0,
            Token::Ident("elif") => elifs += 1,
            Token::Ident(word @ ("generation" | "endgeneration")) if is_keyword => {
                let replacement = if word == "generation" { "if true" } else { "endif" };
                prepared.extend([&source[copied..span.start_offset as usize], replacement]);
                copied = span.end_offset as usize;
            }
            _ => in_tag += 1,
        }
        is_keyword = matches!(token, Token::BlockStart);
        check(in_tag, MAX_TOKENS_IN_TAG, "words and signs in one tag")?;
        check(elifs, MAX_ELIFS, "uses of elif")?;
    }
    Ok(prepared + &source[copied..])
}

fn check(count: usize, limit: usize, what: &str) -> Result<(), Error> {
    if count > limit { Err(failure(format!("it has more than {limit} {what}"))) } else { Ok(()) }
}
