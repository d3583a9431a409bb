use std::ops::Range;

use rufous_model::{Decoder, Error, Head};

use super::dense::Dense;
use super::{Builder, Pass};
use crate::place::F32;
use crate::product::{Finish, Width};
use crate::scratch::Scratch;

/// Rows whose logits are computed and read back together.
const MOST_ROWS: usize = 8;

pub(crate) struct HeadBlock {
    product: Dense,
    /// The logits in a row, with padding.
    width: usize,
    logits: Vec<f32>,
}

impl HeadBlock {
    pub fn new(builder: &mut Builder, block: &Head) -> Result<Self, Error> {
        let finish = Finish { scale: block.scale, cap: block.cap, ..Finish::STORED };
        let product = Dense::new(builder, "head", [block.output], builder.stream(block.norm), finish)?;
        Ok(Self { product, width: builder.decoder.shape(block.output.matrix).padded_rows(), logits: Vec::new() })
    }

    pub fn scratch(decoder: &Decoder, rows: usize) -> Scratch<usize> {
        let width = decoder.shape(decoder.head.output.matrix).padded_rows();
        Scratch { projected: rows.min(MOST_ROWS) * width * F32, ..Scratch::default() }
    }

    /// Waits for the logits of the first few of `rows`.
    pub fn logits(&mut self, pass: Pass, rows: Range<usize>) -> Result<&mut [f32], Error> {
        let (rows, scratch) = (rows.start..rows.end.min(rows.start + MOST_ROWS), pass.scratch);
        self.logits.resize(rows.len() * self.width, 0.0);
        let pass = &mut Pass { width: Width::Narrow, ..pass };
        self.product.record_rows(pass, rows, &scratch.residual, &scratch.projected);
        pass.recorder.read(&scratch.projected, &mut self.logits)?;
        Ok(&mut self.logits)
    }
}
