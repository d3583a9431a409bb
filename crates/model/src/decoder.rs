//! A model's structure, and the forward pass.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use rufous_checkpoint::Checkpoint;
use rufous_kernels::{DeltaHeads, PAGE_TOKENS, Shape};
use rufous_store::{Expert, Loader, Part, Source};

use crate::family::{self, Purpose};
use crate::{Backend, Batch, Cost, Drafter, Embedding, Error, Head, Layer, MatrixId, Method, Mixer, Rope};

/// A decoder-only transformer: its blocks, and where their weights are on disk. The same for every device.
#[derive(Clone)]
pub struct Decoder {
    pub embedding: Embedding,
    pub layers: Vec<Layer>,
    pub head: Head,
    pub draft: Option<Drafter>,
    pub ropes: Vec<Rope>,
    /// The most tokens in a sequence.
    pub context: usize,
    /// Tells users why that is less than the model was made for, if it is.
    pub context_limit: Option<String>,
    /// The matrices that every token needs.
    pub matrices: Vec<Part>,
    pub vectors: Vec<Vector>,
    /// The experts of each layer that has them.
    pub experts: Vec<Arc<[Expert]>>,
    pub files: Vec<Arc<dyn Source>>,
}

/// Values that are held as `f32`: those of `part`, after `map`, times `scale`.
#[derive(Clone, Copy, Debug)]
pub struct Vector {
    pub part: Part,
    pub map: Option<fn(f32) -> f32>,
    pub scale: f32,
}

impl Decoder {
    pub fn open(checkpoint: &Checkpoint) -> Result<Self, Error> {
        Self::open_for(checkpoint, None)
    }

    /// The `context` that the user asks for decides which factors a model with LongRoPE uses.
    pub fn open_for(checkpoint: &Checkpoint, context: Option<usize>) -> Result<Self, Error> {
        Ok(family::describe(checkpoint, Purpose::Run { context, own_drafter: false })?.0)
    }

    /// The same model with the head that its checkpoint has for guessing, if it has one.
    pub fn with_own_drafter(&self, checkpoint: &Checkpoint, context: Option<usize>) -> Result<Option<Self>, Error> {
        let purpose = Purpose::Run { context, own_drafter: true };
        let described = family::has_next_token_head(checkpoint).then(|| family::describe(checkpoint, purpose));
        Ok(described.transpose()?.map(|(decoder, _)| Self { files: self.files.clone(), ..decoder }))
    }

    /// The same model with a drafter from another checkpoint: DFlash, or a model with the same vocabulary.
    pub fn with_drafter(&self, checkpoint: &Checkpoint) -> Result<Self, Error> {
        Ok(family::describe_drafter(checkpoint, self)?)
    }

    /// A model that has its sizes but no files, and so cannot run. The checkpoint may be a config, or headers alone.
    pub fn outline(checkpoint: &Checkpoint, context: Option<usize>) -> Result<Self, Error> {
        Ok(family::describe(checkpoint, Purpose::Outline { context })?.0)
    }

