//! In a narrow batch, several workgroups share each query's tokens, and their *splits* are then merged.

use rufous_kernels::PAGE_TOKENS;

use super::{Builder, Pass};
use crate::kernel::{Call, Source, Step, shader};
use crate::place::{F32, Place};
use crate::vectors::Vectors;

pub(super) const SPLITS: usize = 16;

/// The splits that have any of `tokens` tokens.
pub(super) fn in_use(tokens: usize) -> usize {
    tokens.div_ceil(PAGE_TOKENS).min(SPLITS)
}

/// What attention finds for each row.
#[derive(Clone, Copy)]
pub(super) struct Findings {
    pub heads: usize,
    pub size: usize,
    /// Where the queries are in the scratch's `projected`, if each is followed by its gates.
    pub gated: Option<Place>,
}

impl Findings {
    /// WGSL with their shape.
    pub fn shape(self) -> Source {
        Source::default().size("HEADS", self.heads).size("QUADS", self.size / 4)
    }

    /// WGSL that stores them, given the vector `SINKS`.
    pub fn conclusion(self) -> Source {
        let source = Source::default().with(shader!("attention/conclude")).flag("GATED", self.gated.is_some());
        source.place("QUERIES", self.gated.unwrap_or_default())
    }

    pub fn bytes(self, rows: usize) -> usize {
        rows * self.heads * self.size * F32
    }

    pub fn split_bytes(self, rows: usize) -> usize {
        rows.min(crate::MOST_NARROW_ROWS) * self.heads * SPLITS * (self.size + 4) * F32
    }
}

pub(super) struct Merge {
    step: Step,
    heads: usize,
}

impl Merge {
    pub fn new(builder: &mut Builder, findings: Findings, sinks: &Vectors) -> Self {
        let source = findings.shape().with(findings.conclusion()).with(shader!("attention/merge"));
        Self { step: builder.library.step("merge splits", source.size("SPLITS", SPLITS), sinks), heads: findings.heads }
    }

    /// From the scratch's `partial` to its `found`.
    pub fn record(&self, pass: &mut Pass, splits: usize) {
        let buffers = [&pass.scratch.partial, &pass.scratch.found, &pass.scratch.projected];
        self.step.record(pass.recorder, &buffers, Call::over(0..splits), [self.heads, pass.rows, 1]);
    }
}
