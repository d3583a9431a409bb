//! Drafters, whose weights are numbered after those of the model that they guess for.

use rufous_checkpoint::Checkpoint;

use super::{Builder, Result};
use crate::{Decoder, Drafter, Embedding, Head, Layer, Method, NextToken};

/// Qwen's head is a module beside the model. The others are a layer after the last.
const SEPARATE_HEAD: &str = "mtp.";

pub fn has_next_token_head(checkpoint: &Checkpoint) -> bool {
    checkpoint.tensors.keys().any(|name| name.ends_with(".eh_proj.weight") || name == "mtp.fc.weight")
}

impl Builder<'_> {
    /// Takes over the weights of `target`, so that what is described next may also name them.
    pub fn extend(&mut self, target: &Decoder) {
        self.first_file = target.files.len();
        self.files.splice(..0, target.files.iter().cloned());
        (self.matrices, self.vectors, self.experts) =
            (target.matrices.clone(), target.vectors.clone(), target.experts.clone());
        self.ropes = target.ropes.iter().map(|rope| (Default::default(), rope.clone())).collect();
        if self.checkpoint.config.is_block_drafter() {
            self.trunk = "";
        }
    }

    /// `target` with `draft`, and with every weight described so far.
    pub fn with_draft(&mut self, target: &Decoder, draft: Drafter) -> Decoder {
        let (context, context_limit) = (target.context, target.context_limit.clone());
        let assembled = self.assemble(target.embedding, target.layers.clone(), target.head);
        Decoder { draft: Some(draft), context, context_limit, ..assembled }
    }

    /// The multi-token prediction head, whose layer is described as one more of the model's.
    pub(super) fn next_token_head(
        &mut self,
        embedding: Embedding,
        head: Head,
        layer: impl FnOnce(&mut Self, usize) -> Result<Layer>,
    ) -> Result<Drafter> {
        let (count, trunk, is_separate) = (self.settings.layers, self.trunk, self.checkpoint.has("mtp.fc.weight"));
        if is_separate {
            self.trunk = SEPARATE_HEAD;
        }
        self.settings.layer = Some(if is_separate { 0 } else { count });
        let layers = vec![layer(self, count)?];
        self.settings.layer = Some(count).filter(|_| !is_separate);
        let method = Method::NextToken(NextToken {
            embedding_norm: self.norm(["nextn.enorm", "enorm|pre_fc_norm_embedding"])?,
            state_norm: self.norm(["nextn.hnorm", "hnorm|pre_fc_norm_hidden"])?,
            projection: self.matrix(["nextn.eh_proj", "eh_proj|fc"], self.hidden, 2 * self.hidden)?,
        });
        let head = Head { norm: self.norm(["nextn.shared_head_norm", "shared_head.norm|norm"])?, ..head };
        (self.settings.layer, self.trunk) = (None, trunk);
        Ok(Drafter { embedding, layers, head, taps: vec![count - 1], method })
    }
}
