//! The model's blocks on the device. Each has its weights and kernels, says what scratch it needs, and records its
//! work.

mod attention;
mod builder;
mod embedding;
mod experts;
mod head;
mod mlp;

pub(crate) use attention::AttentionBlock;
pub(crate) use builder::Builder;
pub(crate) use embedding::EmbeddingBlock;
pub(crate) use experts::ExpertsBlock;
pub(crate) use head::HeadBlock;
pub(crate) use mlp::MlpBlock;
use wgpu::Buffer;

use crate::batch::Description;
use crate::product::{Operands, Product, Width};
use crate::recorder::Recorder;
use crate::scratch::Scratch;

/// What a block works with.
pub(crate) struct Pass<'a> {
    pub recorder: &'a mut Recorder,
    pub scratch: &'a Scratch,
    pub batch: &'a Buffer,
    pub description: &'a Description,
    /// The rows that are still in the residual stream.
    pub rows: usize,
    pub width: Width,
}

impl Pass<'_> {
    /// Fills `projected` with a product of the residual stream under `norm`.
    fn project(&mut self, product: &Product, norm: &Buffer) {
        let operands = Operands { input: &self.scratch.residual, norm, output: &self.scratch.projected };
        product.record(self.recorder, self.width, 0..self.rows, operands);
    }

    /// Adds a product of `input` to the residual stream.
    fn add(&mut self, product: &Product, input: &Buffer) {
        product.record(self.recorder, self.width, 0..self.rows, Operands::without_norm(input, &self.scratch.residual));
    }
}
