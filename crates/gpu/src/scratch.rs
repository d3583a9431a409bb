//! The working memory of a forward pass. Each block says how much of each buffer it needs.

use rufous_model::Decoder;
use wgpu::Buffer;

use crate::blocks::{FeedForwardBlock, HeadBlock, MixerBlock};
use crate::place::F32;

const BUFFERS: usize = 10;

/// Buffers, or their sizes in bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scratch<T = Buffer> {
    pub residual: T,
    /// Rows under a norm that a product cannot apply itself.
    pub normed: T,
    /// What a block's first product makes of the residual stream.
    pub projected: T,
    /// Queries, or experts' hidden activations.
    pub inner: T,
    /// What attention finds, or what experts give.
    pub found: T,
    /// A dense product's results, on their way to a sum or to latent attention.
    pub output: T,
    /// Attention's splits, or an indexer's scores.
    pub partial: T,
    /// The tokens that the latest indexer chose for each row.
    pub chosen: T,
    pub choices: T,
    pub groups: T,
}

impl<T> Scratch<T> {
    fn into_array(self) -> [T; BUFFERS] {
        let Self { residual, normed, projected, inner, found, output, partial, chosen, choices, groups } = self;
        [residual, normed, projected, inner, found, output, partial, chosen, choices, groups]
    }

    fn from_array(buffers: [T; BUFFERS]) -> Self {
        let [residual, normed, projected, inner, found, output, partial, chosen, choices, groups] = buffers;
        Self { residual, normed, projected, inner, found, output, partial, chosen, choices, groups }
    }
}

impl Scratch<usize> {
    /// The sizes for a batch of up to `rows` rows.
    pub fn sizes(decoder: &Decoder, rows: usize) -> Self {
        let blocks = decoder.layers.iter().flat_map(|layer| {
            [
                MixerBlock::scratch(decoder, &layer.mixer, rows),
                FeedForwardBlock::scratch(decoder, &layer.feed_forward, rows),
            ]
        });
        // Rows that are kept pass through `found`.
        let stream = rows * decoder.hidden() * F32;
        let ends = Self {
            residual: stream,
            normed: stream,
            found: stream,
            output: stream,
            ..HeadBlock::scratch(decoder, rows)
        };
        blocks.fold(ends, Self::covering)
    }

    pub fn covering(self, other: Self) -> Self {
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
