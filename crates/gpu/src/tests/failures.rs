//! What goes wrong gives an error.

use rufous_checkpoint::{Checkpoint, Dtype};
use rufous_kernels::{Format, KvFormat};

use super::{CONTEXT, Chunk, Model, RAM, device, fixture};
use crate::check_support;

const STEP: [Chunk; 1] = [Chunk { tokens: &[1, 2], start: 0, pages: &[0] }];

#[test]
fn a_format_without_an_unpacker_is_named() {
    let mut checkpoint = Checkpoint::open(&fixture("llama.gguf")).unwrap();
    assert!(check_support(&Model::of(&checkpoint, KvFormat::F16).decoder).is_ok());
    checkpoint.tensors.get_mut("blk.1.ffn_up.weight").unwrap().dtype = Dtype::Format(Format::IQ2_XS);
    let error = check_support(&Model::of(&checkpoint, KvFormat::F16).decoder).unwrap_err();
    assert!(error.to_string().contains("IQ2_XS"), "{error}");
    assert!(!Format::GATHERED.iter().copied().any(crate::product::can_unpack));
}

#[test]
#[ignore = "needs an adapter"]
fn too_little_memory_is_refused_with_the_least_that_works() {
    let model = Model::open("granitemoe");
    let least = model.footprint().least_vram(CONTEXT);
    let error = model.gpu_in(&device(), least - 1).err().unwrap();
    assert!(error.to_string().ends_with(&format!("at least {}M", least.div_ceil(1 << 20))), "{error}");
}

#[test]
#[ignore = "needs an adapter"]
fn a_lost_device_fails_every_later_step() {
    let model = Model::open("granitemoe");
    for vram in [RAM / 2, model.footprint().least_vram(CONTEXT)] {
        let device = device();
        let gpu = &mut model.gpu_in(&device, vram).unwrap();
        model.step(gpu, &STEP, 1).unwrap();
        device.raw.destroy();
        for _ in 0..2 {
            assert!(model.step(gpu, &STEP, 1).unwrap_err().to_string().starts_with("the GPU failed"));
        }
    }
}

#[test]
#[ignore = "needs an adapter"]
fn a_refused_allocation_fails_the_next_step() {
    let (model, device) = (Model::open("llama"), device());
    let gpu = &mut model.gpu_in(&device, RAM / 2).unwrap();
    device.buffer(1 << 50);
    assert!(model.step(gpu, &STEP, 1).unwrap_err().to_string().starts_with("the GPU failed"));
}
