//! The blocks that work on each token by itself.

use rufous_kernels::Activation;

use super::{Linear, MatrixId, Norm, VectorId};

/// Adds `output_norm(mlp(x) + experts(x))` to the residual stream. An MLP beside experts is their shared expert.
#[derive(Clone, Copy, Debug, Default)]
pub struct FeedForward {
    pub mlp: Option<Mlp>,
    pub experts: Option<Experts>,
    pub output_norm: Option<Norm>,
    /// One value, which then multiplies the whole residual stream.
    pub stream_scale: Option<VectorId>,
}

/// `residual_scale * sigmoid(output_gate(n)) * output_norm(down(activation(gate(n), up(n))))`, where `n = norm(x)`.
#[derive(Clone, Copy, Debug)]
pub struct Mlp {
    pub norm: Norm,
    pub gate: MatrixId,
    pub up: MatrixId,
    pub down: MatrixId,
    pub activation: Activation,
    /// A matrix of one row.
    pub output_gate: Option<MatrixId>,
    pub output_norm: Option<Norm>,
    pub residual_scale: f32,
}

/// Like [`Mlp`], but the outputs of the experts that `router` chooses are weighted and added, best first.
#[derive(Clone, Copy, Debug)]
pub struct Experts {
    pub norm: Norm,
    pub router: Router,
    /// An index into [`Decoder::experts`](crate::Decoder::experts).
    pub bank: usize,
    pub activation: Activation,
    pub biases: Option<ExpertBiases>,
    pub output_norm: Option<Norm>,
    pub residual_scale: f32,
}

/// Each holds the bias of every expert in turn.
#[derive(Clone, Copy, Debug)]
pub struct ExpertBiases {
    pub gate: VectorId,
    pub up: VectorId,
    pub down: VectorId,
}

/// Chooses each token's `per_token` experts and their weights. Ties go to the lower index.
#[derive(Clone, Copy, Debug)]
pub struct Router {
    /// Takes the place of the experts' norm.
    pub norm: Option<Norm>,
    pub logits: Linear,
    pub per_token: usize,
    pub routing: Routing,
    /// Multiplies every weight, as does the expert's own entry in `expert_scales`.
    pub scale: f32,
    pub expert_scales: Option<VectorId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routing {
    /// The largest logits, weighted by their softmax among all experts or, if renormalised, among themselves.
    Softmax { renormalized: bool },
    /// The largest `sigmoid(logit) + bias`, weighted without the bias. The experts form equal `groups` (at most
    /// [`Routing::MAX_GROUPS`]), of which only the `open_groups` with the largest sum of their two best take part.
    Sigmoid { bias: VectorId, groups: usize, open_groups: usize, renormalized: bool },
    /// The largest logits, each weighted by its softmax among itself and the lesser ones within a relative `margin`.
    SparseMixer { margin: f32 },
}

impl Routing {
    pub const MAX_GROUPS: usize = 64;
}
