//! Products of quantised weights with rows of floats.

use std::fmt::Write;
use std::sync::Arc;

use rufous_kernels::{Format, RUN, Shape};
use wgpu::Buffer;

use crate::kernel::{Kernel, Library, Source, shader};
use crate::recorder::{Call, Recorder};

/// Rows of a matrix that a thread unpacks together, and columns.
const STRIP_ROWS: usize = 4;
const GROUP_COLUMNS: usize = 16;

/// Inputs that share one unpacking in the narrow kernel, when there is more than one.
const NARROW_JOB_ROWS: usize = 4;

/// The usual threads in a workgroup of the narrow kernel, and how many keep a large device busy with one row.
const NARROW_THREADS: usize = 128;
const BUSY_THREADS: usize = 64 << 10;

/// Inputs, and rows of the matrix, that a workgroup of the wide kernel takes.
pub(crate) const WIDE_JOB_ROWS: usize = 64;
const WIDE_MATRIX_ROWS: usize = 128;

/// Whether `unpack.wgsl` has the format.
pub(crate) fn can_unpack(format: Format) -> bool {
    shader!("unpack").contains(&format!("fn unpack_{format:?}("))
}

/// Which kernels a batch takes. The two kinds add up in different orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Narrow,
    Wide,
}

impl Width {
    pub const MOST_NARROW_ROWS: usize = 32;

    pub fn of(rows: usize) -> Self {
        if rows <= Self::MOST_NARROW_ROWS { Self::Narrow } else { Self::Wide }
    }
}

/// Matrices of one width that lie one after another and multiply the same input, as if they were one.
#[derive(Clone, Copy)]
pub(crate) struct Stack<'a> {
    pub shapes: &'a [Shape],
    /// Where the first starts in its buffer, or in its expert's slot.
    pub offset: usize,
}

impl Stack<'_> {
    /// The rows of all the matrices, with their padding.
    pub fn rows(self) -> usize {
        self.shapes.iter().map(|shape| shape.padded_rows()).sum()
    }

    /// WGSL with `unpack(weights, strip, group)` for these matrices, whose `STRIPS` are numbered through all of them.
    pub fn source(self) -> Source {
        let mut unpack = String::from("fn unpack(start: u32, strip: u32, group: u32) -> Group {\n");
        let (mut offset, mut first) = (self.offset, 0);
        // Neighbours of one format need no branch between them.
        for shapes in self.shapes.chunk_by(|a, b| a.format == b.format) {
            let shape = Shape { rows: Self { shapes, ..self }.rows(), ..shapes[0] };
            let (format, row_bytes, end) = (shape.format, shape.row_bytes(), first + shape.padded_rows() / STRIP_ROWS);
            let strip = format!("strip_of(start + {}, {row_bytes}, strip - {first})", offset / 16);
            let condition = if end * STRIP_ROWS < self.rows() { format!("if strip < {end}") } else { String::new() };
            _ = writeln!(unpack, "{condition} {{ return unpack_{format:?}({strip}, group); }}");
            (offset, first) = (offset + shape.bytes(), end);
        }
        let source = Source::new().with(shader!("unpack")).with(&unpack).with("}\n");
        source.size("STRIPS", first).size("COLUMNS", self.shapes[0].columns)
    }
}

/// What is done to a product's inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Input {
    Plain,
    Normed { epsilon: f32 },
}

/// What is done with its results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Output {
    /// Multiplied by the value given, and stored or added to what is there.
    Stored(f32),
    Added(f32),
    /// The stack is a gate and an up matrix, and `silu(gate) * up` is stored.
    Gated,
}

/// A product's buffers. `norm` is read only for [`Input::Normed`].
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub input: &'a Buffer,
    pub norm: &'a Buffer,
    pub output: &'a Buffer,
}

impl<'a> Operands<'a> {
    pub fn without_norm(input: &'a Buffer, output: &'a Buffer) -> Self {
        Self { input, norm: input, output }
    }
}

/// A product apart from which rows meet which weights.
#[derive(Clone, Copy)]
pub(crate) struct Recipe<'a> {
    pub name: &'static str,
    pub stack: Stack<'a>,
    pub input: Input,
    pub output: Output,
    /// How many matrices of this shape one row meets.
    pub copies: usize,
}

