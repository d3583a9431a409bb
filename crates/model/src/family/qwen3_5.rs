//! Qwen3.5 to Qwen3.8: mostly Gated DeltaNet, with gated attention every few layers.

use rufous_kernels::DeltaHeads;
use serde_json::{Value, json};

use super::builder::{ATTENTION_NORM, Builder, MAX_HEADS, MAX_WIDTH, Mixture, NormKind, Projections, Result};
use super::{Family, Names, Order, Role, qwen};
use crate::{Attention, Decoder, DeltaNet, FeedForward, Layer, MatrixId, Mixer, Norm};

pub(super) const DENSE: Family = Family {
    names: ["qwen35", "qwen3_5|qwen3_5_text"],
    defaults,
    describe: |model| describe(model, |model, norm| model.dense(norm)),
};
pub(super) const MOE: Family = Family {
    names: ["qwen35moe", "qwen3_5_moe|qwen3_5_moe_text"],
    defaults,
    describe: |model| {
        describe(model, |model, norm| {
            Ok(model.experts(norm, Mixture::USUAL)?.beside(qwen::shared_expert(model, norm)?))
        })
    },
};

fn defaults() -> Value {
    json!({ "max_position_embeddings": 32_768, "head_dim": 256, "partial_rotary_factor": 0.25 })
}

fn describe(model: &mut Builder, feed_forward: fn(&mut Builder, Norm) -> Result<FeedForward>) -> Result<Decoder> {
    model.settings.only(["", "attn_output_gate"], true)?;
    model.settings.only_among(["", "output_gate_type"], &["silu", "swish"])?;
    let interval = model.settings.count_or(["full_attention_interval"; 2], MAX_WIDTH, 4)?;
    let recurrent = model
        .settings
        .layer_kinds(["attention.recurrent_layers", "layer_types"], ["linear_attention", "full_attention"])?;
    // MLX adds the ones to the norms, and turns the convolutions, at the same time.
    let is_from_mlx = matches!(model.shape_in_any_layer(["ssm_conv1d", "linear_attn.conv1d"]), Some([_, _, 1]));
    model.norm_kind = if is_from_mlx { NormKind::Rms } else { NormKind::RmsFromZero };

    model.decoder(|model, layer| {
        // A layer beyond the last is the drafter's.
        let is_recurrent = layer < model.settings.layers
            && recurrent.as_ref().map_or((layer + 1) % interval != 0, |recurrent| recurrent[layer]);
        let mixer = match is_recurrent {
            true => Mixer::DeltaNet(delta_net(model)?),
            false => Mixer::Attention(attention(model)?),
        };
        let norm = model.norm(["post_attention_norm", "post_attention_layernorm"])?;
        Ok(Layer { mixer, feed_forward: feed_forward(model, norm)? })
    })
}

fn attention(model: &mut Builder) -> Result<Attention> {
    let (heads, section) = (model.heads()?, model.rope_section());
    let share = ["rope.dimension_count", &format!("{section}.partial_rotary_factor|partial_rotary_factor")];
    let width = match model.settings.optional_positive(["", share[1]])? {
        Some(share) if !model.is_gguf() => (share * heads.size as f64) as usize,
        _ => model.settings.count(share, heads.size)?,
    };
    let rope = model.rope(model.settings.require_multiple(share, width, 2, heads.size)?, false)?;
    // Images give RoPE's sections different positions. For text they are all alike, but llama.cpp insists on them.
    let mut sections = model.settings.get(["", &format!("{section}.mrope_section")])?.unwrap_or(vec![11u32, 11, 10]);
    sections.resize(4, 0);
    model.settings.note("rope.dimension_sections", sections);

    let attention = model.attention(heads, rope, Projections::GatedQueries)?;
    Ok(Attention { head_norms: model.query_and_key_norms([heads.size; 2])?, ..attention })
}

