//! Matrix products, shared out over the threads.
//!
//! A task multiplies a block of input rows by *strips*: two tiles of one format, read side by side. They lie far apart,
//! because Zen 3 reads two long streams from memory a third faster than one. Where one is faster, they are neighbours.

mod dequantize;
mod dots;
mod float;
mod panel;
mod prefetch;
mod quantized;

use bytemuck::Zeroable;

use crate::activations::Activations;
use crate::disjoint::Disjoint;
use crate::format::with_unpacker;
use crate::isa::{Floats, InstructionSet, Isa, LANES, kernel, with_isa};
use crate::{Format, Gating, Inputs, Kernels, Matrix, RUN};

/// The most products in one call.
pub const MAX_PRODUCTS: usize = 32;

/// The most input rows in a task.
const BLOCK_ROWS: usize = 144;

/// How far ahead of their use weights are requested from memory.
pub(crate) const PREFETCH_BYTES: usize = 768;

/// How products are cut up. It changes their speed and never their results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// Input rows that pass over unpacked weights together: 1 to 4, or 8 where the registers allow it.
    pub pass_rows: usize,
    /// About how many bytes of input rows a task keeps in its core's cache.
    pub block_bytes: usize,
}

impl Tiling {
    pub fn default_for(set: InstructionSet) -> Self {
        fn pass_rows<I: Isa>(_: I) -> usize {
            I::PASS_ROWS
        }
        Self { pass_rows: with_isa!(set, isa => pass_rows(isa)), block_bytes: 256 << 10 }
    }

    /// Cuts `rows` input rows into even blocks that every kernel's row count divides.
    fn block_rows(self, rows: usize, row_bytes: usize) -> usize {
        let most = (self.block_bytes / row_bytes).clamp(48, BLOCK_ROWS);
        rows.div_ceil(rows.div_ceil(most).max(1)).max(1).next_multiple_of(24)
    }
}

fn is_one_stream(set: InstructionSet, format: Format) -> bool {
    fn prefers_one<I: Isa>(_: I) -> bool {
        I::ONE_STREAM
    }
    format.is_quantized() && format.block_weights() == RUN && with_isa!(set, isa => prefers_one(isa))
}

/// Weights `W` to be applied to some rows of an input.
#[derive(Clone, Copy)]
pub struct Product<'a, W = Matrix<'a>> {
    pub weights: W,
    pub rows: &'a [u32],
}

/// Part of a tile, unpacked. It stays in the first-level cache while every input row passes over it.
type Panel = [u8; 25 << 10];

/// A thread's own memory for products.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Workspace {
    panel: Panel,
    /// For gated products: the gate's two tiles of results for each input row, and the up matrix's.
    halves: [[[f32; LANES]; BLOCK_ROWS]; 4],
}

/// Two tiles, the input rows to multiply them by, and where the results go.
#[derive(Clone, Copy)]
struct Strip<'a> {
    tiles: [&'a [u8]; 2],
    input: &'a Activations<'a>,
    rows: &'a [u32],
    pass_rows: usize,
    results: &'a Disjoint<'a, [f32; LANES]>,
    /// Where in `results` each tile's vector for the first input row goes, and the distance to the next row's.
    first_results: [usize; 2],
    result_stride: usize,
}

impl Strip<'_> {
    #[inline(always)]
    fn result(&mut self, row: usize, half: usize) -> &mut [f32; LANES] {
        // SAFETY: the strips that are multiplied at one time have different tiles or different input rows.
        unsafe { &mut self.results.part(self.first_results[half] + row * self.result_stride, 1)[0] }
    }

    fn multiply(&mut self, set: InstructionSet, format: Format, panel: &mut Panel) {
        use {float::multiply as float, quantized::multiply as quantized};
        with_isa!(set, isa => with_unpacker!(format, float, quantized, (isa, self, panel)))
    }
}

struct Task<'a> {
    product: usize,
    strip: usize,
    input: &'a Activations<'a>,
    rows: &'a [u32],
    /// Where the results for `rows[0]` start, counted in runs, and the runs in a row of results.
    first_output: usize,
    strips: usize,
    tiling: Tiling,
}

