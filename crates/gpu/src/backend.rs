//! The back-end trait on a device. Blocks only record their work; the host waits where it needs a result.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rufous_model::cpu::Settings;
use rufous_model::{
    Backend, Batch, Decoder, Demand, Embedding, Error, Experts, FeedForward, Head, Mixer, Paging, Profile,
};
use rufous_store::Store;
use wgpu::{Buffer, SubmissionIndex};

use crate::batch::Description;
use crate::blocks::{AttentionBlock, Builder, EmbeddingBlock, ExpertsBlock, HeadBlock, MlpBlock, Pass};
use crate::cache::Cache;
use crate::kv::Kv;
use crate::placement::Placement;
use crate::product::Width;
use crate::recorder::Recorder;
use crate::scratch::{F32, Scratch};
use crate::staging::Staging;
use crate::stopwatch::Stopwatch;
use crate::{Budget, Device, KernelTime, check_support, support};

/// The most layers of a narrow batch in one submission.
const LAYERS_PER_SUBMISSION: usize = 3;

pub struct Gpu {
    decoder: Arc<Decoder>,
    placement: Placement,
    blocks: Blocks,
    cache: Cache,
    kv: Kv,
    work: Work,
}

struct Blocks {
    embedding: EmbeddingBlock,
    /// By layer, by gate matrix, and by bank.
    attention: Vec<AttentionBlock>,
    mlps: HashMap<usize, MlpBlock>,
    experts: HashMap<usize, ExpertsBlock>,
    head: HeadBlock,
}

impl Blocks {
    fn new(mut builder: Builder, settings: &Settings) -> Result<Self, Error> {
        let (decoder, builder) = (builder.decoder, &mut builder);
        let (mut attention, mut mlps, mut experts) = (Vec::new(), HashMap::new(), HashMap::new());
        for layer in &decoder.layers {
            attention.push(AttentionBlock::new(builder, support::attention(layer), settings.kv_format)?);
            if let Some(block) = &layer.feed_forward.mlp {
                mlps.insert(block.gate.0, MlpBlock::new(builder, block)?);
            }
            if let Some(block) = layer.experts() {
                experts.insert(block.bank, ExpertsBlock::new(builder, block)?);
            }
        }
        let embedding = EmbeddingBlock::new(builder, &decoder.embedding)?;
        Ok(Self { embedding, attention, mlps, experts, head: HeadBlock::new(builder, &decoder.head)? })
    }
}

/// The forward pass under way.
struct Work {
    recorder: Recorder,
    scratch: Scratch,
    /// The rows that `scratch` is large enough for.
    scratch_rows: usize,
    batch: Buffer,
    description: Description,
    rows: usize,
    width: Width,
    last_layer: Option<SubmissionIndex>,
}

impl Work {
    fn new(recorder: Recorder) -> Self {
        let (scratch, batch) = (Scratch::default().allocate(&recorder.device), recorder.device.buffer(0));
        let description = Description::default();
        Self { recorder, scratch, scratch_rows: 0, batch, description, rows: 0, width: Width::Narrow, last_layer: None }
    }

    fn pass(&mut self) -> Pass<'_> {
        let Self { recorder, scratch, batch, description, rows, width, .. } = self;
        Pass { recorder, scratch, batch, description, rows: *rows, width: *width }
    }

    /// Hands the device the layers before `layer`, if it is time to.
    fn pace(&mut self, layer: usize) -> Result<(), Error> {
        if self.width == Width::Wide {
            // Staying only one layer ahead keeps progress true and cancelling quick, and the device never idles.
            if let Some(earlier) = self.last_layer.replace(self.recorder.submit()?) {
                self.recorder.device.wait(earlier)?;
            }
        } else if layer % LAYERS_PER_SUBMISSION == 1 {
            // The device starts on the first layers while the rest are being encoded.
            self.recorder.submit()?;
        }
        Ok(())
    }
}

