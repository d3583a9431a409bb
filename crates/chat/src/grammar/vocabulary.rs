//! A tokenizer as llguidance sees it.

use std::sync::Arc;

use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};

use crate::Tokenizer;

/// The trie cannot hold a longer token. No published vocabulary has one.
const LONGEST_TOKEN: usize = 1000;

pub struct Vocabulary {
    tokenizer: Arc<Tokenizer>,
    trie: TokTrie,
    /// Whether a piece of text can be tokenised on its own, which forcing tokens relies on.
    encodes_pieces: bool,
}

impl Vocabulary {
    /// There is none for a model that has no token to end an answer with.
    pub fn new(tokenizer: Arc<Tokenizer>) -> Option<Self> {
        let stops: Vec<u32> = tokenizer.stop_tokens().iter().copied().filter(|id| *id < tokenizer.size()).collect();
        // llguidance knows a control token by a first byte that no text has, and so keeps it out of all text.
        let word = |id| match tokenizer.token_bytes(id) {
            bytes if bytes.len() > LONGEST_TOKEN => Vec::new(),
            bytes if tokenizer.is_control(id) || stops.contains(&id) => {
                [&[TokTrie::SPECIAL_TOKEN_MARKER][..], &bytes].concat()
            }
            bytes if bytes.contains(&TokTrie::SPECIAL_TOKEN_MARKER) => Vec::new(),
            bytes => bytes,
        };
        let words: Vec<Vec<u8>> = (0..tokenizer.size()).map(word).collect();
        let trie = TokTrie::from(&TokRxInfo::new(tokenizer.size(), *stops.first()?), &words);
        drop(words);
        Some(Self { trie: trie.with_eos_tokens(&stops), encodes_pieces: !tokenizer.adds_leading_space(), tokenizer })
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        let encoded = str::from_utf8(bytes).ok().and_then(|text| self.tokenizer.encode_plain(text).ok());
        // A normaliser may have changed the text.
        encoded
            .filter(|tokens| self.trie.decode_raw(tokens) == bytes)
            .unwrap_or_else(|| self.trie.greedy_tokenize(bytes))
    }

    fn tokenize_is_canonical(&self) -> bool {
        self.encodes_pieces
    }
}
