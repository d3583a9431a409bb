//! The CPU back end.

mod attention;
mod delta;
mod draft;
mod experts;
mod feed_forward;
mod footprint;
mod latent;
mod pass;
mod scratch;
mod weights;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use footprint::{Footprint, Settings};
use pass::Pass;
use rufous_kernels::{Kernels, Position, Whereabouts};
use rufous_store::{Region, Store};
use scratch::{MIXER_ROWS, Sizes};
use weights::Weights;

use crate::{
    Backend, Batch, Decoder, Demand, Drafting, Embedding, Error, Experts, FeedForward, Head, Mixer, Operator, Paging,
    Profile, Survey,
};

pub struct Cpu {
    decoder: Arc<Decoder>,
    footprint: Footprint,
    budget: usize,
    kernels: Kernels,
    store: Store,
    weights: Weights,
    paging: Paging,
    kv: Region,
    scratch: Region,
    /// The bytes for each row of the buffers at the start of `scratch`.
    lasting: [usize; 5],
    /// The rows of the batch under way, and how many of them are still in the residual stream.
    batch_rows: usize,
    rows: usize,
    /// The width of that stream.
    hidden: usize,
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
            paging: Paging::new(&decoder, settings.kv_format),
            lasting: scratch::lasting(&decoder),
            kv: Region::with_granule(footprint.page_capacity(budget) * footprint.page, footprint.granule)?,
            scratch: Region::with_granule(Footprint::scratch_capacity(&decoder).min(budget), footprint.granule)?,
            batch_rows: 0,
            rows: 0,
            hidden: 0,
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

    /// Starts a pass over a residual stream of this size.
    fn begin(&mut self, rows: usize, hidden: usize) -> Pass<'_> {
        (self.batch_rows, self.rows, self.hidden) = (rows, rows, hidden);
        self.store.advance(rows);
        let pass = self.pass(0..rows).0;
        pass.counting.iter_mut().zip(0..).for_each(|(place, number)| *place = number);
        pass
    }

    /// Some rows of the pass under way, and the memory for their current block.
    fn pass(&mut self, rows: Range<usize>) -> (Pass<'_>, &mut [u8]) {
        let ([residual, taps, rope_tables, chosen, counting], rest) =
            scratch::cut(&mut self.scratch, self.lasting.map(|row| row * self.batch_rows));
        let own = |buffer: usize| rows.start * self.lasting[buffer]..rows.end * self.lasting[buffer];
        let pass = Pass {
            sizes: Sizes { decoder: &self.decoder, rows: rows.len(), hidden: self.hidden },
            kernels: &mut self.kernels,
            store: &mut self.store,
            weights: &self.weights,
            kv: &mut self.kv,
            residual: &mut bytemuck::cast_slice_mut(residual)[rows.start * self.hidden..rows.end * self.hidden],
            input: None,
            paging: &self.paging,
            sum: None,
            taps: bytemuck::cast_slice_mut(&mut taps[own(1)]),
            rope_tables: bytemuck::cast_slice_mut(&mut rope_tables[own(2)]),
            chosen: bytemuck::cast_slice_mut(&mut chosen[own(3)]),
            counting: bytemuck::cast_slice_mut(counting),
            clock: pass::Clock::start(&mut self.profile),
        };
        (pass, rest)
    }

    /// The rows of the batch, in the even parts that a mixer takes.
    fn mixer_ranges(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, step) = (self.rows, self.rows.div_ceil(self.rows.div_ceil(MIXER_ROWS)));
        (0..rows).step_by(step).map(move |first| first..rows.min(first + step))
    }
}

impl Backend for Cpu {
    fn page_capacity(&self) -> usize {
        self.footprint.page_capacity(self.budget)
    }

    fn page_bytes(&self) -> usize {
        self.paging.page_bytes
    }

    fn state_pages(&self) -> usize {
        self.paging.state_pages
    }

    fn row_capacity(&self, pages: usize) -> usize {
        self.footprint.row_capacity(&self.decoder, self.budget, pages)
    }

