//! A kernel's small weights. They share a buffer, and constants tell the kernel where each is, so layers of one shape
//! still share the kernel.

use rufous_model::{Norm, VectorId};

use crate::kernel::Source;

#[derive(Clone)]
pub(crate) struct Vectors<'a> {
    /// All of the model's.
    model: &'a [Vec<f32>],
    pub values: Vec<f32>,
    pub constants: Source,
}

impl<'a> Vectors<'a> {
    pub fn new(model: &'a [Vec<f32>]) -> Self {
        Self { model, values: Vec::new(), constants: Source::default() }
    }

    pub fn with(self, name: &str, vector: impl Into<Option<VectorId>>) -> Self {
        let values = vector.into().map(|id| &*self.model[id.0]);
        self.with_values(name, values)
    }

    pub fn with_values(mut self, name: &str, values: Option<&[f32]>) -> Self {
        let offset = self.add(values);
        Self { constants: self.constants.constant(name, offset), ..self }
    }

    /// A norm without weights of its own covers `width` values.
    pub fn with_norm(mut self, name: &str, norm: impl Into<Option<Norm>>, width: usize) -> Self {
        let (model, ones) = (self.model, vec![1.0; width]);
        let fields = norm.into().map_or_else(String::new, |Norm { weights, bias, centered, epsilon }| {
            let weights = weights.map_or(&ones, |id| &model[id.0]);
            let (quads, weights, bias) =
                (weights.len() / 4, self.add(Some(weights)), self.add(bias.map(|id| &*model[id.0])));
            format!("{quads}, {weights}, {bias}, {centered}, {epsilon:e}")
        });
        Self { constants: self.constants.constant(name, format_args!("Norm({fields})")), ..self }
    }

    /// Returns the values' offset in quads, as WGSL.
    fn add(&mut self, values: Option<&[f32]>) -> String {
        let Some(values) = values else { return "ABSENT".into() };
        let offset = self.values.len() / 4;
        self.values.extend(values);
        self.values.resize(self.values.len().next_multiple_of(4), 0.0);
        format!("{offset}u")
    }
}
