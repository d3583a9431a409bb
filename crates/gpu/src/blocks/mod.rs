//! The model's blocks on the device. Each has its weights and kernels, says what scratch it needs, and records its
//! work.

mod attention;
mod builder;
mod delta;
mod dense;
mod embedding;
mod experts;
mod feed_forward;
mod head;
pub(crate) mod latent;
pub(crate) mod router;
mod splits;
mod sum;

pub(crate) use attention::AttentionBlock;
pub(crate) use builder::Builder;
pub(crate) use delta::DeltaBlock;
pub(crate) use embedding::EmbeddingBlock;
pub(crate) use feed_forward::FeedForwardBlock;
pub(crate) use head::HeadBlock;
pub(crate) use latent::LatentBlock;
use rufous_model::{Decoder, Error, Mixer};
use wgpu::Buffer;

use crate::batch::Description;
use crate::kv::Kv;
use crate::lanes::{Home, Lanes};
use crate::product::Width;
use crate::recorder::Recorder;
use crate::scratch::Scratch;

/// What a block works with.
pub(crate) struct Pass<'a> {
    pub recorder: &'a mut Recorder,
    pub scratch: &'a Scratch,
    pub kv: &'a Kv,
    pub batch: &'a Buffer,
    pub description: &'a Description,
    /// The rows that are still in the residual stream.
    pub rows: usize,
    pub width: Width,
}

pub(crate) struct Blocks {
    pub embedding: EmbeddingBlock,
    pub layers: Vec<(MixerBlock, FeedForwardBlock)>,
    pub head: HeadBlock,
}

impl Blocks {
    pub fn new(mut builder: Builder, lanes: &Lanes) -> Result<Self, Error> {
        let (decoder, builder, mut layers) = (builder.decoder, &mut builder, Vec::new());
        for (layer, homes) in decoder.layers.iter().zip(&lanes.homes) {
            let mixer = MixerBlock::new(builder, &layer.mixer, homes)?;
            layers.push((mixer, FeedForwardBlock::new(builder, &layer.feed_forward)?));
        }
        let embedding = EmbeddingBlock::new(builder, &decoder.embedding)?;
        Ok(Self { embedding, layers, head: HeadBlock::new(builder, &decoder.head)? })
    }
}

pub(crate) enum MixerBlock {
    Attention(Box<AttentionBlock>),
    Latent(Box<LatentBlock>),
    Delta(Box<DeltaBlock>),
}

impl MixerBlock {
    fn new(builder: &mut Builder, block: &Mixer, homes: &[Home]) -> Result<Self, Error> {
        Ok(match block {
            Mixer::Attention(block) => Self::Attention(AttentionBlock::new(builder, block, homes[0])?.into()),
            Mixer::Latent(block) => Self::Latent(LatentBlock::new(builder, block, homes)?.into()),
            Mixer::DeltaNet(block) => Self::Delta(DeltaBlock::new(builder, block, homes[0])?.into()),
        })
    }

    pub fn scratch(decoder: &Decoder, block: &Mixer, rows: usize) -> Scratch<usize> {
        match block {
            Mixer::Attention(block) => AttentionBlock::scratch(decoder, block, rows),
            Mixer::Latent(block) => LatentBlock::scratch(decoder, block, rows),
            Mixer::DeltaNet(block) => DeltaBlock::scratch(decoder, block, rows),
        }
    }

    pub fn record(&self, pass: &mut Pass) {
        match self {
            Self::Attention(block) => block.record(pass),
            Self::Latent(block) => block.record(pass),
            Self::Delta(block) => block.record(pass),
        }
    }
}
