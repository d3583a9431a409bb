//! Arrangements of tensors that no converter writes today, made by editing a fixture's index.

mod common;

use std::sync::Arc;

use common::{checkpoint, edited, solo};
use rufous_checkpoint::{Checkpoint, Tensor};
use rufous_kernels::KvFormat;
use rufous_model::Decoder;
use serde_json::json;

fn logits(checkpoint: &Checkpoint, tokens: u32) -> Vec<Vec<f32>> {
    solo(&Arc::new(Decoder::open(checkpoint).unwrap()), KvFormat::F32, &Vec::from_iter(0..tokens))
}

#[test]
fn a_gguf_may_have_tensors_for_each_expert() {
    let (stacked, mut separate) = (checkpoint("granitemoe.gguf"), checkpoint("granitemoe.gguf"));
    for (name, stack) in stacked.tensors.iter().filter(|(name, _)| name.contains("_exps")) {
        separate.tensors.remove(name);
        for expert in 0..8 {
            let (offset, shape) = (stack.offset + expert * stack.bytes() / 8, stack.shape[1..].to_vec());
            let name = name.replace("_exps", &format!(".{expert}"));
            separate.tensors.insert(name, Tensor { offset, shape, ..stack.clone() });
        }
    }
    assert!(logits(&separate, 20) == logits(&stacked, 20));
}

#[test]
fn a_gguf_may_have_one_matrix_for_latent_keys_and_values() {
    let sizes = json!({
        "attention.key_length_mla": null, "attention.key_length": 48,
        "attention.value_length_mla": null, "attention.value_length": 32,
    });
    let (mut joined, folder) = (edited("glm_moe_dsa.gguf", sizes), checkpoint("glm_moe_dsa"));
    joined.tensors.retain(|name, _| !name.contains("attn_k_b") && !name.contains("attn_v_b"));
    joined.files.extend(folder.files);
    for layer in 0..4 {
        let both = folder.tensors[&format!("model.layers.{layer}.self_attn.kv_b_proj.weight")].clone();
        joined.tensors.insert(format!("blk.{layer}.attn_kv_b.weight"), Tensor { file: 1, ..both });
    }
    assert!(logits(&joined, 20) == logits(&checkpoint("glm_moe_dsa.gguf"), 20));
}

#[test]
fn glm_without_an_indexer_is_limited_to_the_context_in_which_it_is_exact() {
    let mut stripped = checkpoint("glm_moe_dsa");
    stripped.tensors.retain(|name, _| !name.contains("indexer"));
    let decoder = Decoder::open(&stripped).unwrap();
    assert!(decoder.context == 80 && decoder.context_limit.unwrap().contains("indexer"));
    assert!(logits(&stripped, 80) == logits(&checkpoint("glm_moe_dsa"), 80));
}