    fn holds_everything(&self) -> bool {
        self.budget >= self.footprint.resident_budget()
    }

    fn spare_pages(&self) -> usize {
        self.footprint.spare_pages(self.budget)
    }

    fn reserve(&mut self, demand: Demand) -> Result<(), Error> {
        let mut sizes = [Sizes::new(&self.decoder, demand.rows).total(), demand.pages * self.footprint.page];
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

    fn read_page(&mut self, page: u32, to: &mut [u8]) -> Result<(), Error> {
        to.copy_from_slice(&self.kv[page as usize * self.footprint.page..][..self.footprint.page]);
        Ok(())
    }

    fn write_page(&mut self, page: u32, from: &[u8]) -> Result<(), Error> {
        self.kv[page as usize * self.footprint.page..][..self.footprint.page].copy_from_slice(from);
        Ok(())
    }

    fn embed(&mut self, block: &Embedding, batch: &Batch) -> Result<(), Error> {
        self.begin(batch.rows(), self.decoder.shape(block.table).columns).embed(block, batch);
        Ok(())
    }

    fn mix(&mut self, layer: usize, block: &Mixer, batch: &Batch) -> Result<(), Error> {
        for range in self.mixer_ranges() {
            let rows = Whereabouts { positions: &batch.positions[range.clone()], page_table: &batch.page_table };
            let (mut pass, memory) = self.pass(range);
            match block {
                Mixer::Attention(block) => pass.attend(layer, block, false, rows, memory),
                Mixer::Latent(block) => pass.attend_latent(layer, block, true, rows, memory),
                Mixer::DeltaNet(block) => pass.recur(layer, block, rows, memory),
            }
        }
        let cost = |position: &Position| self.paging.mixing_cost(&self.decoder, layer, position.index as usize);
        let total = &mut self.profile[Operator::Attention];
        total.f32_multiply_adds += batch.positions.iter().map(|row| cost(row).f32_multiply_adds).sum::<u64>();
        let rows = Whereabouts { positions: &batch.positions, page_table: &batch.page_table };
        total.bytes += rows.sequences().filter_map(<[_]>::last).map(|row| cost(row).bytes).sum::<u64>();
        Ok(())
    }

    fn feed_forward(&mut self, _layer: usize, block: &FeedForward, next: Option<&Experts>) -> Result<(), Error> {
        let (pass, memory) = self.pass(0..self.rows);
        pass.feed_forward(block, next, memory)
    }

    fn feed_forward_alone(&mut self, layer: usize, block: &FeedForward, states: &mut [f32]) -> Result<(), Error> {
        let hidden = self.decoder.hidden();
        self.begin(states.len() / hidden, hidden).residual.copy_from_slice(states);
        self.feed_forward(layer, block, None)?;
        states.copy_from_slice(self.pass(0..self.rows).0.residual);
        Ok(())
    }

    fn keep(&mut self, rows: &[u32]) -> Result<(), Error> {
        let (width, residual) = (self.hidden, self.pass(0..self.rows).0.residual);
        for (to, &from) in rows.iter().enumerate() {
            residual.copy_within(from as usize * width..(from as usize + 1) * width, to * width);
        }
        self.rows = rows.len();
        Ok(())
    }

    fn logits(&mut self, block: &Head, rows: Range<usize>) -> Result<&mut [f32], Error> {
        let (pass, memory) = self.pass(rows);
        Ok(pass.logits(block, memory))
    }

    fn drafting(&mut self) -> Option<&mut dyn Drafting> {
        self.decoder.draft.is_some().then_some(self)
    }

    fn on_each_thread(&mut self, job: &(dyn Fn(usize) + Sync)) {
        self.kernels.on_each_thread(job);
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

    fn survey(&self, survey: &mut Survey) {
        survey.experts.clear();
        survey.experts.extend(self.store.survey());
        (survey.dense_bytes, survey.expert_bytes) = (self.footprint.dense, self.store.expert_bytes());
        (survey.kv_bytes, survey.scratch_bytes) = (self.kv.len(), self.scratch.len());
    }
}
