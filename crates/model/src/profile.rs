//! Where a back end's time goes.

use std::ops::{Index, IndexMut};
use std::time::Duration;

use rufous_kernels::Shape;
use rufous_store::Statistics;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Projections,
    Attention,
    Router,
    GateUp,
    Down,
    Head,
    /// Embedding, norms, RoPE and residual sums.
    Rows,
}

impl Operator {
    pub const ALL: [Self; 7] =
        [Self::Projections, Self::Attention, Self::Router, Self::GateUp, Self::Down, Self::Head, Self::Rows];

    pub fn name(self) -> &'static str {
        match self {
            Self::Projections => "projections",
            Self::Attention => "attention",
            Self::Router => "router",
            Self::GateUp => "gate and up",
            Self::Down => "down",
            Self::Head => "head",
            Self::Rows => "norms and sums",
        }
    }
}

/// The time that an operator took, and the work that it could not have avoided.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub time: Duration,
    /// Weights, keys and values read.
    pub bytes: u64,
    pub int8_multiply_adds: u64,
    pub f32_multiply_adds: u64,
}

impl Cost {
    /// Counts a product of a matrix with `rows` inputs.
    pub fn add_product(&mut self, shape: Shape, rows: usize) {
        self.bytes += shape.bytes() as u64;
        let counter =
            if shape.format.is_quantized() { &mut self.int8_multiply_adds } else { &mut self.f32_multiply_adds };
        *counter += (shape.rows * shape.columns * rows) as u64;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Profile {
    costs: [Cost; Operator::ALL.len()],
    pub store: Statistics,
    /// The part of the operators' time spent waiting for the slowest thread.
    pub barriers: Duration,
}

impl Profile {
    /// What has been added since `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let cost = |now: Cost, then: Cost| Cost {
            time: now.time - then.time,
            bytes: now.bytes - then.bytes,
            int8_multiply_adds: now.int8_multiply_adds - then.int8_multiply_adds,
            f32_multiply_adds: now.f32_multiply_adds - then.f32_multiply_adds,
        };
        let (now, then) = (self.store, earlier.store);
        Self {
            costs: Operator::ALL.map(|operator| cost(self[operator], earlier[operator])),
            store: Statistics {
                hits: now.hits - then.hits,
                misses: now.misses - then.misses,
                bytes_read: now.bytes_read - then.bytes_read,
                waited: now.waited - then.waited,
            },
            barriers: self.barriers - earlier.barriers,
        }
    }
}

impl Index<Operator> for Profile {
    type Output = Cost;

    fn index(&self, operator: Operator) -> &Cost {
        &self.costs[operator as usize]
    }
}

impl IndexMut<Operator> for Profile {
    fn index_mut(&mut self, operator: Operator) -> &mut Cost {
        &mut self.costs[operator as usize]
    }
}
