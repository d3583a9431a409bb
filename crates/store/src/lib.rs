//! The memory ledger, the expert cache and disk reads.

mod cache;
mod disk_speed;
mod error;
mod file;
mod home;
mod ledger;
mod loader;
mod mirror;
mod part;
mod region;
pub mod system;

use std::sync::Arc;

pub use cache::{Expert, ExpertSizes, ExpertState, Heat, Statistics, Tier};
pub use disk_speed::disk_speed;
pub use error::Error;
pub use file::{ModelFile, Source, reads_directly};
pub use home::{path_in_home, replace_file};
pub use loader::Loader;
pub use mirror::mirror;
pub use part::{Part, read_floats};
pub use region::Region;

/// One pool of memory: regions that the caller sizes, and experts in whatever is left.
pub struct Store {
    // Dropped first: its threads write into the cache's memory.
    loader: Loader,
    cache: cache::Cache,
    ledger: ledger::Ledger,
}

impl Store {
    /// A store for `experts`, layer by layer, in at most `budget` bytes beside the loader's.
    pub fn new(loader: Loader, experts: &[Arc<[Expert]>], budget: usize) -> Result<Self, Error> {
        let mut ledger = ledger::Ledger::new(budget);
        Ok(Self { loader, cache: cache::Cache::new(experts, &mut ledger)?, ledger })
    }

    /// Resizes `region`, evicting experts if that is the only way to pay for it. Not while experts are requested.
    pub fn resize(&mut self, region: &mut Region, bytes: usize) -> Result<(), Error> {
        self.make_room(region.growth(bytes));
        self.ledger.resize(region, bytes)
    }

    /// Gives `bytes` of the budget back to the system, as far as evicting experts allows; 0 takes it all again.
    pub fn yield_memory(&mut self, bytes: usize) {
        self.ledger.withheld = bytes;
        self.make_room(0);
    }

    /// Whether `bytes` more would fit with every expert in memory.
    pub fn has_spare(&self, bytes: usize) -> bool {
        self.ledger.can_afford(self.cache.unshelved_bytes() + bytes)
    }

    /// The bytes reserved in all regions, experts included.
    pub fn reserved(&self) -> usize {
        self.ledger.reserved()
    }

    /// Reads and tiles each part into `memory`, one after another.
    pub fn load(&mut self, parts: &[Part], memory: &mut [u8]) -> Result<(), Error> {
        self.loader.load(parts, memory)
    }
}
