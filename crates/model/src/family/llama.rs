//! Llama, whose skeleton other families share.

use rufous_kernels::Heads;

use super::tensors::{Names, Tensors};
use crate::{Attention, Decoder, Embedding, Error, FeedForward, Head, Layer, Mixer, Mlp, Rope, RopeId};

pub(super) const FEED_FORWARD_NORM: Names = ["ffn_norm", "post_attention_layernorm"];

pub(super) fn describe(
    mut tensors: Tensors,
    feed_forward: fn(&mut Tensors) -> Result<FeedForward, Error>,
) -> Result<Decoder, Error> {
    let config = tensors.config;
    let table = tensors.matrix(["token_embd", "model.embed_tokens"], config.vocabulary, config.hidden)?;
    let mut layers = Vec::new();
    for layer in 0..config.layers {
        tensors.layer = Some(layer);
        layers.push(Layer {
            mixer: Mixer::Attention(attention(&mut tensors, layer)?),
            feed_forward: feed_forward(&mut tensors)?,
        });
    }
    tensors.layer = None;

    let norm = tensors.norm(["output_norm", "model.norm"])?;
    let matrix = match config.tied_head {
        true => table,
        false => tensors.matrix(["output", "lm_head"], config.vocabulary, config.hidden)?,
    };
    const DIVISORS: Names = ["rope_freqs"; 2];
    let divisors = tensors.has(DIVISORS).then(|| tensors.values(DIVISORS, config.head_size / 2)).transpose()?;
    // llama.cpp's converter reorders the rows of the query and key matrices so that pairs are neighbours.
    let rope = Rope::new(config, divisors.as_deref(), tensors.is_gguf());
    let head = Head { norm, output: matrix.into(), scale: config.logit_divisor.recip(), cap: None };
    tensors.finish(Embedding { table, scale: config.embedding_scale }, layers, head, rope)
}

fn attention(tensors: &mut Tensors, layer: usize) -> Result<Attention, Error> {
    let (config, hidden, size) = (tensors.config, tensors.config.hidden, tensors.config.head_size);
    if !size.is_multiple_of(16) || size > Heads::MAX_SIZE {
        let most = Heads::MAX_SIZE;
        return Err(tensors.unfit(format!("the head size is {size}; only multiples of 16 up to {most} are supported")));
    }
    let heads = Heads { queries: config.heads, key_values: config.kv_heads[layer], size };
    Ok(Attention {
        norm: tensors.norm(["attn_norm", "input_layernorm"])?,
        query: tensors.matrix(["attn_q", "self_attn.q_proj"], heads.queries * size, hidden)?.into(),
        key: tensors.matrix(["attn_k", "self_attn.k_proj"], heads.key_values * size, hidden)?.into(),
        value: tensors.matrix(["attn_v", "self_attn.v_proj"], heads.key_values * size, hidden)?.into(),
        output: tensors.matrix(["attn_output", "self_attn.o_proj"], hidden, heads.queries * size)?.into(),
        heads,
        head_norms: [None; 3],
        rope: RopeId(0),
        window: None,
        sinks: None,
        gated: false,
        output_norm: None,
        score_scale: config.attention_scale,
        residual_scale: config.residual_scale,
    })
}

pub(super) fn mlp(tensors: &mut Tensors) -> Result<FeedForward, Error> {
    let (hidden, width) = (tensors.config.hidden, tensors.config.ffn_width);
    let mlp = Mlp {
        activation: Default::default(),
        output_gate: None,
        output_norm: None,
        norm: tensors.norm(FEED_FORWARD_NORM)?,
        gate: tensors.matrix(["ffn_gate", "mlp.gate_proj"], width, hidden)?,
        up: tensors.matrix(["ffn_up", "mlp.up_proj"], width, hidden)?,
        down: tensors.matrix(["ffn_down", "mlp.down_proj"], hidden, width)?,
        residual_scale: tensors.config.residual_scale,
    };
    Ok(FeedForward { mlp: Some(mlp), ..FeedForward::default() })
}
