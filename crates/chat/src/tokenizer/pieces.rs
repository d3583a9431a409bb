//! Cuts long text into pieces. Encoding takes up to 70 bytes of scratch for each byte, outside the engine's ledger.

pub const PIECE_BYTES: usize = 16 << 10;

/// Pieces of at least [`PIECE_BYTES`], cut before a space between two letters. Every byte-level family starts a word
/// there, so their pieces encode exactly as the whole does.
pub fn at_words(text: &str) -> impl Iterator<Item = &str> {
    cut(text, |rest| {
        let is_gap = |near: &[u8]| near[0].is_ascii_alphabetic() && near[1] == b' ' && near[2].is_ascii_alphabetic();
        let gap = rest.as_bytes().windows(3).skip(PIECE_BYTES).position(is_gap);
        gap.map_or(rest.len(), |gap| PIECE_BYTES + gap + 1)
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
