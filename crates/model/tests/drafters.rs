//! Drafters against references built from transformers' layers.

mod common;

use std::sync::Arc;

use common::{AMPLE, Sequence, checkpoint, decoder, edited, fixture, settings, solo, step};
use rufous_checkpoint::Checkpoint;
use rufous_kernels::KvFormat;
use rufous_model::cpu::Cpu;
use rufous_model::{Backend, Decoder, Demand, Error, Seed};
use serde_json::json;

const QWEN: &str = "qwen3_5_moe";
const GLM: &str = "glm_moe_dsa";

/// A fixture, with the tensors of a family's head from a file of their own.
fn with_head(model: &str, family: &str) -> Checkpoint {
    let (mut whole, folder) = (checkpoint(model), tempfile::tempdir().unwrap());
    let mut file = fixture("drafters").join(family);
    let head = if model.ends_with(".gguf") {
        file.set_extension("gguf");
        Checkpoint::open(&file)
    } else {
        file.push("model.safetensors");
        std::fs::copy(fixture(family).join("config.json"), folder.path().join("config.json")).unwrap();
        std::fs::copy(&file, folder.path().join("model.safetensors")).unwrap();
        Checkpoint::open(folder.path())
    };
    for (name, mut tensor) in head.unwrap().tensors {
        tensor.file = whole.files.len();
        whole.tensors.insert(name, tensor);
    }
    whole.files.push(file);
    whole
}

fn with_own_drafter(whole: &Checkpoint) -> Result<Option<Decoder>, Error> {
    Decoder::open(whole).unwrap().with_own_drafter(whole, None)
}

