//! The working memory of a forward pass. Each block says once, beside its code, which buffers it needs; the same sizes
//! plan the budget and cut the memory.

use rufous_kernels::{Activations, Inputs, Shape};

use crate::{Decoder, Head, Layer, MatrixId, Mixer, Norm, Rope};

pub(super) const F32: usize = size_of::<f32>();
pub(super) const U32: usize = size_of::<u32>();

/// Buffers start on cache lines.
const ALIGNMENT: usize = 64;

/// A mixer takes a long batch this many rows at a time, which keeps its buffers small and in the processor's cache.
pub(super) const MIXER_ROWS: usize = 288;

/// Cuts buffers of `sizes` off the front of `memory`, and returns them and the rest.
pub(super) fn cut<const N: usize>(mut memory: &mut [u8], sizes: [usize; N]) -> ([&mut [u8]; N], &mut [u8]) {
    let buffers = sizes.map(|size| {
        let buffer;
        (buffer, memory) = std::mem::take(&mut memory).split_at_mut(size.next_multiple_of(ALIGNMENT));
        &mut buffer[..size]
    });
    (buffers, memory)
}

pub(super) fn total<const N: usize>(sizes: [usize; N]) -> usize {
    sizes.iter().map(|size| size.next_multiple_of(ALIGNMENT)).sum()
}

/// The form of the rows that some matrices of one width multiply.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    width: usize,
    inputs: Inputs,
}

impl Operand {
    pub fn of<const N: usize>(shapes: [Shape; N]) -> Self {
        Self { width: shapes[0].columns, inputs: Inputs::for_formats(shapes.map(|shape| shape.format)) }
    }

    pub fn narrowed(self, width: usize) -> Self {
        Self { width, ..self }
    }

    pub fn bytes(self, rows: usize) -> usize {
        rows * self.inputs.row_bytes(self.width)
    }

    pub fn lay_out(self, buffer: &mut [u8], rows: usize) -> Activations<'_> {
        Activations::new(buffer, rows, self.width, self.inputs)
    }
}

/// The buffer sizes for a batch of `rows` rows.
#[derive(Clone, Copy)]
pub(super) struct Sizes<'a> {
    pub decoder: &'a Decoder,
    pub rows: usize,
    /// The width of the residual stream, which a drafter may have its own of.
    pub hidden: usize,
}

impl<'a> Sizes<'a> {
    pub fn new(decoder: &'a Decoder, rows: usize) -> Self {
        Self { decoder, rows, hidden: decoder.hidden() }
    }

    pub fn operand<const N: usize>(self, matrices: [MatrixId; N]) -> Operand {
        Operand::of(matrices.map(|matrix| self.decoder.shape(matrix)))
    }

    pub fn products<const N: usize>(self, matrices: [MatrixId; N]) -> usize {
        matrices.into_iter().map(|matrix| self.rows * self.decoder.shape(matrix).padded_rows() * F32).sum()
    }

    /// A buffer like the residual stream, if there is a `norm` to gather its input in.
    pub fn stream_for(self, norm: Option<Norm>) -> usize {
        norm.map_or(0, |_| self.stream())
    }

    /// How many rows' logits fit in `bytes`.
    pub fn head_rows(self, block: &Head, bytes: usize) -> usize {
        bytes / total(Self { rows: 1, ..self }.head(block))
    }

    /// The memory for a whole pass, with the logits of at least one row at a time.
    pub fn total(self) -> usize {
        let drafting = self.decoder.draft.as_ref().map_or(0, |draft| {
            let own = Self { hidden: self.decoder.shape(draft.embedding.table).columns, ..self };
            Self { rows: self.rows.min(MIXER_ROWS), ..own }.drafting(draft)
                + own.largest_block(&draft.layers, &draft.head)
        });
        let blocks = self.largest_block(&self.decoder.layers, &self.decoder.head).max(drafting);
        total(lasting(self.decoder).map(|row| row * self.rows)) + blocks
    }

    fn largest_block(self, layers: &[Layer], head: &Head) -> usize {
        let mixing = Self { rows: self.rows.min(MIXER_ROWS), ..self };
        let blocks = layers.iter().enumerate().map(|(index, layer)| {
            let next = layers.get(index + 1).and_then(Layer::experts);
            self.feed_forward(&layer.feed_forward, next).max(match &layer.mixer {
                Mixer::Attention(block) => total(mixing.attention(block)),
                Mixer::Latent(block) => mixing.latent_attention(block),
                Mixer::DeltaNet(block) => total(mixing.delta_net(block)),
            })
        });
        // Sequences that decode together should share one pass over the head.
        let head = total(Self { rows: 1, ..self }.head(head)) * self.rows.min(16);
        blocks.fold(head, usize::max)
    }
}

/// The bytes for each row of what lasts through the pass: the residual stream, a drafter's taps of it, RoPE tables,
/// the tokens that an indexer chose, and the numbers 0, 1, 2… to name rows by, and their experts or heads.
pub(super) fn lasting(decoder: &Decoder) -> [usize; 5] {
    let (chosen, mut numbers) = (decoder.chosen_tokens().unwrap_or(0), 1);
    for layer in decoder.all_layers() {
        numbers = numbers.max(layer.experts().map_or(0, |block| block.router.per_token));
        if let Mixer::Latent(block) = &layer.mixer {
            numbers = numbers.max(block.heads.count);
        }
    }
    let (hidden, draft) = (decoder.hidden(), decoder.draft.as_ref());
    let widest = draft.map_or(hidden, |draft| decoder.shape(draft.embedding.table).columns.max(hidden));
    [
        widest * F32,
        draft.map_or(0, |draft| draft.taps.len()) * hidden * F32,
        Rope::total_width(&decoder.ropes) * F32,
        chosen * U32,
        numbers * U32,
    ]
}
