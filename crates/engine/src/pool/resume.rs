//! Giving a sequence its pages, with a cached prefix in them.

use std::io;

use rufous_kernels::PAGE_TOKENS;

use super::lookup::{Hit, Source};
use super::pages::User;
use super::{Holding, Pool};
use crate::Error;
use crate::key::Id;

/// A page to read from disk.
pub(super) struct Load {
    id: Id,
    /// Which of the file's pages. The first is a token page, and the others are state.
    index: usize,
    /// The place of that token page in the holding.
    depth: usize,
}

impl Holding {
    pub fn is_loading(&self) -> bool {
        !self.loads.is_empty()
    }

    fn count_loaded(&mut self) {
        self.computed = self.loads.front().map_or(self.resumed, |load| load.depth * PAGE_TOKENS);
    }
}

impl Pool {
    /// How many of the available pages a sequence of `tokens` tokens takes if it starts from `hit`.
    pub fn needs(&self, hit: &Hit, tokens: usize) -> usize {
        let is_held = |source: &&Source| matches!(source, Source::Memory(page) if self.pages.is_held(*page));
        tokens.div_ceil(PAGE_TOKENS) + self.backend.state_pages() - hit.whole.iter().filter(is_held).count()
    }

    /// Fills the empty `holding` with the pages of `hit`, and with state. The pages it needs must be available.
    pub fn resume(&mut self, hit: &Hit, holding: &mut Holding) -> Result<(), Error> {
        // Held first, so that making room for one page cannot evict another.
        for source in hit.whole.iter().chain(&hit.ending) {
            if let Source::Memory(page) = *source {
                self.pages.share(page, User::Sequence);
            }
        }
        for (depth, source) in hit.whole.iter().enumerate() {
            let page = match *source {
                Source::Memory(page) => page,
                Source::Disk(id, index) => {
                    holding.loads.push_back(Load { id, index, depth });
                    self.take_page()
                }
            };
            holding.pages.push(page);
        }
        let mut outcome = Ok(());
        // The token page goes last, since another sequence may hold it, and then it cannot be taken over.
        let mut own = |source: &Source| match *source {
            Source::Memory(page) => self.make_private(page, &mut outcome),
            Source::Disk(id, index) => {
                holding.loads.push_back(Load { id, index, depth: hit.whole.len() });
                self.take_page()
            }
        };
        if let Some((last, state)) = hit.ending.split_first() {
            holding.state = state.iter().map(&mut own).collect();
            holding.pages.push(own(last));
        } else {
            holding.state = (0..self.backend.state_pages()).map(|_| self.take_page()).collect();
        }
        holding.resumed = hit.tokens;
        holding.count_loaded();
        outcome
    }

    /// Exchanges a held page for a copy or, if there is no room for one, takes it from the cache.
    fn make_private(&mut self, page: u32, outcome: &mut Result<(), Error>) -> u32 {
        if self.available() == 0 {
            let users = self.tree.nodes.iter().filter(|(_, node)| node.pages.contains(&page));
            users.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.evict(id));
            return page;
        }
        let copy = self.take_page();
        if let Err(error) = self.copy_pages([(page, copy)]) {
            *outcome = Err(error);
        }
        self.release([page]);
        copy
    }

    /// Reads the next of the pages that `holding` lacks. Returns false if its file is gone or damaged.
    pub fn load(&mut self, holding: &mut Holding) -> Result<bool, Error> {
        self.reserve()?;
        let (Some(load), Some(saver)) = (holding.loads.front(), &mut self.saver) else { return Ok(true) };
        let page = load.index.checked_sub(1).map_or(holding.pages[load.depth], |index| holding.state[index]);
        match saver.disk.read(load.id, load.index) {
            Ok(bytes) => self.backend.write_page(page, bytes)?,
            // Another process may have evicted it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            Err(error) => {
                tracing::warn!("discarding a file of the prefix cache: {error}");
                saver.disk.discard(load.id);
                return Ok(false);
            }
        }
        holding.loads.pop_front();
        holding.count_loaded();
        Ok(true)
    }
}
