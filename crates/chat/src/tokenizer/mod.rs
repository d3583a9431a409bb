//! Byte-pair encoding, from a `tokenizer.json`, a `tiktoken.model` or a GGUF's metadata.

mod alphabet;
mod controls;
mod export;
mod gguf;
mod json;
mod patterns;
mod pieces;
mod recipe;
mod stops;
mod tiktoken;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use rufous_checkpoint::{SpecialToken, Text, TokenizerSource};
use tokenizers::EncodeOptions;
use tokenizers::vocab::AddedToken;

use crate::Error;
use controls::Controls;
pub(crate) use controls::{MARKER, unescape};
pub use export::text_for_gguf;
use recipe::Recipe;

/// SentencePiece's spelling of a space.
const SPACE_MARK: &str = "▁";

pub struct Tokenizer {
    pipeline: tokenizers::Tokenizer,
    /// One more than the largest id.
    size: u32,
    /// Tokens that are matched whole, ahead of byte-pair encoding.
    added: HashMap<u32, AddedToken>,
    controls: Controls,
    byte_level: bool,
    merges_within_words: bool,
    bos: Option<u32>,
    eos: Option<u32>,
    adds_bos: bool,
    stop_tokens: Vec<u32>,
}

fn in_file(path: &Path) -> impl FnOnce(tokenizers::Error) -> Error {
    move |error| Error::TokenizerFile { path: path.into(), reason: error.to_string() }
}

impl Tokenizer {
    pub fn new(text: &Text) -> Result<Self, Error> {
        let mut tokenizer = match &text.tokenizer {
            TokenizerSource::Json(path) => json::read(path).and_then(Recipe::build).map_err(in_file(path))?,
            TokenizerSource::Tiktoken { path, added } => {
                tiktoken::read(path, added).and_then(Recipe::build).map_err(in_file(path))?
            }
            TokenizerSource::Gguf(vocabulary) => {
                gguf::load(vocabulary).map_err(|error| Error::GgufVocabulary(error.to_string()))?
            }
            TokenizerSource::Missing => return Err(Error::MissingTokenizer),
        };
        let find = |token: &Option<SpecialToken>| match token.as_ref()? {
            SpecialToken::Id(id) => Some(*id),
            SpecialToken::Text(spelling) => tokenizer.pipeline.token_to_id(spelling),
        };
        let (bos, eos) = (find(&text.bos), find(&text.eos));
        tokenizer.bos = tokenizer.bos.or(bos);
        tokenizer.eos = eos;
        tokenizer.adds_bos = text.add_bos.unwrap_or(tokenizer.adds_bos);
        tokenizer.stop_tokens = stops::complete(text.stop_tokens.iter().copied().chain(eos), &tokenizer);
        Ok(tokenizer)
    }

    /// Encodes text in which the spelling of a control token is that token.
    pub fn encode_raw(&self, text: &str) -> Result<Vec<u32>, Error> {
        self.encode_escaped(&controls::escape_markers(text))
    }

    /// Encodes text in which nothing is a control token.
    pub fn encode_plain(&self, text: &str) -> Result<Vec<u32>, Error> {
        self.encode_escaped(&self.escape(text))
    }

    /// Roughly how many tokens long `texts` have, if that is certainly over `limit`. This takes little time and memory,
    /// so a hopeless prompt can be refused before it is encoded whole.
    pub fn count_if_over(&self, texts: &[&str], limit: usize) -> Result<Option<usize>, Error> {
        /// More than a cut through a word or a control token can add.
        const TOKENS_PER_CUT: usize = 64;
        /// Text that fits is about this long, so no more is saved by counting first.
        const BYTES_PER_TOKEN: usize = 4;
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        if bytes < pieces::PIECE_BYTES || bytes / BYTES_PER_TOKEN <= limit {
            return Ok(None);
        }
        let (mut count, mut read) = (0, 0);
        for piece in texts.iter().flat_map(|text| pieces::anywhere(text)) {
            (count, read) = (count + self.encode_whole(piece)?.len(), read + piece.len());
            if count > limit + read.div_ceil(pieces::PIECE_BYTES) * TOKENS_PER_CUT {
                return Ok(Some((count as u64 * bytes as u64 / read as u64) as usize));
            }
        }
        Ok(None)
    }

