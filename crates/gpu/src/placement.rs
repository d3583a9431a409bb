//! What goes where: how the device's memory and the host's are shared out.

use std::borrow::Cow;

use rufous_kernels::{Kernels, PAGE_TOKENS, RUN};
use rufous_model::cpu::Settings;
use rufous_model::{Decoder, Error};
use rufous_store::{Expert, ExpertSizes};

use crate::Device;
use crate::batch::Description;
use crate::blocks::HeadBlock;
use crate::cache::slot_bytes;
use crate::lanes::Lanes;
use crate::product::Width;
use crate::scratch::Scratch;
use crate::staging::Staging;

/// Rows that a batch may always have, and beyond which it gains nothing.
const FEWEST_ROWS: usize = Width::MOST_NARROW_ROWS;
const MOST_ROWS: usize = 2048;

/// The most that a discrete card has in one buffer, under wgpu.
const USUAL_BUFFER: usize = i32::MAX as usize;

/// What a driver takes of RAM after it has started, mostly to compile kernels.
const DRIVER_BYTES: usize = 96 << 20;

/// The RAM through which experts pass when they are not kept there.
const TRANSIT_BYTES: usize = 32 << 20;

/// Of the memory beyond the least, the part that goes to longer batches, and that which goes to a longer context.
const SPARE_SHARE: usize = 12;

/// The states of other requests, and of cached prefixes, that are worth the room of some experts.
const SPARE_STATES: usize = 4;

/// What the back end may take.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Where the device's memory is the machine's, this covers it too.
    pub ram: usize,
    /// By default, what the device has free.
    pub vram: Option<usize>,
    /// The tokens that a sequence must be able to have, and those that are of any use.
    pub least_context: usize,
    pub most_context: usize,
}

/// Sizes in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// On the device: dense weights, the fewest rows' scratch, and staging, which a driver may put on either side.
    fixed: usize,
    /// One slot for each layer, and one for each expert.
    least_experts: usize,
    pub all_experts: usize,
    /// With the copy of one lane that growing takes.
    page: usize,
    largest_lane: usize,
    pub state_pages: usize,
    /// On the host: threads, the driver, staging, vectors and logits.
    host: usize,
    store: ExpertSizes,
    staging: usize,
}

/// Fails for the one kind of model that has no kernels: a layer's are made for its first expert. Needs no device.
pub fn check_support(decoder: &Decoder) -> Result<(), Error> {
    let shapes = |expert: &Expert| expert.map(|part| part.shape);
    if decoder.experts.iter().any(|bank| bank.iter().any(|expert| shapes(expert) != shapes(&bank[0]))) {
        return Err(Error::GpuUnfit(
            "this model has a layer whose experts differ in format, which only the CPU can run".into(),
        ));
    }
    Ok(())
}

/// Kernels unpack the grid formats only in their expanded forms.
fn expanded(decoder: &Decoder) -> Cow<'_, Decoder> {
    decoder.expanded().map_or(Cow::Borrowed(decoder), Cow::Owned)
}

fn scratch_bytes(decoder: &Decoder, rows: usize) -> usize {
    Scratch::sizes(decoder, rows).total() + Description::bytes(&decoder.ropes, rows)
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
        let threads = settings.threads * Kernels::BYTES_PER_THREAD + decoder.loader_footprint(settings.read_depth);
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

    fn pages(&self, context: usize) -> usize {
        self.state_pages + context.div_ceil(PAGE_TOKENS)
    }

    fn transit(&self) -> usize {
        self.store.all.min(self.store.least + TRANSIT_BYTES)
    }
}

/// What a budget came to.
pub struct Placement {
    /// What may be taken of the device's memory, and the part of that with experts.
    pub vram: usize,
    pub expert_bytes: usize,
    pub rows: usize,
    pub pages: usize,
    /// For each layer with experts.
    pub(crate) slots: Vec<usize>,
    /// Whether every expert is on the device, and whether every one is there or in RAM.
    pub is_resident: bool,
    pub holds_everything: bool,
    pub(crate) store_bytes: usize,
    pub(crate) staging_bytes: usize,
}

