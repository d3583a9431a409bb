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
    /// Where the prompt parts from a cached one, or 0. This is beyond `tokens` if there is no snapshot there.
    pub divergence: usize,
    /// Pages that the sequence only reads.
    pub(super) whole: Vec<Source>,
    /// Pages that it goes on to write: its last token page, and then its state.
    pub(super) ending: Vec<Source>,
}

/// A page or snapshot that follows whole pages of a prompt.
#[derive(Default)]
struct Ending {
    /// How many of its tokens the prompt has, and whether it has others.
    shared: usize,
    goes_on: bool,
    sources: Vec<Source>,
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
        let endings = |depth: usize, kind| {
            // Nothing shorter than a page is saved, and all first pages share one folder.
            let disk = disk.filter(|_| depth > 0);
            links.get(depth).map_or(Vec::new(), |&(id, tokens)| self.endings(Id { kind, ..id }, tokens, disk))
        };
        let (deepest, pages) = (whole.len(), endings(whole.len(), Kind::Page));
        let divergence = pages.iter().filter(|page| page.goes_on).map(|page| deepest * PAGE_TOKENS + page.shared).max();
        // A page serves up to any of its tokens, but state cannot be wound back.
        let snapshot =
            |depth| longest(depth, endings(depth, Kind::Snapshot).into_iter().filter(|ending| !ending.goes_on));
        let (depth, Ending { shared, sources, .. }) = match self.backend.state_pages() {
            0 => longest(deepest, pages).unwrap_or((deepest, Ending::default())),
            _ => (0..=deepest).rev().find_map(snapshot).unwrap_or_default(),
        };
        whole.truncate(depth);
        Hit { tokens: depth * PAGE_TOKENS + shared, divergence: divergence.unwrap_or(0), whole, ending: sources }
    }

    /// Compares `tokens` with each sibling of `id`, those in memory last.
    fn endings(&self, id: Id, tokens: &[u32], disk: Option<&Disk>) -> Vec<Ending> {
        let compare = |cached: &[u32], sources| {
            let shared = shared_length(cached, tokens);
            Ending { shared, goes_on: shared < cached.len(), sources }
        };
        let pages = if id.kind == Kind::Snapshot { 1 + self.backend.state_pages() } else { 1 };
        let files = disk.into_iter().flat_map(|disk| disk.children(id.parent, id.kind));
        let on_disk = files.map(|(id, cached)| compare(&cached, (0..pages).map(|at| Source::Disk(id, at)).collect()));
        let in_memory = (self.tree.children(id.parent, id.kind))
            .map(|(_, node)| compare(&node.tokens, node.pages.iter().copied().map(Source::Memory).collect()));
        on_disk.chain(in_memory).collect()
    }
}

/// Of equals, the last.
fn longest(depth: usize, endings: impl IntoIterator<Item = Ending>) -> Option<(usize, Ending)> {
    let useful = endings.into_iter().filter(|ending| ending.shared > 0);
    useful.max_by_key(|ending| ending.shared).map(|ending| (depth, ending))
}
