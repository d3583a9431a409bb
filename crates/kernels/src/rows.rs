//! Operations on each row of a batch by itself.

use arrayvec::ArrayVec;

use crate::activations::{Activations, FloatRun};
use crate::disjoint::Disjoint;
use crate::isa::{Floats, Isa, LANES, kernel, prefetch, with_isa};
use crate::{Kernels, RUN};

/// Rows in a task. A batch of no more stays on the calling thread, which is quicker than sharing it out.
const ROWS_PER_TASK: usize = 4;

impl Kernels {
    pub(crate) fn for_each_row(&mut self, rows: usize, job: impl Fn(usize) + Sync) {
        let first = |task: usize| rows.min(task * ROWS_PER_TASK);
        self.pool.run(rows.div_ceil(ROWS_PER_TASK), |task, _| (first(task)..first(task + 1)).for_each(&job));
    }

    /// Calls `job` with the index and contents of each row of `width` values, on all threads.
    pub fn update_rows<T: Send>(&mut self, rows: &mut [T], width: usize, job: impl Fn(usize, &mut [T]) + Sync) {
        let (count, rows) = (rows.len() / width, Disjoint::new(rows));
        // SAFETY: each row is visited once.
        self.for_each_row(count, |row| job(row, unsafe { rows.part(row * width, width) }));
    }

    /// Fills `output` with the rows of `input`.
    pub fn prepare(&mut self, input: &[f32], output: &mut Activations) {
        self.normalize_with(input, None, output);
    }

    /// Fills `output` with the rows of `input`, each divided by its root mean square and multiplied by `weights`.
    pub fn normalize(&mut self, input: &[f32], weights: &[f32], epsilon: f32, output: &mut Activations) {
        self.normalize_with(input, Some((bytemuck::cast_slice(weights), epsilon)), output);
    }

    fn normalize_with(&mut self, input: &[f32], norm: Option<(&[FloatRun], f32)>, output: &mut Activations) {
        let (set, rows, runs) = (self.set, output.rows, output.runs);
        let input: &[FloatRun] = bytemuck::cast_slice(&input[..rows * runs * RUN]);
        let writer = &output.writer();
        self.for_each_row(rows, |row| {
            let input = &input[row * runs..][..runs];
            with_isa!(set, isa => kernel!(isa, {
                let factor = match norm {
                    Some((_, epsilon)) => (mean_square(isa, input) + epsilon).sqrt().recip(),
                    None => 1.0,
                };
                for (run, values) in input.iter().enumerate() {
                    let mut values = [Floats::load(isa, &values[0]), Floats::load(isa, &values[1])];
                    if let Some((weights, _)) = norm {
                        for half in 0..2 {
                            values[half] = values[half] * factor * Floats::load(isa, &weights[run][half]);
                        }
                    }
                    // SAFETY: each row is visited once.
                    unsafe { writer.write(row, run, values) };
                }
            }))
        });
    }

    /// Adds to each row of `total` its `terms` in order: rows of `parts`, by index, each times a weight.
    pub fn accumulate<T>(&mut self, total: &mut [f32], width: usize, parts: &[f32], terms: impl Fn(usize) -> T + Sync)
    where
        T: IntoIterator<Item = (usize, f32)>,
    {
        let set = self.set;
        self.update_rows(total, width, |row, total| {
            let mut terms = terms(row)
                .into_iter()
                .map(|(part, weight)| (parts[part * width..][..width].as_chunks().0, weight))
                .peekable();
            while terms.peek().is_some() {
                // Several at a time, so that they come from memory side by side.
                let terms: ArrayVec<_, 8> = terms.by_ref().take(8).collect();
                with_isa!(set, isa => add_scaled(isa, total.as_chunks_mut().0, &terms));
            }
        });
    }
}

fn add_scaled<I: Isa>(isa: I, total: &mut [[f32; LANES]], terms: &[(&[[f32; LANES]], f32)]) {
    kernel!(isa, {
        for (index, total) in total.iter_mut().enumerate() {
            let mut sum = Floats::load(isa, total);
            for (part, weight) in terms {
                prefetch(part.as_ptr().wrapping_add(index + 4).cast());
                sum = Floats::load(isa, &part[index]).scale_add(*weight, sum);
            }
            sum.store(total);
        }
    })
}

#[inline(always)]
fn mean_square<I: Isa>(isa: I, row: &[FloatRun]) -> f32 {
    let mut squares = [Floats::splat(isa, 0.0); 2];
    for run in row {
        for half in 0..2 {
            let values = Floats::load(isa, &run[half]);
            squares[half] = values.mul_add(values, squares[half]);
        }
    }
    (squares[0] + squares[1]).sum_lanes() / (row.len() * RUN) as f32
}
