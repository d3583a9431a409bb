//! Keeps what people write from becoming control tokens.
//!
//! A marker goes inside each control token's spelling, so the tokenizer does not recognise it. The tokenizer's
//! first normaliser then removes the marker, and the text is encoded as if the token did not exist. A chat template
//! can trim, join and quote escaped text freely, and nothing has to track where it went.

use aho_corasick::{AhoCorasick, BuildError};

/// Two Unicode noncharacters. With two, a marker found in the text can be escaped like any other spelling.
pub const MARKER: &str = "\u{fdd0}\u{fdd1}";
const ESCAPED_MARKER: &str = "\u{fdd0}\u{fdd0}\u{fdd1}\u{fdd1}";

pub struct Escaper(AhoCorasick);

impl Escaper {
    pub fn new<'a>(spellings: impl Iterator<Item = &'a str>) -> Result<Self, BuildError> {
        AhoCorasick::new(spellings.chain([MARKER])).map(Self)
    }

    pub fn escape(&self, text: &str) -> String {
        let mut cuts: Vec<usize> =
            self.0.find_overlapping_iter(text).map(|found| text.ceil_char_boundary(found.start() + 1)).collect();
        cuts.sort_unstable();
        cuts.dedup();

        let mut escaped = String::with_capacity(text.len() + cuts.len() * MARKER.len());
        let mut copied = 0;
        for cut in cuts {
            escaped.extend([&text[copied..cut], MARKER]);
            copied = cut;
        }
        escaped + &text[copied..]
    }
}

/// Protects any markers in `text` from the normaliser, and leaves its control tokens alone.
pub fn escape_markers(text: &str) -> String {
    text.replace(MARKER, ESCAPED_MARKER)
}