    /// Hides the control tokens in `text` from [`Self::encode_escaped`].
    pub(crate) fn escape(&self, text: &str) -> String {
        self.controls.escape(text)
    }

    /// Where `text` spells control tokens, and which.
    pub(crate) fn controls_in(&self, text: &str) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.controls.find(text)
    }

    /// The control token with this spelling.
    pub(crate) fn control(&self, spelling: &str) -> Option<u32> {
        self.controls_in(spelling).find(|(range, _)| range.len() == spelling.len()).map(|(_, id)| id)
    }

    /// Whether a token is out of reach of what people write. Every special token is.
    pub(crate) fn is_control(&self, id: u32) -> bool {
        self.added.get(&id).is_some_and(recipe::is_control)
    }

    pub(crate) fn size(&self) -> u32 {
        self.size
    }

    pub(crate) fn encode_escaped(&self, text: &str) -> Result<Vec<u32>, Error> {
        if text.len() > pieces::PIECE_BYTES && self.can_cut_at_words()? {
            return Ok(pieces::at_words(text)
                .map(|piece| self.encode_whole(piece))
                .collect::<Result<Vec<_>, _>>()?
                .concat());
        }
        self.encode_whole(text)
    }

    /// Not if a token could span a cut, or if each text gets a space put before it.
    fn can_cut_at_words(&self) -> Result<bool, Error> {
        Ok(self.merges_within_words
            && self.added.values().all(|token| pieces::word_start(&token.content).is_none())
            && [self.encode_whole("a\n")?, self.encode_whole("b")?].concat() == self.encode_whole("a\nb")?)
    }

    fn encode_whole(&self, text: &str) -> Result<Vec<u32>, Error> {
        let mut tokens = Vec::new();
        self.pipeline
            .encode_into(text, &EncodeOptions::no_specials(), &mut tokens)
            .map_err(|error| Error::Encode(error.to_string()))?;
        Ok(tokens.into_iter().map(u32::from).collect())
    }

    /// The token that opens every text, if the model expects one.
    pub fn opening_token(&self) -> Option<u32> {
        self.bos.filter(|_| self.adds_bos)
    }

    /// Puts the opening token in front of `tokens`, unless it is there already.
    pub fn with_opening(&self, mut tokens: Vec<u32>) -> Vec<u32> {
        if let Some(bos) = self.opening_token().filter(|bos| tokens.first() != Some(bos)) {
            tokens.insert(0, bos);
        }
        tokens
    }

    /// The tokens that end an answer.
    pub fn stop_tokens(&self) -> &[u32] {
        &self.stop_tokens
    }

    /// Whether a token marks structure, and so has no place in an answer's text.
    pub fn is_special(&self, id: u32) -> bool {
        self.added.get(&id).is_some_and(|token| token.special)
    }

    /// The bytes a token stands for, which may be part of a character. Padding rows have none.
    pub fn token_bytes(&self, id: u32) -> Vec<u8> {
        let added = self.added.get(&id).map(|token| token.content.clone());
        let is_added = added.is_some();
        let spelling = added.or_else(|| self.pipeline.id_to_token(id)).unwrap_or_default();
        if self.byte_level {
            return if is_added { spelling.into_bytes() } else { spelling.chars().map(alphabet::byte_of).collect() };
        }
        match spelling.strip_prefix("<0x").and_then(|rest| u8::from_str_radix(rest.strip_suffix('>')?, 16).ok()) {
            Some(byte) => vec![byte],
            None => spelling.replace(SPACE_MARK, " ").into_bytes(),
        }
    }

    /// Whether encoding gives a text's first word a leading space, as SentencePiece does.
    pub fn adds_leading_space(&self) -> bool {
        self.encode_whole("a")
            .is_ok_and(|tokens| tokens.first().is_some_and(|id| self.token_bytes(*id).starts_with(b" ")))
    }

    /// The spellings of the first and last tokens, under the names that chat templates use.
    pub(crate) fn named_tokens(&self) -> impl Iterator<Item = (&'static str, String)> {
        [("bos_token", self.bos), ("eos_token", self.eos)]
            .into_iter()
            .filter_map(|(name, id)| Some((name, String::from_utf8_lossy(&self.token_bytes(id?)).into_owned())))
    }
}
