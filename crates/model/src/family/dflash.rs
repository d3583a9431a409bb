//! DFlash and DFlash2: Qwen3's layers as a drafter, with another model's embedding and head.

use serde_json::{Map, Value, json};

use super::builder::{Builder, FEED_FORWARD_NORM, MAX_HEADS, MAX_WIDTH, Result};
use super::{Family, Names, Role, qwen};
use crate::{Attention, BlockDraft, Convolution, Decoder, Drafter, Head, Layer, Method, Mixer, Selector};

pub(super) const FAMILY: Family = Family {
    names: ["dflash", "qwen3"],
    defaults: || json!({ "head_dim": 128 }),
    describe: |model| Err(model.settings.invalid(CONFIG, "this is a drafter, to be named with --draft")),
};

const CONFIG: Names = ["target_layers", "dflash_config"];
const TAPS: Names = ["target_layers", "dflash_config.target_layer_ids|target_layer_ids"];
const MASK: Names = ["mask_token_id", "dflash_config.mask_token_id"];
const KERNEL: Names = ["conv_kernel_size", "dflash_config.conv_kernel_size"];
const RANK: Names = ["selector_rank", "dflash_config.selector_rank"];
const KNOWN_SETTINGS: [&str; 9] = [
    "block_size",
    "conv_group_size",
    "conv_kernel_size",
    "final_logit_softcapping",
    "input_embedding_scale",
    "mask_token_id",
    "selector_rank",
    "selector_top_k",
    "target_layer_ids",
];

pub(super) fn describe(model: &mut Builder, target: &Decoder) -> Result<Drafter> {
    refuse_variants(model, target)?;
    let (taps, hidden) = (taps(model, target)?, model.hidden);
    let mask = model.settings.get(MASK)?.filter(|&mask| (mask as usize) < target.vocabulary());
    let mask = mask.ok_or_else(|| model.settings.invalid(MASK, "it must be a token of the model"))?;
    let sliding = model
        .settings
        .layer_kinds(["attention.sliding_window_pattern", "layer_types"], ["sliding_attention", "full_attention"])?;
    let (causal, window) = (model.settings.get::<bool>(["attention.causal", "is_causal"])?, model.window()?);
    model.settings.get::<bool>(["", "use_sliding_window"])?;

    let (mut mutual, mut convolutions) = (Vec::new(), Vec::new());
    let layers = model.layers(|model, layer| {
        let is_sliding = sliding.as_ref().is_some_and(|sliding| sliding[layer]);
        let attention = Attention { window: window.filter(|_| is_sliding), ..qwen::normed_attention(model)? };
        mutual.push(!causal.unwrap_or(is_sliding));
        if model.settings.has(KERNEL) {
            convolutions.push([
                convolution(model, ["attn_conv", "attention_conv"])?,
                convolution(model, ["ffn_conv", "mlp_conv"])?,
            ]);
        }
        let norm = model.norm(FEED_FORWARD_NORM)?;
        Ok(Layer { mixer: Mixer::Attention(attention), feed_forward: model.dense(norm)? })
    })?;
    let block = BlockDraft {
        fusion: model.matrix(["fc"; 2], hidden, taps.len() * hidden)?,
        context_norm: model.norm(["enc.output_norm", "hidden_norm"])?,
        size: model.settings.count_or(["block_size", "dflash_config.block_size|block_size"], MAX_HEADS, 16)?,
        selector: model.settings.has(RANK).then(|| selector(model, target.vocabulary())).transpose()?,
        mask,
        mutual,
        convolutions,
    };
    let head = Head { norm: model.norm(["output_norm", "norm"])?, ..target.head };
    Ok(Drafter { embedding: target.embedding, layers, head, taps, method: Method::Block(block) })
}

/// What the drafter borrows has to be what it was trained with.
fn refuse_variants(model: &mut Builder, target: &Decoder) -> Result<()> {
    const SCALE: Names = ["embedding_scale", "dflash_config.input_embedding_scale|input_embedding_scale"];
    const CAP: Names = ["final_logit_softcapping", "dflash_config.final_logit_softcapping|final_logit_softcapping"];
    let settings = &mut model.settings;
    let own: Map<String, Value> = settings.get(["", CONFIG[1]])?.unwrap_or_default();
    if let Some(key) = own.keys().find(|key| !KNOWN_SETTINGS.contains(&key.as_str())) {
        return Err(settings.unsupported(["", &format!("{}.{key}", CONFIG[1])]));
    }
    settings.only(["embedding_length", "hidden_size"], target.hidden())?;
    settings.only(SCALE, target.embedding.scale)?;
    settings.only(CAP, target.head.cap.unwrap_or(0.0))?;
    settings.only(["attention.value_scale", "attention_value_scale"], 1.0)?;
    settings.only(["", "output_multiplier"], 1.0)?;
    settings.only(["", "rope_is_neox_style"], true)?;
    settings.only(["attention.rope_pattern", ""], Value::Null)?;
    settings.only_among(["hidden_activation", ""], &["silu"])
}

fn taps(model: &mut Builder, target: &Decoder) -> Result<Vec<usize>> {
    let listed: Vec<usize> = model.settings.get(TAPS)?.unwrap_or_default();
    // GGUF counts the embedding as a layer.
    let taps: Vec<_> = listed.iter().map(|layer| layer.wrapping_sub(model.is_gguf().into())).collect();
    match taps.is_sorted_by(|a, b| a < b) && taps.last().is_some_and(|&last| last < target.layers.len()) {
        true => Ok(taps),
        false => Err(model
            .settings
            .invalid(TAPS, format!("it must list some of the model's {} layers, in order", target.layers.len()))),
    }
}

fn convolution(model: &mut Builder, [gguf, module]: Names) -> Result<Convolution> {
    const GROUP: Names = ["conv_group_size", "dflash_config.conv_group_size"];
    let (taps, group, hidden) =
        (model.settings.count(KERNEL, MAX_HEADS)?, model.settings.count(GROUP, model.hidden)?, model.hidden);
    if !hidden.is_multiple_of(group) {
        return Err(model.settings.invalid(GROUP, "it does not divide the hidden size"));
    }
    Ok(Convolution {
        base: model.vector([&format!("{gguf}_base"), &format!("{module}.base_kernel")], &[2, taps, hidden])?,
        projection: model.matrix(
            [&format!("{gguf}_proj"), &format!("{module}.kernel_projection")],
            2 * taps * hidden / group,
            hidden,
        )?,
        taps,
        group,
    })
}

fn selector(model: &mut Builder, vocabulary: usize) -> Result<Selector> {
    let rank = model.settings.count(RANK, MAX_WIDTH)?;
    let mut codebook = |role: &str| {
        let names = [format!("selector_{role}.weight"), format!("candidate_selector.{role}_codebook")];
        let found = model.find([&names[0], &names[1]], "", &[vocabulary, rank])?;
        Ok::<_, rufous_checkpoint::Error>(model.matrices(Role::Embedding, role, &[vocabulary, rank], found)?[0])
    };
    Ok(Selector {
        predecessors: codebook("predecessor")?,
        successors: codebook("successor")?,
        projection: model.matrix(["selector_hidden", "candidate_selector.hidden_projection"], rank, model.hidden)?,
        candidates: model.settings.count(["selector_top_k", "dflash_config.selector_top_k"], MAX_HEADS)?,
    })
}
