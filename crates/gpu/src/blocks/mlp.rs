use rufous_model::{Decoder, Error, Mlp};
use wgpu::Buffer;

use super::{Builder, Pass};
use crate::product::{Input, Output, Product};
use crate::scratch::{F32, Scratch};

pub(crate) struct MlpBlock {
    norm: Buffer,
    gate_up: Product,
    down: Product,
}

impl MlpBlock {
    pub fn new(builder: &mut Builder, block: &Mlp) -> Result<Self, Error> {
        let (norm, normed) = builder.norm(&block.norm)?;
        Ok(Self {
            norm,
            gate_up: builder.product("gate and up", &[block.gate, block.up], normed, Output::Gated)?,
            down: builder.product("down", &[block.down], Input::Plain, Output::Added(block.residual_scale))?,
        })
    }

    pub fn scratch(decoder: &Decoder, block: &Mlp, rows: usize) -> Scratch<usize> {
        Scratch { projected: rows * decoder.shape(block.gate).rows * F32, ..Scratch::default() }
    }

    pub fn record(&self, mut pass: Pass) {
        pass.project(&self.gate_up, &self.norm);
        pass.add(&self.down, &pass.scratch.projected);
    }
}
