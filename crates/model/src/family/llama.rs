//! Llama.

use serde_json::json;

use super::builder::{Builder, EXPERT_COUNT, FEED_FORWARD_NORM, Projections, Result};
use super::{Family, Order, mixtral};
use crate::{Attention, Decoder, Layer, Mixer};

pub(super) const FAMILY: Family = Family { names: ["llama", "llama"], defaults: || json!({}), describe };

fn describe(model: &mut Builder) -> Result<Decoder> {
    // GGUF has no name of its own for Mixtral.
    if model.is_gguf() && model.settings.get::<usize>(EXPERT_COUNT)?.is_some_and(|count| count > 0) {
        return (mixtral::FAMILY.describe)(model);
    }
    model.decoder(|model, _| {
        let (mixer, norm) = (Mixer::Attention(attention(model)?), model.norm(FEED_FORWARD_NORM)?);
        Ok(Layer { mixer, feed_forward: model.dense(norm)? })
    })
}

/// GGUF has the rows of each query and key head interleaved, so that RoPE's pairs are neighbours.
pub(super) fn attention(model: &mut Builder) -> Result<Attention> {
    let heads = model.heads()?;
    let rope = model.rope(heads.size, model.is_gguf())?;
    let attention = model.attention(heads, rope, Projections::Plain)?;
    for (module, count) in [("attn_q", heads.queries), ("attn_k", heads.key_values)] {
        let source = |row: usize| row - row % heads.size + row % heads.size / 2 + row % 2 * heads.size / 2;
        let order = || (0..count * heads.size).map(source).collect();
        model.reorder(&format!("{module}.weight"), || Order::Rows(order()));
        model.reorder(&format!("{module}.bias"), || Order::Columns(order()));
    }
    Ok(attention)
}
