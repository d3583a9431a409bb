//! Whole forward passes, against the CPU's.

use rufous_checkpoint::{Checkpoint, Dtype, Tensor};
use rufous_kernels::{Format, KvFormat};
use rufous_model::{Backend, Inventory, Role};

use super::{CONTEXT, Chunk, Model, assert_close, device, errors, fixture};

/// A wide batch, a single row, and a wide one that starts within a page. They outgrow every window and indexer.
const CHUNKS: [usize; 3] = [90, 1, 40];

/// The resident model must match the CPU, and the one with a single slot for each layer's experts must match that.
fn check_family(name: &str) {
    let model = Model::open(name);
    let resident = model.run(&mut model.gpu(), &CHUNKS);
    assert_close(&resident, &model.run(&mut model.cpu(), &CHUNKS), 2e-4, name);
    let streamed = &mut model.gpu_in(&device(), model.footprint().least_vram(CONTEXT)).unwrap();
    assert_eq!(streamed.expert_slots(), model.decoder.experts.len());
    assert!(model.run(streamed, &CHUNKS[..2]) == resident[..CHUNKS[0] + CHUNKS[1]], "{name}, streamed");
}

macro_rules! families {
    ($($name:ident),*) => {$(
        #[test]
        #[ignore = "needs an adapter"]
        fn $name() {
            check_family(stringify!($name));
        }
    )*};
}

families!(
    deepseek_v3,
    gemma4,
    glm_moe_dsa,
    gpt_oss,
    mixtral,
    qwen3,
    qwen3_5,
    granitemoe,
    llama,
    olmoe,
    phimoe,
    qwen2_moe,
    qwen3_5_moe,
    qwen3_moe
);

#[test]
#[ignore = "needs an adapter"]
fn a_quantised_model_matches_the_cpu() {
    let (model, chunks) = (Model::open("qwen3_5_moe.gguf"), [70, 1, 1]);
    let errors = errors(&model.run(&mut model.gpu(), &chunks), &model.run(&mut model.cpu(), &chunks));
    // The CPU rounds inputs to eight bits, which now and then changes a choice of experts.
    let (usual, worst) = (errors[errors.len() * 3 / 4], errors[errors.len() - 1]);
    assert!(usual < 0.05 && worst < 1.0, "off by {usual}, and at most {worst}");
}

/// A small checkpoint's config with other `settings`, and random weights.
fn resized(name: &str, settings: &[(&str, usize)], kv_format: KvFormat) -> (Model, tempfile::NamedTempFile) {
    let mut checkpoint = Checkpoint::from_config(&fixture(name)).unwrap();
    for &(key, value) in settings {
        checkpoint.config.settings.set(key, value);
    }
    let (mut random, mut values) = (fastrand::Rng::with_seed(3), Vec::<f32>::new());
    for weight in Inventory::of(&checkpoint).unwrap().weights {
        for (name, shape) in weight.sources {
            let spread = if weight.role == Role::Vector { 2.0 } else { 4.0 / (shape[shape.len() - 1] as f32).sqrt() };
            let (offset, count) = (size_of_val(&*values) as u64, shape.iter().product());
            values.extend((0..count).map(|_: usize| spread * (random.f32() - 0.5)));
            checkpoint.tensors.insert(name, Tensor { file: 0, offset, dtype: Dtype::Format(Format::F32), shape });
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytemuck::cast_slice(&values)).unwrap();
    checkpoint.files = vec![file.path().into()];
    (Model::of(&checkpoint, kv_format), file)
}

fn check_resized(name: &str, settings: &[(&str, usize)], kv_format: KvFormat, chunks: &[usize]) {
    let (model, _file) = resized(name, settings, kv_format);
    assert_close(&model.run(&mut model.gpu(), chunks), &model.run(&mut model.cpu(), chunks), 5e-3, name);
}

#[test]
#[ignore = "needs an adapter"]
fn attention_matches_the_cpu_for_other_head_sizes_and_kv_formats() {
    for (size, format) in [(96, KvFormat::Int8), (512, KvFormat::F16)] {
        let settings =
            [("num_hidden_layers", 1), ("num_attention_heads", 3), ("num_key_value_heads", 1), ("head_dim", size)];
        check_resized("llama", &settings, format, &[70, 3]);
    }
}

#[test]
#[ignore = "needs an adapter"]
fn latent_attention_matches_the_cpu_at_its_real_size() {
    let heads =
        [("num_attention_heads", 18), ("num_key_value_heads", 18), ("kv_lora_rank", 512), ("qk_rope_head_dim", 64)];
    check_resized("deepseek_v3", &[&heads[..], &[("num_hidden_layers", 1)]].concat(), KvFormat::Int8, &[66, 2]);
}

#[test]
#[ignore = "needs an adapter"]
fn delta_net_matches_the_cpu_at_its_real_size() {
    let settings = [("linear_key_head_dim", 128), ("linear_value_head_dim", 128), ("linear_num_value_heads", 4)];
    check_resized("qwen3_5_moe", &settings, KvFormat::F32, &[9, 3]);
}

#[test]
#[ignore = "needs an adapter"]
fn a_long_sequence_outgrows_the_first_pages_the_splits_and_a_ring() {
    let model = Model::open("gpt_oss");
    let (tokens, pages) = (model.tokens(1200, 4), Vec::from_iter(0..19));
    let run = |backend: &mut dyn Backend| {
        let mut step = |start, end, outputs| {
            let chunk = Chunk { tokens: &tokens[start..end], start, pages: &pages[..], ..Chunk::FIRST };
            model.step(backend, &[chunk], outputs).unwrap()
        };
        [step(0, 150, 0), step(150, 1198, 2), step(1198, 1200, 1)].concat()
    };
    assert_close(&run(&mut model.gpu()), &run(&mut model.cpu()), 2e-4, "gpt_oss");
}
