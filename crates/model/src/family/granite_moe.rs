//! GraniteMoE: Llama with experts, and with scales on the embedding, the scores, each block and the logits.

use serde_json::json;

use super::builder::{Builder, FEED_FORWARD_NORM, Layout, MLP_WIDTH, Mixture, Result};
use super::{Family, Names, llama};
use crate::{Attention, Decoder, Experts, Layer, Mixer};

pub(super) const FAMILY: Family = Family {
    names: ["granitemoe", "granitemoe"],
    defaults: || json!({ "attention_multiplier": 1, "logits_scaling": 1, "num_local_experts": 8, "num_experts_per_tok": 2 }),
    describe,
};

const MIXTURE: Mixture = Mixture {
    router: "block_sparse_moe.router.layer|block_sparse_moe.router",
    width: MLP_WIDTH,
    layouts: &[
        Layout::Fused("block_sparse_moe.*_linear.weight", ["input", "output"]),
        Layout::Fused("block_sparse_moe.experts.*_proj", Layout::GATE_UP_DOWN),
        Layout::Stacked("block_sparse_moe.switch_mlp.*_proj.weight"),
    ],
};

fn describe(model: &mut Builder) -> Result<Decoder> {
    // Granite files use this key to switch RoPE off altogether.
    model.settings.only(["rope.scaling.finetuned", ""], true)?;
    let score_scale = scale(model, ["attention.scale", "attention_multiplier"])?;
    let residual_scale = scale(model, ["residual_scale", "residual_multiplier"])?.unwrap_or(1.0);
    let mut decoder = model.decoder(|model, _| {
        let (attention, norm) = (llama::attention(model)?, model.norm(FEED_FORWARD_NORM)?);
        let score_scale = score_scale.unwrap_or(attention.score_scale);
        Ok(Layer {
            mixer: Mixer::Attention(Attention { score_scale, residual_scale, ..attention }),
            feed_forward: Experts { residual_scale, ..model.experts(norm, MIXTURE)? }.into(),
        })
    })?;
    decoder.embedding.scale = scale(model, ["embedding_scale", "embedding_multiplier"])?.unwrap_or(1.0);
    decoder.head.scale = scale(model, ["logit_scale", "logits_scaling"])?.map_or(1.0, f32::recip);
    Ok(decoder)
}

/// llama.cpp writes zero for a scale that does not apply.
fn scale(model: &mut Builder, names: Names) -> Result<Option<f32>> {
    if model.is_gguf() && model.settings.get(names)? == Some(0.0) {
        return Ok(None);
    }
    Ok(model.settings.optional_positive(names)?.map(|scale| scale as f32))
}
