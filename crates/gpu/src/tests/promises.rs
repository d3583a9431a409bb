//! What does not change the answer, bit for bit.

use rufous_model::Backend;

use super::{CONTEXT, Chunk, Model, RAM, device};

const MODEL: &str = "granitemoe.gguf";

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
fn a_layer_may_need_several_buffers() {
    const CHUNKS: [usize; 2] = [34, 2];
    let (model, mut device) = (Model::open("granitemoe"), device());
    let (expected, slot) = (model.run(&mut model.gpu(), &CHUNKS), crate::cache::slot_bytes(&model.decoder.experts[0]));
    device.largest_buffer = 3 * slot;
    let budget = crate::Budget { ram: RAM, vram: Some(RAM / 2), least_context: 128, most_context: 128 };
    let mut gpu = crate::Gpu::new(&device, model.decoder.clone(), &model.settings, budget).unwrap();
    assert!(model.run(&mut gpu, &CHUNKS) == expected);
}

#[test]
#[ignore = "needs an adapter"]
fn chunks_of_one_width_change_nothing() {
    let model = Model::open(MODEL);
    let gpu = &mut model.gpu();
    assert!(model.run(gpu, &[32, 32, 6]) == model.run(gpu, &[1, 1, 2, 29, 1, 31, 1, 4]), "narrow");
    assert!(model.run(gpu, &[150]) == model.run(gpu, &[33, 70, 47]), "wide");
}

#[test]
#[ignore = "needs an adapter"]
fn other_sequences_in_a_batch_of_the_same_width_change_nothing() {
    let model = Model::open(MODEL);
    let (gpu, tokens) = (&mut model.gpu(), model.tokens(200, 5));
    let first = Chunk { tokens: &tokens[..70], start: 0, pages: &[0, 1] };
    let second = Chunk { tokens: &tokens[100..140], start: 0, pages: &[2] };
    let next = [Chunk { tokens: &[7], start: 70, ..first }, Chunk { tokens: &[8, 9, 10], start: 40, ..second }];
    for chunks in [[first, second], next] {
        let apart = chunks.map(|chunk| model.step(gpu, &[chunk], 2).unwrap()).concat();
        assert!(model.step(gpu, &chunks, 2).unwrap() == apart);
    }

    let expected = model.step(gpu, &next[1..], 1).unwrap();
    gpu.copy_page(2, 1).unwrap();
    assert!(model.step(gpu, &[Chunk { pages: &[1], ..next[1] }], 1).unwrap() == expected, "a copied page");
}
