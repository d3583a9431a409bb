//! What a model needs of the device's memory and of the host's, whatever the budget.

use std::borrow::Cow;

use rufous_kernels::{PAGE_TOKENS, RUN};
use rufous_model::Decoder;
use rufous_model::cpu::Settings;
use rufous_store::ExpertSizes;

use crate::Device;
use crate::batch::Description;
use crate::blocks::HeadBlock;
use crate::cache::slot_bytes;
use crate::lanes::Lanes;
use crate::scratch::Scratch;
use crate::staging::Staging;

/// Rows that a batch may always have, and beyond which it gains nothing.
pub(crate) const FEWEST_ROWS: usize = crate::MOST_NARROW_ROWS;
pub(crate) const MOST_ROWS: usize = 2048;

/// What a driver takes of RAM after it has started, mostly to compile kernels.
const DRIVER_BYTES: usize = 96 << 20;

/// The RAM through which experts pass when they are not kept there.
const TRANSIT_BYTES: usize = 32 << 20;

/// Sizes in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// On the device: dense weights, the fewest rows' scratch, and staging, which a driver may put on either side.
    fixed: usize,
    /// One slot for each layer, and one for each expert.
    pub(crate) least_experts: usize,
    pub all_experts: usize,
    /// With the copy of one lane that growing takes.
    pub(crate) page: usize,
    pub(crate) largest_lane: usize,
    pub state_pages: usize,
    /// On the host: threads, the driver, staging, vectors and logits.
    pub(crate) host: usize,
    pub(crate) store: ExpertSizes,
    pub(crate) staging: usize,
}

impl Footprint {
    pub fn new(decoder: &Decoder, settings: &Settings) -> Self {
        let decoder = &*expanded(decoder);
        let banks = || decoder.experts.iter();
        let runs = decoder.matrices.iter().map(|part| RUN * part.shape.row_bytes());
        let waves = banks().map(|bank| slot_bytes(bank) + (bank.len() * size_of::<u32>()).next_multiple_of(16));
        let staging = runs.chain(waves).fold(Staging::USUAL_BYTES, usize::max);
        let vectors = decoder.vector_bytes();
        let lanes = Lanes::new(decoder, settings.kv_format);
        let largest_lane = lanes.bytes.iter().copied().fold(1, usize::max);
        let threads = settings.thread_bytes(decoder);
        let (store, logits) = (ExpertSizes::of(&decoder.experts), HeadBlock::scratch(decoder, MOST_ROWS).total());
        let batch = Description::bytes(&decoder.ropes, MOST_ROWS);
        Self {
            fixed: decoder.dense_bytes() + vectors + scratch_bytes(decoder, FEWEST_ROWS) + Staging::BUFFERS * staging,
            least_experts: banks().map(|bank| slot_bytes(bank)).sum(),
            all_experts: banks().map(|bank| bank.len() * slot_bytes(bank)).sum(),
            page: lanes.bytes.iter().sum::<usize>() + largest_lane,
            host: threads
                + DRIVER_BYTES
                + (Staging::BUFFERS + 1) * staging
                + vectors
                + 2 * (store.tables + logits + batch),
            largest_lane,
            state_pages: lanes.state_pages,
            store,
            staging,
        }
    }

    /// The least of the device's memory in which a sequence can have `context` tokens.
    pub fn least_vram(&self, context: usize) -> usize {
        (self.fixed + self.least_experts).saturating_add(self.pages(context).saturating_mul(self.page))
    }

    /// The least in which every expert is on the device as well.
    pub fn resident_vram(&self, context: usize) -> usize {
        self.least_vram(context).saturating_add(self.all_experts - self.least_experts)
    }

    /// The least RAM, likewise.
    pub fn least_ram(&self, device: &Device, context: usize) -> usize {
        (self.host + self.transit()).saturating_add(if device.is_unified() { self.least_vram(context) } else { 0 })
    }

    pub(crate) fn pages(&self, context: usize) -> usize {
        self.state_pages + context.div_ceil(PAGE_TOKENS)
    }

    pub(crate) fn transit(&self) -> usize {
        self.store.all.min(self.store.least + TRANSIT_BYTES)
    }
}

/// Kernels unpack the grid formats only in their expanded forms.
pub(crate) fn expanded(decoder: &Decoder) -> Cow<'_, Decoder> {
    decoder.expanded().map_or(Cow::Borrowed(decoder), Cow::Owned)
}

pub(crate) fn scratch_bytes(decoder: &Decoder, rows: usize) -> usize {
    Scratch::sizes(decoder, rows).total() + Description::bytes(&decoder.ropes, rows)
}