/// The logits of `count` greedy guesses after `tokens`, for each of two sequences that reach them in different steps.
fn guesses(decoder: Decoder, tokens: &[u32], count: usize) -> [Vec<Vec<f32>>; 2] {
    let (decoder, position) = (Arc::new(decoder), tokens.len() - 1);
    let mut cpu = Cpu::new(Arc::clone(&decoder), &settings(KvFormat::F32), AMPLE).unwrap();
    let padded = [tokens, &vec![0; count]].concat();
    let mut sequences = [0, 1].map(|index| Sequence::new(&decoder, KvFormat::F32, &padded, |page| 2 * page + index));
    step(&decoder, &mut cpu, &mut sequences, &[position, 64]).unwrap();
    step(&decoder, &mut cpu, &mut sequences, &[0, position - 64]).unwrap();

    let seeds = sequences.each_ref().map(|Sequence { state, pages, .. }| Seed {
        token: tokens[position],
        position,
        state,
        pages,
        count,
    });
    let pages = 2 * (seeds[0].state.len() + seeds[0].pages.len());
    cpu.reserve(Demand { rows: 2 * (count + 1), pages }).unwrap();
    let mut found = [Vec::new(), Vec::new()];
    let mut choose = |seed: usize, logits: &mut [f32]| {
        found[seed].push(logits.to_vec());
        (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap() as u32
    };
    cpu.drafting().unwrap().propose(&seeds, &mut choose).unwrap();

    // Guessing has left the model's own memory as it was.
    step(&decoder, &mut cpu, &mut sequences, &[1, 0]).unwrap();
    let plain = Arc::new(Decoder { draft: None, ..(*decoder).clone() });
    assert!(sequences[0].logits == solo(&plain, KvFormat::F32, tokens));
    found
}

#[test]
fn heads_and_block_drafters_agree_with_their_references() {
    let block = |name: &str| decoder(QWEN).with_drafter(&checkpoint(&format!("drafters/{name}"))).unwrap();
    let family = |name: &'static str| name.trim_end_matches(".gguf");
    let heads = [QWEN, GLM, "qwen3_5_moe.gguf", "glm_moe_dsa.gguf"]
        .map(|name| (name, with_own_drafter(&with_head(name, family(name))).unwrap().unwrap()));
    for (name, decoder) in
        heads.into_iter().chain(["dflash", "dflash2", "dflash2.gguf"].map(|name| (name, block(name))))
    {
        let reference = std::fs::read(fixture("drafters").join(family(name)).join("reference.json")).unwrap();
        let reference: serde_json::Value = serde_json::from_slice(&reference).unwrap();
        let tokens: Vec<u32> = serde_json::from_value(reference["tokens"].clone()).unwrap();
        let expected: Vec<Vec<Option<f32>>> = serde_json::from_value(reference["logits"].clone()).unwrap();
        let [found, other] = guesses(decoder, &tokens, expected.len());
        assert!(found == other && found.len() == expected.len(), "{name}");
        for (index, (found, expected)) in found.concat().into_iter().zip(expected.concat()).enumerate() {
            let agrees = expected.map_or(found == f32::NEG_INFINITY, |expected| (found - expected).abs() < 1e-3);
            assert!(agrees, "{name}, logit {index}: {found}, not {expected:?}");
        }
    }
}

#[test]
fn a_small_model_guesses_what_it_would_write() {
    let tokens: Vec<u32> = (0..126).collect();
    for (target, small) in [("granitemoe", QWEN), (QWEN, "gemma4"), ("glm_moe_dsa", "llama.gguf")] {
        let [found, _] = guesses(decoder(target).with_drafter(&checkpoint(small)).unwrap(), &tokens, 5);
        let best =
            |logits: &Vec<f32>| (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap() as u32;
        let text: Vec<u32> = tokens.iter().copied().chain(found[..4].iter().map(best)).collect();
        assert!(found == solo(&Arc::new(decoder(small)), KvFormat::F32, &text)[125..], "{small}");
    }
}

#[test]
fn a_drafter_that_does_not_fit_the_model_is_refused() {
    let refusal = |drafter: Checkpoint| decoder(QWEN).with_drafter(&drafter).err().unwrap().to_string();
    let own = |key: &str, value| {
        let mut settings = json!({ "mask_token_id": 7, "target_layer_ids": [0, 1] });
        settings[key] = value;
        refusal(edited("drafters/dflash", json!({ "dflash_config": settings })))
    };
    assert!(own("target_layer_ids", json!([0, 3])).contains("the model's 3 layers"));
    assert!(own("mask_token_id", json!(9999)).contains("mask_token_id"));
    assert!(own("attention_value_scale", json!(2)).contains("attention_value_scale"));
    assert!(own("final_logit_softcapping", json!(30)).contains("final_logit_softcapping"));
    assert!(refusal(edited("drafters/dflash2.gguf", json!({ "attention.value_scale": 2 }))).contains("value_scale"));
    assert!(refusal(edited("drafters/dflash", json!({ "hidden_size": 128 }))).contains("hidden_size"));
    assert!(Decoder::open(&checkpoint("drafters/dflash")).err().unwrap().to_string().contains("--draft"));
}

#[test]
fn a_head_that_is_only_announced_is_done_without() {
    for model in ["qwen3_5_moe_mlx", "glm_moe_dsa_colibri", "qwen3_5_moe.gguf"] {
        assert!(with_own_drafter(&checkpoint(model)).unwrap().is_none(), "{model}");
    }
}

#[test]
fn colibris_container_drafts_with_or_without_indexers() {
    for lacking in ["nothing", "layers.4.self_attn.indexer", "indexer"] {
        let mut whole = with_head("glm_moe_dsa_colibri", GLM);
        whole.tensors.retain(|name, _| !name.contains(lacking));
        let [found, other] = guesses(with_own_drafter(&whole).unwrap().unwrap(), &Vec::from_iter(0..70), 3);
        assert!(found == other && found.concat().iter().all(|logit| logit.is_finite()), "{lacking}");
    }
}

#[test]
fn a_stray_head_is_an_error() {
    for model in ["gemma4", "gpt_oss"] {
        let mut stray = checkpoint(model);
        stray.tensors.insert("mtp.fc.weight".into(), stray.tensors.values().next().unwrap().clone());
        assert!(with_own_drafter(&stray).err().unwrap().to_string().contains("mtp.layers.0"), "{model}");
    }
}
