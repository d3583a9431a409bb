//! What goes where: how the device's memory and the host's are shared out.

use rufous_model::cpu::Settings;
use rufous_model::{Decoder, Error};
use rufous_store::Expert;

use crate::Device;
use crate::cache::slot_bytes;
use crate::footprint::{FEWEST_ROWS, Footprint, MOST_ROWS, expanded, scratch_bytes};
use crate::scratch::Scratch;

/// The most that a discrete card has in one buffer, under wgpu.
const USUAL_BUFFER: usize = i32::MAX as usize;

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
        let decoder = &*expanded(decoder);
        let footprint = Footprint::new(decoder, settings);
        let largest_buffer = device.map_or(USUAL_BUFFER, |device| device.largest_buffer);
        let vram = device.map_or(budget.vram.unwrap_or(0), |device| allowance(device, decoder, &footprint, budget));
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

        let shared = if device.is_some_and(Device::is_unified) { vram } else { 0 };
        let store_bytes = match is_resident {
            true => footprint.transit(),
            false => budget.ram.saturating_sub(footprint.host + shared),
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

/// What may be taken of the memory of `device`.
fn allowance(device: &Device, decoder: &Decoder, footprint: &Footprint, budget: Budget) -> usize {
    let wanted = footprint.resident_vram(budget.most_context) + SPARE_SHARE * scratch_bytes(decoder, MOST_ROWS);
    if !device.is_unified() {
        return budget.vram.unwrap_or_else(|| device.free_memory(wanted));
    }
    let spare_ram = budget.ram.saturating_sub(footprint.host + footprint.transit());
    match budget.vram {
        Some(vram) => vram.min(spare_ram),
        None if device.is_software() => spare_ram,
        // Drivers give a shared GPU only part of the machine's memory, and Metal refuses no allocation beyond that.
        None => device.free_memory(wanted.min(spare_ram).min(budget.ram / 4 * 3)),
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
