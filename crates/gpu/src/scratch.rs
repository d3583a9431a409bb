//! The working memory of a forward pass. Each block says how much of each buffer it needs.

use rufous_model::Decoder;
use wgpu::Buffer;

use crate::blocks::{AttentionBlock, ExpertsBlock, HeadBlock, MlpBlock};
use crate::support;

pub(crate) const F32: usize = size_of::<f32>();

/// Buffers, or their sizes in bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scratch<T = Buffer> {
    pub residual: T,
    /// What a block's first product makes of the residual stream.
    pub projected: T,
    /// What attention finds, or what experts give.
    pub found: T,
    pub queries: T,
    pub splits: T,
    pub choices: T,
    pub groups: T,
}

impl<T> Scratch<T> {
    fn into_array(self) -> [T; 7] {
        [self.residual, self.projected, self.found, self.queries, self.splits, self.choices, self.groups]
    }

    fn from_array([residual, projected, found, queries, splits, choices, groups]: [T; 7]) -> Self {
        Self { residual, projected, found, queries, splits, choices, groups }
    }
}

impl Scratch<usize> {
    /// The sizes for a batch of up to `rows` rows.
    pub fn sizes(decoder: &Decoder, rows: usize) -> Self {
        let blocks = decoder.layers.iter().flat_map(|layer| {
            let mlp = layer.feed_forward.mlp.map(|block| MlpBlock::scratch(decoder, &block, rows));
            let experts = layer.experts().map(|block| ExpertsBlock::scratch(decoder, block, rows));
            mlp.into_iter().chain(experts).chain([AttentionBlock::scratch(decoder, support::attention(layer), rows)])
        });
        // Rows that are kept pass through `found`.
        let stream = rows * decoder.hidden() * F32;
        blocks.fold(Self { residual: stream, found: stream, ..HeadBlock::scratch(decoder, rows) }, Self::covering)
    }

    fn covering(self, other: Self) -> Self {
        let (own, other) = (self.into_array(), other.into_array());
        Self::from_array(std::array::from_fn(|index| own[index].max(other[index])))
    }

    pub fn total(self) -> usize {
        self.into_array().into_iter().sum()
    }

    pub fn largest(self) -> usize {
        self.into_array().into_iter().fold(0, usize::max)
    }

    pub fn allocate(self, device: &crate::Device) -> Scratch {
        Scratch::from_array(self.into_array().map(|bytes| device.buffer(bytes)))
    }
}
