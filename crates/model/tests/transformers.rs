//! The tiny models against what transformers computes from them in `f32`.

mod common;

use std::sync::Arc;

use common::{MODELS, decoder, fixture, solo};
use rufous_kernels::{Format, KvFormat, Shape};
use rufous_model::Decoder;
use rufous_store::{ModelFile, Part, read_floats};
use tempfile::NamedTempFile;

/// How far each log-probability and each of the last logits is from the reference's, least first.
fn errors(model: &str, kv_format: KvFormat) -> Vec<f32> {
    errors_of(decoder(model), model, kv_format)
}

fn distances(found: impl IntoIterator<Item = f32>, expected: impl IntoIterator<Item = f32>) -> Vec<f32> {
    let mut distances = Vec::from_iter(found.into_iter().zip(expected).map(|(a, b)| (a - b).abs()));
    distances.sort_by(f32::total_cmp);
    distances
}

fn errors_of(decoder: Decoder, model: &str, kv_format: KvFormat) -> Vec<f32> {
    let reference = std::fs::read(fixture(model).with_extension("json")).unwrap();
    let reference: serde_json::Value = serde_json::from_slice(&reference).unwrap();
    let numbers = |key: &str| reference[key].as_array().unwrap().iter().map(|value| value.as_f64().unwrap() as f32);
    let tokens: Vec<u32> = numbers("tokens").map(|token| token as u32).collect();
    let logits = solo(&Arc::new(decoder), kv_format, &tokens);

    let logprob = |(logits, &next): (&Vec<f32>, &u32)| {
        logits[next as usize] - logits.iter().map(|logit| logit.exp()).sum::<f32>().ln()
    };
    let found = logits.iter().zip(&tokens[1..]).map(logprob).chain(logits[tokens.len() - 1].iter().copied());
    distances(found, numbers("logprobs").chain(numbers("last_logits")))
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

/// The same model, with its matrices in `file`: the quantised ones in `format`, and the others as `f32`.
fn converted(mut decoder: Decoder, format: Format, file: &NamedTempFile) -> Decoder {
    let mut bytes = Vec::new();
    let mut convert = |part: Part| {
        let format = if part.shape.format.is_quantized() { format } else { Format::F32 };
        let converted = Part::plain(decoder.files.len(), bytes.len() as u64, Shape { format, ..part.shape });
        bytes.extend(rufous_quantize::quantize(format, &read_floats(&decoder.files, part).unwrap()).unwrap());
        converted
    };
    decoder.matrices.iter_mut().for_each(|part| *part = convert(*part));
    for bank in &mut decoder.experts {
        *bank = bank.iter().map(|expert| expert.map(&mut convert)).collect();
    }
    std::fs::write(file, bytes).unwrap();
    decoder.files.push(Arc::new(ModelFile::open(file.path()).unwrap()));
    decoder
}

const ROUNDING_CONTAINERS: [&str; 3] = ["glm_moe_dsa_colibri", "gpt_oss_mxfp4", "qwen3_5_moe_mlx"];

#[test]
fn quantised_containers_hold_the_reference_weights() {
    for model in ROUNDING_CONTAINERS.into_iter().chain(["deepseek_v3_fp8"]) {
        let file = NamedTempFile::new().unwrap();
        let errors = errors_of(converted(decoder(model), Format::F32, &file), model, KvFormat::F32);
        assert!(errors[errors.len() - 1] < 1e-3, "{model}: {:?}", errors.last());
    }
    // FP8 multiplies `f32` inputs, so it is close as it is stored.
    let errors = errors("deepseek_v3_fp8", KvFormat::F32);
    assert!(errors[errors.len() * 3 / 4] < 0.005, "{errors:?}");
}

/// These formats round their inputs to 8 bits, which moves the logits of a random network by up to a tenth of their
/// size, even if no router can flip. The network is that sensitive to any rounding: on the `f32` kernels, it moves about
/// as far when its weights are rounded to 8 bits instead.
#[test]
fn rounding_inputs_costs_about_as_much_as_rounding_weights() {
    // No more than GLM's indexer chooses, so that its choice cannot flip either.
    let tokens = Vec::from_iter((0..80).map(|index| index * 37 % 301));
    let logits = |decoder: Decoder| solo(&Arc::new(decoder), KvFormat::F32, &tokens).concat();
    for model in ROUNDING_CONTAINERS {
        let (mut stored, files) = (decoder(model), [(); 3].map(|()| NamedTempFile::new().unwrap()));
        for block in stored.layers.iter_mut().filter_map(|layer| layer.feed_forward.experts.as_mut()) {
            block.router.per_token = stored.experts[block.bank].len();
        }
        let exact = logits(converted(stored.clone(), Format::F32, &files[0]));
        let rounded = converted(converted(stored.clone(), Format::Q8_0, &files[1]), Format::F32, &files[2]);
        let [by_inputs, by_weights] =
            [stored, rounded].map(|decoder| distances(logits(decoder), exact.clone())[exact.len() * 3 / 4]);
        println!("{model}: {by_inputs} from rounded inputs, {by_weights} from rounded weights");
        assert!(by_inputs < 2.0 * by_weights, "{model}");
    }
}
