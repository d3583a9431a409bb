//! Matrix products, shared out over the threads.
//!
//! A task is one *strip*, a run of a matrix's rows, times a block of input rows.

mod dequantize;
mod float;
mod quantized;

use bytemuck::Zeroable;

use crate::activations::{Activations, FloatRun};
use crate::disjoint::Disjoint;
use crate::isa::{Floats, InstructionSet, kernel, with_isa};
use crate::unpack::with_unpacker;
use crate::{Inputs, Kernels, Matrix, RUN};

/// The most products in one call.
pub const MAX_PRODUCTS: usize = 32;

/// The most input rows in a task, and about how many bytes of them stay in a core's own cache.
const BLOCK_ROWS: usize = 132;
const BLOCK_BYTES: usize = 256 << 10;

/// How far ahead of their use weights are requested from memory.
const PREFETCH_BYTES: usize = 2048;

/// Weights `W` to be applied to some rows of an input.
#[derive(Clone, Copy)]
pub struct Product<'a, W = Matrix<'a>> {
    pub weights: W,
    pub rows: &'a [u32],
}

/// A thread's own memory.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Workspace {
    panel: quantized::Panel,
    /// A strip's results for each input row; twice, for gated products.
    strips: [[FloatRun; BLOCK_ROWS]; 2],
}

/// One task's operands.
#[derive(Clone, Copy)]
struct Strip<'a> {
    tiles: [&'a [u8]; 2],
    input: &'a Activations<'a>,
    rows: &'a [u32],
}

fn multiply_strip(
    set: InstructionSet,
    matrix: Matrix,
    task: &Task,
    panel: &mut quantized::Panel,
    out: &mut [FloatRun],
) {
    use {float::multiply as float, quantized::multiply as quantized};
    let tiles = [matrix.tile(2 * task.strip), matrix.tile(2 * task.strip + 1)];
    let (strip, out) = (Strip { tiles, input: task.input, rows: task.rows }, &mut out[..task.rows.len()]);
    with_isa!(set, isa => with_unpacker!(matrix.shape().format, float, quantized, (isa, strip, panel, out)))
}

struct Task<'a> {
    product: usize,
    strip: usize,
    input: &'a Activations<'a>,
    rows: &'a [u32],
    /// Where the result for `rows[0]` goes, counted in runs, and the distance to the next row's.
    first_output: usize,
    output_stride: usize,
}

/// How one product is cut into tasks.
#[derive(Clone, Copy, Default)]
struct Cut<'a> {
    rows: &'a [u32],
    block_rows: usize,
    strips: usize,
    first_task: usize,
    first_output: usize,
}

impl Kernels {
    /// Writes the products one after another into `output`, each as a row of `padded_rows` values per input row.
    pub fn multiply(&mut self, products: &[Product], input: &Activations, output: &mut [f32]) {
        let (set, output) = (self.set, Disjoint::<FloatRun>::new(bytemuck::cast_slice_mut(output)));
        let parts = products.iter().map(|product| (product.weights, product.rows));
        self.for_each_task(parts, input, |task, Workspace { panel, strips: [results, _] }| {
            multiply_strip(set, products[task.product].weights, task, panel, results);
            for (row, result) in results[..task.rows.len()].iter().enumerate() {
                // SAFETY: tasks have outputs of their own.
                unsafe { output.part(task.first_output + row * task.output_stride, 1)[0] = *result };
            }
        });
    }

    /// Fills `output` with `silu(gate · row) * (up · row)` for each product's `[gate, up]` and rows in turn.
    pub fn multiply_gated(&mut self, products: &[Product<[Matrix; 2]>], input: &Activations, output: &mut Activations) {
        let width = output.runs * RUN;
        let fits = |matrix: Matrix| (matrix.shape().rows, matrix.shape().columns) == (width, input.runs * RUN);
        assert!(products.iter().flat_map(|product| product.weights).all(fits));
        let (set, writer) = (self.set, &output.writer());
        let parts = products.iter().map(|product| (product.weights[0], product.rows));
        self.for_each_task(parts, input, |task, Workspace { panel, strips: [gates, ups] }| {
            let [gate, up] = products[task.product].weights;
            multiply_strip(set, gate, task, panel, gates);
            multiply_strip(set, up, task, panel, ups);
            with_isa!(set, isa => kernel!(isa, {
                for row in 0..task.rows.len() {
                    let mut values = [Floats::splat(isa, 0.0); 2];
                    for half in 0..2 {
                        values[half] = Floats::load(isa, &gates[row][half]).silu() * Floats::load(isa, &ups[row][half]);
                    }
                    // SAFETY: tasks have outputs of their own.
                    unsafe { writer.write(task.first_output / task.output_stride + row, task.strip, values) };
                }
            }))
        });
    }

    fn for_each_task<'a>(
        &mut self,
        products: impl Iterator<Item = (Matrix<'a>, &'a [u32])>,
        input: &Activations,
        job: impl Fn(&Task, &mut Workspace) + Sync,
    ) {
        let mut cuts = [Cut::default(); MAX_PRODUCTS];
        let (mut count, mut tasks, mut outputs) = (0, 0, 0);
        for (matrix, rows) in products {
            let shape = matrix.shape();
            assert_eq!(shape.columns, input.runs * RUN);
            let block_rows = block_rows(rows.len(), Inputs::for_formats([shape.format]).row_bytes(shape.columns));
            let strips = shape.padded_rows() / RUN;
            cuts[count] = Cut { rows, block_rows, strips, first_task: tasks, first_output: outputs };
            count += 1;
            tasks += rows.len().div_ceil(block_rows) * strips;
            outputs += rows.len() * strips;
        }
        self.pool.run(tasks, |number, workspace| {
            let product = cuts[..count].partition_point(|cut| cut.first_task <= number) - 1;
            let cut = &cuts[product];
            let (block, strip) = ((number - cut.first_task) / cut.strips, (number - cut.first_task) % cut.strips);
            let first_row = block * cut.block_rows;
            let rows = &cut.rows[first_row..cut.rows.len().min(first_row + cut.block_rows)];
            let first_output = cut.first_output + first_row * cut.strips + strip;
            job(&Task { product, strip, input, rows, first_output, output_stride: cut.strips }, workspace);
        });
    }
}

/// Cuts `rows` input rows into even blocks that every kernel's row count divides.
fn block_rows(rows: usize, row_bytes: usize) -> usize {
    let most = (BLOCK_BYTES / row_bytes).clamp(48, BLOCK_ROWS);
    rows.div_ceil(rows.div_ceil(most).max(1)).max(1).next_multiple_of(12)
}
