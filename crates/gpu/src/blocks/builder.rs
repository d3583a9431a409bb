//! What blocks are built with, and the way of dense weights to the device.

use rufous_kernels::{KvFormat, RUN};
use rufous_model::{Decoder, Error, Rope, RopeId};
use rufous_store::{Part, Store};
use wgpu::Buffer;

use crate::kernel::{Library, Source, shader};
use crate::recorder::Recorder;
use crate::staging::{Piece, Staging};
use crate::vectors::Vectors;

pub(crate) struct Builder<'a> {
    pub decoder: &'a Decoder,
    /// The values of the decoder's vectors.
    pub values: &'a [Vec<f32>],
    pub kv_format: KvFormat,
    pub library: Library,
    recorder: &'a mut Recorder,
    store: &'a mut Store,
    staging: &'a mut Staging,
    /// Matrices that are there already, as the embedding is when the head is tied to it.
    loaded: Vec<(Vec<Part>, Buffer)>,
    tiles: Vec<u8>,
}

impl<'a> Builder<'a> {
    pub fn new(
        decoder: &'a Decoder,
        values: &'a [Vec<f32>],
        kv_format: KvFormat,
        recorder: &'a mut Recorder,
        store: &'a mut Store,
        staging: &'a mut Staging,
    ) -> Self {
        let (library, tiles) = (Library::new(&recorder.device), vec![0; staging.capacity()]);
        Self { decoder, values, kv_format, library, recorder, store, staging, loaded: Vec::new(), tiles }
    }

    pub fn vectors(&self) -> Vectors<'a> {
        Vectors::new(self.values)
    }

    /// WGSL that normalises a head, and rotates it by a rope.
    pub fn head_source(&self, id: RopeId) -> Source {
        let rope = &self.decoder.ropes[id.0];
        (Source::default().with(shader!("norm")).with(shader!("rope")))
            .size("ROPE_START", Rope::total_width(&self.decoder.ropes[..id.0]))
            .size("ROPE_PAIRS", rope.width() / 2)
            .flag("ADJACENT", rope.adjacent)
    }

    /// Shares `parts` out among as many of the device's buffers as they need.
    pub fn sections(&self, parts: &[Part]) -> Vec<Vec<Part>> {
        bundles(parts, self.recorder.device.largest_buffer)
    }

    /// A buffer with `parts` one after another.
    pub fn weights(&mut self, parts: &[Part]) -> Result<Buffer, Error> {
        if let Some((_, buffer)) = self.loaded.iter().find(|(loaded, _)| loaded == parts) {
            return Ok(buffer.clone());
        }
        let (bytes, largest) = (bytes_of(parts), self.recorder.device.largest_buffer);
        if bytes > largest {
            let problem = format!("its buffers hold {}M, and a layer's matrices have {}M", largest >> 20, bytes >> 20);
            return Err(Error::GpuUnfit(problem));
        }
        let (buffer, mut offset) = (self.recorder.device.buffer(bytes), 0);
        for parts in bundles(parts, self.staging.capacity()) {
            let bytes = &mut self.tiles[..bytes_of(&parts)];
            self.store.load(&parts, bytes)?;
            self.staging.upload(self.recorder, &[Piece { bytes, buffer: &buffer, offset }])?;
            offset += bytes.len();
        }
        self.loaded.push((parts.into(), buffer.clone()));
        Ok(buffer)
    }
}

fn bytes_of(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.shape.bytes()).sum()
}

/// Packs `parts` in order into bundles of at most `bytes`, cutting those that are larger into whole runs of rows.
fn bundles(parts: &[Part], bytes: usize) -> Vec<Vec<Part>> {
    let cut = |&part: &Part| {
        let (rows, step) = (part.shape.rows, (bytes / part.shape.row_bytes() / RUN).max(1) * RUN);
        (0..rows).step_by(step).map(move |first| part.rows(first..rows.min(first + step)))
    };
    let mut bundles: Vec<Vec<Part>> = Vec::new();
    for part in parts.iter().flat_map(cut) {
        match bundles.last_mut().filter(|last| bytes_of(last) + part.shape.bytes() <= bytes) {
            Some(last) => last.push(part),
            None => bundles.push(vec![part]),
        }
    }
    bundles
}
