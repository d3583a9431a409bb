//! The tiny models against what transformers computes from them in `f32`.

mod common;

use std::sync::Arc;

use common::{MODELS, decoder, fixture, solo};
use rufous_kernels::KvFormat;

/// How far each log-probability and each of the last logits is from the reference's, least first.
fn errors(model: &str, kv_format: KvFormat) -> Vec<f32> {
    let reference = std::fs::read(fixture(model).with_extension("json")).unwrap();
    let reference: serde_json::Value = serde_json::from_slice(&reference).unwrap();
    let numbers = |key: &str| reference[key].as_array().unwrap().iter().map(|value| value.as_f64().unwrap() as f32);
    let tokens: Vec<u32> = numbers("tokens").map(|token| token as u32).collect();
    let logits = solo(&Arc::new(decoder(model)), kv_format, &tokens);

    let logprob = |(logits, &next): (&Vec<f32>, &u32)| {
        logits[next as usize] - logits.iter().map(|logit| logit.exp()).sum::<f32>().ln()
    };
    let found = logits.iter().zip(&tokens[1..]).map(logprob).chain(logits[tokens.len() - 1].iter().copied());
    let mut errors: Vec<f32> =
        found.zip(numbers("logprobs").chain(numbers("last_logits"))).map(|(a, b)| (a - b).abs()).collect();
    errors.sort_by(f32::total_cmp);
    errors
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
