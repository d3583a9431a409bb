//! Which page goes to disk next.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use rufous_model::Backend;

use super::tree::{Node, Tree};
use crate::disk::{Disk, Piece};
use crate::key::Id;

/// The most files that are found to exist already, and marked as used, between two steps.
const MOST_TOUCHES: usize = 32;

pub(super) struct Saver {
    pub disk: Disk,
    queue: VecDeque<Id>,
    /// The next page of a file that has been begun.
    unfinished: Option<Piece>,
}

/// When `node` counts as used. A prefix is a little older towards its end, so that the disk evicts it from there.
fn use_time(node: &Node, now: SystemTime) -> SystemTime {
    now - Duration::from_nanos(100 * node.end as u64)
}

impl Saver {
    pub fn new(disk: Disk) -> Self {
        Self { disk, queue: VecDeque::new(), unfinished: None }
    }

    pub fn has_work(&self) -> bool {
        self.unfinished.is_some() || !self.queue.is_empty()
    }

    pub fn is_working(&self) -> bool {
        self.disk.is_working()
    }

    pub fn enqueue(&mut self, path: &[Id], tree: &mut Tree) {
        let now = SystemTime::now();
        for id in path {
            if let Some(node) = tree.nodes.get_mut(id).filter(|node| node.is_durable)
                && node.due.replace(use_time(node, now)).is_none()
            {
                self.queue.push_back(*id);
            }
        }
    }

    pub fn advance(&mut self, patience: Duration, tree: &mut Tree, backend: &mut dyn Backend) {
        if !self.has_work() || !self.disk.is_free(patience) {
            return;
        }
        for _ in 0..MOST_TOUCHES {
            if self.unfinished.is_none()
                && let Some(id) = self.queue.pop_front()
                && let Some(node) = tree.nodes.get_mut(&id)
                && let Some(used) = node.due.take()
            {
                self.begin(id, node, used);
            }
        }
        self.write_next(tree, backend);
    }

    /// Saves a node that is about to be evicted, waiting for the disk if need be.
    pub fn save_now(&mut self, id: Id, tree: &Tree, backend: &mut dyn Backend) {
        while self.write_next(tree, backend) {}
        if let Some(node) = tree.nodes.get(&id).filter(|node| node.is_durable)
            && (node.due.is_some() || !self.disk.has(id))
        {
            self.begin(id, node, node.due.unwrap_or_else(|| use_time(node, SystemTime::now())));
            while self.write_next(tree, backend) {}
        }
    }

    fn begin(&mut self, id: Id, node: &Node, used: SystemTime) {
        if !self.disk.touch(id, used) {
            self.unfinished = Some(Piece { id, index: 0, count: node.pages.len(), used });
        }
    }

    /// Returns false if there is no file to go on with.
    fn write_next(&mut self, tree: &Tree, backend: &mut dyn Backend) -> bool {
        let Some(piece) = self.unfinished.take() else { return false };
        let node = &tree.nodes[&piece.id];
        let is_sent = self.disk.write(piece, &node.tokens, |bytes| backend.read_page(node.pages[piece.index], bytes));
        self.unfinished =
            Some(Piece { index: piece.index + 1, ..piece }).filter(|next| is_sent && next.index < next.count);
        true
    }
}
