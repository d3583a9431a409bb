//! Qwen2-MoE, which has a shared expert, and Qwen3, which normalises each query and key head.

use serde_json::json;

use super::builder::{Builder, EXPERT_WIDTH, FEED_FORWARD_NORM, MAX_WIDTH, Mixture, Result};
use super::{Family, Role};
use crate::{Attention, Decoder, Experts, Layer, Mixer, Mlp, Norm, Routing};

pub(super) const QWEN2_MOE: Family = Family {
    names: ["qwen2moe", "qwen2_moe"],
    defaults: || json!({ "max_position_embeddings": 32_768, "qkv_bias": true, "use_sliding_window": false }),
    describe: qwen2_moe,
};
pub(super) const QWEN3: Family = Family {
    names: ["qwen3", "qwen3"],
    defaults: || json!({ "max_position_embeddings": 32_768, "head_dim": 128, "use_sliding_window": false }),
    describe: qwen3,
};
pub(super) const QWEN3_MOE: Family = Family {
    names: ["qwen3moe", "qwen3_moe"],
    defaults: || json!({ "max_position_embeddings": 32_768, "norm_topk_prob": false, "use_sliding_window": false }),
    describe: qwen3_moe,
};

const SHARED_WIDTH: [&str; 2] = ["expert_shared_feed_forward_length", "shared_expert_intermediate_size"];

fn qwen2_moe(model: &mut Builder) -> Result<Decoder> {
    // Its first GGUFs give these widths only as the shapes of their tensors.
    for (key, module) in [(EXPERT_WIDTH[0], "ffn_down_exps"), (SHARED_WIDTH[0], "ffn_down_shexp")] {
        if let Some(&[.., width]) = model.shape_in_any_layer([module, ""]) {
            model.settings.replace(key, width);
        }
    }
    model.decoder(|model, _| {
        let (mixer, norm) = (Mixer::Attention(model.plain_attention()?), model.norm(FEED_FORWARD_NORM)?);
        let experts = experts(model, norm, false)?;
        Ok(Layer { mixer, feed_forward: experts.beside(shared_expert(model, norm)?) })
    })
}

fn qwen3(model: &mut Builder) -> Result<Decoder> {
    model.decoder(|model, _| {
        let (mixer, norm) = (Mixer::Attention(normed_attention(model)?), model.norm(FEED_FORWARD_NORM)?);
        Ok(Layer { mixer, feed_forward: model.dense(norm)? })
    })
}

fn qwen3_moe(model: &mut Builder) -> Result<Decoder> {
    model.decoder(|model, _| {
        let (mixer, norm) = (Mixer::Attention(normed_attention(model)?), model.norm(FEED_FORWARD_NORM)?);
        Ok(Layer { mixer, feed_forward: experts(model, norm, true)?.into() })
    })
}

pub(super) fn normed_attention(model: &mut Builder) -> Result<Attention> {
    let mut attention = model.plain_attention()?;
    attention.head_norms = model.query_and_key_norms([attention.heads.size; 2])?;
    Ok(attention)
}

fn experts(model: &mut Builder, norm: Norm, usually_renormalized: bool) -> Result<Experts> {
    let renormalized = model.settings.implied("norm_topk_prob", usually_renormalized)?;
    let mut experts = model.experts(norm, Mixture::USUAL)?;
    experts.router.routing = Routing::Softmax { renormalized };
    Ok(experts)
}

pub(super) fn shared_expert(model: &mut Builder, norm: Norm) -> Result<Mlp> {
    let width = model.settings.count(SHARED_WIDTH, MAX_WIDTH)?;
    let found = model.find(["ffn_gate_inp_shexp", "mlp.shared_expert_gate"], ".weight", &[1, model.hidden])?;
    let output_gate = model.matrices(Role::Router, "ffn_gate_inp_shexp", &[model.hidden], found)?.pop();
    Ok(Mlp { output_gate, ..model.mlp(norm, ["ffn_*_shexp", "mlp.shared_expert.*_proj"], width)? })
}
