//! Finding the longest start of a prompt that is in memory or on disk.

use rufous_kernels::PAGE_TOKENS;

use super::Pool;
use crate::disk::Disk;
use crate::key::{Id, Kind, chain, shared_length};

#[derive(Clone, Copy)]
pub(super) enum Source {
    Memory(u32),
    /// A file, and which of its pages.
    Disk(Id, usize),
}

/// The start of a prompt that need not be computed again. It holds only until the pool changes.
#[derive(Default)]
pub(crate) struct Hit {
    pub tokens: usize,
    /// Where the prompt leaves all that is cached. This is beyond `tokens` if there is no snapshot there.
    pub divergence: usize,
    /// Pages that the sequence only reads.
    pub(super) whole: Vec<Source>,
    /// Pages that it goes on to write: its last token page, and then its state.
    pub(super) ending: Vec<Source>,
}

impl Pool {
    pub fn find(&self, tokens: &[u32], use_disk: bool) -> Hit {
        let disk = self.saver.as_ref().filter(|_| use_disk).map(|saver| &saver.disk);
        let links: Vec<_> = chain(self.tree.root, tokens).collect();
        let locate = |&(id, _): &(Id, &[u32])| match self.tree.nodes.get(&id) {
            Some(node) => Some(Source::Memory(node.pages[0])),
            None => disk?.has(id).then_some(Source::Disk(id, 0)),
        };
        let mut whole: Vec<_> = links[..tokens.len() / PAGE_TOKENS].iter().map_while(locate).collect();
        let ending = |depth: usize, kind| {
            let &(id, tokens) = links.get(depth)?;
            // Nothing shorter than a page is saved, and all first pages share one folder.
            let (length, sources) = self.best_ending(Id { kind, ..id }, tokens, disk.filter(|_| depth > 0))?;
            Some((depth, length, sources))
        };
        let (depth, length, sources) = ending(whole.len(), Kind::Page).unwrap_or((whole.len(), 0, Vec::new()));
        let divergence = depth * PAGE_TOKENS + length;
        let (depth, length, ending) = match self.backend.state_pages() {
            0 => (depth, length, sources),
            _ => (0..=depth).rev().find_map(|depth| ending(depth, Kind::Snapshot)).unwrap_or_default(),
        };
        whole.truncate(depth);
        Hit { tokens: depth * PAGE_TOKENS + length, divergence, whole, ending }
    }

    /// Of the siblings of `id`, the one that gives the most of `tokens`: how many, and its pages.
    fn best_ending(&self, id: Id, tokens: &[u32], disk: Option<&Disk>) -> Option<(usize, Vec<Source>)> {
        // A page serves up to any of its tokens, but state cannot be wound back.
        let gives = |cached: &[u32]| match id.kind {
            Kind::Snapshot if !tokens.starts_with(cached) => 0,
            _ => shared_length(cached, tokens),
        };
        let pages = if id.kind == Kind::Snapshot { 1 + self.backend.state_pages() } else { 1 };
        let files = disk.into_iter().flat_map(|disk| disk.children(id.parent, id.kind));
        let on_disk = files.map(|(id, cached)| (gives(&cached), (0..pages).map(|at| Source::Disk(id, at)).collect()));
        let in_memory = (self.tree.children(id.parent, id.kind))
            .map(|(_, node)| (gives(&node.tokens), node.pages.iter().copied().map(Source::Memory).collect()));
        // Of equals, the last is chosen.
        on_disk.chain(in_memory).filter(|&(length, _)| length > 0).max_by_key(|&(length, _)| length)
    }
}