    /// Runs `batch` through the layers, after which `backend` can give the logits of its output rows.
    /// `between_layers` hears the share of the work that is done, and may abandon the rest.
    pub fn forward(
        &self,
        backend: &mut dyn Backend,
        batch: &Batch,
        mut between_layers: impl FnMut(f32) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        if let Some(Drafter { method: Method::Model, embedding, .. }) = &self.draft {
            backend.embed(embedding, batch)?;
            if self.run(backend, self.draft_layers(), batch, &[], |_| between_layers(0.0))?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        backend.embed(&self.embedding, batch)?;
        self.run(backend, 0..self.layers.len(), batch, &batch.outputs, between_layers)
    }

    /// Takes the residual stream through `layers`, and narrows it to the rows of `outputs`.
    pub(crate) fn run(
        &self,
        backend: &mut dyn Backend,
        layers: Range<usize>,
        batch: &Batch,
        outputs: &[u32],
        mut between_layers: impl FnMut(f32) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        let taps = self.draft.as_ref().map_or(&[][..], |draft| &draft.taps);
        for index in layers.clone() {
            if between_layers(index as f32 / layers.end as f32).is_break() {
                return Ok(ControlFlow::Break(()));
            }
            let (layer, next) = (self.layer(index), layers.contains(&(index + 1)).then(|| self.layer(index + 1)));
            let tap = taps.iter().position(|&tapped| tapped == index);
            backend.mix(index, &layer.mixer, batch)?;
            // The other rows have left their last keys and values, which is all that they are for.
            if next.is_none() && tap.is_none() {
                if outputs.is_empty() {
                    break;
                }
                backend.keep(outputs)?;
            }
            backend.feed_forward(index, &layer.feed_forward, next.and_then(Layer::experts))?;
            if let Some((place, drafting)) = tap.zip(backend.drafting()) {
                drafting.tap(place, batch);
                if next.is_none() {
                    backend.keep(outputs)?;
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The model's layers, and then its drafter's.
    pub(crate) fn all_layers(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter().chain(self.draft.iter().flat_map(|draft| &draft.layers))
    }

    pub(crate) fn draft_layers(&self) -> Range<usize> {
        self.layers.len()..self.all_layers().count()
    }

    pub(crate) fn layer(&self, index: usize) -> &Layer {
        self.all_layers().nth(index).expect("a layer of the model or its drafter")
    }

    /// Calls `read` with the number and logits of each of the `count` output rows of the last forward pass.
    pub fn read_logits(
        &self,
        backend: &mut dyn Backend,
        count: usize,
        read: impl FnMut(usize, &mut [f32]),
    ) -> Result<(), Error> {
        self.read_head(backend, &self.head, count, read)
    }

    pub(crate) fn read_head(
        &self,
        backend: &mut dyn Backend,
        head: &Head,
        count: usize,
        mut read: impl FnMut(usize, &mut [f32]),
    ) -> Result<(), Error> {
        let mut done = 0;
        while done < count {
            for logits in backend.logits(head, done..count)?.chunks_mut(self.shape(head.output.matrix).padded_rows()) {
                read(done, &mut logits[..self.vocabulary()]);
                done += 1;
            }
        }
        Ok(())
    }

    /// The same model with its weights in their faster and larger forms, if any has one.
    pub fn expanded(&self) -> Option<Self> {
        self.parts().any(|&part| part.expanded() != part).then(|| Self {
            matrices: self.matrices.iter().copied().map(Part::expanded).collect(),
            experts: self
                .experts
                .iter()
                .map(|bank| bank.iter().map(|expert| expert.map(Part::expanded)).collect())
                .collect(),
            ..self.clone()
        })
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.matrices.iter().chain(self.experts.iter().flat_map(|bank| bank.as_flattened()))
    }

    pub fn shape(&self, matrix: MatrixId) -> Shape {
        self.matrices[matrix.0].shape
    }

    /// The width of the residual stream.
    pub fn hidden(&self) -> usize {
        self.shape(self.embedding.table).columns
    }

    pub fn vocabulary(&self) -> usize {
        self.shape(self.head.output.matrix).rows
    }

    /// How many tokens an indexer lets a query see.
    pub fn chosen_tokens(&self) -> Option<usize> {
        // Later layers inherit what the first chose, so a model with any indexer has one there.
        match &self.layers.first()?.mixer {
            Mixer::Latent(block) => Some(block.indexer()?.chosen),
            Mixer::Attention(_) | Mixer::DeltaNet(_) => None,
        }
    }

    /// The most tokens of a sequence that may be guesses, in one pass or over several.
    pub fn most_guesses(&self) -> usize {
        let recurs = self.all_layers().any(|layer| matches!(layer.mixer, Mixer::DeltaNet(_)));
        if recurs { DeltaHeads::MOST_GUESSES } else { PAGE_TOKENS - 1 }
    }

    pub fn dense_bytes(&self) -> usize {
        self.matrices.iter().map(|part| part.shape.bytes()).sum()
    }

    pub fn vector_bytes(&self) -> usize {
        self.vectors.iter().map(|vector| vector.part.shape.rows * vector.part.shape.columns * size_of::<f32>()).sum()
    }

    pub fn parameters(&self) -> u64 {
        let parts = self.parts().chain(self.vectors.iter().map(|vector| &vector.part));
        parts.map(|part| (part.shape.rows * part.shape.columns) as u64).sum()
    }

    /// The weights that one token reads and multiplies in the layers, which leaves out attention and the head.
    pub fn layer_cost(&self) -> Cost {
        let mut cost = Cost::default();
        let dense = self
            .matrices
            .iter()
            .enumerate()
            .filter(|(id, _)| ![self.embedding.table.0, self.head.output.matrix.0].contains(id));
        let routed = self
            .layers
            .iter()
            .filter_map(Layer::experts)
            .flat_map(|block| &self.experts[block.bank][..block.router.per_token]);
        dense.map(|(_, part)| part).chain(routed.flatten()).for_each(|part| cost.add_product(part.shape, 1));
        cost
    }

    /// The size of the largest tile, which a loader must be able to read at once.
    fn largest_tile(&self) -> usize {
        self.parts().map(Part::tile_read_bytes).max().unwrap_or(0)
    }

    fn read_threads(&self, depth: usize) -> usize {
        self.parts().map(|part| part.read_threads(depth)).max().unwrap_or(depth)
    }

    pub fn loader(&self, depth: usize) -> Result<Loader, Error> {
        Ok(Loader::new(self.files.clone(), self.read_threads(depth), self.largest_tile())?)
    }

    pub fn loader_footprint(&self, depth: usize) -> usize {
        Loader::footprint(self.read_threads(depth), self.largest_tile())
    }

    pub fn read_vectors(&self) -> Result<Vec<Vec<f32>>, Error> {
        let read = |&Vector { part, map, scale }| {
            let values = rufous_store::read_floats(&self.files, part)?;
            Ok(values.into_iter().map(|value| scale * map.map_or(value, |map| map(value))).collect())
        };
        self.vectors.iter().map(read).collect()
    }
}
