//! Keys and values on the device: a buffer of pages for each layer, which grows as pages come into use.

use rufous_kernels::KvLayout;
use rufous_model::Error;
use wgpu::Buffer;

use crate::Device;
use crate::recorder::Recorder;

/// Growing stops the device and copies every page, so it starts from this many.
const FIRST_PAGES: usize = 16;

pub(crate) struct Kv {
    /// Each layer's buffer, and the bytes of one page in it.
    layers: Vec<(Buffer, usize)>,
    pages: usize,
    pub capacity: usize,
}

impl Kv {
    pub fn new(device: &Device, layouts: &[KvLayout], capacity: usize) -> Self {
        let layers = layouts.iter().map(|layout| (device.buffer(0), layout.layer_bytes())).collect();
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

    pub fn copy_page(&self, recorder: &mut Recorder, from: usize, to: usize) {
        // wgpu does not copy within one buffer.
        let spare = recorder.device.buffer(self.layers.iter().map(|layer| layer.1).max().unwrap_or(0));
        for &(ref buffer, bytes) in &self.layers {
            recorder.copy((buffer, from * bytes), (&spare, 0), bytes);
            recorder.copy((&spare, 0), (buffer, to * bytes), bytes);
        }
    }
}
