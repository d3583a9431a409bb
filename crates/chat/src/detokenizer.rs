//! Turns the bytes of successive tokens into text, never cutting a character in two.

/// The pieces it returns join up to `String::from_utf8_lossy` of all the bytes.
#[derive(Default)]
pub struct Detokenizer {
    /// The start of a character whose other bytes are still to come.
    incomplete: Vec<u8>,
    skip_space: bool,
}

impl Detokenizer {
    /// With `skip_space`, a space at the very start is dropped.
    pub fn new(skip_space: bool) -> Self {
        Self { incomplete: Vec::new(), skip_space }
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> String {
        if !bytes.is_empty() && std::mem::take(&mut self.skip_space) {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        self.incomplete.extend_from_slice(bytes);
        let tail = self.incomplete.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_complete = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let ready = self.incomplete.len() - if may_complete { tail.len() } else { 0 };
        String::from_utf8_lossy(self.incomplete.drain(..ready).as_slice()).into_owned()
    }

    /// A replacement character if the text ended halfway through one.
    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.incomplete)).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_character_waits_for_the_rest() {
        let (first, second) = "🦀".as_bytes().split_at(2);
        let mut text = Detokenizer::default();
        assert_eq!([text.push(first), text.push(second), text.finish()], ["", "🦀", ""]);
    }

    #[test]
    fn pieces_join_up_to_the_whole_however_the_bytes_are_cut() {
        let bytes = b"a\xf0\x9f\xa6\x80\xff\xe4\xb8b\x80\xc3\xa9\xf0\x9f";
        for size in 1..=bytes.len() {
            let mut text = Detokenizer::default();
            let pieces: String = bytes.chunks(size).map(|chunk| text.push(chunk)).collect();
            assert_eq!(pieces + &text.finish(), String::from_utf8_lossy(bytes));
        }
    }

    #[test]
    fn only_the_first_space_is_skipped() {
        let mut text = Detokenizer::new(true);
        assert_eq!([text.push(b""), text.push(b" Hi"), text.push(b" you")], ["", "Hi", " you"]);
    }
}
