use std::sync::Arc;

use rufous_model::{Embedding, Error};
use wgpu::Buffer;

use super::{Builder, Pass};
use crate::kernel::{Kernel, shader};
use crate::product::Stack;

pub(crate) struct EmbeddingBlock {
    table: Buffer,
    kernel: Arc<Kernel>,
}

impl EmbeddingBlock {
    pub fn new(builder: &mut Builder, block: &Embedding) -> Result<Self, Error> {
        let table = Stack { shapes: &[builder.decoder.shape(block.table)], offset: 0 };
        let source = table.source().with(shader!("batch")).with(shader!("embed")).float("SCALE", block.scale);
        Ok(Self { kernel: builder.library.kernel("embedding", source), table: builder.weights(&[block.table])? })
    }

    pub fn record(&self, pass: Pass) {
        let buffers = [&self.table, pass.batch, &pass.scratch.residual];
        pass.recorder.dispatch(&self.kernel, &buffers, None, [pass.rows, 1, 1]);
    }
}
