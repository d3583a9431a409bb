//! The CPU back end.

mod experts;
mod footprint;
mod pass;
mod scratch;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use footprint::{Footprint, Settings};
use pass::{Pass, Weights};
use rufous_kernels::{Kernels, KvLayout};
use rufous_store::{Region, Store};
use scratch::Sizes;

use crate::{Attention, Backend, Batch, Decoder, Demand, Embedding, Error, Experts, Head, Mlp, Profile};

pub struct Cpu {
    decoder: Arc<Decoder>,
    footprint: Footprint,
    budget: usize,
    kernels: Kernels,
    store: Store,
    weights: Weights,
    kv_layouts: Vec<KvLayout>,
    kv: Region,
    scratch: Region,
    /// The rows of the batch under way, and how many of them are still in the residual stream.
    batch_rows: usize,
    rows: usize,
    profile: Profile,
}

impl Cpu {
    /// Loads the dense weights. `budget` covers everything that the back end allocates, and must be at least the
    /// [`Footprint::least_budget`].
    pub fn new(decoder: Arc<Decoder>, settings: &Settings, budget: usize) -> Result<Self, Error> {
        let footprint = Footprint::new(&decoder, settings);
        let pool = budget.saturating_sub(footprint.overhead);
        let mut store = Store::new(decoder.loader(settings.read_depth)?, &decoder.experts, pool)?;
        Ok(Self {
            weights: Weights::load(&decoder, &mut store)?,
            kernels: settings.kernels()?,
            kv_layouts: decoder.kv_layouts(settings.kv_format),
            kv: Region::with_granule(footprint.page_capacity(budget) * footprint.page, footprint.granule)?,
            scratch: Region::with_granule(Footprint::scratch_capacity(&decoder).min(budget), footprint.granule)?,
            batch_rows: 0,
            rows: 0,
            profile: Profile::default(),
            decoder,
            footprint,
            budget,
            store,
        })
    }

    /// The memory in use, by the ledger's count.
    pub fn reserved(&self) -> usize {
        self.footprint.overhead + self.store.reserved()
    }

    /// The pass under way, and the memory for its current block.
    fn pass(&mut self) -> (Pass<'_>, &mut [u8]) {
        let decoder = &*self.decoder;
        let ([residual, rope_table, counting], rest) =
            scratch::cut(&mut self.scratch, Sizes { decoder, rows: self.batch_rows }.lasting());
        let pass = Pass {
            sizes: Sizes { decoder, rows: self.rows },
            kernels: &mut self.kernels,
            store: &mut self.store,
            weights: &self.weights,
            kv: &mut self.kv,
            residual: &mut bytemuck::cast_slice_mut(residual)[..self.rows * decoder.hidden()],
            rope_table: bytemuck::cast_slice_mut(rope_table),
            counting: bytemuck::cast_slice_mut(counting),
            clock: pass::Clock::start(&mut self.profile),
        };
        (pass, rest)
    }
}

impl Backend for Cpu {
    fn page_capacity(&self) -> usize {
        self.footprint.page_capacity(self.budget)
    }

    fn row_capacity(&self, pages: usize) -> usize {
        self.footprint.row_capacity(&self.decoder, self.budget, pages)
    }

    fn holds_everything(&self) -> bool {
        self.budget >= self.footprint.resident_budget()
    }

    fn reserve(&mut self, demand: Demand) -> Result<(), Error> {
        let mut sizes =
            [Sizes { decoder: &self.decoder, rows: demand.rows }.total(), demand.pages * self.footprint.page];
        // Memory that nothing else wants is kept, since faulting it in again takes time.
        if self.store.has_spare(self.scratch.growth(sizes[0]) + self.kv.growth(sizes[1])) {
            sizes = [sizes[0].max(self.scratch.len()), sizes[1].max(self.kv.len())];
        }
        let mut regions = [(&mut self.scratch, sizes[0]), (&mut self.kv, sizes[1])];
        regions.sort_unstable_by_key(|(region, bytes)| region.growth(*bytes));
        Ok(regions.into_iter().try_for_each(|(region, bytes)| self.store.resize(region, bytes))?)
    }

    fn copy_page(&mut self, from: u32, to: u32) -> Result<(), Error> {
        let [from, to] = [from, to].map(|page| page as usize * self.footprint.page);
        self.kv.copy_within(from..from + self.footprint.page, to);
        Ok(())
    }

    fn embed(&mut self, block: &Embedding, batch: &Batch) -> Result<(), Error> {
        (self.batch_rows, self.rows) = (batch.rows(), batch.rows());
        self.store.advance(batch.rows());
        self.pass().0.embed(block, batch);
        Ok(())
    }

    fn attend(&mut self, layer: usize, block: &Attention, batch: &Batch) -> Result<(), Error> {
        let layout = self.kv_layouts[layer];
        let (pass, memory) = self.pass();
        pass.attend(block, batch, layout, memory);
        Ok(())
    }

    fn transform(&mut self, block: &Mlp) -> Result<(), Error> {
        let (pass, memory) = self.pass();
        pass.transform(block, memory);
        Ok(())
    }

    fn mix(&mut self, block: &Experts, next: Option<&Experts>) -> Result<(), Error> {
        let (pass, memory) = self.pass();
        pass.mix(block, next, memory)
    }

    fn keep(&mut self, rows: &[u32]) -> Result<(), Error> {
        let (width, residual) = (self.decoder.hidden(), self.pass().0.residual);
        for (to, &from) in rows.iter().enumerate() {
            residual.copy_within(from as usize * width..(from as usize + 1) * width, to * width);
        }
        self.rows = rows.len();
        Ok(())
    }

    fn logits(&mut self, block: &Head, rows: Range<usize>) -> Result<&mut [f32], Error> {
        let (pass, memory) = self.pass();
        Ok(pass.logits(block, rows, memory))
    }

    fn start_warming(&mut self, hot_set: Option<&Path>) {
        if let Some(path) = hot_set {
            self.store.load_hot_set(path);
        }
        self.store.plan_warming();
    }

    fn warm(&mut self) -> Result<bool, Error> {
        Ok(self.store.warm())
    }

    fn save_hot_set(&self, path: &Path) -> std::io::Result<()> {
        self.store.save_hot_set(path)
    }

    fn yield_memory(&mut self, bytes: usize) {
        self.store.yield_memory(bytes);
    }

    fn profile(&self) -> Profile {
        let mut profile = self.profile;
        (profile.store, profile.barriers) = (self.store.statistics(), self.kernels.barrier_time());
        profile
    }
}