impl Recipe<'_> {
    /// `jobs` is WGSL that says which rows meet which weights.
    fn stage(self, library: &mut Library, jobs: impl Fn(Source) -> Source, width: Width, job_rows: usize) -> Stage {
        let scale = if let Output::Stored(scale) | Output::Added(scale) = self.output { scale } else { 1.0 };
        let epsilon = if let Input::Normed { epsilon } = self.input { Some(epsilon) } else { None };
        let source = (jobs(self.stack.source()).with(shader!("product/operands")))
            .size("ROWS", job_rows)
            .flag("GATED", self.output == Output::Gated)
            .flag("NORMED", epsilon.is_some())
            .float("EPSILON", epsilon.unwrap_or_default())
            .flag("ADDED", matches!(self.output, Output::Added(_)))
            .float("SCALE", scale);
        let (source, matrix_rows) = match width {
            Width::Narrow => {
                let slices = self.slices();
                let strips = (NARROW_THREADS / slices).clamp(2, RUN / STRIP_ROWS);
                let source = source.with(shader!("product/narrow")).size("SLICES", slices).size("OWN_STRIPS", strips);
                (source, strips * STRIP_ROWS)
            }
            Width::Wide => (source.with(shader!("product/wide")), WIDE_MATRIX_ROWS),
        };
        Stage { kernel: library.kernel(self.name, source), across: self.stack.rows().div_ceil(matrix_rows), job_rows }
    }

    /// How many threads share a strip in the narrow kernel. The order of additions follows from it, so it depends on
    /// neither the batch nor the device.
    fn slices(self) -> usize {
        let (strips, groups) = (self.stack.rows() / STRIP_ROWS, self.stack.shapes[0].columns / GROUP_COLUMNS);
        (BUSY_THREADS / (strips * self.copies)).min(groups).next_power_of_two().clamp(16, 128)
    }

    pub fn dense(self, library: &mut Library, weights: Buffer) -> Product {
        let mut stage = |width, rows| self.stage(library, |source| source.with(shader!("product/dense")), width, rows);
        let (single, narrow) = (stage(Width::Narrow, 1), stage(Width::Narrow, NARROW_JOB_ROWS));
        Product { single, narrow, wide: stage(Width::Wide, WIDE_JOB_ROWS), weights }
    }

    /// For experts in slots of `slot_bytes`, where `sharing` consecutive choices have the same input.
    pub fn routed(self, library: &mut Library, slot_bytes: usize, sharing: usize) -> RoutedProduct {
        let mut stage = |jobs, width, rows| {
            let shelf = |source: Source| source.with(shader!("product/shelf")).size("SLOT_VECTORS", slot_bytes / 16);
            self.stage(library, |source| shelf(source).with(jobs).size("SHARING", sharing), width, rows)
        };
        let narrow = stage(shader!("product/chosen"), Width::Narrow, 1);
        RoutedProduct { narrow, wide: stage(shader!("product/grouped"), Width::Wide, WIDE_JOB_ROWS) }
    }
}

struct Stage {
    kernel: Arc<Kernel>,
    /// Workgroups in a job.
    across: usize,
    job_rows: usize,
}

/// A product in which every row meets the same weights.
pub(crate) struct Product {
    pub weights: Buffer,
    single: Stage,
    narrow: Stage,
    wide: Stage,
}

impl Product {
    /// Multiplies `rows` of the input. Their results start at the output's first row.
    pub fn record(&self, recorder: &mut Recorder, width: Width, rows: std::ops::Range<usize>, operands: Operands) {
        let stage = match width {
            Width::Narrow if rows.len() == 1 => &self.single,
            Width::Narrow => &self.narrow,
            Width::Wide => &self.wide,
        };
        let buffers = [&self.weights, operands.input, operands.norm, operands.output];
        let grid = [stage.across, rows.len().div_ceil(stage.job_rows), 1];
        recorder.dispatch(&stage.kernel, &buffers, Call::new(rows.len(), rows.start, 0), grid);
    }
}

/// A buffer with some of a layer's slots for experts.
pub(crate) struct Shelf {
    pub weights: Buffer,
    pub slots: std::ops::Range<usize>,
}

/// Which rows meet which experts.
#[derive(Clone, Copy)]
pub(crate) struct Routing<'a> {
    pub width: Width,
    /// Choices for the narrow kernel and groups for the wide one, and how many jobs they make.
    pub jobs: (&'a Buffer, usize),
    /// Each expert's slot.
    pub slots: &'a Buffer,
}

/// A product in which each choice of an expert meets that expert's weights.
pub(crate) struct RoutedProduct {
    narrow: Stage,
    wide: Stage,
}

impl RoutedProduct {
    pub fn record(&self, recorder: &mut Recorder, shelf: &Shelf, routing: Routing, operands: Operands) {
        let stage = if routing.width == Width::Narrow { &self.narrow } else { &self.wide };
        let buffers = [&shelf.weights, operands.input, operands.norm, operands.output, routing.slots, routing.jobs.0];
        let call = Call::new(0, shelf.slots.start, shelf.slots.len());
        recorder.dispatch(&stage.kernel, &buffers, call, [stage.across, routing.jobs.1, 1]);
    }
}
