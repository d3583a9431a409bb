//! Text from files and stdin, as people save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The file name that stands for stdin.
pub const STDIN: &str = "-";
/// Far more than any context holds. It stops a model given as a prompt from filling the memory.
const LIMIT: u64 = 64 << 20;

/// Reads UTF-8, or UTF-16 with a byte-order mark. Line endings become `\n`.
pub fn read(path: &Path) -> Result<String> {
    if path == STDIN {
        decode(io::stdin()).context("cannot read stdin")
    } else {
        File::open(path).map_err(Into::into).and_then(decode).with_context(|| format!("cannot read {}", path.display()))
    }
}

/// Reads a file without the newline that editors and `echo` put at its end.
pub fn read_prompt(path: &Path) -> Result<String> {
    let mut text = read(path)?;
    text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
    Ok(text)
}

fn decode(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    ensure!(source.take(LIMIT + 1).read_to_end(&mut bytes)? as u64 <= LIMIT, "it is over {} MiB", LIMIT >> 20);
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), "it is not UTF-8 text, or UTF-16 with a byte-order mark");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
