//! The top tier of the expert store: the hottest experts of each layer on the device, over RAM and the disk.

mod bank;

use std::path::Path;

pub(crate) use bank::{Bank, slot_bytes};
use rufous_model::{Decoder, Error};
use rufous_store::{Heat, Statistics, Store};

use crate::Device;
use crate::recorder::Recorder;
use crate::staging::{Piece, Staging};

pub(crate) struct Cache {
    pub store: Store,
    staging: Staging,
    banks: Vec<Bank>,
    heat: Heat,
    /// Whether every expert is on the device for good.
    is_complete: bool,
    /// Banks that warming has filled.
    warmed: usize,
    hits: u64,
    misses: u64,
}

impl Cache {
    /// An empty cache with `slots` slots for each layer's experts.
    pub fn new(device: &Device, decoder: &Decoder, slots: &[usize], store: Store, staging: Staging) -> Self {
        let (mut banks, mut first) = (Vec::new(), 0);
        for (experts, &slots) in decoder.experts.iter().zip(slots) {
            banks.push(Bank::new(device, experts, first, slots));
            first += experts.len();
        }
        Self { store, staging, banks, heat: Heat::new(first), is_complete: false, warmed: 0, hits: 0, misses: 0 }
    }

    /// Loads every expert, all of which have slots, so that routing need never leave the device.
    pub fn complete(&mut self, recorder: &mut Recorder) -> Result<(), Error> {
        for index in 0..self.banks.len() {
            self.store.advance(1);
            self.bring(recorder, index, &vec![1; self.banks[index].experts()], None, |_, _| {})?;
            recorder.write(&self.banks[index].table, &self.banks[index].table_of(|_| true))?;
        }
        self.is_complete = true;
        Ok(())
    }

    /// A layer's bank, if kernels will find every expert in it.
    pub fn complete_bank(&self, index: usize) -> Option<&Bank> {
        self.is_complete.then(|| &self.banks[index])
    }

    pub fn reads_disk(&self) -> bool {
        !self.is_complete && !self.store.is_resident()
    }

    /// Starts a forward pass over `tokens` tokens, by which earlier uses age.
    pub fn advance(&mut self, tokens: usize) {
        if !self.is_complete {
            self.store.advance(tokens);
            self.heat.advance(tokens);
        }
    }

    /// Has `compute` record the work of every expert of a bank that has `uses`, as they reach the device. `guess` is a
    /// later bank and its likely experts, which are read from the disk meanwhile.
    pub fn serve(
        &mut self,
        recorder: &mut Recorder,
        index: usize,
        uses: &[usize],
        guess: Option<(usize, Vec<usize>)>,
        compute: impl Fn(&mut Recorder, &Bank),
    ) -> Result<(), Error> {
        let bank = &self.banks[index];
        for (expert, &uses) in uses.iter().enumerate().filter(|(_, uses)| **uses > 0) {
            self.heat.record(bank.first + expert, uses);
            *(if bank.holds(expert) { &mut self.hits } else { &mut self.misses }) += 1;
        }
        self.bring(recorder, index, uses, guess, compute)
    }

    /// Works in *waves*: the experts that are on the device together, some of which have just been sent. The device
    /// computes one wave while the host stages the next and the store reads those after it.
    fn bring(
        &mut self,
        recorder: &mut Recorder,
        index: usize,
        uses: &[usize],
        guess: Option<(usize, Vec<usize>)>,
        compute: impl Fn(&mut Recorder, &Bank),
    ) -> Result<(), Error> {
        let used = (0..uses.len()).filter(|&expert| uses[expert] > 0);
        let (mut wave, missing): (Vec<_>, Vec<_>) = used.partition(|&expert| self.banks[index].holds(expert));
        self.store.request(index, missing.iter().map(|&expert| (expert, uses[expert])));
        if let Some((later, experts)) = guess {
            self.store.guess(later, experts.into_iter().filter(|&expert| !self.banks[later].holds(expert)));
        }
        let (bank, mut awaited) = (&mut self.banks[index], missing.len());
        let per_upload = (self.staging.capacity() - bank.table.size() as usize) / bank.slot_bytes;
        while awaited + wave.len() > 0 {
            let (room, mut arrived) = (per_upload.min(bank.capacity() - wave.len()), Vec::new());
            if room > 0 {
                self.store.take_ready(|expert| (arrived.len() < room).then(|| arrived.push((expert, 0))).is_some())?;
            }
            awaited -= arrived.len();
            for (expert, slot) in &mut arrived {
                let first = bank.first;
                *slot = bank
                    .admit(*expert, |held| if wave.contains(&held) { f32::MAX } else { self.heat.of(first + held) });
                wave.push(*expert);
            }
            let table = bank.table_of(|expert| wave.contains(&expert));
            let mut pieces = vec![Piece { bytes: bytemuck::cast_slice(&table), buffer: &bank.table, offset: 0 }];
            for (expert, slot) in arrived {
                let (buffer, offset) = bank.place(slot);
                pieces.push(Piece {
                    bytes: &self.store.expert_tiles(index, expert)[..bank.slot_bytes],
                    buffer,
                    offset,
                });
            }
            self.staging.upload(recorder, &pieces, |recorder| compute(recorder, bank))?;
            wave.clear();
        }
        Ok(())
    }

    pub fn start_warming(&mut self, hot_set: Option<&Path>) {
        if let Some(path) = hot_set {
            self.heat.load(path);
            self.store.load_hot_set(path);
        }
        if !self.is_complete {
            self.store.plan_warming();
        }
    }

    /// Fills one bank with the experts that earlier runs used most, or, when all are filled, carries on with RAM.
    pub fn warm(&mut self, recorder: &mut Recorder) -> Result<bool, Error> {
        let Some(bank) = self.banks.get(self.warmed).filter(|_| !self.is_complete) else {
            return Ok(self.store.warm());
        };
        let heat = |expert: usize| self.heat.of(bank.first + expert);
        let mut hottest: Vec<usize> = (0..bank.experts()).filter(|&expert| heat(expert) > 0.0).collect();
        hottest.sort_by(|&a, &b| heat(b).total_cmp(&heat(a)));
        let mut uses = vec![0; bank.experts()];
        hottest.into_iter().take(bank.capacity()).for_each(|expert| uses[expert] = 1);
        self.store.advance(1);
        self.bring(recorder, self.warmed, &uses, None, |_, _| {})?;
        self.warmed += 1;
        Ok(true)
    }

    /// When routing stays on the device, nothing is learnt of it.
    pub fn save_hot_set(&self, path: &Path) -> std::io::Result<()> {
        if self.is_complete { Ok(()) } else { self.heat.save(path) }
    }

    /// A hit is an expert that was on the device already.
    pub fn statistics(&self) -> Statistics {
        Statistics { hits: self.hits, misses: self.misses, ..self.store.statistics() }
    }
}
