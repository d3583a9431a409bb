//! The way from RAM to the device: two buffers, of which the host fills one while the device empties the other.

use rufous_kernels::Kernels;
use rufous_model::Error;
use wgpu::{Buffer, BufferUsages, MapMode, SubmissionIndex};

use crate::Device;
use crate::recorder::Recorder;

/// What one thread copies at a time. One alone cannot fill a fast bus.
const CHUNK_BYTES: usize = 32 << 10;

/// Bytes, and where they go.
pub(crate) struct Piece<'a> {
    pub bytes: &'a [u8],
    pub buffer: &'a Buffer,
    pub offset: usize,
}

pub(crate) struct Staging {
    /// The one to fill next comes first. Each is mapped once its submission, if it has one, is done.
    buffers: [(Buffer, Option<SubmissionIndex>); Self::BUFFERS],
    threads: Kernels,
}

impl Staging {
    pub const BUFFERS: usize = 2;

    /// The bytes in a buffer, unless one upload needs more.
    pub const USUAL_BYTES: usize = 16 << 20;

    pub fn new(device: &Device, bytes: usize, threads: Kernels) -> Self {
        let usage = BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC;
        let descriptor = wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: true };
        Self { buffers: std::array::from_fn(|_| (device.raw.create_buffer(&descriptor), None)), threads }
    }

    /// The most bytes in one upload.
    pub fn capacity(&self) -> usize {
        self.buffers[0].0.size() as usize
    }

    /// Submits the copying of `pieces` together with whatever `then` records, and does not wait for either.
    pub fn upload(
        &mut self,
        recorder: &mut Recorder,
        pieces: &[Piece],
        then: impl FnOnce(&mut Recorder),
    ) -> Result<(), Error> {
        let (buffer, in_use) = &mut self.buffers[0];
        in_use.take().map_or_else(|| recorder.device.check(), |submission| recorder.device.wait(submission))?;
        let mut mapped = buffer.get_mapped_range_mut(..).map_err(|error| recorder.device.fail(error))?;
        let (mut free, mut chunks) = (mapped.slice(..), Vec::new());
        for chunk in pieces.iter().flat_map(|piece| piece.bytes.chunks(CHUNK_BYTES)) {
            chunks.push((free.split_off(..chunk.len()).expect("an upload is within the capacity"), chunk));
        }
        self.threads.update_rows(&mut chunks, 1, |_, chunk| chunk[0].0.copy_from_slice(chunk[0].1));
        drop(mapped);
        buffer.unmap();

        let mut start = 0;
        for piece in pieces {
            recorder.copy((buffer, start), (piece.buffer, piece.offset), piece.bytes.len());
            start += piece.bytes.len();
        }
        recorder.encoder().map_buffer_on_submit(buffer, MapMode::Write, .., |_| {});
        then(recorder);
        *in_use = Some(recorder.submit()?);
        self.buffers.rotate_left(1);
        Ok(())
    }
}