impl Placement {
    /// Without a `device`, it is for a discrete card with the budget's `vram`.
    pub fn new(device: Option<&Device>, decoder: &Decoder, settings: &Settings, budget: Budget) -> Result<Self, Error> {
        check_support(decoder)?;
        let (decoder, footprint) = (&*expanded(decoder), Footprint::new(decoder, settings));
        let (is_unified, largest_buffer) =
            device.map_or((false, USUAL_BUFFER), |it| (it.is_unified(), it.largest_buffer));
        let host = budget.ram.saturating_sub(footprint.host);
        let wanted = footprint.resident_vram(budget.most_context) + SPARE_SHARE * scratch_bytes(decoder, MOST_ROWS);
        let vram = match budget.vram {
            // Drivers give a shared GPU only part of the machine's memory, and Metal does not say when that is exceeded.
            None if is_unified && device.is_some_and(|device| !device.is_software()) => {
                let share = host.saturating_sub(footprint.transit()).min(budget.ram / 4 * 3);
                device.map_or(0, |device| device.free_memory(wanted.min(share)))
            }
            _ if is_unified => host.saturating_sub(footprint.transit()).min(budget.vram.unwrap_or(usize::MAX)),
            Some(vram) => vram,
            None => device.map_or(0, |device| device.free_memory(wanted)),
        };
        let (least, least_pages) = (footprint.least_vram(budget.least_context), footprint.pages(budget.least_context));
        let spare = vram.checked_sub(least).ok_or_else(|| {
            let (context, least) = (budget.least_context, least.div_ceil(1 << 20));
            let need = format!("with a context of {context} tokens this model needs at least {least}M");
            Error::GpuUnfit(format!("{}M of its memory is too little; {need}", vram >> 20))
        })?;
        let most_pages = largest_buffer / footprint.largest_lane;
        let largest_slot = decoder.experts.iter().map(|bank| slot_bytes(bank)).fold(0, usize::max);
        if most_pages < least_pages || largest_slot > largest_buffer {
            let problem = format!("its buffers of {}M are too small for this model and context", largest_buffer >> 20);
            return Err(Error::GpuUnfit(problem));
        }

        // Staying resident comes before longer batches and a longer context.
        let other_experts = footprint.all_experts - footprint.least_experts;
        let is_resident = spare >= other_experts;
        let for_rows = if is_resident { (spare - other_experts).min(spare / SPARE_SHARE) } else { spare / SPARE_SHARE };
        let (rows, more_scratch) = longest_batch(decoder, for_rows, largest_buffer);
        let spare = spare - more_scratch;
        let more_pages = match is_resident {
            true => (spare - other_experts) / footprint.page,
            false => {
                let useful = footprint.pages(budget.most_context) + SPARE_STATES * footprint.state_pages;
                (spare / SPARE_SHARE / footprint.page).min(useful - least_pages)
            }
        };
        let for_experts = (spare - more_pages * footprint.page).min(other_experts);
        let more_slots = |experts: usize| (experts as u128 - 1) * for_experts as u128 / other_experts.max(1) as u128;

        let store_bytes = match is_resident {
            true => footprint.transit(),
            false => host.saturating_sub(if is_unified { vram } else { 0 }),
        };
        let slots: Vec<usize> = decoder.experts.iter().map(|bank| 1 + more_slots(bank.len()) as usize).collect();
        Ok(Self {
            vram,
            expert_bytes: decoder.experts.iter().zip(&slots).map(|(bank, slots)| slots * slot_bytes(bank)).sum(),
            rows,
            pages: (least_pages + more_pages).min(most_pages),
            slots,
            is_resident,
            holds_everything: is_resident || store_bytes >= footprint.store.all,
            store_bytes,
            staging_bytes: footprint.staging,
        })
    }
}

/// The most rows whose scratch takes at most `bytes` more than that of the fewest, and how much more it takes.
fn longest_batch(decoder: &Decoder, bytes: usize, largest_buffer: usize) -> (usize, usize) {
    let more = |rows| scratch_bytes(decoder, rows) - scratch_bytes(decoder, FEWEST_ROWS);
    let fits = |&rows: &usize| more(rows) <= bytes && Scratch::sizes(decoder, rows).largest() <= largest_buffer;
    let halves = std::iter::successors(Some(MOST_ROWS), |rows| Some(rows / 2).filter(|&half| half > FEWEST_ROWS));
    let rows = halves.into_iter().find(fits).unwrap_or(FEWEST_ROWS);
    (rows, more(rows))
}
