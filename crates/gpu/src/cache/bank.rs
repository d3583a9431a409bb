//! One layer's slots for experts on the device.

use rufous_store::Expert;
use wgpu::Buffer;

use crate::Device;
use crate::product::Shelf;

/// In a table of slots, an expert that kernels are to pass over.
const ABSENT: u32 = u32::MAX;

pub(crate) fn slot_bytes(experts: &[Expert]) -> usize {
    experts[0].iter().map(|part| part.shape.bytes()).sum()
}

pub(crate) struct Bank {
    pub shelves: Vec<Shelf>,
    /// The slot of each expert that the next dispatch computes.
    pub table: Buffer,
    /// Whether `table` lists every expert that has a slot.
    pub(super) lists_all: bool,
    pub(super) slot_bytes: usize,
    /// The number of its first expert among those of all layers.
    pub(super) first: usize,
    occupants: Vec<Option<usize>>,
    /// By expert.
    slots: Vec<Option<usize>>,
}

impl Bank {
    pub(super) fn new(device: &Device, experts: &[Expert], first: usize, slots: usize) -> Self {
        let slot_bytes = slot_bytes(experts);
        let per_shelf = device.largest_buffer / slot_bytes;
        let shelf = |start: usize| {
            let slots = start..slots.min(start + per_shelf);
            Shelf { weights: device.buffer(slots.len() * slot_bytes), slots }
        };
        Self {
            shelves: (0..slots).step_by(per_shelf).map(shelf).collect(),
            table: device.buffer(experts.len() * size_of::<u32>()),
            occupants: vec![None; slots],
            slots: vec![None; experts.len()],
            lists_all: false,
            slot_bytes,
            first,
        }
    }

    pub(super) fn experts(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.occupants.len()
    }

    pub(super) fn holds(&self, expert: usize) -> bool {
        self.slots[expert].is_some()
    }

    /// Gives `expert` an empty slot, or else that of the expert with the least `worth`, and returns the slot.
    pub(super) fn admit(&mut self, expert: usize, worth: impl Fn(usize) -> f32) -> usize {
        let worths = self.occupants.iter().map(|occupant| occupant.map_or(-1.0, &worth)).enumerate();
        let (slot, _) = worths.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a bank has a slot");
        if let Some(evicted) = self.occupants[slot].replace(expert) {
            self.slots[evicted] = None;
        }
        self.slots[expert] = Some(slot);
        slot
    }

    /// A slot's buffer and its offset there.
    pub(super) fn place(&self, slot: usize) -> (&Buffer, usize) {
        let shelf = &self.shelves[slot / self.shelves[0].slots.len()];
        (&shelf.weights, (slot - shelf.slots.start) * self.slot_bytes)
    }

    /// What `table` must hold for kernels to compute the experts for which `wanted` is true.
    pub(super) fn table_of(&self, wanted: impl Fn(usize) -> bool) -> Vec<u32> {
        let entry = |(expert, slot): (usize, &Option<usize>)| slot.filter(|_| wanted(expert)).map(|slot| slot as u32);
        self.slots.iter().enumerate().map(|each| entry(each).unwrap_or(ABSENT)).collect()
    }
}
