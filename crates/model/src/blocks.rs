//! The blocks that families compose and back ends compute. They name their weights and hold none.

use rufous_kernels::Heads;

/// An index into [`Decoder::matrices`](crate::Decoder::matrices).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixId(pub usize);

/// An index into [`Decoder::vectors`](crate::Decoder::vectors).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorId(pub usize);

/// Starts the residual stream: each token's row of `table`, times `scale`.
#[derive(Clone, Copy, Debug)]
pub struct Embedding {
    pub table: MatrixId,
    pub scale: f32,
}

/// RMS normalisation.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub weights: VectorId,
    pub epsilon: f32,
}

/// Adds `residual_scale * output(attention(norm(x)))` to the residual stream: causal, grouped-query, with RoPE.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub norm: Norm,
    pub query: MatrixId,
    pub key: MatrixId,
    pub value: MatrixId,
    pub output: MatrixId,
    pub heads: Heads,
    pub score_scale: f32,
    pub residual_scale: f32,
}

/// Adds `residual_scale * down(silu(gate(n)) * up(n))` to the residual stream, where `n = norm(x)`.
#[derive(Clone, Copy, Debug)]
pub struct Mlp {
    pub norm: Norm,
    pub gate: MatrixId,
    pub up: MatrixId,
    pub down: MatrixId,
    pub residual_scale: f32,
}

/// Like [`Mlp`], but each token takes the `per_token` experts with the largest router logits, ties going to the lower
/// index. Their outputs are weighted by the softmax of those logits and added best first.
#[derive(Clone, Copy, Debug)]
pub struct Experts {
    pub norm: Norm,
    pub router: MatrixId,
    /// An index into [`Decoder::experts`](crate::Decoder::experts).
    pub bank: usize,
    pub per_token: usize,
    pub residual_scale: f32,
}

#[derive(Clone, Copy, Debug)]
pub enum FeedForward {
    Dense(Mlp),
    Sparse(Experts),
}

#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub attention: Attention,
    pub feed_forward: FeedForward,
}

impl Layer {
    pub fn experts(&self) -> Option<&Experts> {
        match &self.feed_forward {
            FeedForward::Dense(_) => None,
            FeedForward::Sparse(experts) => Some(experts),
        }
    }
}

/// Turns the residual stream into logits: `scale * matrix(norm(x))`.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub norm: Norm,
    pub matrix: MatrixId,
    pub scale: f32,
}
