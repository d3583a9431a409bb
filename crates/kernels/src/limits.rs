//! Loops that do nothing but read memory or multiply, whose speed is the machine's limit.

use std::hint::black_box;

use crate::Kernels;
use crate::isa::{Floats, Isa, LANES, Words, kernel, prefetch, with_isa};

const TASKS_PER_THREAD: usize = 64;
const STEPS: usize = 20_000;

/// Independent sums: enough to keep the multipliers busy, and few enough for the registers of every instruction set.
const CHAINS: usize = 6;

/// The arithmetic that a kind of weight is multiplied in.
#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    Int8,
    F32,
}

impl Kernels {
    /// Reads all of `memory` once.
    pub fn read_memory(&mut self, memory: &[u8]) {
        const CHUNK: usize = 256 << 10;
        let set = self.set;
        self.pool.run(memory.len().div_ceil(CHUNK), |task, _| {
            let chunk = &memory[task * CHUNK..memory.len().min((task + 1) * CHUNK)];
            with_isa!(set, isa => read(isa, chunk));
        });
    }

    /// Multiplies in registers for some milliseconds, and returns the number of multiply-adds.
    pub fn multiply_flat_out(&mut self, arithmetic: Arithmetic) -> u64 {
        let (set, tasks) = (self.set, self.threads() * TASKS_PER_THREAD);
        let (run, per_lane): (fn(_), _) = match arithmetic {
            Arithmetic::Int8 => (|set: crate::InstructionSet| with_isa!(set, isa => multiply_int8(isa)), 4),
            Arithmetic::F32 => (|set| with_isa!(set, isa => multiply_f32(isa)), 1),
        };
        self.pool.run(tasks, |_, _| run(set));
        (tasks * STEPS * CHAINS * LANES * per_lane) as u64
    }
}

fn read<I: Isa>(isa: I, memory: &[u8]) {
    kernel!(isa, {
        let mut total = Words::splat(isa, 0);
        for line in memory.as_chunks::<64>().0 {
            prefetch(line.as_ptr().wrapping_add(2048));
            total = total ^ Words::load(isa, line);
        }
        black_box(total);
    })
}

fn multiply_int8<I: Isa>(isa: I) {
    kernel!(isa, {
        let inputs = Words::splat(isa, black_box(3));
        let mut sums = black_box([inputs; CHAINS]);
        for _ in 0..STEPS {
            for chain in 0..CHAINS {
                // The weights depend on the sums so that the multiplication cannot be hoisted.
                sums[chain] = sums[chain].dot(sums[chain], inputs);
            }
        }
        black_box(sums);
    })
}

fn multiply_f32<I: Isa>(isa: I) {
    kernel!(isa, {
        let factor = Floats::splat(isa, black_box(0.5));
        let mut sums = black_box([factor; CHAINS]);
        for _ in 0..STEPS {
            for chain in 0..CHAINS {
                sums[chain] = factor.mul_add(factor, sums[chain]);
            }
        }
        black_box(sums);
    })
}