impl Gpu {
    /// Loads the dense weights, and the experts if they all fit. `budget.ram` must be at least the
    /// [`Footprint::least_ram`](crate::Footprint::least_ram).
    pub fn new(device: &Device, decoder: Arc<Decoder>, settings: &Settings, budget: Budget) -> Result<Self, Error> {
        check_support(&decoder)?;
        let (placement, mut recorder) = (Placement::new(device, &decoder, settings, budget)?, Recorder::new(device));
        let mut store = Store::new(decoder.loader(settings.read_depth)?, &decoder.experts, placement.store_bytes)?;
        let mut staging = Staging::new(device, placement.staging_bytes, settings.kernels()?);
        let blocks = Blocks::new(Builder::new(&decoder, &mut recorder, &mut store, &mut staging)?, settings)?;
        let mut cache = Cache::new(device, &decoder, &placement.slots, store, staging);
        if placement.is_resident {
            cache.complete(&mut recorder)?;
        }
        recorder.finish()?;
        let kv = Kv::new(device, &decoder, &Paging::new(&decoder, settings.kv_format), placement.pages);
        Ok(Self { decoder, placement, blocks, cache, kv, work: Work::new(recorder) })
    }

    /// How many experts the device has room for.
    pub fn expert_slots(&self) -> usize {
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
        0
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
        let (device, work) = (&self.work.recorder.device.clone(), &mut self.work);
        if demand.rows > work.scratch_rows {
            (work.scratch, work.scratch_rows) = (Scratch::default().allocate(device), 0);
            work.recorder.release_buffers()?;
            work.scratch_rows = demand.rows.next_power_of_two();
            work.scratch = Scratch::sizes(&self.decoder, work.scratch_rows).allocate(device);
        }
        self.kv.reserve(&mut work.recorder, demand.pages)?;
        device.check()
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
        let work = &mut self.work;
        // The kernels check no bounds.
        assert!(batch.rows() <= work.scratch_rows && batch.page_table.iter().all(|&page| self.kv.has(page)));
        assert!(batch.tokens.iter().all(|&token| (token as usize) < self.decoder.vocabulary()));
        self.cache.advance(batch.rows());
        (work.rows, work.width) = (batch.rows(), Width::of(batch.rows()));
        work.description.fill(batch, &self.decoder.ropes[0]);
        let bytes = size_of_val(&*work.description.words);
        if work.batch.size() < bytes as u64 {
            work.recorder.release_buffers()?;
            work.batch = work.recorder.device.buffer(bytes.next_power_of_two());
        }
        work.recorder.write(&work.batch, &work.description.words)?;
        self.blocks.embedding.record(work.pass());
        Ok(())
    }

    fn mix(&mut self, layer: usize, _block: &Mixer, _batch: &Batch) -> Result<(), Error> {
        // Streamed experts make the host wait in every layer anyway.
        if self.placement.is_resident {
            self.work.pace(layer)?;
        }
        self.blocks.attention[layer].record(self.work.pass(), self.kv.layer(layer));
        Ok(())
    }

    fn feed_forward(&mut self, block: &FeedForward, next: Option<&Experts>) -> Result<(), Error> {
        if let Some(block) = &block.mlp {
            self.blocks.mlps[&block.gate.0].record(self.work.pass());
        }
        let (Some(block), blocks) = (&block.experts, &self.blocks.experts) else { return Ok(()) };
        blocks[&block.bank].record(self.work.pass(), &mut self.cache, next.map(|next| &blocks[&next.bank]))
    }

    fn keep(&mut self, rows: &[u32]) -> Result<(), Error> {
        let (Work { recorder, scratch, .. }, row_bytes) = (&mut self.work, self.decoder.hidden() * F32);
        if rows.iter().zip(0..).any(|(&row, place)| row != place) {
            let mut kept = 0;
            for run in rows.chunk_by(|&row, &next| row + 1 == next) {
                let bytes = run.len() * row_bytes;
                recorder.copy((&scratch.residual, run[0] as usize * row_bytes), (&scratch.found, kept), bytes);
                kept += bytes;
            }
            recorder.copy((&scratch.found, 0), (&scratch.residual, 0), kept);
        }
        self.work.rows = rows.len();
        Ok(())
    }

    fn logits(&mut self, _block: &Head, rows: Range<usize>) -> Result<&mut [f32], Error> {
        self.blocks.head.logits(self.work.pass(), rows)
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
}
