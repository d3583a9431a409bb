//! The architecture, from `config.json`. Absent settings take transformers' defaults.

use crate::config::{default_attention_scale, read_layer_count};
use crate::settings::Settings;
use crate::{Config, Error, Experts, Family, Rope, RopeScaling};

pub(super) fn read(model: &Settings) -> Result<Config, Error> {
    let family = Family::read(model, "model_type")?;
    refuse_unimplemented(model)?;
    let layers = read_layer_count(model, "num_hidden_layers")?;
    let hidden: usize = model.require("hidden_size")?;
    let heads = model.same_for_all_layers("num_attention_heads", layers)?;
    let head_size = model.get("head_dim")?.unwrap_or(hidden / heads.max(1));

    let llama = Config {
        family,
        layers,
        hidden,
        vocabulary: model.require("vocab_size")?,
        context: model.get("max_position_embeddings")?.unwrap_or(2048),
        heads,
        kv_heads: model.per_layer("num_key_value_heads", layers)?.unwrap_or_else(|| vec![heads; layers]),
        head_size,
        ffn_width: model.same_for_all_layers("intermediate_size", layers)?,
        experts: None,
        norm_epsilon: model.get("rms_norm_eps")?.unwrap_or(1e-6),
        rope: read_rope(model)?,
        tied_head: model.get("tie_word_embeddings")?.unwrap_or(false),
        embedding_scale: 1.0,
        residual_scale: 1.0,
        attention_scale: default_attention_scale(head_size),
        logit_divisor: 1.0,
    };
    let config = match family {
        Family::Llama => {
            model.allow_only("num_local_experts", 0)?;
            llama
        }
        Family::GraniteMoe => Config {
            experts: Some(Experts {
                count: model.get("num_local_experts")?.unwrap_or(8),
                per_token: model.get("num_experts_per_tok")?.unwrap_or(2),
            }),
            embedding_scale: model.get("embedding_multiplier")?.unwrap_or(1.0),
            residual_scale: model.get("residual_multiplier")?.unwrap_or(1.0),
            attention_scale: model.get("attention_multiplier")?.unwrap_or(1.0),
            logit_divisor: model.get("logits_scaling")?.unwrap_or(1.0),
            ..llama
        },
    };
    config.validated(model.path())
}

/// Older files have `rope_theta` and `rope_scaling`; newer ones put both in `rope_parameters`.
fn read_rope(model: &Settings) -> Result<Rope, Error> {
    let old = model.section("rope_scaling")?;
    let rope = if old.is_empty() { model.section("rope_parameters")? } else { old };
    rope.allow_only("partial_rotary_factor", 1.0)?;

    let type_key = if rope.value("rope_type").is_some() { "rope_type" } else { "type" };
    let scaling = match rope.get::<String>(type_key)?.as_deref() {
        None | Some("default") => RopeScaling::None,
        Some("linear") => RopeScaling::Linear { factor: rope.require("factor")? },
        Some("llama3") => RopeScaling::Llama3 {
            factor: rope.require("factor")?,
            low_frequency_factor: rope.require("low_freq_factor")?,
            high_frequency_factor: rope.require("high_freq_factor")?,
            original_context: rope.require("original_max_position_embeddings")?,
        },
        Some(_) => return Err(rope.unsupported(type_key)),
    };
    Ok(Rope { base: rope.get("rope_theta")?.or(model.get("rope_theta")?).unwrap_or(10_000.0), scaling })
}

fn refuse_unimplemented(model: &Settings) -> Result<(), Error> {
    model.allow_only("attention_bias", false)?;
    model.allow_only("mlp_bias", false)?;
    model.allow_only("partial_rotary_factor", 1.0)?;
    model.allow_only("rope_interleaved", false)?;
    model.allow_only("shared_intermediate_size", 0)?;
    if model.get("use_sliding_window")? != Some(false) {
        model.forbid("sliding_window")?;
    }
    match model.get::<String>("hidden_act")?.as_deref() {
        None | Some("silu" | "swish") => Ok(()),
        Some(_) => Err(model.unsupported("hidden_act")),
    }
}
