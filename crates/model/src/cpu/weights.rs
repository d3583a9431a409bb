//! The weights that every token needs.

use std::ops::Index;

use rufous_kernels::{DeltaHeads, Matrix, Normalization, Shape};
use rufous_store::{Region, Store, system};

use crate::{Decoder, Error, MatrixId, Mixer, Norm, VectorId};

pub(super) struct Weights {
    memory: Region,
    /// Each matrix's shape and offset in `memory`.
    matrices: Vec<(Shape, usize)>,
    pub vectors: Vec<Vec<f32>>,
}

impl Weights {
    pub fn load(decoder: &Decoder, store: &mut Store) -> Result<Self, Error> {
        let mut memory = Region::new(decoder.dense_bytes())?;
        store.resize(&mut memory, decoder.dense_bytes())?;
        store.load(&decoder.matrices, &mut memory)?;
        system::keep_in_memory(&memory);
        let place = |end: &mut usize, shape: Shape| Some((shape, std::mem::replace(end, *end + shape.bytes())));
        let matrices = decoder.matrices.iter().map(|part| part.shape).scan(0, place).collect();

        let mut vectors = decoder.read_vectors()?;
        for layer in decoder.all_layers() {
            if let Mixer::DeltaNet(block) = &layer.mixer {
                let by_channel = &vectors[block.convolution.0];
                let tap = |tap: usize| by_channel[tap..].iter().step_by(DeltaHeads::TAPS).copied();
                vectors[block.convolution.0] = (0..DeltaHeads::TAPS).flat_map(tap).collect();
            }
        }
        Ok(Self { memory, matrices, vectors })
    }

    pub fn matrix(&self, id: MatrixId) -> Matrix<'_> {
        let (shape, offset) = self.matrices[id.0];
        Matrix::new(shape, &self.memory[offset..])
    }

    pub fn norm(&self, norm: &Norm) -> Normalization<'_> {
        let [weights, bias] = [norm.weights, norm.bias].map(|vector| vector.map(|id| &self[id]));
        Normalization { weights, bias, centered: norm.centered, epsilon: norm.epsilon }
    }
}

impl Index<VectorId> for Weights {
    type Output = [f32];

    fn index(&self, id: VectorId) -> &[f32] {
        &self.vectors[id.0]
    }
}
