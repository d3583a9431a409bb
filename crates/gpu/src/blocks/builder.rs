//! Bringing dense weights to the device, a staging buffer at a time.

use std::collections::HashMap;

use rufous_kernels::{RUN, Shape};
use rufous_model::{Decoder, Error, MatrixId, Norm};
use rufous_store::{Part, Store};
use wgpu::Buffer;

use crate::kernel::Library;
use crate::product::{Input, Output, Product, Recipe, Stack};
use crate::recorder::Recorder;
use crate::staging::{Piece, Staging};

pub(crate) struct Builder<'a> {
    pub decoder: &'a Decoder,
    pub library: Library,
    recorder: &'a mut Recorder,
    store: &'a mut Store,
    staging: &'a mut Staging,
    vectors: Vec<Vec<f32>>,
    /// Matrices that are there already, as the embedding is when the head is tied to it.
    loaded: HashMap<Vec<usize>, Buffer>,
    tiles: Vec<u8>,
}

impl<'a> Builder<'a> {
    pub fn new(
        decoder: &'a Decoder,
        recorder: &'a mut Recorder,
        store: &'a mut Store,
        staging: &'a mut Staging,
    ) -> Result<Self, Error> {
        let (vectors, tiles) = (decoder.read_vectors()?, vec![0; staging.capacity()]);
        Ok(Self {
            decoder,
            library: Library::default(),
            recorder,
            store,
            staging,
            vectors,
            loaded: HashMap::new(),
            tiles,
        })
    }

    /// A norm's weights, and the input of a product that applies it.
    pub fn norm(&mut self, norm: &Norm) -> Result<(Buffer, Input), Error> {
        let weights = &self.vectors[norm.weights.expect("the model was checked").0];
        let buffer = self.recorder.device.buffer(size_of_val(&**weights));
        self.recorder.write(&buffer, weights)?;
        Ok((buffer, Input::Normed { epsilon: norm.epsilon }))
    }

    /// The product with `matrices`, whose results lie side by side.
    pub fn product(
        &mut self,
        name: &'static str,
        matrices: &[MatrixId],
        input: Input,
        output: Output,
    ) -> Result<Product, Error> {
        let shapes: Vec<Shape> = matrices.iter().map(|&matrix| self.decoder.shape(matrix)).collect();
        let weights = self.weights(matrices)?;
        Ok(Recipe { name, stack: Stack { shapes: &shapes, offset: 0 }, input, output, copies: 1 }
            .dense(&mut self.library, weights))
    }

    /// A buffer with `matrices` one after another.
    pub fn weights(&mut self, matrices: &[MatrixId]) -> Result<Buffer, Error> {
        let ids: Vec<usize> = matrices.iter().map(|matrix| matrix.0).collect();
        if let Some(buffer) = self.loaded.get(&ids) {
            return Ok(buffer.clone());
        }
        let parts = ids.iter().map(|&id| self.decoder.matrices[id]);
        let (bytes, largest) =
            (parts.clone().map(|part| part.shape.bytes()).sum(), self.recorder.device.largest_buffer);
        if bytes > largest {
            let problem = format!("its buffers hold {}M, and a matrix has {}M", largest >> 20, bytes >> 20);
            return Err(Error::GpuUnfit(problem));
        }
        let (buffer, mut offset) = (self.recorder.device.buffer(bytes), 0);
        for part in parts.flat_map(|part| cut(part, self.staging.capacity())).collect::<Vec<_>>() {
            let bytes = &mut self.tiles[..part.shape.bytes()];
            self.store.load(&[part], bytes)?;
            self.staging.upload(self.recorder, &[Piece { bytes, buffer: &buffer, offset }])?;
            offset += bytes.len();
        }
        self.loaded.insert(ids, buffer.clone());
        Ok(buffer)
    }
}

/// Cuts a matrix into whole runs of rows with at most `bytes`.
fn cut(part: Part, bytes: usize) -> impl Iterator<Item = Part> {
    let (rows, step) = (part.shape.rows, bytes / part.shape.row_bytes() / RUN * RUN);
    (0..rows).step_by(step).map(move |first| part.rows(first..rows.min(first + step)))
}
