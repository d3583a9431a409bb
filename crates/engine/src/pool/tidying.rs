//! Giving the memory of cached prefixes back to experts and to the system.

use std::collections::BTreeMap;

use super::saving::Saver;
use super::{Holding, Pool};
use crate::Error;

/// Where cached prefixes displace experts, they may have one part in this many of what sequences leave.
const CACHE_SHARE: usize = 8;

/// The tree is outside the ledger, so it is bounded however much memory is spare.
const MOST_CACHED_PAGES: usize = 4096;

/// The most pages moved between two steps.
const MOST_MOVES: usize = 64;

impl Pool {
    /// The pages that can be in use without displacing an expert.
    fn spare(&self) -> usize {
        self.backend.spare_pages().saturating_sub(self.withheld)
    }

    /// Evicts the prefixes that take more than their share from experts, and moves pages down into the gaps, so that
    /// the back end can use the memory above them. `holdings` must be all that there are.
    pub fn tidy<'a>(&mut self, holdings: impl Iterator<Item = &'a mut Holding>) {
        let share = self.available().saturating_sub(self.withheld) / CACHE_SHARE;
        let allowance = self.spare().saturating_sub(self.pages.held).max(share).min(MOST_CACHED_PAGES);
        if self.cached() > allowance {
            // With no disk to come back from, the best conversation stays whatever its size.
            let bound = match self.saver.as_ref().is_some_and(Saver::is_working) {
                true => u64::MAX,
                false => self.tree.evictable(&self.pages).map(|(_, node)| node.worth).max().unwrap_or(0),
            };
            while self.cached() > allowance
                && let Some(id) = self.tree.cheapest(&self.pages, bound)
            {
                self.evict(id);
            }
        }
        if self.extent() > self.pages.used.max(self.spare()) {
            // A back end that cannot move a page fails the next batch too, and that is reported.
            let _ = self.compact(holdings);
        }
    }

    fn compact<'a>(&mut self, holdings: impl Iterator<Item = &'a mut Holding>) -> Result<(), Error> {
        let (mut moves, mut outcome) = (BTreeMap::new(), self.reserve());
        while outcome.is_ok() && moves.len() < MOST_MOVES && self.extent() > self.pages.used {
            let (from, to) = (self.extent() as u32 - 1, self.pages.vacancy());
            outcome = self.backend.copy_page(from, to).map_err(Error::from).map(|()| {
                self.pages.renumber(from, to);
                moves.insert(from, to);
            });
        }
        let follow = |page: &mut u32| *page = *moves.get(page).unwrap_or(page);
        holdings.flat_map(|holding| holding.pages.iter_mut().chain(&mut holding.state)).for_each(follow);
        self.tree.nodes.values_mut().flat_map(|node| &mut node.pages).for_each(follow);
        outcome
    }

    /// Leaves `bytes` of the budget to the system. The prefixes that have to go for that do so at the next tidying.
    pub fn yield_memory(&mut self, bytes: usize) {
        self.withheld = bytes.div_ceil(self.backend.page_bytes());
        self.backend.yield_memory(bytes);
    }

    /// Tidies, while no sequence holds anything, until the back end has given back all that it can.
    pub fn shrink(&mut self) {
        self.tidy(std::iter::empty());
        while self.extent() > self.pages.used && self.compact(std::iter::empty()).is_ok() {}
        // If it fails, the memory stays as it was.
        let _ = self.reserve();
    }
}
