//! From what a product computes to its kernels.

use rufous_kernels::{Activation, RUN};
use wgpu::Buffer;

use super::stack::{GROUP_COLUMNS, STRIP_ROWS};
use super::{Product, RoutedProduct, Stack, Stage, WIDE_JOB_ROWS, Width};
use crate::kernel::{Library, Source, shader};
use crate::place::Place;
use crate::vectors::Vectors;

/// Inputs that share one unpacking in the narrow kernel, when there is more than one.
const NARROW_JOB_ROWS: usize = 4;

/// The usual threads in a workgroup of the narrow kernel, and how many keep a large device busy with one row.
const NARROW_THREADS: usize = 128;
const BUSY_THREADS: usize = 64 << 10;

/// Rows of the matrix that a workgroup of the wide kernel takes.
const WIDE_MATRIX_ROWS: usize = 128;

/// What is done with a product's results, in this order.
#[derive(Clone, Copy)]
pub(crate) struct Finish {
    /// Combines the last two matrices, a gate and an up matrix. Their result takes the gate's place.
    pub activation: Option<Activation>,
    pub scale: f32,
    pub cap: Option<f32>,
    /// Whether they are added to what is there.
    pub added: bool,
}

impl Finish {
    pub const STORED: Self = Self { activation: None, scale: 1.0, cap: None, added: false };

    pub fn gated(activation: Activation) -> Self {
        Self { activation: Some(activation), ..Self::STORED }
    }

    pub fn added(scale: f32) -> Self {
        Self { scale, added: true, ..Self::STORED }
    }

    /// The rows of a gate matrix in `stack`.
    pub fn gate_rows(self, stack: Stack) -> usize {
        self.activation.and(stack.shapes.last()).map_or(0, |up| up.padded_rows())
    }

    fn source(self) -> Source {
        let activated = match self.activation.unwrap_or_default() {
            Activation::Silu => "silu(gate, up)".into(),
            Activation::GeluTanh => "gelu_tanh(gate, up)".into(),
            Activation::ClampedSwiglu { limit, alpha } => format!("clamped_swiglu(gate, up, {limit:e}, {alpha:e})"),
        };
        (Source::default().with(shader!("product/activations")))
            .with(format!("fn activate(gate: vec4f, up: vec4f) -> vec4f {{ return {activated}; }}\n"))
            .float("SCALE", self.scale)
            .float("CAP", self.cap.unwrap_or(0.0))
            .flag("ADDED", self.added)
    }
}

/// A product apart from which rows meet which weights.
#[derive(Clone, Copy)]
pub(crate) struct Recipe<'a> {
    pub name: &'static str,
    pub stack: Stack<'a>,
    pub input: Place,
    pub output: Place,
    /// The `NORM` of the input, which is neither centred nor biased, and each head's or expert's `BIASES`.
    pub vectors: &'a Vectors<'a>,
    pub finish: Finish,
    /// How many stacks of this shape one row meets: one for each head, or for each of its experts.
    pub copies: usize,
}

impl Recipe<'_> {
    /// The `weights` of the heads lie one after another.
    pub fn dense(self, library: &mut Library, weights: Buffer) -> Product {
        let head_bytes: usize = self.stack.shapes.iter().map(|shape| shape.bytes()).sum();
        let jobs = Source::default().with(shader!("product/dense")).size("HEADS", self.copies);
        let jobs = jobs.size("HEAD_VECTORS", head_bytes / 16);
        Product {
            single: self.stage(library, &jobs, Width::Narrow, 1),
            narrow: self.stage(library, &jobs, Width::Narrow, NARROW_JOB_ROWS),
            wide: self.stage(library, &jobs, Width::Wide, WIDE_JOB_ROWS),
            vectors: library.device.buffer_with(&self.vectors.values),
            heads: self.copies,
            weights,
        }
    }

    /// For experts in slots of `slot_bytes`, where `sharing` consecutive choices have the same input.
    pub fn routed(self, library: &mut Library, slot_bytes: usize, sharing: usize) -> RoutedProduct {
        let shelf = Source::default().with(shader!("product/shelf")).size("SLOT_VECTORS", slot_bytes / 16);
        let jobs = |kind| shelf.clone().size("SHARING", sharing).with(kind);
        RoutedProduct {
            narrow: self.stage(library, &jobs(shader!("product/chosen")), Width::Narrow, 1),
            wide: self.stage(library, &jobs(shader!("product/grouped")), Width::Wide, WIDE_JOB_ROWS),
            vectors: library.device.buffer_with(&self.vectors.values),
        }
    }

    /// `jobs` is WGSL that says which rows meet which weights.
    fn stage(self, library: &mut Library, jobs: &Source, width: Width, job_rows: usize) -> Stage {
        let gate_rows = self.finish.gate_rows(self.stack);
        let source = (self.stack.source().with(jobs).with(shader!("product/operands")))
            .with(&self.vectors.constants)
            .with(self.finish.source())
            .place("INPUT", self.input)
            .place("OUTPUT", self.output)
            .size("ROWS", job_rows)
            .size("GATE_STRIPS", gate_rows / STRIP_ROWS);
        let (source, matrix_rows) = match width {
            Width::Narrow => {
                let slices = self.slices();
                let strips = (NARROW_THREADS / slices).clamp(2, RUN / STRIP_ROWS);
                let source = source.with(shader!("product/narrow")).size("SLICES", slices).size("OWN_STRIPS", strips);
                (source, strips * STRIP_ROWS)
            }
            Width::Wide => (source.with(shader!("product/wide")), WIDE_MATRIX_ROWS),
        };
        let across = (self.stack.rows() - 2 * gate_rows).div_ceil(matrix_rows) + (2 * gate_rows).div_ceil(matrix_rows);
        Stage { kernel: library.kernel(self.name, source), across, job_rows }
    }

    /// How many threads share a strip in the narrow kernel. The order of additions follows from it, so it depends on
    /// neither the batch nor the buffers that a matrix is cut into.
    fn slices(self) -> usize {
        let strips = (self.stack.rows() * self.copies).max(self.output.width) / STRIP_ROWS;
        (BUSY_THREADS / strips).min(self.stack.shapes[0].columns / GROUP_COLUMNS).next_power_of_two().clamp(16, 128)
    }
}
