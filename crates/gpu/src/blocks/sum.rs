//! The end of a block whose output is more than one product's results.

use rufous_model::{Norm, VectorId};

use super::{Builder, Pass};
use crate::kernel::{Source, Step, shader};
use crate::place::Place;

/// The threads of a workgroup that takes part of a row, and of one that takes it all.
const FEW_THREADS: usize = 64;
const MANY_THREADS: usize = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct Term {
    pub norm: Option<Norm>,
    pub scale: f32,
}

/// The residual stream becomes `stream_scale * (x + norm(sigmoid(gate) * dense + experts))`.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    /// In the scratch's `output`, with its gate in `projected`.
    pub dense: Option<Term>,
    pub gate: Option<Place>,
    /// In `found`, this many for each row.
    pub experts: Option<(Term, usize)>,
    pub norm: Option<Norm>,
    pub stream_scale: Option<VectorId>,
}

pub(super) struct Sum {
    step: Step,
    /// Workgroups in a row.
    across: usize,
}

impl Sum {
    pub fn new(builder: &mut Builder, terms: Terms) -> Self {
        let (hidden, dense, (experts, per_token)) =
            (builder.decoder.hidden(), terms.dense.unwrap_or_default(), terms.experts.unwrap_or_default());
        let (threads, own_quads) = match dense.norm.or(experts.norm).or(terms.norm) {
            Some(_) => (MANY_THREADS, hidden.div_ceil(4 * MANY_THREADS)),
            None => (FEW_THREADS, 1),
        };
        let source = (Source::default().with(shader!("norm")).with(shader!("sum")))
            .size("THREADS", threads)
            .size("QUADS", hidden / 4)
            .size("OWN_QUADS", own_quads)
            .flag("HAS_DENSE", terms.dense.is_some())
            .float("DENSE_SCALE", dense.scale)
            .flag("GATED", terms.gate.is_some())
            .place("GATE", terms.gate.unwrap_or_default())
            .size("PER_TOKEN", per_token)
            .float("EXPERTS_SCALE", experts.scale);
        let vectors = (builder.vectors())
            .with_values("STREAM_SCALE", Some(terms.stream_scale.map_or(&[1.0], |id| &builder.values[id.0])))
            .with_norm("DENSE_NORM", dense.norm, hidden)
            .with_norm("EXPERTS_NORM", experts.norm, hidden)
            .with_norm("SUM_NORM", terms.norm, hidden);
        Self { step: builder.library.step("sum", source, &vectors), across: hidden.div_ceil(4 * threads * own_quads) }
    }

    pub fn record(&self, pass: &mut Pass) {
        let scratch = pass.scratch;
        let buffers = [&scratch.output, &scratch.projected, &scratch.choices, &scratch.found, &scratch.residual];
        self.step.record(pass.recorder, &buffers, None, [self.across, pass.rows, 1]);
    }
}
