//! DeepSeek-V3 and Kimi K2: latent attention, a few dense layers, then experts chosen by biased sigmoids.

use rufous_kernels::{LatentHeads, RUN};
use serde_json::json;

use super::builder::{
    ATTENTION_NORM, ATTENTION_OUTPUT, Builder, EXPERT_WIDTH, FEED_FORWARD_NORM, HEAD_COUNT, MAX_HEADS, MAX_WIDTH,
    Mixture, NormKind, Result,
};
use super::{Family, Names, Role};
use crate::{Decoder, FeedForward, LatentAttention, Layer, MatrixId, Mixer, Norm, Routing, Sight};

pub(super) const V3: Family = Family {
    names: ["deepseek2", "deepseek_v3|kimi_k2|kimi_k25"],
    defaults: || {
        json!({
            "max_position_embeddings": 4096, "first_k_dense_replace": 3, "n_shared_experts": 1, "n_group": 8,
            "topk_group": 4, "norm_topk_prob": true, "routed_scaling_factor": 2.5, "num_nextn_predict_layers": 1,
            // DeepSeek-V2's GGUFs have the same name, and a softmax router.
            "expert_gating_func": 1,
        })
    },
    describe: |model| describe(model, |_, _| Ok(Sight::All)),
};

pub(super) const QUERY_RANK: Names = ["attention.q_lora_rank", "q_lora_rank"];
pub(super) const ROTARY_SIZE: Names = ["rope.dimension_count", "qk_rope_head_dim"];
/// The norms inside attention have this epsilon, whatever the config says of the others.
pub(super) const INNER_EPSILON: f32 = 1e-6;
/// GGUF's number for a sigmoid router.
pub(super) const SIGMOID: u32 = 2;

pub(super) fn describe(model: &mut Builder, sight: impl Fn(&mut Builder, usize) -> Result<Sight>) -> Result<Decoder> {
    let dense_layers = dense_layers(model)?;
    model.decoder(|model, layer| {
        let attention = attention(model)?;
        let mixer = Mixer::Latent(LatentAttention { sight: sight(model, layer)?, ..attention });
        let norm = model.norm(FEED_FORWARD_NORM)?;
        Ok(Layer { mixer, feed_forward: if layer < dense_layers { model.dense(norm)? } else { sparse(model, norm)? } })
    })
}

fn dense_layers(model: &mut Builder) -> Result<usize> {
    const COUNT: Names = ["leading_dense_block_count", "first_k_dense_replace"];
    const KINDS: Names = ["", "mlp_layer_types"];
    if let Some(dense) = model.settings.layer_kinds(KINDS, ["dense", "sparse"])? {
        if !dense.is_sorted_by_key(|&dense| !dense) {
            return Err(model.settings.unsupported(KINDS));
        }
        model.settings.replace(COUNT[1], dense.iter().filter(|&&dense| dense).count());
    }
    Ok(model.settings.get(COUNT)?.unwrap_or(0))
}

fn heads(model: &mut Builder) -> Result<LatentHeads> {
    // Older GGUFs have a head's own sizes under the keys where newer ones have the sizes of what is cached.
    const KEY_SIZE: Names = ["attention.key_length_mla|attention.key_length", "qk_nope_head_dim"];
    const VALUE_SIZE: Names = ["attention.value_length_mla|attention.value_length", "v_head_dim"];
    let (is_gguf, settings) = (model.is_gguf(), &mut model.settings);
    let count = settings.count(HEAD_COUNT, MAX_HEADS)?;
    let rotary = settings.multiple(ROTARY_SIZE, 16, LatentHeads::MAX_WIDTH)?;
    let latent = settings.multiple(["attention.kv_lora_rank", "kv_lora_rank"], RUN, LatentHeads::MAX_WIDTH - rotary)?;
    let value = settings.multiple(VALUE_SIZE, RUN, LatentHeads::MAX_WIDTH)?;
    let plain = match is_gguf {
        true => settings.count(KEY_SIZE, MAX_WIDTH)?.saturating_sub(rotary),
        false => settings.count(["", KEY_SIZE[1]], MAX_WIDTH)?,
    };
    settings.require_multiple(KEY_SIZE, plain, RUN, LatentHeads::MAX_WIDTH)?;
    settings.note(KEY_SIZE[0], plain + rotary);
    settings.note("attention.key_length", latent + rotary);
    settings.note("attention.value_length", latent);
    settings.note("attention.head_count_kv", 1);
    Ok(LatentHeads { count, plain, rotary, latent, value })
}

