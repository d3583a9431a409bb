//! KV pages: who uses which, and the finished sequences that are kept for their prefixes.

use std::collections::VecDeque;

use rufous_kernels::PAGE_TOKENS;

/// Tokens whose keys and values are in `pages`.
struct Prefix {
    tokens: Vec<u32>,
    pages: Vec<u32>,
}

/// The start of a prompt that need not be computed again.
pub(crate) struct Reuse {
    pub tokens: usize,
    /// A page to copy, and the page that takes its place in the new sequence, which goes on writing in it.
    pub copy: Option<(u32, u32)>,
}

pub(crate) struct Pages {
    /// For each page up to the last in use, how many sequences and prefixes have it.
    users: Vec<u32>,
    capacity: usize,
    free: usize,
    /// Least recently used first.
    prefixes: VecDeque<Prefix>,
    most_prefixes: usize,
}

impl Pages {
    pub fn new(capacity: usize, most_prefixes: usize) -> Self {
        Self {
            users: Vec::with_capacity(capacity.min(1 << 16)),
            capacity,
            free: capacity,
            prefixes: VecDeque::new(),
            most_prefixes,
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// One more than the highest page in use.
    pub fn extent(&self) -> usize {
        self.users.len()
    }

    /// Extends `pages` to hold `tokens` tokens, forgetting prefixes if need be. Returns false if that is not enough.
    pub fn grow(&mut self, pages: &mut Vec<u32>, tokens: usize) -> bool {
        let needed = tokens.div_ceil(PAGE_TOKENS).saturating_sub(pages.len());
        while self.free < needed {
            let Some(mut oldest) = self.prefixes.pop_front() else { return false };
            self.release(&mut oldest.pages, 0);
        }
        // The lowest numbers go first, so that the memory above them can be given back.
        let mut page = 0;
        for _ in 0..needed {
            page += self.users[page..].iter().take_while(|&&users| users > 0).count();
            self.users.resize(self.users.len().max(page + 1), 0);
            self.users[page] = 1;
            pages.push(page as u32);
        }
        self.free -= needed;
        true
    }

    /// Gives up all but the first `kept` of `pages`.
    pub fn release(&mut self, pages: &mut Vec<u32>, kept: usize) {
        for page in pages.drain(kept.min(pages.len())..) {
            self.users[page as usize] -= 1;
            self.free += usize::from(self.users[page as usize] == 0);
        }
        while self.users.pop_if(|users| *users == 0).is_some() {}
    }

    /// Keeps a sequence that has ended, whose `tokens` have all been computed.
    pub fn remember(&mut self, tokens: Vec<u32>, mut pages: Vec<u32>) {
        self.release(&mut pages, tokens.len().div_ceil(PAGE_TOKENS));
        while let Some(index) = self.prefixes.iter().position(|prefix| tokens.starts_with(&prefix.tokens)) {
            self.forget(index);
        }
        if !tokens.is_empty() {
            self.prefixes.push_back(Prefix { tokens, pages });
        }
        if self.prefixes.len() > self.most_prefixes {
            self.forget(0);
        }
    }

    fn forget(&mut self, index: usize) {
        if let Some(mut prefix) = self.prefixes.remove(index) {
            self.release(&mut prefix.pages, 0);
        }
    }

    /// Fills the empty `pages` with the longest remembered start of `tokens`.
    pub fn reuse(&mut self, tokens: &[u32], pages: &mut Vec<u32>) -> Reuse {
        let shared = |prefix: &Prefix| prefix.tokens.iter().zip(tokens).take_while(|(a, b)| a == b).count();
        let best = self.prefixes.iter().map(shared).enumerate().max_by_key(|&(_, length)| length);
        let Some((index, length)) = best.filter(|&(_, length)| length > 0) else {
            return Reuse { tokens: 0, copy: None };
        };
        let mut prefix = self.prefixes.remove(index).expect("the index was just found");
        pages.extend(&prefix.pages[..length.div_ceil(PAGE_TOKENS)]);
        pages.iter().for_each(|&page| self.users[page as usize] += 1);
        // A prefix that is being continued, or that there is no room to copy from, is of no further use.
        if length == prefix.tokens.len() || self.free == 0 {
            self.release(&mut prefix.pages, 0);
        } else {
            self.prefixes.push_back(prefix);
        }

        let whole_pages = length / PAGE_TOKENS;
        match pages.get(whole_pages).copied().filter(|&partial| self.users[partial as usize] > 1) {
            None => Reuse { tokens: length, copy: None },
            Some(partial) => {
                self.release(pages, whole_pages);
                match self.free > 0 && self.grow(pages, length) {
                    true => Reuse { tokens: length, copy: Some((partial, pages[whole_pages])) },
                    false => Reuse { tokens: whole_pages * PAGE_TOKENS, copy: None },
                }
            }
        }
    }
}
