//! Finds control tokens, and keeps what people write from becoming one.
//!
//! A marker goes inside each control token's spelling, so the tokenizer does not recognise it. The tokenizer's
//! first normaliser then removes the marker, and the text is encoded as if the token did not exist. A chat template
//! can trim, join and quote escaped text freely, and nothing has to track where it went.

use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};

/// Two Unicode noncharacters. With two, a marker found in the text can be escaped like any other spelling.
pub const MARKER: &str = "\u{fdd0}\u{fdd1}";
const ESCAPED_MARKER: &str = "\u{fdd0}\u{fdd0}\u{fdd1}\u{fdd1}";

pub struct Controls {
    /// One for each of `ids`, then the marker.
    spellings: AhoCorasick,
    ids: Vec<u32>,
}

impl Controls {
    pub fn new<'a>(tokens: impl Iterator<Item = (&'a str, u32)>) -> Result<Self, BuildError> {
        let (spellings, ids): (Vec<_>, _) = tokens.unzip();
        Ok(Self { spellings: AhoCorasick::new(spellings.into_iter().chain([MARKER]))?, ids })
    }

    pub fn find(&self, text: &str) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.spellings
            .find_iter(text)
            .filter_map(|found| Some((found.range(), *self.ids.get(found.pattern().as_usize())?)))
    }

    pub fn escape(&self, text: &str) -> String {
        // Templates put names between angle brackets, which could complete a spelling.
        let bracketed = format!("<{text}>");
        let after_first_letter = |start: usize| bracketed.ceil_char_boundary(start + 1) - 1;
        let mut cuts: Vec<usize> = (self.spellings.find_overlapping_iter(&bracketed))
            .map(|found| after_first_letter(found.start()).min(text.len()))
            .collect();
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

/// The text as it was before it was escaped.
pub fn unescape(text: &str) -> String {
    text.replace(MARKER, "")
}
