//! The back-end trait on a device. Blocks only record their work; the host waits where it needs a result.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rufous_model::cpu::Settings;
use rufous_model::{
    Backend, Batch, Decoder, Demand, Embedding, Error, Experts, FeedForward, Head, Mixer, Profile, Survey,
};
use rufous_store::Store;

use crate::blocks::{Blocks, Builder};
use crate::cache::Cache;
use crate::kv::Kv;
use crate::lanes::Lanes;
use crate::placement::Placement;
use crate::probe::check_unpacking;
use crate::recorder::{Recorder, Stopwatch};
use crate::staging::Staging;
use crate::work::Work;
use crate::{Budget, Device, KernelTime};

pub struct Gpu {
    decoder: Arc<Decoder>,
    placement: Placement,
    blocks: Blocks,
    cache: Cache,
    kv: Kv,
    pub(crate) work: Work,
}

impl Gpu {
    /// Loads the dense weights, and the experts if they all fit. `budget.ram` must be at least the
    /// [`Footprint::least_ram`](crate::Footprint::least_ram).
    pub fn new(device: &Device, decoder: Arc<Decoder>, settings: &Settings, budget: Budget) -> Result<Self, Error> {
        let decoder = decoder.expanded().map_or(decoder, Arc::new);
        let placement = Placement::new(Some(device), &decoder, settings, budget)?;
        let mut recorder = Recorder::new(device);
        check_unpacking(&mut recorder)?;
        let mut store = Store::new(decoder.loader(settings.read_depth)?, &decoder.experts, placement.store_bytes)?;
        let mut staging = Staging::new(device, placement.staging_bytes, settings.kernels()?);
        let lanes = Lanes::new(&decoder, settings.kv_format);
        let blocks = {
            let values = decoder.read_vectors()?;
            let builder = Builder::new(&decoder, &values, settings.kv_format, &mut recorder, &mut store, &mut staging);
            Blocks::new(builder, &lanes)?
        };
        let mut cache = Cache::new(device, &decoder, &placement, store, staging);
        if placement.is_resident {
            cache.complete(&mut recorder)?;
        }
        recorder.finish()?;
        let kv = Kv::new(device, &lanes, placement.pages);
        Ok(Self { decoder, placement, blocks, cache, kv, work: Work::new(recorder) })
    }

    /// How many experts the device has room for.
    #[cfg(test)]
    pub(crate) fn expert_slots(&self) -> usize {
        self.placement.slots.iter().sum()
    }

    /// How long each kernel takes in `work`, which is slower for being timed. Empty on a device without timestamps.
    pub fn time_kernels(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<Vec<KernelTime>, Error> {
        self.work.recorder.stopwatch = Stopwatch::new(&self.work.recorder.device);
        let (result, recorder) = (work(self), &mut self.work.recorder);
        let stopwatch = recorder.stopwatch.take();
        result?;
        stopwatch.map_or(Ok(Vec::new()), |stopwatch| stopwatch.totals(recorder))
    }
}

impl Backend for Gpu {
    fn page_capacity(&self) -> usize {
        self.kv.capacity
    }

    fn page_bytes(&self) -> usize {
        self.kv.page_bytes()
    }

    fn state_pages(&self) -> usize {
        self.kv.state_pages
    }

    fn row_capacity(&self, _pages: usize) -> usize {
        self.placement.rows
    }

    fn holds_everything(&self) -> bool {
        self.placement.holds_everything
    }

    fn spare_pages(&self) -> usize {
        self.kv.capacity
    }

    fn reserve(&mut self, demand: Demand) -> Result<(), Error> {
        self.work.reserve(&self.decoder, demand.rows)?;
        self.kv.reserve(&mut self.work.recorder, demand.pages)?;
        self.work.recorder.device.check()
    }

    fn copy_page(&mut self, from: u32, to: u32) -> Result<(), Error> {
        self.kv.copy_page(&mut self.work.recorder, from as usize, to as usize);
        Ok(())
    }

    fn read_page(&mut self, page: u32, to: &mut [u8]) -> Result<(), Error> {
        self.kv.read_page(&mut self.work.recorder, page as usize, to)
    }

    fn write_page(&mut self, page: u32, from: &[u8]) -> Result<(), Error> {
        self.kv.write_page(&mut self.work.recorder, page as usize, from)
    }

    fn embed(&mut self, _block: &Embedding, batch: &Batch) -> Result<(), Error> {
        self.cache.advance(batch.rows());
        self.work.start(&self.decoder, &self.kv, batch)?;
        self.blocks.embedding.record(self.work.pass(&self.kv));
        Ok(())
    }

    fn mix(&mut self, layer: usize, _block: &Mixer, _batch: &Batch) -> Result<(), Error> {
        // Streamed experts make the host wait in every layer anyway.
        if self.placement.is_resident {
            self.work.pace(layer)?;
        }
        self.blocks.layers[layer].0.record(&mut self.work.pass(&self.kv));
        Ok(())
    }

    fn feed_forward(&mut self, layer: usize, _block: &FeedForward, _next: Option<&Experts>) -> Result<(), Error> {
        let layers = &self.blocks.layers[layer..];
        layers[0].1.record(&mut self.work.pass(&self.kv), &mut self.cache, layers.get(1).map(|next| &next.1))
    }

    fn keep(&mut self, rows: &[u32]) -> Result<(), Error> {
        self.work.keep(&self.decoder, rows);
        Ok(())
    }

    fn logits(&mut self, _block: &Head, rows: Range<usize>) -> Result<&mut [f32], Error> {
        self.blocks.head.logits(self.work.pass(&self.kv), rows)
    }

    fn start_warming(&mut self, hot_set: Option<&Path>) {
        self.cache.start_warming(hot_set);
    }

    fn warm(&mut self) -> Result<bool, Error> {
        self.cache.warm(&mut self.work.recorder)
    }

    fn save_hot_set(&self, path: &Path) -> std::io::Result<()> {
        self.cache.save_hot_set(path)
    }

    fn yield_memory(&mut self, bytes: usize) {
        self.cache.store.yield_memory(bytes);
    }

    fn profile(&self) -> Profile {
        let mut profile = Profile::default();
        profile.store = self.cache.statistics();
        profile
    }

    fn survey(&self, survey: &mut Survey) {
        survey.experts.clear();
        survey.experts.extend(self.cache.survey());
        survey.expert_bytes = self.cache.store.expert_bytes();
    }
}
