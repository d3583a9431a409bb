//! Latent attention: queries are taken into the latent's space, and what they find is taken out of it.

mod indexer;
mod keys;

use std::sync::Arc;

use indexer::IndexerBlock;
#[cfg(test)]
pub(crate) use indexer::choosing;
use keys::{Keys, Remember};
use rufous_kernels::{KvFormat, LatentHeads};
use rufous_model::{Decoder, Error, LatentAttention, MatrixId, Sight};

use super::dense::{Dense, Input};
use super::splits::{self, Findings, Merge, SPLITS};
use super::{Builder, Pass};
use crate::kernel::{Kernel, shader};
use crate::lanes::{Home, Need};
use crate::place::{F32, Place};
use crate::product::{Finish, Width};
use crate::scratch::Scratch;

/// The heads that a workgroup of `attend.wgsl` takes.
const WORKGROUP_HEADS: usize = 16;

pub(crate) struct LatentBlock {
    down: Dense,
    up: Dense,
    remember: Remember,
    indexer: Option<IndexerBlock>,
    absorb: Dense,
    narrow: Arc<Kernel>,
    merge: Merge,
    wide: Arc<Kernel>,
    values: Dense,
    output: Dense,
}

/// The matrices that multiply the residual stream.
fn down_matrices(block: &LatentAttention) -> [Option<MatrixId>; 4] {
    let [key, weights] = [block.indexer().map(|index| index.key), block.indexer().map(|index| index.weights)];
    [Some(block.query_down), Some(block.latent_down), key, weights]
}

/// Those that multiply the compressed queries.
fn up_matrices(block: &LatentAttention) -> [Option<MatrixId>; 2] {
    [Some(block.query_up), block.indexer().map(|indexer| indexer.query)]
}

fn findings(block: &LatentAttention) -> Findings {
    Findings { heads: block.heads.count, size: block.heads.latent, gated: None }
}

impl LatentBlock {
    /// For its latents, and for its indexer's keys.
    pub fn needs(decoder: &Decoder, block: &LatentAttention, format: KvFormat) -> Vec<Need> {
        let widths =
            [Some(block.heads.latent + block.heads.rotary), block.indexer().map(|it| decoder.shape(it.key).rows)];
        widths.into_iter().flatten().map(|width| keys::need(format, width)).collect()
    }

    pub fn scratch(decoder: &Decoder, block: &LatentAttention, rows: usize) -> Scratch<usize> {
        let ([compressed, ..], [queries, _]) =
            (Place::of_results(decoder, down_matrices(block)), Place::of_results(decoder, up_matrices(block)));
        let (findings, values) = (findings(block), rows * block.heads.count * block.heads.value * F32);
        let own = Scratch {
            normed: compressed.bytes(rows),
            projected: compressed.bytes(rows).max(values),
            inner: queries.bytes(rows),
            output: findings.bytes(rows),
            found: findings.bytes(rows),
            partial: findings.split_bytes(rows),
            ..Scratch::default()
        };
        block.indexer().map_or(own, |indexer| own.covering(IndexerBlock::scratch(decoder, indexer, rows)))
    }

    pub fn new(builder: &mut Builder, block: &LatentAttention, homes: &[Home]) -> Result<Self, Error> {
        let (decoder, LatentHeads { count, plain, rotary, latent, value }) = (builder.decoder, block.heads);
        let [compressed, latents, index_keys, index_weights] = Place::of_results(decoder, down_matrices(block));
        let [queries, index_queries] = Place::of_results(decoder, up_matrices(block));
        let queries = queries.in_heads(plain + rotary);
        let keys = Keys {
            home: homes[0],
            place: latents,
            width: latent + rotary,
            norm: block.latent_norm,
            normed: latent,
            rope: block.rope,
            rotated: latent,
            queries: queries.skipping(plain),
            heads: count,
        };
        let indexer = block.indexer().map(|indexer| {
            let (width, heads) = (decoder.shape(indexer.key).rows, decoder.shape(indexer.weights).rows);
            let (home, norm, queries) = (homes[1], indexer.key_norm, index_queries.in_heads(width));
            let keys = Keys { home, place: index_keys, width, norm, normed: width, rotated: 0, queries, heads, ..keys };
            IndexerBlock::new(builder, indexer, keys, index_weights)
        });

        let chosen = decoder.chosen_tokens().filter(|_| !matches!(block.sight, Sight::All));
        let attend = (keys.source(builder.kv_format).with(findings(block).shape()).with(shader!("latent/attend")))
            .size("CHOSEN", chosen.unwrap_or(0))
            .place("ROTARY", keys.queries)
            .float("SCORE_SCALE", block.score_scale);
        let (down, up) = (down_matrices(block).into_iter().flatten(), up_matrices(block).into_iter().flatten());
        let compressed = Input { place: compressed, norm: Some(block.query_norm) };
        let found = Place::rows(count * latent).in_heads(latent);
        Ok(Self {
            down: Dense::new(builder, "latents", down, builder.stream(block.norm), Finish::STORED)?,
            up: Dense::new(builder, "queries", up, compressed, Finish::STORED)?,
            remember: Remember::new(builder, keys),
            indexer,
            absorb: Dense::by_head(builder, "queries to latents", &block.keys_up, queries)?,
            narrow: builder.library.kernel("attention", attend.clone().size("SPLITS", SPLITS)),
            merge: Merge::new(builder, findings(block), &builder.vectors().with("SINKS", None)),
            wide: builder.library.kernel("attention", attend.size("SPLITS", 1)),
            values: Dense::by_head(builder, "latents to values", &block.values_up, found)?,
            output: Dense::new(builder, "output", [block.output], Place::rows(count * value), Finish::added(1.0))?,
        })
    }

    pub fn record(&self, pass: &mut Pass) {
        let scratch = pass.scratch;
        self.down.record(pass, &scratch.residual, &scratch.projected);
        self.up.record(pass, &scratch.projected, &scratch.inner);
        self.remember.record(pass);
        if let Some(indexer) = &self.indexer {
            indexer.record(pass);
        }
        self.absorb.record(pass, &scratch.inner, &scratch.output);

        let Keys { home, heads, .. } = self.remember.keys;
        let (kernel, splits, output) = match pass.width {
            Width::Narrow => (&self.narrow, splits::in_use(pass.description.longest), &scratch.partial),
            Width::Wide => (&self.wide, 1, &scratch.found),
        };
        let buffers = [pass.kv.lane(home), pass.batch, &scratch.output, &scratch.inner, &scratch.chosen, output];
        pass.recorder.dispatch(kernel, &buffers, None, [splits, heads.div_ceil(WORKGROUP_HEADS), pass.rows]);
        if pass.width == Width::Narrow {
            self.merge.record(pass, splits);
        }
        self.values.record(pass, &scratch.found, &scratch.projected);
        self.output.record(pass, &scratch.projected, &scratch.residual);
    }
}
