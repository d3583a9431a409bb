//! gpt-oss: a window on every other layer, attention sinks, biases everywhere and a clamped activation.

use rufous_kernels::Activation;
use serde_json::json;

use super::Family;
use super::builder::{Builder, EXPERT_WIDTH, Found, Layout, MAX_WIDTH, MLP_WIDTH, Mixture, Result};
use crate::{Attention, Decoder, ExpertBiases, Experts, Layer, Mixer};

pub(super) const FAMILY: Family = Family {
    names: ["gpt-oss", "gpt_oss"],
    defaults: || {
        json!({
            "max_position_embeddings": 131_072, "rms_norm_eps": 1e-5, "head_dim": 64, "attention_bias": true,
            "sliding_window": 128, "rope_theta": 150_000, "rope.scaling.yarn_truncate": false,
            "rope_parameters": {
                "rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096,
            },
        })
    },
    describe,
};

const MIXTURE: Mixture = Mixture {
    router: "mlp.router",
    width: [EXPERT_WIDTH[0], MLP_WIDTH[1]],
    layouts: &[Layout::Alternating("mlp.experts.*_proj"), Layout::Stacked("mlp.experts.*_proj.weight")],
};

fn describe(model: &mut Builder) -> Result<Decoder> {
    let alternate: Vec<_> = (0..model.settings.layers).map(|layer| layer % 2 == 0).collect();
    let listed = model.settings.layer_kinds(["", "layer_types"], ["sliding_attention", "full_attention"])?;
    let (windowed, window) = (listed.as_ref().unwrap_or(&alternate), model.window()?);
    if *windowed != alternate {
        model.settings.mark_unconvertible("layer_types");
    }
    model.decoder(|model, layer| {
        let attention = model.plain_attention()?;
        let sinks = Some(model.vector(["attn_sinks.weight", "self_attn.sinks"], &[attention.heads.queries])?);
        let attention = Attention { window: window.filter(|_| windowed.get(layer) == Some(&true)), sinks, ..attention };
        Ok(Layer { mixer: Mixer::Attention(attention), feed_forward: experts(model)?.into() })
    })
}

fn experts(model: &mut Builder) -> Result<Experts> {
    let norm = model.norm(["post_attention_norm", "post_attention_layernorm"])?;
    let (mut experts, count) = (model.experts(norm, MIXTURE)?, model.expert_count()?);
    experts.router.logits.bias = Some(model.bias(["ffn_gate_inp", MIXTURE.router], count)?);
    experts.biases = Some(biases(model, count)?);
    let limit = model.settings.implied("swiglu_limit", 7.0f32)?;
    if limit <= 0.0 {
        return Err(model.settings.invalid(["", "swiglu_limit"], "it must be above zero"));
    }
    experts.activation = Activation::ClampedSwiglu { limit, alpha: model.settings.implied("swiglu_alpha", 1.702f32)? };
    Ok(experts)
}

fn biases(model: &mut Builder, count: usize) -> Result<ExpertBiases> {
    const ALTERNATING: [&str; 2] = ["", "mlp.experts.gate_up_proj_bias"];
    let width = model.settings.count(MIXTURE.width, MAX_WIDTH)?;
    model.settings.note(MLP_WIDTH[0], width);
    let mut bias = |word: &str, first: usize| {
        let (gguf, apart) = (format!("ffn_{word}_exps.bias"), format!("mlp.experts.{word}_proj.bias"));
        if model.is_gguf() || model.has([&gguf, &apart], "") {
            return model.vector([&gguf, &apart], &[count, width]);
        }
        // As one column, so that the gates' and the ups' biases are its alternate rows.
        let both = model.find(ALTERNATING, "", &[count, 2 * width, 1])?;
        let sources = vec![(both.sources[0].0.clone(), vec![count, 2 * width])];
        model.vector_from(&gguf, &[count, width], Found { sources, parts: vec![both.parts[0].alternate_rows(first)] })
    };
    let (gate, up) = (bias("gate", 0)?, bias("up", 1)?);
    let down = ["ffn_down_exps.bias", "mlp.experts.down_proj_bias|mlp.experts.down_proj.bias"];
    Ok(ExpertBiases { gate, up, down: model.vector(down, &[count, model.hidden])? })
}
