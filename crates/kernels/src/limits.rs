//! Work to time a machine with: loops that only read memory or only multiply, and products of made-up weights.

use std::hint::black_box;
use std::time::Instant;

use crate::isa::{Floats, Isa, LANES, Words, kernel, prefetch, with_isa};
use crate::product::PREFETCH_BYTES;
use crate::{Activations, Format, Inputs, Kernels, Matrix, Product, Shape};

const TASKS_PER_THREAD: usize = 64;

/// Vector multiply-adds in a task.
const STEPS: usize = 120_000;

/// The arithmetic that a kind of weight is multiplied in.
#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    Int8,
    F32,
}

/// Fills `memory` with bytes that are ordinary, finite weights in every format.
pub fn fill_with_weights(memory: &mut [u8]) {
    for (index, word) in memory.as_chunks_mut().0.iter_mut().enumerate() {
        *word = (((index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) & 0x0707_0707_0707_0707) | 0x3838_3838_3838_3838)
            .to_le_bytes();
    }
}

impl Kernels {
    /// Reads nearly all of `memory` once, and returns how many bytes that was.
    pub fn read_memory(&mut self, memory: &[u8]) -> usize {
        // Two streams for each thread, as in a product. A power of two apart, they would compete for cache sets.
        const STREAM: usize = 147 << 10;
        let (set, (chunks, _)) = (self.set, memory.as_chunks::<{ 2 * STREAM }>());
        self.pool.run(chunks.len(), |task, _| with_isa!(set, isa => read(isa, chunks[task].split_at(STREAM).into())));
        chunks.as_flattened().len()
    }

    /// Multiplies `rows` input rows by matrices of `format` that fill `memory`, a few at a time as a layer of experts
    /// does, and returns the multiply-adds a second. `memory` must have come from [`fill_with_weights`].
    pub fn product_rate(&mut self, format: Format, rows: usize, memory: &[u8]) -> f64 {
        const SIDE: usize = 1024;
        const AT_ONCE: usize = 8;
        let shape = Shape { format, rows: SIDE, columns: SIDE };
        let mut storage = vec![0u32; rows * Inputs::ALL.row_bytes(SIDE) / 4];
        let mut input = Activations::new(bytemuck::cast_slice_mut(&mut storage), rows, SIDE, Inputs::ALL);
        self.prepare(&|_| &[0.5; SIDE], None, &mut input);
        let (indices, mut output): (Vec<u32>, _) = ((0..rows as u32).collect(), vec![1.0; AT_ONCE * rows * SIDE]);
        let matrices = memory.chunks_exact(shape.bytes()).take(memory.len() / shape.bytes() / rows.div_ceil(8));
        let products: Vec<_> =
            matrices.map(|bytes| Product { weights: Matrix::new(shape, bytes), rows: &indices }).collect();

        let start = Instant::now();
        products.chunks(AT_ONCE).for_each(|products| self.multiply(products, &input, &mut output));
        (products.len() * rows * SIDE * SIDE) as f64 / start.elapsed().as_secs_f64()
    }

    /// Multiplies in registers for some milliseconds, and returns the number of multiply-adds.
    pub fn multiply_flat_out(&mut self, arithmetic: Arithmetic) -> u64 {
        let (set, tasks) = (self.set, self.threads() * TASKS_PER_THREAD);
        self.pool.run(tasks, |_, _| with_isa!(set, isa => multiply(isa, arithmetic)));
        let per_lane = match arithmetic {
            Arithmetic::Int8 => 4,
            Arithmetic::F32 => 1,
        };
        (tasks * STEPS * LANES * per_lane) as u64
    }
}

fn read<I: Isa>(isa: I, streams: [&[u8]; 2]) {
    kernel!(isa, {
        let mut total = Words::splat(isa, 0);
        for (first, second) in streams[0].as_chunks::<64>().0.iter().zip(streams[1].as_chunks().0) {
            for line in [first, second] {
                prefetch(line.as_ptr().wrapping_add(PREFETCH_BYTES));
                total = total ^ Words::load(isa, line);
            }
        }
        black_box(total);
    })
}

/// Runs as many independent sums as the registers hold, to hide the multipliers' latency.
fn multiply<I: Isa>(isa: I, arithmetic: Arithmetic) {
    match (arithmetic, I::ROOMY) {
        (Arithmetic::Int8, true) => multiply_int8::<I, 20>(isa),
        (Arithmetic::Int8, false) => multiply_int8::<I, 6>(isa),
        (Arithmetic::F32, true) => multiply_f32::<I, 20>(isa),
        (Arithmetic::F32, false) => multiply_f32::<I, 6>(isa),
    }
}

fn multiply_int8<I: Isa, const CHAINS: usize>(isa: I) {
    kernel!(isa, {
        let inputs = Words::splat(isa, black_box(3));
        let mut sums = [inputs; CHAINS];
        for chain in 0..CHAINS {
            sums[chain] = black_box(inputs);
        }
        for _ in 0..STEPS / CHAINS {
            for chain in 0..CHAINS {
                // The weights depend on the sums so that the multiplication cannot be hoisted.
                sums[chain] = sums[chain].dot(sums[chain], inputs).pinned();
            }
        }
        for chain in 0..CHAINS {
            black_box(sums[chain]);
        }
    })
}

fn multiply_f32<I: Isa, const CHAINS: usize>(isa: I) {
    kernel!(isa, {
        let factor = Floats::splat(isa, black_box(0.5));
        let mut sums = black_box([factor; CHAINS]);
        for _ in 0..STEPS / CHAINS {
            for chain in 0..CHAINS {
                sums[chain] = factor.mul_add(factor, sums[chain]);
            }
        }
        black_box(sums);
    })
}
