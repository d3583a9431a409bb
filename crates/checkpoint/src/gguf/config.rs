//! The architecture, from GGUF's `ARCHITECTURE.*` keys.

use std::collections::BTreeMap;

use crate::config::{default_attention_scale, read_layer_count};
use crate::settings::Settings;
use crate::{Config, Error, Experts, Family, Rope, RopeScaling, Tensor};

pub(super) fn read(metadata: &Settings, family: Family, tensors: &BTreeMap<String, Tensor>) -> Result<Config, Error> {
    let path = metadata.path();
    let model = metadata.section(&metadata.require::<String>("general.architecture")?)?;
    let Some(&[vocabulary, _]) = tensors.get("token_embd.weight").map(|embedding| embedding.shape.as_slice()) else {
        return Err(Error::invalid(path, "not a whole model: it has no matrix token_embd.weight"));
    };
    let layers = read_layer_count(&model, "block_count")?;
    let hidden: usize = model.require("embedding_length")?;
    let heads = model.same_for_all_layers("attention.head_count", layers)?;
    let head_size = model.get("attention.key_length")?.unwrap_or(hidden / heads.max(1));
    // llama.cpp writes zero for a scale that does not apply.
    let scale = |key| Ok::<_, Error>(model.get::<f32>(key)?.filter(|&scale| scale != 0.0));

    let config = Config {
        family,
        layers,
        hidden,
        vocabulary,
        context: model.require("context_length")?,
        heads,
        kv_heads: model.per_layer("attention.head_count_kv", layers)?.unwrap_or_else(|| vec![heads; layers]),
        head_size,
        ffn_width: model.same_for_all_layers("feed_forward_length", layers)?,
        experts: read_experts(&model, family)?,
        norm_epsilon: model.require("attention.layer_norm_rms_epsilon")?,
        rope: read_rope(&model)?,
        tied_head: !tensors.contains_key("output.weight"),
        embedding_scale: scale("embedding_scale")?.unwrap_or(1.0),
        residual_scale: scale("residual_scale")?.unwrap_or(1.0),
        attention_scale: scale("attention.scale")?.unwrap_or(default_attention_scale(head_size)),
        logit_divisor: scale("logit_scale")?.unwrap_or(1.0),
    }
    .validated(path)?;
    refuse_unimplemented(&model, &config)?;
    Ok(config)
}

fn read_experts(model: &Settings, family: Family) -> Result<Option<Experts>, Error> {
    match family {
        Family::Llama => model.allow_only("expert_count", 0).map(|()| None),
        Family::GraniteMoe => {
            Ok(Some(Experts { count: model.require("expert_count")?, per_token: model.require("expert_used_count")? }))
        }
    }
}

fn read_rope(model: &Settings) -> Result<Rope, Error> {
    let factor = model.get::<f64>("rope.scaling.factor")?.or(model.get("rope.scale_linear")?);
    let scaling = match (model.get::<String>("rope.scaling.type")?.as_deref(), factor) {
        (Some("none"), _) | (Some("linear") | None, None | Some(0.0 | 1.0)) => RopeScaling::None,
        (Some("linear") | None, Some(factor)) => RopeScaling::Linear { factor },
        _ => return Err(model.unsupported("rope.scaling.type")),
    };
    Ok(Rope { base: model.get("rope.freq_base")?.unwrap_or(10_000.0), scaling })
}

fn refuse_unimplemented(model: &Settings, config: &Config) -> Result<(), Error> {
    model.allow_only("attention.value_length", config.head_size)?;
    model.allow_only("attention.causal", true)?;
    model.allow_only("attention.clamp_kqv", 0.0)?;
    model.allow_only("attention.max_alibi_bias", 0.0)?;
    model.allow_only("attention.sliding_window", 0)?;
    model.allow_only("rope.dimension_count", config.head_size)?;
    model.allow_only("rope.scaling.attn_factor", 1.0)?;
    model.allow_only("expert_shared_feed_forward_length", 0)?;
    model.allow_only("final_logit_softcapping", 0.0)?;
    if config.family == Family::GraniteMoe {
        // Granite files use this key to switch RoPE off altogether.
        model.allow_only("rope.scaling.finetuned", true)?;
    }
    Ok(())
}
