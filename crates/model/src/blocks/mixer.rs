//! The blocks through which a token learns of earlier ones.

use rufous_kernels::{DeltaHeads, Heads, LatentHeads};

use super::{Linear, MatrixId, Norm, RopeId, VectorId};

#[derive(Clone, Debug)]
pub enum Mixer {
    Attention(Attention),
    Latent(LatentAttention),
    DeltaNet(DeltaNet),
}

/// Adds `residual_scale * output_norm(output(attention(norm(x))))` to the residual stream: causal and grouped-query.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub norm: Norm,
    pub query: Linear,
    pub key: Linear,
    /// May be the same as `key`.
    pub value: Linear,
    /// For queries, keys and values, before rotation. Each covers one head at a time, unless its weights are longer.
    pub head_norms: [Option<Norm>; 3],
    /// Rotates the start of each head, as far as it is wide.
    pub rope: RopeId,
    pub heads: Heads,
    pub score_scale: f32,
    /// How many tokens a query sees, its own included. Only that many are kept.
    pub window: Option<usize>,
    /// For each head, a score that takes its share of the softmax and has no value.
    pub sinks: Option<VectorId>,
    /// Whether each head of `query` is followed by as many gates, whose sigmoids multiply what the head finds.
    pub gated: bool,
    pub output: Linear,
    pub output_norm: Option<Norm>,
    pub residual_scale: f32,
}

/// Multi-head latent attention. A token leaves one latent and one rotary key, which all heads share: queries are taken
/// into the latent's space, and what they find is taken out of it.
#[derive(Clone, Debug)]
pub struct LatentAttention {
    pub norm: Norm,
    pub query_down: MatrixId,
    pub query_norm: Norm,
    /// Gives each head's plain part, then its rotary part.
    pub query_up: MatrixId,
    /// Gives the latent, then the rotary key.
    pub latent_down: MatrixId,
    pub latent_norm: Norm,
    /// For each head, `latent` rows of `plain` columns: the transpose of the matrix that would make its keys.
    pub keys_up: Vec<MatrixId>,
    /// For each head, `value` rows of `latent` columns.
    pub values_up: Vec<MatrixId>,
    pub rope: RopeId,
    pub heads: LatentHeads,
    pub score_scale: f32,
    pub sight: Sight,
    pub output: MatrixId,
}

/// Which earlier tokens a query sees.
#[derive(Clone, Copy, Debug)]
pub enum Sight {
    All,
    Indexed(Indexer),
    /// Those that the latest indexer chose.
    Inherited,
}

/// Chooses the `chosen` tokens with the largest `Σ weight · relu(query · key)` over its heads, ties going to the earlier.
/// The layer's rope rotates the start of each query and key.
#[derive(Clone, Copy, Debug)]
pub struct Indexer {
    /// Applied to the normed output of `query_down`.
    pub query: MatrixId,
    /// Applied to `norm(x)`, as is `weights`. Its rows are the size of a head: a multiple of 16, up to
    /// [`LatentHeads::MAX_WIDTH`].
    pub key: MatrixId,
    pub key_norm: Norm,
    /// A row for each head.
    pub weights: MatrixId,
    /// The same in every layer.
    pub chosen: usize,
}

impl LatentAttention {
    pub fn indexer(&self) -> Option<&Indexer> {
        match &self.sight {
            Sight::Indexed(indexer) => Some(indexer),
            Sight::All | Sight::Inherited => None,
        }
    }
}

/// Gated DeltaNet: linear attention with a state of fixed size. Adds `output(head_norm(found) * silu(gate(n)))` to the
/// residual stream, where `n = norm(x)`.
#[derive(Clone, Copy, Debug)]
pub struct DeltaNet {
    pub norm: Norm,
    /// Gives all queries, then all keys, then all values.
    pub qkv: MatrixId,
    pub gate: MatrixId,
    /// The state of each value head shrinks by `exp(decay_rates * softplus(decay(n) + decay_bias))`; rates are negative.
    pub decay: MatrixId,
    pub decay_bias: VectorId,
    pub decay_rates: VectorId,
    /// Its sigmoid is how strongly each value head writes.
    pub strength: MatrixId,
    /// For each row of `qkv` in turn, the [`DeltaHeads::TAPS`] weights of a causal convolution, oldest token first.
    pub convolution: VectorId,
    pub heads: DeltaHeads,
    pub head_norm: Norm,
    pub output: MatrixId,
}
