//! A model's tensors by their two names, which are relative to the layer being described, or else to the model.

use rufous_checkpoint::{Checkpoint, Container, Error, shortened};
use rufous_kernels::RUN;
use rufous_store::Part;

use super::{Builder, Purpose, Result};
use crate::family::{Conversion, Names, Order, Role, Weight, spellings};
use crate::{Linear, MatrixId, Norm, Vector, VectorId};

/// Modules that a text model can do without: those that see, hear, or draft tokens.
const SPARE_MODULES: [&str; 9] = [
    "audio_tower",
    "embed_audio",
    "embed_vision",
    "mm_projector",
    "mtp",
    "multi_modal_projector",
    "rotary_emb",
    "vision_tower",
    "visual",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NormKind {
    Rms,
    /// An RMS norm whose weights are stored less one.
    RmsFromZero,
    /// LayerNorm, with a bias.
    Layer,
}

/// The checkpoint's tensors that make up one of GGUF's.
#[derive(Default)]
pub struct Found {
    pub sources: Vec<(String, Vec<usize>)>,
    pub parts: Vec<Part>,
}

impl Found {
    /// Cuts each part into `count` of equal height, and keeps a `view` of each.
    pub fn cut(&self, count: usize, view: impl Fn(Part) -> Part) -> Self {
        let pieces = |&whole: &Part| {
            let rows = whole.shape.rows / count;
            (0..count).map(move |index| whole.rows(index * rows..(index + 1) * rows))
        };
        Self { sources: self.sources.clone(), parts: self.parts.iter().flat_map(pieces).map(view).collect() }
    }
}

/// Multimodal models put the text model in a module of its own, in either of two places.
pub(super) fn trunk(checkpoint: &Checkpoint) -> &'static str {
    let has_embedding = |trunk: &&str| checkpoint.has(&format!("{trunk}embed_tokens.weight"));
    ["model.language_model.", "language_model.model."].into_iter().find(has_embedding).unwrap_or("model.")
}

