//! Keys that all heads share: a layer's latents, or its indexer's keys.

use rufous_kernels::{KvFormat, PAGE_TOKENS, SharedKeys};
use rufous_model::{Norm, RopeId};

use crate::blocks::{Builder, Pass};
use crate::kernel::{Source, Step, shader};
use crate::lanes::{Home, Need};
use crate::place::Place;

pub(super) fn need(format: KvFormat, width: usize) -> Need {
    Need::Tokens { bytes: PAGE_TOKENS * SharedKeys::row_bytes(format, width) }
}

#[derive(Clone, Copy)]
pub(super) struct Keys {
    pub home: Home,
    /// Where a row's key is in the scratch's `projected`.
    pub place: Place,
    pub width: usize,
    /// Covers the start of a key, as far as `normed`. The rope starts at `rotated`.
    pub norm: Norm,
    pub normed: usize,
    pub rope: RopeId,
    pub rotated: usize,
    /// Where the rope starts in each query, in the scratch's `inner`.
    pub queries: Place,
    pub heads: usize,
}

impl Keys {
    /// WGSL that finds and reads them.
    pub fn source(self, format: KvFormat) -> Source {
        self.home.source_in(format).with(shader!("latent/keys")).size("KEY_QUADS", self.width / 4)
    }
}

/// Writes each row's key into its page, and rotates its queries.
pub(super) struct Remember {
    pub keys: Keys,
    step: Step,
}

impl Remember {
    pub fn new(builder: &mut Builder, keys: Keys) -> Self {
        let source = (keys.source(builder.kv_format).with(builder.head_source(keys.rope)))
            .with(shader!("latent/remember"))
            .place("KEYS", keys.place)
            .place("QUERIES", keys.queries)
            .size("FIRST_ROTATED", keys.rotated / 4);
        let vectors = builder.vectors().with_norm("NORM", keys.norm, keys.normed);
        Self { step: builder.library.step("rotate and remember", source, &vectors), keys }
    }

    pub fn record(&self, pass: &mut Pass) {
        let buffers = [pass.kv.lane(self.keys.home), pass.batch, &pass.scratch.projected, &pass.scratch.inner];
        self.step.record(pass.recorder, &buffers, None, [1 + self.keys.heads, pass.rows, 1]);
    }
}