fn attention(model: &mut Builder) -> Result<LatentAttention> {
    let (heads, hidden) = (heads(model)?, model.hidden);
    let (rank, key_size) = (model.settings.count(QUERY_RANK, MAX_WIDTH)?, heads.plain + heads.rotary);
    let adjacent = model.settings.implied("rope_interleave", true)?;
    let inner_norm = |model: &mut Builder, module, width| {
        Ok(Norm { epsilon: INNER_EPSILON, ..model.norm_as(NormKind::Rms, module, width)? })
    };
    let [keys_up, values_up] = up_projections(model, heads)?;
    Ok(LatentAttention {
        norm: model.norm(ATTENTION_NORM)?,
        query_down: model.matrix(["attn_q_a", "self_attn.q_a_proj"], rank, hidden)?,
        query_norm: inner_norm(model, ["attn_q_a_norm", "self_attn.q_a_layernorm"], rank)?,
        query_up: model.matrix(["attn_q_b", "self_attn.q_b_proj"], heads.count * key_size, rank)?,
        latent_down: model.matrix(
            ["attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"],
            heads.latent + heads.rotary,
            hidden,
        )?,
        latent_norm: inner_norm(model, ["attn_kv_a_norm", "self_attn.kv_a_layernorm"], heads.latent)?,
        keys_up,
        values_up,
        rope: model.rope(heads.rotary, adjacent)?,
        heads,
        score_scale: (model.yarn_score_gain()? / (key_size as f64).sqrt()) as f32,
        sight: Sight::All,
        output: model.matrix(ATTENTION_OUTPUT, hidden, heads.count * heads.value)?,
    })
}

/// transformers and older GGUFs have one matrix for both. Newer GGUFs and MLX have two, the keys' transposed.
fn up_projections(model: &mut Builder, heads: LatentHeads) -> Result<[Vec<MatrixId>; 2]> {
    const JOINED: Names = ["attn_kv_b", "self_attn.kv_b_proj"];
    const KEYS: Names = ["attn_k_b", "self_attn.embed_q"];
    const VALUES: Names = ["attn_v_b", "self_attn.unembed_out"];
    let LatentHeads { count, plain, latent, value, .. } = heads;
    let (keys_shape, values_shape) = ([count, latent, plain], [count, value, latent]);
    let [keys, values] = if model.expects(JOINED) {
        model.skip(KEYS);
        model.skip(VALUES);
        let both = model.find(JOINED, ".weight", &[count * (plain + value), latent])?;
        [
            both.cut(count, |head| head.rows(0..plain).transposed()),
            both.cut(count, |head| head.rows(plain..plain + value)),
        ]
    } else {
        let apart = [model.find(KEYS, ".weight", &keys_shape)?, model.find(VALUES, ".weight", &values_shape)?];
        apart.map(|all| all.cut(count, |head| head))
    };
    Ok([
        model.matrices(Role::Matrix, KEYS[0], &keys_shape, keys)?,
        model.matrices(Role::Matrix, VALUES[0], &values_shape, values)?,
    ])
}

fn sparse(model: &mut Builder, norm: Norm) -> Result<FeedForward> {
    let mut experts = model.experts(norm, Mixture::USUAL)?;
    experts.router.routing = routing(model, experts.router.per_token)?;
    let scale = model.settings.optional_positive(["expert_weights_scale", "routed_scaling_factor"])?;
    experts.router.scale = scale.unwrap_or(1.0) as f32;

    const SHARED: Names = ["expert_shared_count", "n_shared_experts"];
    let shared = usize::from(model.settings.get::<u8>(SHARED)?.unwrap_or(0));
    let width = shared * model.settings.count(EXPERT_WIDTH, MAX_WIDTH)?;
    Ok(match shared {
        0 => experts.into(),
        _ => experts.beside(model.mlp(norm, ["ffn_*_shexp", "mlp.shared_experts.*_proj"], width)?),
    })
}

fn routing(model: &mut Builder, per_token: usize) -> Result<Routing> {
    const GROUPS: Names = ["expert_group_count", "n_group"];
    let (count, settings) = (model.expert_count()?, &mut model.settings);
    settings.only(["expert_gating_func", ""], SIGMOID)?;
    settings.only_among(["", "scoring_func"], &["sigmoid"])?;
    settings.only_among(["", "topk_method"], &["noaux_tc"])?;
    let groups = settings.count_or(GROUPS, Routing::MAX_GROUPS, 1)?;
    let open_groups = settings.count_or(["expert_group_used_count", "topk_group"], groups, groups)?;
    if !count.is_multiple_of(groups) || count / groups < 2 || open_groups * (count / groups) < per_token {
        let reason = format!("{per_token} of {count} experts cannot be chosen from {open_groups} of {groups} groups");
        return Err(settings.invalid(GROUPS, reason));
    }
    let renormalized = settings.get(["expert_weights_norm", "norm_topk_prob"])?.unwrap_or(false);
    let bias = model.vector(["exp_probs_b.bias", "mlp.gate.e_score_correction_bias"], &[count])?;
    Ok(Routing::Sigmoid { bias, groups, open_groups, renormalized })
}
