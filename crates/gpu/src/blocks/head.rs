use std::ops::Range;

use rufous_model::{Decoder, Error, Head};
use wgpu::Buffer;

use super::{Builder, Pass};
use crate::product::{Operands, Output, Product, Width};
use crate::scratch::{F32, Scratch};

/// Rows whose logits are computed and read back together.
const MOST_ROWS: usize = 8;

pub(crate) struct HeadBlock {
    norm: Buffer,
    product: Product,
    /// The logits in a row, with padding.
    width: usize,
    logits: Vec<f32>,
}

impl HeadBlock {
    pub fn new(builder: &mut Builder, block: &Head) -> Result<Self, Error> {
        let (norm, normed) = builder.norm(&block.norm)?;
        let product = builder.product("head", &[block.output.matrix], normed, Output::Stored(block.scale))?;
        Ok(Self { norm, product, width: builder.decoder.shape(block.output.matrix).padded_rows(), logits: Vec::new() })
    }

    pub fn scratch(decoder: &Decoder, rows: usize) -> Scratch<usize> {
        let width = decoder.shape(decoder.head.output.matrix).padded_rows();
        Scratch { projected: rows.min(MOST_ROWS) * width * F32, ..Scratch::default() }
    }

    /// Waits for the logits of the first few of `rows`.
    pub fn logits(&mut self, pass: Pass, rows: Range<usize>) -> Result<&mut [f32], Error> {
        let rows = rows.start..rows.end.min(rows.start + MOST_ROWS);
        self.logits.resize(rows.len() * self.width, 0.0);
        let operands = Operands { input: &pass.scratch.residual, norm: &self.norm, output: &pass.scratch.projected };
        self.product.record(pass.recorder, Width::Narrow, rows, operands);
        pass.recorder.read(operands.output, &mut self.logits)?;
        Ok(&mut self.logits)
    }
}
