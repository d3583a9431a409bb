use std::sync::Arc;

use rufous_kernels::{Heads, KvFormat};
use rufous_model::{Attention, Decoder, Error};
use wgpu::Buffer;

use super::{Builder, Pass};
use crate::batch::SPAN_ROWS;
use crate::kernel::{Kernel, Source, shader};
use crate::product::{Input, Output, Product, Width};
use crate::recorder::Call;
use crate::scratch::{F32, Scratch};

/// The most workgroups that share one query's pages in a narrow batch.
const SPLITS: usize = 16;

pub(crate) struct AttentionBlock {
    heads: Heads,
    norm: Buffer,
    projections: Product,
    remember: Arc<Kernel>,
    narrow: Arc<Kernel>,
    merge: Arc<Kernel>,
    wide: Arc<Kernel>,
    output: Product,
}

impl AttentionBlock {
    pub fn new(builder: &mut Builder, block: &Attention, format: KvFormat) -> Result<Self, Error> {
        let (heads, (norm, normed)) = (block.heads, builder.norm(&block.norm)?);
        let shape = Source::new().size("HEADS", heads.queries).size("QUADS", heads.size / 4).size("SPLITS", SPLITS);
        let stored = match format {
            KvFormat::F16 => shader!("attention/kv_f16"),
            KvFormat::Int8 => shader!("attention/kv_int8"),
            KvFormat::F32 => shader!("attention/kv_f32"),
        };
        let paged = shape.clone().with(shader!("batch")).with(shader!("attention/kv")).with(stored);
        let paged = paged.size("KV_HEADS", heads.key_values);
        let remember = (paged.clone().with(shader!("attention/remember")))
            .size("KV_STRIPS", builder.decoder.shape(block.key.matrix).padded_rows() / 4)
            .flag("ADJACENT", builder.decoder.ropes[0].adjacent)
            .float("SCORE_SCALE", block.score_scale);
        let (matrices, library) =
            ([block.query, block.key, block.value].map(|layer| layer.matrix), &mut builder.library);
        Ok(Self {
            remember: library.kernel("rotate and remember", remember),
            narrow: library.kernel("attention", paged.clone().with(shader!("attention/narrow"))),
            merge: library.kernel("merge splits", shape.with(shader!("attention/merge"))),
            wide: library.kernel("attention", paged.with(shader!("attention/wide")).size("SPAN_ROWS", SPAN_ROWS)),
            projections: builder.product("query, key and value", &matrices, normed, Output::Stored(1.0))?,
            output: builder.product(
                "output",
                &[block.output.matrix],
                Input::Plain,
                Output::Added(block.residual_scale),
            )?,
            heads,
            norm,
        })
    }

    pub fn scratch(decoder: &Decoder, block: &Attention, rows: usize) -> Scratch<usize> {
        let [queries, keys] =
            [block.query, block.key].map(|layer| rows * decoder.shape(layer.matrix).padded_rows() * F32);
        let split = (block.heads.size + 4) * F32;
        let splits = rows.min(Width::MOST_NARROW_ROWS) * block.heads.queries * SPLITS * split;
        Scratch { projected: queries + 2 * keys, queries, found: queries, splits, ..Scratch::default() }
    }

    pub fn record(&self, mut pass: Pass, kv: &Buffer) {
        pass.project(&self.projections, &self.norm);
        let Pass { scratch, batch, description, rows, .. } = pass;
        let (recorder, heads) = (&mut *pass.recorder, self.heads.queries);
        let grid = [heads + 2 * self.heads.key_values, rows, 1];
        recorder.dispatch(
            &self.remember,
            &[kv, batch, &scratch.projected, &scratch.queries],
            Call::new(rows, 0, 0),
            grid,
        );
        match pass.width {
            Width::Narrow => {
                let splits = description.most_pages.min(SPLITS);
                let (buffers, call) = ([kv, batch, &scratch.queries, &scratch.splits], Call::new(0, 0, splits));
                recorder.dispatch(&self.narrow, &buffers, None, [splits, heads, rows]);
                recorder.dispatch(&self.merge, &[&scratch.splits, &scratch.found], call, [heads, rows, 1]);
            }
            Width::Wide => {
                let (call, grid) = (Call::new(0, description.first_span, 0), [heads, description.spans(), 1]);
                recorder.dispatch(&self.wide, &[kv, batch, &scratch.queries, &scratch.found], call, grid);
            }
        }
        pass.add(&self.output, &scratch.found);
    }
}
