//! The pool of pages on the device: a buffer for each lane, which grows as pages come into use.

use rufous_model::Error;
use wgpu::Buffer;

use crate::Device;
use crate::lanes::{Home, Lanes};
use crate::recorder::Recorder;

/// Growing stops the device and copies every page, so it starts from this many.
const FIRST_PAGES: usize = 16;

pub(crate) struct Kv {
    /// Each lane's buffer, and the bytes of one page in it.
    lanes: Vec<(Buffer, usize)>,
    pages: usize,
    pub capacity: usize,
    pub state_pages: usize,
}

impl Kv {
    pub fn new(device: &Device, lanes: &Lanes, capacity: usize) -> Self {
        let buffers = lanes.bytes.iter().map(|&bytes| (device.buffer(0), bytes)).collect();
        Self { lanes: buffers, pages: 0, capacity, state_pages: lanes.state_pages }
    }

    pub fn lane(&self, home: Home) -> &Buffer {
        &self.lanes[home.lane].0
    }

    pub fn has(&self, page: u32) -> bool {
        (page as usize) < self.pages
    }

    pub fn reserve(&mut self, recorder: &mut Recorder, pages: usize) -> Result<(), Error> {
        if pages <= self.pages {
            return Ok(());
        }
        let grown = pages.next_power_of_two().max(FIRST_PAGES).min(self.capacity).max(pages);
        for (buffer, page_bytes) in &mut self.lanes {
            let old = std::mem::replace(buffer, recorder.device.buffer(grown * *page_bytes));
            recorder.copy((&old, 0), (buffer, 0), self.pages * *page_bytes);
            // Only one lane at a time is held twice.
            recorder.release_buffers()?;
        }
        self.pages = grown;
        Ok(())
    }

    pub fn page_bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.1).sum()
    }

    pub fn read_page(&self, recorder: &mut Recorder, page: usize, to: &mut [u8]) -> Result<(), Error> {
        let (whole, mut offset) = (recorder.device.buffer(to.len()), 0);
        for &(ref buffer, bytes) in &self.lanes {
            recorder.copy((buffer, page * bytes), (&whole, offset), bytes);
            offset += bytes;
        }
        recorder.read(&whole, to)
    }

    pub fn write_page(&self, recorder: &mut Recorder, page: usize, from: &[u8]) -> Result<(), Error> {
        let (whole, mut offset) = (recorder.device.buffer(from.len()), 0);
        recorder.write(&whole, from)?;
        for &(ref buffer, bytes) in &self.lanes {
            recorder.copy((&whole, offset), (buffer, page * bytes), bytes);
            offset += bytes;
        }
        // Otherwise a long prefix would be held twice until the next pass.
        recorder.finish()
    }

    pub fn copy_page(&self, recorder: &mut Recorder, from: usize, to: usize) {
        // wgpu does not copy within one buffer.
        let spare = recorder.device.buffer(self.lanes.iter().map(|lane| lane.1).max().unwrap_or(0));
        for &(ref buffer, bytes) in &self.lanes {
            recorder.copy((buffer, from * bytes), (&spare, 0), bytes);
            recorder.copy((&spare, 0), (buffer, to * bytes), bytes);
        }
    }
}
