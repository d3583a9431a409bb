//! Tensors with their scales: what is refused, and what a config alone foretells.

use std::fs;

use rufous_checkpoint::{Checkpoint, Error, Quantization};
use rufous_kernels::Encoding;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::fixture;

const SHAPE: [usize; 2] = [4, 512];

/// A model whose one shard has tensors of these names, types and shapes.
fn open(settings: Value, metadata: Value, tensors: &[(&str, &str, &[usize])]) -> Result<Checkpoint, Error> {
    let (folder, mut end) = (TempDir::new().unwrap(), 0);
    let mut header = Map::from_iter([("__metadata__".to_owned(), metadata)]);
    for &(name, dtype, shape) in tensors {
        let start = end;
        end += shape.iter().product::<usize>() * if dtype.ends_with("32") { 4 } else { 1 };
        header.insert(name.into(), json!({ "dtype": dtype, "shape": shape, "data_offsets": [start, end] }));
    }
    let header = Value::Object(header).to_string();
    let shard = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; end]].concat();
    fs::write(folder.path().join("out-00000.safetensors"), shard).unwrap();
    let config = json!({ "model_type": "llama", "quantization_config": settings });
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    Checkpoint::open(folder.path())
}

#[track_caller]
fn assert_refused(metadata: Value, tensors: &[(&str, &str, &[usize])], expected: &str) {
    let message = open(Value::Null, metadata, tensors).unwrap().weights("w", &SHAPE).unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn colibris_other_formats_and_every_wrong_count_are_named() {
    for (bytes, scales, expected) in [
        (4 * 128, 4, "colibri's int2"),
        (4 * 192, 4 * 8, "colibri's int3"),
        (4 * 196, 1, "colibri's E8/IQ3"),
        (4 * 256, 4 * 32, "colibri's int4 in groups of 16"),
        (4 * 256 - 1, 4, "1023 bytes and 4 scales, which fits no format"),
        (4 * 256, 4 * 8 - 1, "fits no format"),
        (4 * 512, 5, "fits no format"),
    ] {
        assert_refused(Value::Null, &[("w", "U8", &[bytes]), ("w.qs", "F32", &[scales])], expected);
    }
    // By its sizes this could be int8.
    let ambiguous: [(_, _, &[usize]); 2] = [("w", "U8", &[4 * 512]), ("w.qs", "F32", &[4])];
    let stamp = |format| json!({ "colibri.fmt": json!({ "w": format }).to_string() });
    assert_refused(stamp("fp8-e4m3-b128"), &ambiguous, "fp8-e4m3-b128 (w)");
    let stamped = open(Value::Null, stamp("int8-row"), &ambiguous).unwrap();
    assert_eq!(stamped.weights("w", &SHAPE).unwrap().encoding, Encoding::Symmetric { bits: 8, group: 512 });
}

#[test]
fn planes_that_are_absent_or_do_not_fit_are_named() {
    let refused = |tensors: &[(&str, &str, &[usize])], expected| assert_refused(Value::Null, tensors, expected);
    let (codes, scales) = (("w", "U32", &[4, 64][..]), ("w.scales", "F32", &[4, 8][..]));
    refused(&[codes, scales], "w.biases is missing");
    refused(&[codes, scales, ("w.biases", "F32", &[4, 4])], "w.biases has the shape [4, 4]");
    refused(&[codes, ("w.scales", "F32", &[3, 8])], "w.scales has the shape [3, 8]");
    refused(&[codes, ("w.scales", "F32", &[4, 0])], "w.scales has the shape [4, 0]");
    refused(&[codes, ("w.scales", "U8", &[4, 32])], "MLX's 4 bits in groups of 16");
    refused(&[("w", "U32", &[4, 96]), scales], "MLX's 6 bits in groups of 64");
    refused(&[("w", "F8_E4M3", &SHAPE)], "w_scale_inv is missing");
    refused(&[("w", "F8_E4M3", &SHAPE), ("w_scale_inv", "F32", &[1, 3])], "config says [1, 4]");
    refused(&[("w", "F8_E4M3", &SHAPE), ("w_scale_inv", "U8", &[1, 4])], "w_scale_inv of type U8");
    refused(&[("w_blocks", "U8", &[4, 16, 16]), ("w_scales", "U8", &[4, 15])], "w_scales has the shape");
    refused(&[("w", "F8_E5M2", &SHAPE)], "tensor types: F8_E5M2 (w)");
}

#[test]
fn other_methods_are_refused_by_their_setting() {
    for (settings, expected) in [
        (json!({ "quant_method": "gptq" }), "quant_method = \"gptq\""),
        (json!({ "quant_algo": "NVFP4" }), "quant_algo = \"NVFP4\""),
        (json!({ "quant_method": "fp8" }), "weight_block_size"),
        (json!({ "quant_method": "fp8", "weight_block_size": [0, 128] }), "weight_block_size = [0,128]"),
        (json!({ "bits": 3, "group_size": 64 }), "bits = 3"),
        (json!({ "bits": 4, "group_size": 64, "lm_head": { "bits": 6, "group_size": 64 } }), "bits = 6"),
        (json!({ "bits": 8, "group_size": 32, "mode": "mxfp8" }), "mode = \"mxfp8\""),
    ] {
        let message = open(settings, Value::Null, &[("w", "F32", &[1])]).unwrap_err().to_string();
        assert!(message.contains("config.json: unsupported") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_config_foretells_what_the_files_hold() {
    let mlx = ["mlp.gate", "linear_attn.in_proj_z"].map(|name| format!("language_model.model.layers.0.{name}.weight"));
    for (model, name, shape) in [
        ("qwen3_5_moe_mlx", mlx[0].as_str(), &[5, 64][..]),
        ("qwen3_5_moe_mlx", &mlx[1], &[96, 64]),
        ("deepseek_v3_fp8", "model.layers.0.self_attn.q_b_proj.weight", &[144, 32]),
        ("deepseek_v3_fp8", "model.layers.1.mlp.gate.weight", &[12, 64]),
        ("gpt_oss_mxfp4", "model.layers.0.mlp.experts.gate_up_proj", &[4, 128, 64]),
        ("gpt_oss_mxfp4", "model.layers.0.mlp.experts.gate_up_proj_bias", &[4, 128]),
        ("glm_moe_dsa_colibri", "model.layers.0.mlp.up_proj.weight", &[32, 64]),
        ("glm_moe_dsa_colibri", "model.layers.0.self_attn.indexer.wk.weight", &[32, 64]),
        ("glm_moe_dsa_colibri", "model.layers.2.mlp.gate.weight", &[5, 64]),
    ] {
        let mut described = Checkpoint::from_config(&fixture(model)).unwrap();
        if model.ends_with("colibri") {
            described.storage.quantization = Quantization::Colibri { group: Some(64) };
        }
        let stored = Checkpoint::open(&fixture(model)).unwrap().weights(name, shape).unwrap().encoding;
        assert_eq!(described.weights(name, shape).unwrap().encoding, stored, "{model}: {name}");
    }
}
