//! OLMoE, which normalises queries and keys across all heads at once.

use serde_json::json;

use super::Family;
use super::builder::{Builder, FEED_FORWARD_NORM, MLP_WIDTH, Mixture, Result};
use crate::{Decoder, Layer, Mixer, Routing};

pub(super) const FAMILY: Family = Family {
    names: ["olmoe", "olmoe"],
    defaults: || json!({ "max_position_embeddings": 4096, "rms_norm_eps": 1e-5 }),
    describe,
};

fn describe(model: &mut Builder) -> Result<Decoder> {
    let renormalized = model.settings.implied("norm_topk_prob", false)?;
    model.decoder(|model, _| {
        let mut attention = model.plain_attention()?;
        let widths = [attention.heads.queries, attention.heads.key_values].map(|count| count * attention.heads.size);
        attention.head_norms = model.query_and_key_norms(widths)?;

        let norm = model.norm(FEED_FORWARD_NORM)?;
        let mut experts = model.experts(norm, Mixture { width: MLP_WIDTH, ..Mixture::USUAL })?;
        experts.router.routing = Routing::Softmax { renormalized };
        Ok(Layer { mixer: Mixer::Attention(attention), feed_forward: experts.into() })
    })
}
