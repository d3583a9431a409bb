//! Where a back end's time goes.

use std::ops::{Add, Index, IndexMut, Sub};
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

/// Implements `+` or `-` field by field.
macro_rules! fieldwise {
    ($operator:ident, $method:ident) => {
        impl $operator for Profile {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                let cost = |a: Cost, b: Cost| Cost {
                    time: a.time.$method(b.time),
                    bytes: a.bytes.$method(b.bytes),
                    int8_multiply_adds: a.int8_multiply_adds.$method(b.int8_multiply_adds),
                    f32_multiply_adds: a.f32_multiply_adds.$method(b.f32_multiply_adds),
                };
                let (a, b) = (self.store, other.store);
                Self {
                    costs: Operator::ALL.map(|operator| cost(self[operator], other[operator])),
                    store: Statistics {
                        hits: a.hits.$method(b.hits),
                        misses: a.misses.$method(b.misses),
                        bytes_read: a.bytes_read.$method(b.bytes_read),
                        waited: a.waited.$method(b.waited),
                    },
                    barriers: self.barriers.$method(other.barriers),
                }
            }
        }
    };
}

fieldwise!(Add, add);
fieldwise!(Sub, sub);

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
