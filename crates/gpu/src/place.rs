//! Where values lie in the buffers that kernels share.

use rufous_model::{Decoder, MatrixId};

pub(crate) const F32: usize = size_of::<f32>();

/// Some of the floats in each row of a buffer. Every field is a multiple of four.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub start: usize,
    /// From one row to the next.
    pub width: usize,
    /// From one head to the next.
    pub step: usize,
}

impl Place {
    /// The whole of each row.
    pub fn rows(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// Where one product with all of `matrices` leaves the results of each.
    pub fn of_results<const N: usize>(decoder: &Decoder, matrices: [Option<MatrixId>; N]) -> [Self; N] {
        let widths = matrices.map(|matrix| matrix.map_or(0, |matrix| decoder.shape(matrix).padded_rows()));
        std::array::from_fn(|index| Self { start: widths[..index].iter().sum(), ..Self::rows(widths.iter().sum()) })
    }

    pub fn in_heads(self, step: usize) -> Self {
        Self { step, ..self }
    }

    pub fn skipping(self, floats: usize) -> Self {
        Self { start: self.start + floats, ..self }
    }

    /// The size of a buffer with `rows` rows.
    pub fn bytes(self, rows: usize) -> usize {
        rows * self.width * F32
    }
}
