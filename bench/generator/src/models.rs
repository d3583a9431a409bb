//! The models: their configs, and the formats of their weights.

use rufous_kernels::Format;
use rufous_model::{Role, Weight};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Model {
    /// Qwen3.6-35B-A3B, as a GGUF with the tensor types of Unsloth's UD-Q4_K_M
    #[value(name = "qwen3.6")]
    Qwen,
    /// GLM-5.2, in colibri's container with int4 in groups of 64
    #[value(name = "glm-5.2")]
    Glm,
    /// Qwen3.6-35B-A3B's dimensions in the GraniteMoE architecture, as a GGUF in Q4_K and Q6_K
    Granite,
}

impl Model {
    pub fn layers(self) -> usize {
        if self == Self::Glm { 78 } else { 40 }
    }

    pub(crate) fn config(self, layers: usize) -> Value {
        let each_layer = |kind: &dyn Fn(usize) -> &'static str| (0..layers).map(kind).collect::<Vec<_>>();
        // However few the layers, one of them has attention.
        let attends = |layer| layer % 4 == 3 || layers < 4 && layer + 1 == layers;
        match self {
            Self::Qwen => json!({
                "model_type": "qwen3_5_moe_text", "num_hidden_layers": layers, "hidden_size": 2048,
                "vocab_size": 248_320, "max_position_embeddings": 262_144, "rms_norm_eps": 1e-6,
                "tie_word_embeddings": false, "full_attention_interval": 4,
                "layer_types": each_layer(&|layer| if attends(layer) { "full_attention" } else { "linear_attention" }),
                "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256,
                "rope_parameters": {
                    "rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25,
                    "mrope_section": [11, 11, 10], "mrope_interleaved": true,
                },
                "linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_key_head_dim": 128,
                "linear_value_head_dim": 128, "linear_conv_kernel_dim": 4,
                "num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 512,
                "shared_expert_intermediate_size": 512,
            }),
            Self::Glm => json!({
                "model_type": "glm_moe_dsa", "num_hidden_layers": layers, "hidden_size": 6144,
                "vocab_size": 154_880, "max_position_embeddings": 1_048_576, "rms_norm_eps": 1e-5,
                "tie_word_embeddings": false, "eos_token_id": crate::vocabulary::END,
                "num_attention_heads": 64, "num_key_value_heads": 64, "q_lora_rank": 2048, "kv_lora_rank": 512,
                "qk_nope_head_dim": 192, "qk_rope_head_dim": 64, "v_head_dim": 256,
                "rope_parameters": { "rope_type": "default", "rope_theta": 8e6 }, "rope_interleave": true,
                "index_n_heads": 32, "index_head_dim": 128, "index_topk": 2048, "indexer_rope_interleave": true,
                "indexer_types": each_layer(&|layer| if layer < 3 || layer % 4 == 2 { "full" } else { "shared" }),
                "first_k_dense_replace": 3, "intermediate_size": 12_288,
                "n_routed_experts": 256, "num_experts_per_tok": 8, "n_shared_experts": 1, "moe_intermediate_size": 2048,
                "scoring_func": "sigmoid", "topk_method": "noaux_tc", "n_group": 1, "topk_group": 1,
                "norm_topk_prob": true, "routed_scaling_factor": 2.5,
            }),
            Self::Granite => json!({
                "model_type": "granitemoe", "num_hidden_layers": layers, "hidden_size": 2048,
                "vocab_size": 248_320, "max_position_embeddings": 32_768, "rms_norm_eps": 1e-6,
                "tie_word_embeddings": false, "rope_theta": 1e7,
                "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256, "attention_multiplier": 0.0625,
                "num_local_experts": 256, "num_experts_per_tok": 8, "intermediate_size": 512,
            }),
        }
    }

    /// The size of a feed-forward block's output when its matrices have a gain of one.
    pub(crate) fn feed_forward_size(self) -> f32 {
        match self {
            Self::Qwen => 0.39,
            Self::Glm => 0.8,
            Self::Granite => 0.23,
        }
    }

    pub(crate) fn gguf_format(self, weight: &Weight) -> Format {
        let (is, layer) = (|part| weight.name.contains(part), weight.layer.unwrap_or(1));
        match (self, weight.role) {
            (_, Role::Router | Role::Vector) => Format::F32,
            (_, Role::Head) => Format::Q6_K,
            (Self::Granite, _) if layer % 2 == 0 && (is("attn_v") || is("ffn_down")) => Format::Q6_K,
            (Self::Granite, _) => Format::Q4_K,
            (_, Role::Expert) if is("ffn_down") && [34, 38, 39].contains(&layer) => Format::Q6_K,
            (_, Role::Expert) if is("ffn_down") => Format::Q5_K,
            (_, Role::Expert) => Format::Q4_K,
            _ if is("ssm_alpha") || is("ssm_beta") => Format::F32,
            _ => Format::Q8_0,
        }
    }
}
