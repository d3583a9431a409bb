//! Operations on each row of a batch by itself, shared out over the threads.

use arrayvec::ArrayVec;

use crate::activations::Activations;
use crate::disjoint::Disjoint;
use crate::isa::{Floats, kernel, prefetch, with_isa};
use crate::row::{Normalizer, Vector, vectors, vectors_mut};
use crate::{InstructionSet, Kernels, Normalization, RUN};

/// Values in a task. A batch of no more stays on the calling thread, which is quicker than sharing it out.
const VALUES_PER_TASK: usize = 4096;

impl Kernels {
    pub(crate) fn for_each_row(&mut self, rows: usize, width: usize, job: &(dyn Fn(usize) + Sync)) {
        let per_task = VALUES_PER_TASK.div_ceil(width.max(RUN * 8));
        let first = |task: usize| rows.min(task * per_task);
        self.pool.run(rows.div_ceil(per_task), |task, _| (first(task)..first(task + 1)).for_each(job));
    }

    /// Calls `job` with the index and contents of each row of `width` values.
    pub fn update_rows<T: Send>(&mut self, rows: &mut [T], width: usize, job: impl Fn(usize, &mut [T]) + Sync) {
        let (count, rows) = (rows.len() / width, Disjoint::new(rows));
        // SAFETY: each row is visited once.
        self.for_each_row(count, width, &|row| job(row, unsafe { rows.part(row * width, width) }));
    }

    /// Fills each row of `output` from the start of what `input` returns for it, under `norm` if there is one.
    pub fn prepare<'a>(
        &mut self,
        input: &(dyn Fn(usize) -> &'a [f32] + Sync),
        norm: Option<Normalization>,
        output: &mut Activations,
    ) {
        let (set, rows, runs) = (self.set, output.rows, output.runs);
        let writer = &output.writer();
        self.for_each_row(rows, runs * RUN, &|row| {
            let input = vectors(&input(row)[..runs * RUN]);
            with_isa!(set, isa => kernel!(isa, {
                let normalizer = match norm {
                    Some(norm) => Normalizer::new(isa, norm, input),
                    None => Normalizer::NONE,
                };
                for (run, [first, second]) in input.as_chunks().0.iter().enumerate() {
                    let values = [normalizer.apply(isa, 2 * run, first), normalizer.apply(isa, 2 * run + 1, second)];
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
            let term = |(part, weight): (usize, f32)| (vectors(&parts[part * width..][..width]), weight);
            let mut terms = terms(row).into_iter().map(term).peekable();
            while terms.peek().is_some() {
                // Several at a time, so that they come from memory side by side.
                let terms: ArrayVec<_, 8> = terms.by_ref().take(8).collect();
                add_scaled(set, vectors_mut(total), &terms);
            }
        });
    }
}

fn add_scaled(set: InstructionSet, total: &mut [Vector], terms: &[(&[Vector], f32)]) {
    with_isa!(set, isa => kernel!(isa, {
        for (index, total) in total.iter_mut().enumerate() {
            let mut sum = Floats::load(isa, total);
            for (part, weight) in terms {
                prefetch(part.as_ptr().wrapping_add(index + 4).cast());
                sum = Floats::load(isa, &part[index]).scale_add(*weight, sum);
            }
            sum.store(total);
        }
    }))
}
