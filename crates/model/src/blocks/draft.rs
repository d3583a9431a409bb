//! Networks that guess a model's next tokens. They keep their memory in the model's own pages, so whatever shares or
//! saves a prefix does the same for them.

use super::{Embedding, Head, Layer, MatrixId, Norm, VectorId};

#[derive(Clone, Debug)]
pub struct Drafter {
    pub embedding: Embedding,
    pub layers: Vec<Layer>,
    pub head: Head,
    /// The model's layers after which it reads the residual stream, in order.
    pub taps: Vec<usize>,
    pub method: Method,
}

#[derive(Clone, Debug)]
pub enum Method {
    /// A model of its own, which sees every token.
    Model,
    NextToken(NextToken),
    Block(BlockDraft),
}

/// Multi-token prediction. A token's stream starts as `projection([embedding_norm(embedding), state_norm(state)])`,
/// where `state` is what the head's norm made of the token before it: zeros for the first.
#[derive(Clone, Copy, Debug)]
pub struct NextToken {
    pub embedding_norm: Norm,
    pub state_norm: Norm,
    pub projection: MatrixId,
}

/// DFlash. The last token and some masks go through the layers together, and each mask gives the token of its own
/// place. The keys and values of earlier tokens are all made from `context_norm(fusion(taps))`.
#[derive(Clone, Debug)]
pub struct BlockDraft {
    pub fusion: MatrixId,
    pub context_norm: Norm,
    pub mask: u32,
    /// The most tokens in a block, the first included.
    pub size: usize,
    /// For each layer, whether the tokens of a block also see the later ones.
    pub mutual: Vec<bool>,
    /// For each layer, if any has them, those around its attention and its MLP.
    pub convolutions: Vec<[Convolution; 2]>,
    pub selector: Option<Selector>,
}

/// Mixes each token of a block with those before it, once in the normed input of a layer's part and once in its output.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// The weights for input and output, by lag and by channel.
    pub base: VectorId,
    /// Gives, from the normed input, what is added to them: the same, but one for each `group` of channels.
    pub projection: MatrixId,
    pub taps: usize,
    pub group: usize,
}

/// Keeps a place's best `candidates`, and adds to the logit of each
/// `Σ predecessors[token before] · projection(normed stream) · successors[candidate]`.
#[derive(Clone, Copy, Debug)]
pub struct Selector {
    pub projection: MatrixId,
    pub predecessors: MatrixId,
    pub successors: MatrixId,
    pub candidates: usize,
}

impl Drafter {
    /// The most guesses that it can make at once.
    pub fn reach(&self) -> usize {
        match &self.method {
            Method::Block(block) => block.size - 1,
            Method::Model | Method::NextToken(_) => usize::MAX,
        }
    }
}