impl<'a> Task<'a> {
    fn strip(
        &self,
        tiles: [&'a [u8]; 2],
        results: &'a Disjoint<[f32; LANES]>,
        first_results: [usize; 2],
        result_stride: usize,
    ) -> Strip<'a> {
        let Self { input, rows, .. } = *self;
        Strip { tiles, input, rows, pass_rows: self.tiling.pass_rows.max(1), results, first_results, result_stride }
    }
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
        let (set, output) = (self.set, Disjoint::<[f32; LANES]>::new(bytemuck::cast_slice_mut(output)));
        let parts = products.iter().map(|product| (product.weights, product.rows));
        self.for_each_task(parts, input, |task, workspace| {
            let matrix = products[task.product].weights;
            let tiles = match is_one_stream(set, matrix.shape().format) {
                true => [2 * task.strip, 2 * task.strip + 1],
                false => [task.strip, task.strips + task.strip],
            };
            let first_results = tiles.map(|tile| 2 * task.first_output + tile);
            let mut strip = task.strip(tiles.map(|tile| matrix.tile(tile)), &output, first_results, 2 * task.strips);
            strip.multiply(set, matrix.shape().format, &mut workspace.panel);
        });
    }

    /// Fills `output` with the `gating` of `gate · row` and `up · row` for each product's `[gate, up]` and rows in turn.
    pub fn multiply_gated(
        &mut self,
        products: &[Product<[Matrix; 2]>],
        gating: Gating,
        input: &Activations,
        output: &mut Activations,
    ) {
        let width = output.runs * RUN;
        let fits = |matrix: Matrix| (matrix.shape().rows, matrix.shape().columns) == (width, input.runs * RUN);
        assert!(products.iter().flat_map(|product| product.weights).all(fits));
        let (set, writer) = (self.set, &output.writer());
        let parts = products.iter().map(|product| (product.weights[0], product.rows));
        self.for_each_task(parts, input, |task, Workspace { panel, halves }| {
            let (matrices, results) = (products[task.product].weights, Disjoint::new(halves.as_flattened_mut()));
            // A strip is a tile of each matrix if their formats allow it, and otherwise both tiles of one.
            let [gate, up] = matrices.map(|matrix| matrix.shape().format);
            for strip in if gate == up && !is_one_stream(set, gate) { [[0, 2], [1, 3]] } else { [[0, 1], [2, 3]] } {
                let tiles = strip.map(|half| matrices[half / 2].tile(2 * task.strip + half % 2));
                let format = matrices[strip[0] / 2].shape().format;
                task.strip(tiles, &results, strip.map(|half| half * BLOCK_ROWS), 1).multiply(set, format, panel);
            }
            let halves = &*halves;
            with_isa!(set, isa => kernel!(isa, {
                for row in 0..task.rows.len() {
                    let mut values = [Floats::splat(isa, 0.0); 2];
                    for tile in 0..2 {
                        values[tile] = gating.apply(isa, task.product, 2 * task.strip + tile, [&halves[tile][row], &halves[2 + tile][row]]);
                    }
                    // SAFETY: tasks have outputs of their own.
                    unsafe { writer.write(task.first_output / task.strips + row, task.strip, values) };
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
        let (tiling, mut cuts) = (self.tiling, [Cut::default(); MAX_PRODUCTS]);
        let (mut count, mut tasks, mut outputs) = (0, 0, 0);
        for (matrix, rows) in products {
            let shape = matrix.shape();
            assert_eq!(shape.columns, input.runs * RUN);
            let block_rows =
                tiling.block_rows(rows.len(), Inputs::for_formats([shape.format]).row_bytes(shape.columns));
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
            let first_output = cut.first_output + first_row * cut.strips;
            job(
                &Task { product, strip, input, rows, first_output, strips: cut.strips, tiling },
                &mut workspace.product,
            );
        });
    }
}
