//! Whole forward passes, against the CPU's.

use rufous_checkpoint::{Checkpoint, Dtype};
use rufous_kernels::{Format, KvFormat};

use super::{Chunk, Model, assert_close, errors, fixture};

/// A wide batch, several narrow ones, and a wide one that starts within a page.
const CHUNKS: [usize; 5] = [70, 1, 5, 32, 100];

#[test]
#[ignore = "needs an adapter"]
fn unquantised_families_match_the_cpu() {
    for name in ["granitemoe", "llama"] {
        let model = Model::open(name);
        assert_close(&model.run(&mut model.gpu(), &CHUNKS), &model.run(&mut model.cpu(), &CHUNKS), 1e-4, name);
    }
}

#[test]
#[ignore = "needs an adapter"]
fn gguf_families_match_the_cpu() {
    for name in ["granitemoe.gguf", "llama.gguf"] {
        let model = Model::open(name);
        let errors = errors(&model.run(&mut model.gpu(), &CHUNKS), &model.run(&mut model.cpu(), &CHUNKS));
        // The CPU rounds inputs to eight bits, which now and then changes a choice of experts.
        let (usual, worst) = (errors[errors.len() * 3 / 4], errors[errors.len() - 1]);
        assert!(usual < 0.05 && worst < 1.0, "{name}: off by {usual}, and at most {worst}");
    }
}

/// One layer of Llama with random weights, and heads of `size` of which three share their keys and values.
fn with_heads(size: usize, kv_format: KvFormat) -> (Model, tempfile::NamedTempFile) {
    let mut checkpoint = Checkpoint::open(&fixture("llama")).unwrap();
    let hidden = 96;
    for (key, value) in
        [("num_hidden_layers", 1), ("num_attention_heads", 3), ("num_key_value_heads", 1), ("head_dim", size)]
    {
        checkpoint.config.settings.set(key, value);
    }
    checkpoint.tensors.retain(|name, _| !name.contains("layers.1."));
    let (mut random, mut weights) = (fastrand::Rng::with_seed(3), Vec::<f32>::new());
    for (name, tensor) in &mut checkpoint.tensors {
        match name.rsplit('.').nth(1) {
            Some("q_proj") => tensor.shape = vec![3 * size, hidden],
            Some("k_proj" | "v_proj") => tensor.shape = vec![size, hidden],
            Some("o_proj") => tensor.shape = vec![hidden, 3 * size],
            _ => {}
        }
        (tensor.file, tensor.offset, tensor.dtype) = (0, size_of_val(&*weights) as u64, Dtype::Format(Format::F32));
        let spread = if tensor.shape.len() == 1 { 3.0 } else { 0.4 };
        weights.extend((0..tensor.shape.iter().product()).map(|_: usize| spread * (random.f32() - 0.5)));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytemuck::cast_slice(&weights)).unwrap();
    checkpoint.files = vec![file.path().into()];
    (Model::of(&checkpoint, kv_format), file)
}

#[test]
#[ignore = "needs an adapter"]
fn attention_matches_the_cpu_for_other_head_sizes_and_kv_formats() {
    for (size, format) in [(96, KvFormat::Int8), (256, KvFormat::F16)] {
        let ((model, _file), chunks) = (with_heads(size, format), [70, 3]);
        let (actual, expected) = (model.run(&mut model.gpu(), &chunks), model.run(&mut model.cpu(), &chunks));
        assert_close(&actual, &expected, 3e-3, &format!("{size}, {format:?}"));
    }
}

#[test]
#[ignore = "needs an adapter"]
fn a_long_sequence_outgrows_the_first_pages_and_the_splits() {
    let model = Model::open("llama");
    let (tokens, pages) = (model.tokens(1200, 4), Vec::from_iter(0..19));
    let run = |backend: &mut dyn rufous_model::Backend| {
        let mut step = |start, end, outputs| {
            model.step(backend, &[Chunk { tokens: &tokens[start..end], start, pages: &pages }], outputs).unwrap()
        };
        [step(0, 600, 0), step(600, 1198, 2), step(1198, 1200, 1)].concat()
    };
    assert_close(&run(&mut model.gpu()), &run(&mut model.cpu()), 1e-4, "llama");
}
