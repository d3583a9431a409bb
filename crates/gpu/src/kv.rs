//! Keys and values on the device: a buffer of pages for each layer, which grows as pages come into use.

use rufous_model::{Decoder, Error, Paging};
use wgpu::Buffer;

use crate::recorder::Recorder;
use crate::{Device, support};

/// Growing stops the device and copies every page, so it starts from this many.
const FIRST_PAGES: usize = 16;

pub(crate) struct Kv {
    /// Each layer's buffer, and the bytes of one page in it.
    layers: Vec<(Buffer, usize)>,
    pages: usize,
    pub capacity: usize,
}

impl Kv {
    /// Each layer's share of a page.
    pub fn layer_bytes(decoder: &Decoder, paging: &Paging) -> impl Iterator<Item = usize> {
        let heads = decoder.layers.iter().map(|layer| support::attention(layer).heads.key_values);
        heads.zip(&paging.layers).map(|(heads, [slabs, _])| heads * slabs.bytes)
    }

    pub fn new(device: &Device, decoder: &Decoder, paging: &Paging, capacity: usize) -> Self {
        let layers = Self::layer_bytes(decoder, paging).map(|bytes| (device.buffer(0), bytes)).collect();
        Self { layers, pages: 0, capacity }
    }

    pub fn layer(&self, layer: usize) -> &Buffer {
        &self.layers[layer].0
    }

    pub fn has(&self, page: u32) -> bool {
        (page as usize) < self.pages
    }

    pub fn reserve(&mut self, recorder: &mut Recorder, pages: usize) -> Result<(), Error> {
        if pages <= self.pages {
            return Ok(());
        }
        let grown = pages.next_power_of_two().max(FIRST_PAGES).min(self.capacity).max(pages);
        for (buffer, page_bytes) in &mut self.layers {
            let old = std::mem::replace(buffer, recorder.device.buffer(grown * *page_bytes));
            recorder.copy((&old, 0), (buffer, 0), self.pages * *page_bytes);
            // Only one layer at a time is held twice.
            recorder.release_buffers()?;
        }
        self.pages = grown;
        Ok(())
    }

    pub fn page_bytes(&self) -> usize {
        self.layers.iter().map(|layer| layer.1).sum()
    }

    pub fn read_page(&self, recorder: &mut Recorder, page: usize, to: &mut [u8]) -> Result<(), Error> {
        let (whole, mut offset) = (recorder.device.buffer(to.len()), 0);
        for &(ref buffer, bytes) in &self.layers {
            recorder.copy((buffer, page * bytes), (&whole, offset), bytes);
            offset += bytes;
        }
        recorder.read(&whole, to)
    }

    pub fn write_page(&self, recorder: &mut Recorder, page: usize, from: &[u8]) -> Result<(), Error> {
        let (whole, mut offset) = (recorder.device.buffer(from.len()), 0);
        recorder.write(&whole, from)?;
        for &(ref buffer, bytes) in &self.layers {
            recorder.copy((&whole, offset), (buffer, page * bytes), bytes);
            offset += bytes;
        }
        // Otherwise a long prefix would be held twice until the next pass.
        recorder.finish()
    }

    pub fn copy_page(&self, recorder: &mut Recorder, from: usize, to: usize) {
        // wgpu does not copy within one buffer.
        let spare = recorder.device.buffer(self.layers.iter().map(|layer| layer.1).max().unwrap_or(0));
        for &(ref buffer, bytes) in &self.layers {
            recorder.copy((buffer, from * bytes), (&spare, 0), bytes);
            recorder.copy((&spare, 0), (buffer, to * bytes), bytes);
        }
    }
}
