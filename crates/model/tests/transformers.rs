//! The tiny models against what transformers computes from them in `f32`.

mod common;

use std::sync::Arc;

use common::{MODELS, decoder, fixture, solo};
use rufous_kernels::{Format, KvFormat, Shape};
use rufous_model::Decoder;
use rufous_store::{ModelFile, Part, read_floats};

/// How far each log-probability and each of the last logits is from the reference's, least first.
fn errors(model: &str, kv_format: KvFormat) -> Vec<f32> {
    sorted(errors_by_position(decoder(model), model, kv_format))
}

fn sorted(mut errors: Vec<f32>) -> Vec<f32> {
    errors.sort_by(f32::total_cmp);
    errors
}

fn errors_by_position(decoder: Decoder, model: &str, kv_format: KvFormat) -> Vec<f32> {
    let reference = std::fs::read(fixture(model).with_extension("json")).unwrap();
    let reference: serde_json::Value = serde_json::from_slice(&reference).unwrap();
    let numbers = |key: &str| reference[key].as_array().unwrap().iter().map(|value| value.as_f64().unwrap() as f32);
    let tokens: Vec<u32> = numbers("tokens").map(|token| token as u32).collect();
    let logits = solo(&Arc::new(decoder), kv_format, &tokens);

    let logprob = |(logits, &next): (&Vec<f32>, &u32)| {
        logits[next as usize] - logits.iter().map(|logit| logit.exp()).sum::<f32>().ln()
    };
    let found = logits.iter().zip(&tokens[1..]).map(logprob).chain(logits[tokens.len() - 1].iter().copied());
    found.zip(numbers("logprobs").chain(numbers("last_logits"))).map(|(a, b)| (a - b).abs()).collect()
}

#[test]
fn float_weights_agree_at_every_position() {
    let worst = MODELS.iter().map(|model| (model, *errors(model, KvFormat::F32).last().unwrap()));
    let wrong: Vec<_> = worst.filter(|(_, error)| !(0.0..1e-3).contains(error)).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

/// Rounding can flip a random router, so single positions may be far off.
#[test]
fn rounded_weights_keys_and_values_agree_at_most_positions() {
    for (model, kv_format, tolerance) in
        [("granitemoe", KvFormat::F16, 0.01), ("llama", KvFormat::Int8, 0.1), ("granitemoe.gguf", KvFormat::F16, 0.2)]
    {
        let errors = errors(model, kv_format);
        let typical = errors[errors.len() * 9 / 10];
        assert!(typical < tolerance, "{model}, {kv_format:?}: {typical}");
    }
}

/// The same model, with its matrices read as `f32` into `file`, so that no input is rounded to 8 bits.
fn dequantized(mut decoder: Decoder, file: &tempfile::NamedTempFile) -> Decoder {
    let mut bytes = Vec::new();
    let mut widen = |part: Part| {
        let wide = Part::plain(decoder.files.len(), bytes.len() as u64, Shape { format: Format::F32, ..part.shape });
        bytes.extend(read_floats(&decoder.files, part).unwrap().into_iter().flat_map(f32::to_le_bytes));
        wide
    };
    decoder.matrices.iter_mut().for_each(|part| *part = widen(*part));
    for bank in &mut decoder.experts {
        *bank = bank.iter().map(|expert| expert.map(&mut widen)).collect();
    }
    std::fs::write(file, bytes).unwrap();
    decoder.files.push(Arc::new(ModelFile::open(file.path()).unwrap()));
    decoder
}

#[test]
fn quantised_containers_hold_the_reference_weights_and_agree_at_most_positions() {
    for (model, tolerance) in
        [("deepseek_v3_fp8", 0.005), ("glm_moe_dsa_colibri", 0.25), ("gpt_oss_mxfp4", 0.05), ("qwen3_5_moe_mlx", 0.25)]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        let worst =
            *sorted(errors_by_position(dequantized(decoder(model), &file), model, KvFormat::F32)).last().unwrap();
        // Further on, rounded inputs change what GLM's random indexer chooses, and so every later position.
        let typical = sorted(errors_by_position(decoder(model), model, KvFormat::F32)[..80].to_vec())[60];
        assert!(worst < 1e-3 && typical < tolerance, "{model}: {worst} at worst in f32, and {typical} as stored");
    }
}
