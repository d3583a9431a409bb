//! Cuts long text into pieces. Encoding takes up to 70 bytes of scratch for each byte, outside the engine's ledger.

pub const PIECE_BYTES: usize = 16 << 10;

/// Pieces of at least [`PIECE_BYTES`], cut at the next [`word_start`].
pub fn at_words(text: &str) -> impl Iterator<Item = &str> {
    cut(text, |rest| {
        let least = rest.floor_char_boundary(PIECE_BYTES);
        word_start(&rest[least..]).map_or(rest.len(), |start| least + start)
    })
}

/// The first place where every byte-level family starts a word, whatever surrounds it: a space between two letters,
/// or a letter that begins a line after one that ends in text.
pub fn word_start(text: &str) -> Option<usize> {
    text.match_indices([' ', '\n']).find_map(|(index, gap)| {
        let (before, after) = (text[..index].chars().next_back()?, text[index + 1..].chars().next()?);
        let ends_text = before.is_alphanumeric() || gap == "\n" && matches!(before, '.' | ';' | '。');
        (ends_text && after.is_alphabetic()).then_some(index + usize::from(gap == "\n"))
    })
}

/// Pieces of at most [`PIECE_BYTES`], even where that splits a word.
pub fn anywhere(text: &str) -> impl Iterator<Item = &str> {
    cut(text, |rest| rest.floor_char_boundary(PIECE_BYTES))
}

fn cut(mut rest: &str, length: impl Fn(&str) -> usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, rest) = rest.split_at(length(rest));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