impl Builder<'_> {
    fn full_name(&self, container: Container, name: &str, suffix: &str) -> String {
        match (container, self.settings.layer) {
            (Container::Gguf, Some(layer)) => format!("blk.{layer}.{name}{suffix}"),
            (Container::Gguf, None) => format!("{name}{suffix}"),
            (_, Some(layer)) => format!("{}layers.{layer}.{name}{suffix}", self.trunk),
            (_, None) if name == "lm_head" && self.trunk.starts_with("model.") => format!("{name}{suffix}"),
            (_, None) if name == "lm_head" => format!("language_model.{name}{suffix}"),
            (_, None) => format!("{}{name}{suffix}", self.trunk),
        }
    }

    /// The full name under which the checkpoint has a tensor, or would usually have it.
    pub(super) fn stored_name(&self, names: Names, suffix: &str) -> String {
        let container = self.checkpoint.container;
        let mut all = spellings(names, container).map(|name| self.full_name(container, name, suffix));
        all.clone().find(|name| self.checkpoint.has(name)).or_else(|| all.next()).unwrap_or_default()
    }

    pub fn has(&self, names: Names, suffix: &str) -> bool {
        self.checkpoint.has(&self.stored_name(names, suffix))
    }

    pub fn is_only_config(&self) -> bool {
        self.checkpoint.tensors.is_empty()
    }

    /// Whether a module has weights. A checkpoint that is only a config is taken to have all.
    pub fn expects(&self, module: Names) -> bool {
        self.is_only_config() || self.has(module, ".weight")
    }

    /// The stored shape of a module's weights in the first layer that has them.
    pub fn shape_in_any_layer(&self, module: Names) -> Option<&[usize]> {
        let name = spellings(module, self.checkpoint.container).next()?;
        let in_layer = |layer| self.checkpoint.tensors.get(&format!("{}{layer}.{name}.weight", self.layer_prefix()));
        (0..self.settings.layers).find_map(in_layer).map(|tensor| &*tensor.shape)
    }

    fn layer_prefix(&self) -> String {
        if self.is_gguf() { "blk.".to_owned() } else { format!("{}layers.", self.trunk) }
    }

    /// Lets a module's tensors go unused.
    pub fn skip(&mut self, module: Names) {
        let prefix = self.stored_name(module, ".");
        let later = self.checkpoint.tensors.range(prefix.clone()..).map(|(name, _)| name.as_str());
        self.used.extend(later.take_while(|name| name.starts_with(&prefix)));
    }

    /// The tensor of this shape, as one part with all its rows.
    pub fn find(&mut self, names: Names, suffix: &str, shape: &[usize]) -> Result<Found> {
        let name = self.stored_name(names, suffix);
        let weights = self.checkpoint.weights(&name, shape)?;
        let planes = weights.planes.map(|(file, offset)| (self.first_file + file, offset));
        let part = Part::new(weights.encoding, planes, weights.rows, weights.columns);
        self.used.extend(weights.names);
        Ok(Found { sources: vec![(name, shape.to_vec())], parts: vec![part] })
    }

    /// Accounts for one of GGUF's tensors, which has this whole name within the layer, and returns its parts.
    pub(super) fn list(&mut self, role: Role, gguf: &str, shape: &[usize], found: Found) -> Result<Vec<Part>> {
        let Found { sources, parts } = found;
        if role != Role::Vector && !parts[0].shape.columns.is_multiple_of(RUN) {
            let (name, columns) = (&sources[0].0, parts[0].shape.columns);
            let feature = format!("width of {columns} in {name}: it must be a multiple of {RUN}");
            return Err(Error::unsupported(&self.checkpoint.path, feature));
        }
        if self.purpose == Purpose::List {
            let (name, layer) = (self.full_name(Container::Gguf, gguf, ""), self.settings.layer);
            let (shape, parts, conversion) = (shape.to_vec(), parts.clone(), Conversion::default());
            self.listed.push(Weight { name, shape, role, layer, sources, parts, conversion });
        }
        Ok(parts)
    }

    /// Says how a tensor that has been asked for differs in GGUF. Only an inventory needs to know.
    pub(super) fn convert(&mut self, gguf: &str, describe: impl FnOnce(&mut Conversion)) {
        let name = self.full_name(Container::Gguf, gguf, "");
        if let Some(weight) = self.listed.iter_mut().rfind(|weight| weight.name == name) {
            describe(&mut weight.conversion);
        }
    }

    /// Says that GGUF has the rows or columns of a tensor, named in full within the layer, in another order.
    pub fn reorder(&mut self, gguf: &str, order: impl FnOnce() -> Order) {
        self.convert(gguf, |conversion| conversion.order = Some(order()));
    }

    /// Makes a matrix of each part of what GGUF holds as the module `gguf`.
    pub fn matrices(&mut self, role: Role, gguf: &str, shape: &[usize], found: Found) -> Result<Vec<MatrixId>> {
        let (first, parts) = (self.matrices.len(), self.list(role, &format!("{gguf}.weight"), shape, found)?);
        self.matrices.extend(parts);
        Ok((first..self.matrices.len()).map(MatrixId).collect())
    }

    pub fn matrix_for(&mut self, role: Role, module: Names, rows: usize, columns: usize) -> Result<MatrixId> {
        let found = self.find(module, ".weight", &[rows, columns])?;
        Ok(self.matrices(role, module[0], &[rows, columns], found)?[0])
    }

    pub fn matrix(&mut self, module: Names, rows: usize, columns: usize) -> Result<MatrixId> {
        self.matrix_for(Role::Matrix, module, rows, columns)
    }

    pub(super) fn linear(&mut self, module: Names, rows: usize, columns: usize, biased: bool) -> Result<Linear> {
        let matrix = self.matrix(module, rows, columns)?;
        Ok(Linear { matrix, bias: biased.then(|| self.bias(module, rows)).transpose()? })
    }

    /// transformers has a `setting` for a bias. GGUF has only the tensor.
    pub(super) fn is_biased(&mut self, module: Names, setting: &str) -> Result<bool> {
        Ok(self.settings.get(["", setting])?.unwrap_or_else(|| self.has(module, ".bias")))
    }

    pub fn vector_from(&mut self, gguf: &str, shape: &[usize], found: Found) -> Result<VectorId> {
        let part = self.list(Role::Vector, gguf, shape, found)?[0];
        self.vectors.push(Vector { part, map: None, scale: 1.0 });
        Ok(VectorId(self.vectors.len() - 1))
    }

    /// Takes whole names, since not all end in `.weight`.
    pub fn vector(&mut self, names: Names, shape: &[usize]) -> Result<VectorId> {
        self.vector_ending(names, "", shape)
    }

    fn vector_ending(&mut self, names: Names, suffix: &str, shape: &[usize]) -> Result<VectorId> {
        let found = self.find(names, suffix, shape)?;
        self.vector_from(&format!("{}{suffix}", names[0]), shape, found)
    }

    pub fn bias(&mut self, module: Names, len: usize) -> Result<VectorId> {
        self.vector_ending(module, ".bias", &[len])
    }

    /// Applies `map` to the values of a vector as they are loaded, or converted: GGUF has the results.
    pub fn map(&mut self, vector: VectorId, gguf: &str, map: fn(f32) -> f32) {
        if !self.is_gguf() {
            self.vectors[vector.0].map = Some(map);
            self.convert(gguf, |conversion| conversion.map = Some(map));
        }
    }

    /// Multiplies the values of a vector as they are loaded, from either container.
    pub fn scale(&mut self, vector: VectorId, scale: f32) {
        self.vectors[vector.0].scale = scale;
    }

    /// The family's kind of norm, over the residual stream.
    pub fn norm(&mut self, module: Names) -> Result<Norm> {
        self.norm_as(self.norm_kind, module, self.hidden)
    }

    pub fn norm_as(&mut self, kind: NormKind, module: Names, width: usize) -> Result<Norm> {
        let weights = self.vector_ending(module, ".weight", &[width])?;
        if kind == NormKind::RmsFromZero {
            self.map(weights, &format!("{}.weight", module[0]), |weight| 1.0 + weight);
        }
        let centered = kind == NormKind::Layer;
        let bias = centered.then(|| self.bias(module, width)).transpose()?;
        Ok(Norm { weights: Some(weights), bias, centered, epsilon: self.epsilon })
    }

    /// A bias or an extra norm that went unread would give wrong answers without a sign.
    pub(super) fn refuse_unused_tensors(&self) -> Result<()> {
        let layer_prefix = self.layer_prefix();
        let layer = |name: &str| name.strip_prefix(&layer_prefix)?.split('.').next()?.parse().ok();
        let is_spare = |name: &str| {
            name.split('.').any(|module| SPARE_MODULES.contains(&module))
                || layer(name).is_some_and(|layer| (self.settings.layers..self.settings.stored_layers).contains(&layer))
        };
        match self.checkpoint.tensors.keys().find(|name| !self.used.contains(name.as_str()) && !is_spare(name)) {
            Some(name) => {
                let feature = format!("tensor {}: without it, the model would run wrongly", shortened(name));
                Err(Error::unsupported(&self.checkpoint.path, feature))
            }
            None => Ok(()),
        }
    }
}
