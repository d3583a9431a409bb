//! Gemma 4: runs of windowed layers between global ones, norms around every block, and an MLP beside the experts.

use std::collections::BTreeMap;

use rufous_kernels::{Activation, Heads};
use serde_json::{Value, json};

use super::builder::{Builder, EXPERT_COUNT, EXPERT_WIDTH, Layout, Mixture, Projections, Result};
use super::{Family, Names};
use crate::{Attention, Decoder, Experts, FeedForward, Layer, Mixer, Norm};

pub(super) const FAMILY: Family = Family {
    names: ["gemma4", "gemma4|gemma4_text"],
    defaults: || {
        json!({
            "max_position_embeddings": 131_072, "head_dim": 256, "sliding_window": 512, "tie_word_embeddings": true,
            "hidden_size_per_layer_input": 256, "rope.freq_base_swa": 1e4,
            "rope_parameters": {
                "sliding_attention": { "rope_theta": 1e4 },
                "full_attention": { "rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6 },
            },
        })
    },
    describe,
};

const MIXTURE: Mixture = Mixture {
    router: "router.proj",
    width: EXPERT_WIDTH,
    layouts: &[
        Layout::Fused("experts.*_proj", Layout::GATE_UP_DOWN),
        Layout::Stacked("experts.switch_glu.*_proj.weight"),
    ],
};
const KEY_VALUE_COUNT: Names = ["attention.head_count_kv", "num_key_value_heads"];

fn describe(model: &mut Builder) -> Result<Decoder> {
    let settings = &mut model.settings;
    // The small Gemmas have these.
    settings.only(["embedding_length_per_layer_input", "hidden_size_per_layer_input"], 0)?;
    settings.only(["attention.shared_kv_layers", "num_kv_shared_layers"], 0)?;
    settings.only_among(["", "hidden_activation"], &["gelu_pytorch_tanh"])?;
    settings.only_among(["", "use_bidirectional_attention"], &["vision"])?;
    settings.only(["", "rope_scaling"], Value::Null)?;
    let windowed = windowed_layers(model)?;

    let mut decoder = model.decoder(|model, layer| {
        let attention = if windowed.get(layer) == Some(&true) {
            windowed_attention(model)?
        } else {
            global_attention(model, layer)?
        };
        let [query, key, _] = model.query_and_key_norms([attention.heads.size; 2])?;
        let attention = Attention {
            head_norms: [query, key, Some(Norm { weights: None, ..attention.norm })],
            score_scale: 1.0,
            output_norm: Some(model.norm(["post_attention_norm", "post_attention_layernorm"])?),
            ..attention
        };
        Ok(Layer { mixer: Mixer::Attention(attention), feed_forward: feed_forward(model)? })
    })?;
    decoder.embedding.scale = (model.hidden as f32).sqrt();
    decoder.head.cap = model.settings.optional_positive(["final_logit_softcapping"; 2])?.map(|cap| cap as f32);
    Ok(decoder)
}

fn windowed_layers(model: &mut Builder) -> Result<Vec<bool>> {
    const KINDS: Names = ["attention.sliding_window_pattern", "layer_types"];
    let layers = model.settings.layers;
    let listed = model.settings.layer_kinds(KINDS, ["sliding_attention", "full_attention"])?;
    let mut windowed = listed.unwrap_or_else(|| (1..=layers).map(|number| number % 6 != 0).collect());
    // transformers makes the last layer global, whatever the config says.
    windowed[layers - 1] &= model.is_gguf();
    model.settings.note(KINDS[0], &windowed);
    Ok(windowed)
}

fn windowed_attention(model: &mut Builder) -> Result<Attention> {
    let heads = model.heads_from(KEY_VALUE_COUNT, ["attention.key_length_swa", "head_dim"])?;
    model.settings.only(["attention.value_length_swa", ""], heads.size)?;
    model.settings.only(["rope.dimension_count_swa", ""], heads.size)?;
    model.settings.only_among(["", "rope_parameters.sliding_attention.rope_type"], &["default"])?;
    let base = model.settings.positive(["rope.freq_base_swa", "rope_parameters.sliding_attention.rope_theta"])?;
    let rope = model.plain_rope(base, heads.size)?;
    Ok(Attention { window: model.window()?, ..model.attention(heads, rope, Projections::Plain)? })
}

fn global_attention(model: &mut Builder, layer: usize) -> Result<Attention> {
    let lacks_values = model.is_gguf() && !model.has(["attn_v", ""], ".weight");
    let keys_as_values = model.settings.get(["", "attention_k_eq_v"])?.unwrap_or(lacks_values);
    let heads = global_heads(model, layer, keys_as_values)?;
    model.settings.only(["attention.value_length", ""], heads.size)?;
    let rope = model.rope_in("rope_parameters.full_attention", heads.size, false)?;
    model.attention(heads, rope, if keys_as_values { Projections::KeysAsValues } else { Projections::Plain })
}

/// Published configs have settings for global layers, which transformers saves as exceptions for each.
fn global_heads(model: &mut Builder, layer: usize, keys_as_values: bool) -> Result<Heads> {
    const EXCEPTIONS: Names = ["", "per_layer_config"];
    let exceptions: BTreeMap<String, BTreeMap<String, Value>> = model.settings.get(EXCEPTIONS)?.unwrap_or_default();
    let is_known = |key: &String| key == "head_dim" || key == KEY_VALUE_COUNT[1];
    if !exceptions.values().flat_map(BTreeMap::keys).all(is_known) {
        return Err(model.settings.unsupported(EXCEPTIONS));
    }
    let own = exceptions.keys().find(|number| number.parse() == Ok(layer));
    let own = format!("per_layer_config.{}", own.map_or("", String::as_str));
    let global_count = if keys_as_values { "num_global_key_value_heads|" } else { "" };
    model.heads_from(
        [KEY_VALUE_COUNT[0], &format!("{own}.num_key_value_heads|{global_count}num_key_value_heads")],
        ["attention.key_length", &format!("{own}.head_dim|global_head_dim|head_dim")],
    )
}

fn feed_forward(model: &mut Builder) -> Result<FeedForward> {
    let norm = model.norm(["ffn_norm", "pre_feedforward_layernorm"])?;
    let mut mlp = model.dense_mlp(norm)?;
    mlp.activation = Activation::GeluTanh;
    let counts_experts = model.settings.get::<usize>([EXPERT_COUNT[0], ""])?.is_some_and(|count| count > 0);
    let mut experts = None;
    if model.settings.get(["", "enable_moe_block"])?.unwrap_or(counts_experts) {
        mlp.output_norm = Some(model.norm(["post_ffw_norm_1", "post_feedforward_layernorm_1"])?);
        experts = Some(routed(model)?);
    }
    Ok(FeedForward {
        mlp: Some(mlp),
        experts,
        output_norm: Some(model.norm(["post_ffw_norm", "post_feedforward_layernorm"])?),
        stream_scale: Some(model.vector(["layer_output_scale.weight", "layer_scalar"], &[1])?),
    })
}

fn routed(model: &mut Builder) -> Result<Experts> {
    let norm = model.norm(["pre_ffw_norm_2", "pre_feedforward_layernorm_2"])?;
    let (mut experts, count) = (model.experts(norm, MIXTURE)?, model.expert_count()?);
    experts.activation = Activation::GeluTanh;
    experts.output_norm = Some(model.norm(["post_ffw_norm_2", "post_feedforward_layernorm_2"])?);
    let weights = model.vector(["ffn_gate_inp.scale", "router.scale"], &[model.hidden])?;
    model.scale(weights, (model.hidden as f32).sqrt().recip());
    experts.router.norm = Some(Norm::rms(weights, model.epsilon));
    experts.router.expert_scales = Some(model.vector(["ffn_down_exps.scale", "router.per_expert_scale"], &[count])?);
    Ok(experts)
}
