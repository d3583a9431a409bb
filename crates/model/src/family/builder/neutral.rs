//! Settings that change a model's answers, with the values at which they do not. Unless a family reads one, it must
//! have that value or be absent.

use rufous_checkpoint::Container;
use serde_json::{Value, json};

pub(super) fn neutral_values(container: Container) -> Value {
    let gguf = json!({
        "attention.causal": true,
        "attention.clamp_kqv": 0,
        "attention.max_alibi_bias": 0,
        "attention.scale": 0,
        "attention.shared_kv_layers": 0,
        "attention.sliding_window": 0,
        "attention.temperature_scale": 0,
        "attn_logit_softcapping": 0,
        "embedding_length_per_layer_input": 0,
        "embedding_scale": 0,
        "expert_shared_feed_forward_length": 0,
        "final_logit_softcapping": 0,
        "logit_scale": 0,
        "residual_scale": 0,
        // The converter writes two settings of different meanings under this one key.
        "rope.scaling.yarn_attn_factor": null,
        "rope.scaling.yarn_ext_factor": 1,
    });
    let transformers = json!({
        "attention_bias": false,
        "attn_logit_softcapping": null,
        "clip_qkv": null,
        "decoder_sparse_step": 1,
        "dflash_config": null,
        "dual_chunk_attention_config": null,
        "final_logit_softcapping": null,
        "hidden_size_per_layer_input": 0,
        "is_causal": true,
        "mlp_bias": false,
        "mlp_only_layers": [],
        "moe_layer_freq": 1,
        "num_kv_shared_layers": 0,
        "num_local_experts": 0,
        "partial_rotary_factor": 1,
        "per_layer_config": {},
        "rope_interleaved": false,
        "rope_parameters.attn_factor": 1,
        "rope_parameters.partial_rotary_factor": 1,
        "rope_scaling.attn_factor": 1,
        "rope_scaling.partial_rotary_factor": 1,
        "shared_intermediate_size": 0,
        "sliding_window": null,
        "use_sliding_window": false,
    });
    if container == Container::Gguf { gguf } else { transformers }
}
