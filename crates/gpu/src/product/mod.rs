//! Products of quantised weights with rows of floats.

mod recipe;
mod stack;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use recipe::{Finish, Recipe};
pub(crate) use stack::Stack;
use wgpu::Buffer;

use crate::kernel::{Call, Kernel};
use crate::recorder::Recorder;

/// Inputs that a workgroup of the wide kernel takes.
pub(crate) const WIDE_JOB_ROWS: usize = 64;

/// Which kernels a batch takes. The two kinds add up in different orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Narrow,
    Wide,
}

impl Width {
    pub fn of(rows: usize) -> Self {
        if rows <= crate::MOST_NARROW_ROWS { Self::Narrow } else { Self::Wide }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub input: &'a Buffer,
    pub output: &'a Buffer,
}

struct Stage {
    kernel: Arc<Kernel>,
    /// Workgroups in a job.
    across: usize,
    job_rows: usize,
}

/// A product in which every row meets the same weights.
pub(crate) struct Product {
    weights: Buffer,
    vectors: Buffer,
    heads: usize,
    single: Stage,
    narrow: Stage,
    wide: Stage,
}

impl Product {
    /// Multiplies `rows` of the input. Their results start at the output's first row.
    pub fn record(&self, recorder: &mut Recorder, width: Width, rows: Range<usize>, operands: Operands) {
        let stage = match width {
            Width::Narrow if rows.len() == 1 => &self.single,
            Width::Narrow => &self.narrow,
            Width::Wide => &self.wide,
        };
        let buffers = [&self.weights, operands.input, &self.vectors, operands.output];
        let grid = [stage.across, self.heads * rows.len().div_ceil(stage.job_rows), 1];
        recorder.dispatch(&stage.kernel, &buffers, Call::over(rows), grid);
    }
}

/// A buffer with some of a layer's slots for experts.
pub(crate) struct Shelf {
    pub weights: Buffer,
    pub slots: Range<usize>,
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
    vectors: Buffer,
    narrow: Stage,
    wide: Stage,
}

impl RoutedProduct {
    pub fn record(&self, recorder: &mut Recorder, shelf: &Shelf, routing: Routing, operands: Operands) {
        let stage = if routing.width == Width::Narrow { &self.narrow } else { &self.wide };
        let buffers = [&shelf.weights, operands.input, &self.vectors, operands.output, routing.slots, routing.jobs.0];
        let call = Call::over(shelf.slots.clone());
        recorder.dispatch(&stage.kernel, &buffers, call, [stage.across, routing.jobs.1, 1]);
    }
}
