//! The working memory of a forward pass. Each block says here, once, which buffers it needs; the same sizes plan the
//! budget and cut the memory.

use rufous_kernels::{Activations, Inputs, Shape};

use crate::router::Choice;
use crate::{Attention, Decoder, Experts, FeedForward, Head, MatrixId, Mlp};

const F32: usize = size_of::<f32>();
const U32: usize = size_of::<u32>();

/// Buffers start on cache lines.
const ALIGNMENT: usize = 64;

/// How many bytes of hidden activations a wave of experts may have, if one expert alone needs fewer.
const WAVE_BYTES: usize = 2 << 20;

/// Cuts buffers of `sizes` off the front of `memory`, and returns them and the rest.
pub(super) fn cut<const N: usize>(mut memory: &mut [u8], sizes: [usize; N]) -> ([&mut [u8]; N], &mut [u8]) {
    let buffers = sizes.map(|size| {
        let buffer;
        (buffer, memory) = std::mem::take(&mut memory).split_at_mut(size.next_multiple_of(ALIGNMENT));
        &mut buffer[..size]
    });
    (buffers, memory)
}

fn total<const N: usize>(sizes: [usize; N]) -> usize {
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

    fn bytes(self, rows: usize) -> usize {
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
}

impl Sizes<'_> {
    pub fn operand<const N: usize>(self, matrices: [MatrixId; N]) -> Operand {
        Operand::of(matrices.map(|matrix| self.decoder.shape(matrix)))
    }

    fn product(self, matrix: MatrixId) -> usize {
        self.rows * self.decoder.shape(matrix).padded_rows() * F32
    }

    /// What lasts through the pass: the residual stream, the RoPE table, and the numbers 0, 1, 2… to name rows by.
    pub fn lasting(self) -> [usize; 3] {
        let per_token = self.decoder.layers.iter().filter_map(|layer| Some(layer.experts()?.per_token)).max();
        [self.decoder.hidden() * F32, self.decoder.rope.width() * F32, per_token.unwrap_or(1) * U32]
            .map(|row| row * self.rows)
    }

    /// Normed rows, their three projections, what attention finds, that as an operand, and its projection.
    pub fn attention(self, block: &Attention) -> [usize; 5] {
        let projections = [block.query, block.key, block.value];
        [
            self.operand(projections).bytes(self.rows),
            projections.map(|matrix| self.product(matrix)).iter().sum(),
            self.product(block.query),
            self.operand([block.output]).bytes(self.rows),
            self.product(block.output),
        ]
    }

    /// Normed rows, hidden activations, and outputs.
    pub fn mlp(self, block: &Mlp) -> [usize; 3] {
        let (normed, hidden) = (self.operand([block.gate, block.up]), self.operand([block.down]));
        [normed.bytes(self.rows), hidden.bytes(self.rows), self.product(block.down)]
    }

    /// The operand of a block's router and experts, and that of the experts' down matrices.
    pub fn expert_operands(self, block: &Experts) -> [Operand; 2] {
        let [gate, up, down] = self.decoder.experts[block.bank][0].map(|part| part.shape);
        [Operand::of([self.decoder.shape(block.router), gate, up]), Operand::of([down])]
    }

    /// How many pairs of a row and an expert are computed at once.
    pub fn wave_rows(self, block: &Experts) -> usize {
        (WAVE_BYTES / self.expert_operands(block)[1].bytes(1)).clamp(self.rows, self.rows * block.per_token)
    }

    /// Normed rows, router logits, and each row's choices.
    pub fn routing(self, block: &Experts) -> [usize; 3] {
        let choices = self.rows * block.per_token * size_of::<Choice>();
        [self.expert_operands(block)[0].bytes(self.rows), self.product(block.router), choices]
    }

    /// Beside its routing: the rows by expert, each choice's place among them, two numbers per expert, hidden
    /// activations, and every choice's output.
    pub fn mixing(self, block: &Experts) -> [usize; 6] {
        let (choices, experts) = (self.rows * block.per_token, self.decoder.experts[block.bank].len());
        let hidden = self.expert_operands(block)[1].bytes(self.wave_rows(block));
        [
            choices * U32,
            choices * U32,
            (experts + 1) * U32,
            experts * U32,
            hidden,
            choices * self.decoder.hidden() * F32,
        ]
    }

    /// Normed rows and logits.
    pub fn head(self, block: &Head) -> [usize; 2] {
        [self.operand([block.matrix]).bytes(self.rows), self.product(block.matrix)]
    }

    /// How many rows' logits fit in `bytes`.
    pub fn head_rows(self, block: &Head, bytes: usize) -> usize {
        bytes / total(Self { rows: 1, ..self }.head(block))
    }

    /// The memory for a whole pass, with the logits of at least one row at a time.
    pub fn total(self) -> usize {
        let layers = &self.decoder.layers;
        let blocks = layers.iter().enumerate().map(|(index, layer)| {
            let guessing =
                layers.get(index + 1).and_then(|next| next.experts()).map_or(0, |next| total(self.routing(next)));
            total(self.attention(&layer.attention)).max(match &layer.feed_forward {
                FeedForward::Dense(block) => total(self.mlp(block)),
                FeedForward::Sparse(block) => total(self.routing(block)) + total(self.mixing(block)) + guessing,
            })
        });
        // Sequences that decode together should share one pass over the head.
        let head = total(Self { rows: 1, ..self }.head(&self.decoder.head)) * self.rows.min(16);
        total(self.lasting()) + blocks.fold(head, usize::max)
    }
}
