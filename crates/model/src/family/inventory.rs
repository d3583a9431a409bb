//! A model as a standard GGUF would hold it, for converting it or making one up.

use std::sync::Arc;

use rufous_checkpoint::Checkpoint;
use rufous_store::{Part, Source};
use serde_json::{Map, Value};

use super::{Purpose, describe};
use crate::Error;

pub struct Inventory {
    /// `general.architecture`, and the architecture's own keys in full.
    pub metadata: Map<String, Value>,
    pub weights: Vec<Weight>,
    /// What the weights' parts are read from.
    pub files: Vec<Arc<dyn Source>>,
}

impl Inventory {
    /// Lists a safetensors checkpoint, or one made from a config alone. Fails on a setting that GGUF cannot hold.
    pub fn of(checkpoint: &Checkpoint) -> Result<Self, Error> {
        Ok(describe(checkpoint, Purpose::List)?.1)
    }
}

/// One of GGUF's tensors.
#[derive(Clone, Debug)]
pub struct Weight {
    pub name: String,
    /// Row-major.
    pub shape: Vec<usize>,
    pub role: Role,
    pub layer: Option<usize>,
    /// The checkpoint's tensors that it comes from, and their shapes.
    pub sources: Vec<(String, Vec<usize>)>,
    /// Their values, one part after another, are the tensor's before its `conversion`.
    pub parts: Vec<Part>,
    pub conversion: Conversion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Embedding,
    Head,
    Matrix,
    /// The same matrix of all a layer's experts.
    Expert,
    Router,
    /// Anything small that is kept as floats, whatever its shape.
    Vector,
}

/// How GGUF's values differ from the checkpoint's.
#[derive(Clone, Debug, Default)]
pub struct Conversion {
    pub order: Option<Order>,
    pub map: Option<fn(f32) -> f32>,
    /// The values of a tensor that is computed from settings, and so has no parts.
    pub values: Option<Vec<f32>>,
}

/// For each of GGUF's rows or columns, the checkpoint's. A tensor of one dimension is one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    Rows(Vec<usize>),
    Columns(Vec<usize>),
}
