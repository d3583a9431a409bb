//! The blocks that families compose and back ends compute. They name their weights and hold none.
//!
//! In their descriptions, `x` is a row of the residual stream.

mod draft;
mod feed_forward;
mod mixer;

pub use draft::{BlockDraft, Convolution, Drafter, Method, NextToken, Selector};
pub use feed_forward::{ExpertBiases, Experts, FeedForward, Mlp, Router, Routing};
pub use mixer::{Attention, DeltaNet, Indexer, LatentAttention, Mixer, Sight};

/// An index into [`Decoder::matrices`](crate::Decoder::matrices).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixId(pub usize);

/// An index into [`Decoder::vectors`](crate::Decoder::vectors).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorId(pub usize);

/// An index into [`Decoder::ropes`](crate::Decoder::ropes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RopeId(pub usize);

#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub matrix: MatrixId,
    pub bias: Option<VectorId>,
}

impl From<MatrixId> for Linear {
    fn from(matrix: MatrixId) -> Self {
        Self { matrix, bias: None }
    }
}

/// Divides values by their root mean square, multiplies them by `weights` and adds `bias`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Norm {
    pub weights: Option<VectorId>,
    pub bias: Option<VectorId>,
    /// Whether the mean is subtracted first, which makes it a LayerNorm.
    pub centered: bool,
    pub epsilon: f32,
}

impl Norm {
    pub fn rms(weights: VectorId, epsilon: f32) -> Self {
        Self { weights: Some(weights), bias: None, centered: false, epsilon }
    }
}

/// Starts the residual stream: each token's row of `table`, times `scale`.
#[derive(Clone, Copy, Debug)]
pub struct Embedding {
    pub table: MatrixId,
    pub scale: f32,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub mixer: Mixer,
    pub feed_forward: FeedForward,
}

impl Layer {
    pub fn experts(&self) -> Option<&Experts> {
        self.feed_forward.experts.as_ref()
    }
}

/// Turns the residual stream into logits: `scale * output(norm(x))`.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub norm: Norm,
    pub output: Linear,
    pub scale: f32,
    /// Logits then become `cap * tanh(logit / cap)`.
    pub cap: Option<f32>,
}
