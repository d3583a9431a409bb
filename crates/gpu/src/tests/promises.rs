//! What does not change the answer, bit for bit.

use rufous_model::Backend;

use super::{CONTEXT, Chunk, Model, RAM, device};
use crate::{Budget, Gpu};

const MODEL: &str = "granitemoe";

#[test]
#[ignore = "needs an adapter"]
fn memory_and_the_cache_change_nothing() {
    const CHUNKS: [usize; 6] = [1, 40, 1, 1, 7, 1];
    let (model, device, hot_set) = (Model::open(MODEL), device(), tempfile::tempdir().unwrap());
    let (footprint, hot_set) = (model.footprint(), hot_set.path().join("hot"));
    let expected = model.run(&mut model.gpu(), &CHUNKS);

    let (least, resident) = (footprint.least_vram(CONTEXT), footprint.resident_vram(CONTEXT));
    for (vram, slots) in [(least, 3..4), (least.midpoint(resident), 9..15)] {
        let mut gpu = model.gpu_in(&device, vram).unwrap();
        assert!(slots.contains(&gpu.expert_slots()), "{} slots", gpu.expert_slots());
        assert!(model.run(&mut gpu, &CHUNKS) == expected, "cold");
        assert!(model.run(&mut gpu, &CHUNKS) == expected, "used");
        gpu.save_hot_set(&hot_set).unwrap();
    }

    let mut gpu = model.gpu_in(&device, resident - 1).unwrap();
    gpu.start_warming(Some(&hot_set));
    while gpu.warm().unwrap() {}
    assert!(model.run(&mut gpu, &CHUNKS[..1]) == expected[..1], "warmed");
    let statistics = gpu.profile().store;
    assert!(statistics.hits > 2 * statistics.misses, "{statistics:?}");
}

#[test]
#[ignore = "needs an adapter"]
fn a_layer_and_a_matrix_may_need_several_buffers() {
    const CHUNKS: [usize; 2] = [34, 2];
    let (model, mut device) = (Model::open(MODEL), device());
    let (decoder, expected) = (&model.decoder, model.run(&mut model.gpu(), &CHUNKS));
    device.largest_buffer = decoder.shape(decoder.head.output.matrix).bytes() * 2 / 3;
    assert!(device.largest_buffer < crate::cache::slot_bytes(&decoder.experts[0]) * decoder.experts[0].len());
    let budget = Budget { ram: RAM, vram: Some(RAM / 2), least_context: 64, most_context: 64 };
    let mut gpu = Gpu::new(&device, decoder.clone(), &model.settings, budget).unwrap();
    assert!(model.run(&mut gpu, &CHUNKS) == expected);
}

#[test]
#[ignore = "needs an adapter"]
fn batches_guesses_and_moved_pages_change_nothing() {
    // Between them, these have every way of remembering a sequence.
    for name in ["qwen3_5_moe", "gemma4", "glm_moe_dsa"] {
        let model = Model::open(name);
        let gpu = &mut model.gpu();
        assert!(model.run(gpu, &[32, 32, 24]) == model.run(gpu, &[1, 2, 29, 1, 31, 20, 4]), "{name}, narrow");
        assert!(model.run(gpu, &[150]) == model.run(gpu, &[33, 70, 47]), "{name}, wide");
        check_two_sequences(&model, gpu, name);
    }
}

fn check_two_sequences(model: &Model, gpu: &mut Gpu, name: &str) {
    let tokens = model.tokens(200, 5);
    let first = Chunk { tokens: &tokens[..90], pages: &[0, 1], ..Chunk::FIRST };
    let second = Chunk { tokens: &tokens[100..140], pages: &[2], state: 1, ..Chunk::FIRST };
    let next = [Chunk { tokens: &[7], start: 90, ..first }, Chunk { tokens: &[8, 9, 10], start: 40, ..second }];
    let step = |gpu: &mut Gpu, chunks: &[Chunk]| model.step(gpu, chunks, 1).unwrap();
    let apart = [first, second, next[0], next[1]].map(|chunk| step(gpu, &[chunk])).concat();
    assert!([step(gpu, &[first, second]), step(gpu, &next)].concat() == apart, "{name}, together");

    // Two guesses are right and the rest wrong, and the sequence carries on in the first one's pages.
    let guessed = [&[8, 9], &tokens[..14]].concat();
    step(gpu, &[second]);
    step(gpu, &[Chunk { tokens: &guessed, start: 40, guesses: guessed.len(), ..second }]);
    let (size, mut bytes) = (gpu.state_pages() as u32, vec![0; gpu.page_bytes()]);
    for page in 0..size {
        gpu.read_page(size + page, &mut bytes).unwrap();
        gpu.write_page(page, &bytes).unwrap();
    }
    gpu.copy_page(2 * size + 2, 2 * size).unwrap();
    assert!(step(gpu, &[Chunk { tokens: &[10], start: 42, ..first }]) == apart[3..], "{name}, after guesses");
}
