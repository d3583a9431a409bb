//! Names for pieces of a prefix, the same in memory and on disk.

use std::fmt;

use rufous_kernels::PAGE_TOKENS;
use sha2::{Digest, Sha256};

/// A hash for which nobody can find a second input, so that no prompt can pass for another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub u128);

impl Key {
    pub const MAX: Self = Self(u128::MAX);

    /// The key of `bytes` coming after whatever this key stands for.
    pub fn then(self, bytes: &[u8]) -> Self {
        let digest = Sha256::new().chain_update(self.0.to_le_bytes()).chain_update(bytes).finalize();
        Self(u128::from_le_bytes(digest.as_chunks().0[0]))
    }

    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().map(Self).filter(|key| key.to_string() == text)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// The keys and values of up to a page of tokens.
    Page,
    /// The same, with the recurrent and window state after the last of them.
    Snapshot,
}

/// Up to a page of tokens that follow some whole pages. Siblings of one kind sort together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id {
    /// Stands for the model and all earlier tokens.
    pub parent: Key,
    pub kind: Kind,
    pub key: Key,
}

impl Id {
    pub fn new(parent: Key, kind: Kind, tokens: &[u32]) -> Self {
        Self { parent, kind, key: parent.then(bytemuck::cast_slice(tokens)) }
    }
}

/// Cuts `tokens` into pages and names each.
pub(crate) fn chain(root: Key, tokens: &[u32]) -> impl Iterator<Item = (Id, &[u32])> {
    tokens.chunks(PAGE_TOKENS).scan(root, |parent, tokens| {
        let id = Id::new(*parent, Kind::Page, tokens);
        *parent = id.key;
        Some((id, tokens))
    })
}

pub(crate) fn shared_length(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
