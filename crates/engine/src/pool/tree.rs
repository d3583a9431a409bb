//! The prefixes in memory, as a tree of pages, and what each is worth.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use rufous_kernels::PAGE_TOKENS;

use super::pages::{Pages, User};
use crate::key::{Id, Key, Kind, chain};

/// A snapshot can be hundreds of megabytes, so one goes to disk only if it is this many tokens past the last that did.
const DURABLE_SPACING: usize = 256;

pub(super) struct Node {
    pub tokens: Vec<u32>,
    /// The length of the prefix that ends with them.
    pub end: usize,
    /// The tokens' page, which a sequence may still be adding to, and then any state pages.
    pub pages: Vec<u32>,
    /// The lowest is evicted first.
    pub worth: u64,
    /// Whether it deserves a file.
    pub is_durable: bool,
    /// Its time of use, while it is in the queue to be saved.
    pub due: Option<SystemTime>,
}

/// Worth ages as in GreedyDual: a prefix is worth the clock at its last use plus its length, and the clock counts the
/// tokens of all requests. A long conversation therefore outlasts many short requests, but not for ever.
pub(super) struct Tree {
    pub root: Key,
    pub nodes: BTreeMap<Id, Node>,
    pub clock: u64,
}

impl Tree {
    pub fn children(&self, parent: Key, kind: Kind) -> impl Iterator<Item = (Id, &Node)> {
        let range = Id { parent, kind, key: Key::default() }..=Id { parent, kind, key: Key::MAX };
        self.nodes.range(range).map(|(&id, node)| (id, node))
    }

    pub fn insert(&mut self, id: Id, tokens: &[u32], end: usize, list: Vec<u32>, pages: &mut Pages) {
        list.iter().for_each(|&page| pages.share(page, User::Cache));
        let is_durable = id.kind == Kind::Page && end >= PAGE_TOKENS;
        self.nodes.insert(id, Node { tokens: tokens.to_vec(), end, pages: list, worth: 0, is_durable, due: None });
    }

    pub fn remove(&mut self, id: Id, pages: &mut Pages) {
        self.nodes.remove(&id).iter().flat_map(|node| &node.pages).for_each(|&page| pages.release(page, User::Cache));
    }

    /// Adds what is new of `tokens`, which are computed in `list`, and counts this as a use of them and of the
    /// snapshots along them. Returns all those nodes.
    pub fn remember(&mut self, tokens: &[u32], prompt_len: usize, list: &[u32], pages: &mut Pages) -> Vec<Id> {
        let (mut path, mut snapshots, mut end) = (Vec::new(), Vec::new(), 0);
        for ((id, tokens), &page) in chain(self.root, tokens).zip(list) {
            end += tokens.len();
            path.push(if self.nodes.contains_key(&id) { id } else { self.add_page(id, tokens, end, page, pages) });
            let along = self.children(id.parent, Kind::Snapshot).filter(|(_, node)| tokens.starts_with(&node.tokens));
            snapshots.extend(along.map(|(id, node)| (node.end, id)));
        }
        for id in &path {
            self.nodes.entry(*id).and_modify(|node| node.worth = node.worth.max(self.clock + end as u64));
        }
        snapshots.sort_unstable();
        self.weigh_snapshots(&snapshots, prompt_len, end);
        path.extend(snapshots.iter().map(|&(_, id)| id));
        path
    }

    /// Returns the node that has `tokens`, which is a sibling if that has them and more.
    fn add_page(&mut self, id: Id, tokens: &[u32], end: usize, page: u32, pages: &mut Pages) -> Id {
        let is_related = |(_, node): &(Id, &Node)| node.tokens.iter().zip(tokens).all(|(a, b)| a == b);
        let related = self.children(id.parent, Kind::Page).find(is_related);
        match related.map(|(sibling, node)| (sibling, node.end > end)) {
            Some((longer, true)) => return longer,
            Some((shorter, false)) => self.remove(shorter, pages),
            None => {}
        }
        self.insert(id, tokens, end, vec![page], pages);
        id
    }

    /// The last snapshot within the prompt is the surest to serve the next turn, so it is worth as much as the pages.
    /// Each further from it is worth half as much, or the tokens that only it saves, whichever is more.
    fn weigh_snapshots(&mut self, snapshots: &[(usize, Id)], prompt_len: usize, length: usize) {
        let surest = snapshots.iter().rposition(|&(end, _)| end <= prompt_len).unwrap_or(0);
        let (mut last, mut last_durable) = (0, 0);
        for (index, &(end, id)) in snapshots.iter().enumerate() {
            let node = self.nodes.get_mut(&id).expect("it was just found");
            node.worth = self.clock + (end - last).max(length >> index.abs_diff(surest).min(31)) as u64;
            node.is_durable |= end - last_durable >= DURABLE_SPACING;
            (last, last_durable) = (end, if node.is_durable { end } else { last_durable });
        }
    }

    /// The nodes that have a page which no sequence holds.
    pub fn evictable(&self, pages: &Pages) -> impl Iterator<Item = (&Id, &Node)> {
        self.nodes.iter().filter(|(_, node)| node.pages.iter().any(|&page| !pages.is_held(page)))
    }

    /// The node to evict next, if it is worth less than `bound`. A prefix loses its end first.
    pub fn cheapest(&self, pages: &Pages, bound: u64) -> Option<Id> {
        let nodes = self.evictable(pages).filter(|(_, node)| node.worth < bound);
        nodes.min_by_key(|(_, node)| (node.worth, Reverse(node.end))).map(|(&id, _)| id)
    }
}