fn delta_heads(model: &mut Builder) -> Result<DeltaHeads> {
    const VALUES: Names = ["ssm.time_step_rank", "linear_num_value_heads"];
    const VALUE_SIZE: Names = ["ssm.inner_size", "linear_value_head_dim"];
    let (cyclic, settings) = (model.is_gguf(), &mut model.settings);
    settings.only(["ssm.conv_kernel", "linear_conv_kernel_dim"], DeltaHeads::TAPS)?;
    let keys = settings.count(["ssm.group_count", "linear_num_key_heads"], MAX_HEADS)?;
    let values = settings.multiple(VALUES, keys, MAX_HEADS)?;
    let key_size = settings.multiple(["ssm.state_size", "linear_key_head_dim"], 16, DeltaHeads::MAX_SIZE)?;
    // GGUF has the size of all value heads together.
    let value_size = match cyclic {
        true => settings.multiple(VALUE_SIZE, 16 * values, DeltaHeads::MAX_SIZE * values)? / values,
        false => settings.multiple(["", VALUE_SIZE[1]], 16, DeltaHeads::MAX_SIZE)?,
    };
    settings.note(VALUE_SIZE[0], values * value_size);
    Ok(DeltaHeads { keys, values, key_size, value_size, cyclic })
}

fn delta_net(model: &mut Builder) -> Result<DeltaNet> {
    let heads = delta_heads(model)?;
    let (keys_and_queries, values) = (2 * heads.keys * heads.key_size, heads.values * heads.value_size);
    let channels = keys_and_queries + values;

    let norm = model.norm(ATTENTION_NORM)?;
    let qkv = (["attn_qkv", "linear_attn.in_proj_qkv"], channels);
    let [qkv, gate] = projections(model, "attn_qkv_gate", [qkv, (["attn_gate", "linear_attn.in_proj_z"], values)])?;
    let rates = [["ssm_beta", "linear_attn.in_proj_b"], ["ssm_alpha", "linear_attn.in_proj_a"]];
    let [strength, decay] = projections(model, "ssm_beta_alpha", rates.map(|names| (names, heads.values)))?;
    let decay_rates = model.vector(["ssm_a", "linear_attn.A_log"], &[heads.values])?;
    model.map(decay_rates, "ssm_a", |logarithm| -logarithm.exp());
    let block = DeltaNet {
        norm,
        qkv,
        gate,
        decay,
        decay_bias: model.vector(["ssm_dt.bias", "linear_attn.dt_bias"], &[heads.values])?,
        decay_rates,
        strength,
        convolution: model.vector(["ssm_conv1d.weight", "linear_attn.conv1d.weight"], &[channels, DeltaHeads::TAPS])?,
        heads,
        head_norm: model.norm_as(NormKind::Rms, ["ssm_norm", "linear_attn.norm"], heads.value_size)?,
        output: model.matrix(["ssm_out", "linear_attn.out_proj"], model.hidden, values)?,
    };
    reorder_value_heads(model, heads);
    Ok(block)
}

/// Two matrices over the residual stream, each with its rows. Newer GGUFs of the dense model have them `joined`.
fn projections(model: &mut Builder, joined: &str, [first, second]: [(Names, usize); 2]) -> Result<[MatrixId; 2]> {
    let (hidden, rows) = (model.hidden, first.1 + second.1);
    if !model.is_gguf() || !model.has([joined, ""], ".weight") {
        return Ok([model.matrix(first.0, first.1, hidden)?, model.matrix(second.0, second.1, hidden)?]);
    }
    let mut found = model.find([joined, ""], ".weight", &[rows, hidden])?;
    found.parts = [0..first.1, first.1..rows].map(|rows| found.parts[0].rows(rows)).into();
    let matrices = model.matrices(Role::Matrix, joined, &[rows, hidden], found)?;
    Ok([matrices[0], matrices[1]])
}

/// transformers keeps the value heads of a key head together. GGUF deals them out, to each key head in turn.
fn reorder_value_heads(model: &mut Builder, heads: DeltaHeads) {
    let order = |before: usize, size: usize| {
        let source =
            |head: usize| before + size * (head % heads.keys * (heads.values / heads.keys) + head / heads.keys);
        (0..before).chain((0..heads.values).map(source).flat_map(|start| start..start + size)).collect()
    };
    let (keys_and_queries, size) = (2 * heads.keys * heads.key_size, heads.value_size);
    for (name, before, size) in [
        ("attn_qkv.weight", keys_and_queries, size),
        ("ssm_conv1d.weight", keys_and_queries, size),
        ("attn_gate.weight", 0, size),
        ("ssm_alpha.weight", 0, 1),
        ("ssm_beta.weight", 0, 1),
    ] {
        model.reorder(name, || Order::Rows(order(before, size)));
    }
    for (name, size) in [("ssm_a", 1), ("ssm_dt.bias", 1), ("ssm_out.weight", size)] {
        model.reorder(name, || Order::Columns(order(0, size)));
    }
}
