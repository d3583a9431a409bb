//! Finding a checkpoint's tensors by name, and checking them against its config.

use std::collections::HashSet;
use std::sync::Arc;

use rufous_checkpoint::{Checkpoint, Config, Container};
use rufous_kernels::RUN;
use rufous_store::{Expert, Part, Source};

use crate::{Decoder, Embedding, Error, Head, Layer, MatrixId, Norm, Rope, VectorId};

/// A tensor's name in GGUF and in safetensors, without the layer's prefix and `.weight`.
pub(super) type Names<'a> = [&'a str; 2];

/// Collects the weights that a family asks for.
pub(super) struct Tensors<'a> {
    checkpoint: &'a Checkpoint,
    pub config: &'a Config,
    /// The layer that names are relative to.
    pub layer: Option<usize>,
    used: HashSet<&'a str>,
    files: Vec<Arc<dyn Source>>,
    matrices: Vec<Part>,
    vectors: Vec<Part>,
    experts: Vec<Arc<[Expert]>>,
}

impl<'a> Tensors<'a> {
    pub fn new(checkpoint: &'a Checkpoint, files: Vec<Arc<dyn Source>>) -> Self {
        let (config, used) = (&checkpoint.config, HashSet::new());
        Self { checkpoint, config, layer: None, used, files, matrices: vec![], vectors: vec![], experts: vec![] }
    }

    pub fn is_gguf(&self) -> bool {
        self.checkpoint.container == Container::Gguf
    }

    pub fn unfit(&self, problem: String) -> Error {
        Error::Unfit { model: self.checkpoint.path.display().to_string(), problem }
    }

    fn full_name(&self, [gguf, safetensors]: Names) -> String {
        match (self.is_gguf(), self.layer) {
            (true, Some(layer)) => format!("blk.{layer}.{gguf}.weight"),
            (true, None) => format!("{gguf}.weight"),
            (false, Some(layer)) => format!("model.layers.{layer}.{safetensors}.weight"),
            (false, None) => format!("{safetensors}.weight"),
        }
    }

    pub fn has(&self, names: Names) -> bool {
        self.checkpoint.has(&self.full_name(names))
    }

    /// The tensor of exactly this shape, as one matrix of all its rows.
    fn find(&mut self, names: Names, shape: &[usize]) -> Result<Part, Error> {
        let name = self.full_name(names);
        let weights = self.checkpoint.weights(&name, shape).map_err(|error| Error::Checkpoint(error.to_string()))?;
        if shape.len() > 1 && !weights.columns.is_multiple_of(RUN) {
            let columns = weights.columns;
            return Err(self.unfit(format!("{name} is {columns} wide; only multiples of {RUN} are supported")));
        }
        self.used.extend(weights.names);
        Ok(Part::new(weights.encoding, weights.planes, weights.rows, weights.columns))
    }

    pub fn matrix(&mut self, names: Names, rows: usize, columns: usize) -> Result<MatrixId, Error> {
        let part = self.find(names, &[rows, columns])?;
        self.matrices.push(part);
        Ok(MatrixId(self.matrices.len() - 1))
    }

    pub fn norm(&mut self, names: Names) -> Result<Norm, Error> {
        let part = self.find(names, &[self.config.hidden])?;
        self.vectors.push(part);
        Ok(Norm::rms(VectorId(self.vectors.len() - 1), self.config.norm_epsilon))
    }

    /// The values of a vector that shapes the model rather than taking part in the forward pass.
    pub fn values(&mut self, names: Names, len: usize) -> Result<Vec<f32>, Error> {
        let part = self.find(names, &[len])?;
        Ok(rufous_store::read_floats(&self.files, part)?)
    }

    /// Cuts a tensor of `count` layers into the `FUSED` matrices of `rows` × `columns` that each layer holds.
    pub fn stack<const FUSED: usize>(
        &mut self,
        names: Names,
        [count, rows, columns]: [usize; 3],
    ) -> Result<Vec<[Part; FUSED]>, Error> {
        let whole = self.find(names, &[count, FUSED * rows, columns])?;
        let part = |index: usize| whole.rows(index * rows..(index + 1) * rows);
        Ok((0..count).map(|layer| std::array::from_fn(|index| part(layer * FUSED + index))).collect())
    }

    /// Registers a layer's experts and returns their bank's number.
    pub fn bank(&mut self, experts: impl Iterator<Item = Expert>) -> usize {
        self.experts.push(experts.collect());
        self.experts.len() - 1
    }

    pub fn finish(self, embedding: Embedding, layers: Vec<Layer>, head: Head, rope: Rope) -> Result<Decoder, Error> {
        // A bias or an extra norm that went unread would give wrong answers without a sign.
        let redundant = |name: &str| name.ends_with("rotary_emb.inv_freq") || name == "lm_head.weight";
        if let Some(name) =
            self.checkpoint.tensors.keys().find(|name| !self.used.contains(name.as_str()) && !redundant(name))
        {
            return Err(
                self.unfit(format!("Rufous has no use for the tensor {name}, so it would run this model wrongly"))
            );
        }
        let Self { config, files, matrices, vectors, experts, .. } = self;
        Ok(Decoder {
            embedding,
            layers,
            head,
            ropes: vec![rope],
            context: config.context,
            matrices,
            vectors,
            experts,
            files,
        })
    }
}
