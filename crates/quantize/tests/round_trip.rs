//! Weights are read back by the kernels, whose decoding is checked against the `gguf` package.

use fastrand::Rng;
use rufous_kernels::{Format, InstructionSet, Kernels, Matrix, Shape};
use rufous_quantize::{Error, quantize};

const COLUMNS: usize = 512;
const ROWS: usize = 64;

/// Each format, and the error of llama.cpp's quantiser on normal weights, relative to their deviation.
const REFERENCE_ERRORS: [(Format, f32); 6] = [
    (Format::Q4_K, 0.0713),
    (Format::Q5_K, 0.0361),
    (Format::Q6_K, 0.0177),
    (Format::Q5_0, 0.0427),
    (Format::Q5_1, 0.0378),
    (Format::Q8_0, 0.00535),
];

fn round_trip(format: Format, values: &[f32]) -> Vec<f32> {
    let shape = Shape { format, rows: values.len() / COLUMNS, columns: COLUMNS };
    let (mut tiles, mut decoded) = (vec![0; shape.bytes()], vec![0.0; values.len()]);
    shape.tile(&quantize(format, values).unwrap(), &mut tiles);
    let (mut kernels, rows) = (Kernels::new(InstructionSet::best(), 1).unwrap(), Vec::from_iter(0..shape.rows as u32));
    kernels.gather_rows(Matrix::new(shape, &tiles), &rows, 1.0, &mut decoded);
    decoded
}

fn relative_error(format: Format, values: &[f32]) -> f32 {
    let misses: f32 = round_trip(format, values).iter().zip(values).map(|(a, b)| (a - b).powi(2)).sum();
    (misses / values.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

fn normal_weights(deviation: f32) -> Vec<f32> {
    let mut random = Rng::with_seed(1);
    let mut normal = || (-2.0 * (1.0 - random.f32()).ln()).sqrt() * (std::f32::consts::TAU * random.f32()).cos();
    (0..ROWS * COLUMNS).map(|_| deviation * normal()).collect()
}

#[test]
fn errors_are_no_larger_than_llama_cpps() {
    for (format, reference) in REFERENCE_ERRORS {
        for deviation in [0.002, 0.02, 100.0] {
            let error = relative_error(format, &normal_weights(deviation));
            assert!(error < 1.02 * reference, "{format:?} at {deviation}: {error}");
        }
    }
}

#[test]
fn flat_and_one_sided_weights_survive() {
    let one_sided = |sign: f32| normal_weights(0.02).iter().map(|value| value.copysign(sign)).collect();
    let spikes = (0..COLUMNS).map(|column| if column % 100 == 0 { 3.0 } else { 0.0 }).collect();
    let cases: [Vec<f32>; 5] = [vec![0.5; COLUMNS], vec![-0.5; COLUMNS], one_sided(1.0), one_sided(-1.0), spikes];
    for (format, reference) in REFERENCE_ERRORS {
        for (case, values) in cases.iter().enumerate() {
            let error = relative_error(format, values);
            assert!(error < 1.1 * reference, "{format:?}, case {case}: {error}");
        }
        for size in [0.0, 1e-42, 1e-30] {
            assert!(round_trip(format, &normal_weights(size)).iter().all(|value| value.abs() < 1e-6), "{format:?}");
        }
    }
}

#[test]
fn mxfp4_weights_are_kept_exactly() {
    let mut random = Rng::with_seed(2);
    let mut values = Vec::new();
    for _ in 0..ROWS * COLUMNS / 32 {
        let magnitudes = &[0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][..random.usize(1..=8)];
        let scale = 2f32.powi(random.i32(-20..5));
        values.extend((0..32).map(|_| random.choice(magnitudes).unwrap() * random.choice([scale, -scale]).unwrap()));
    }
    assert_eq!(round_trip(Format::MXFP4, &values), values);
}

#[test]
fn weights_that_cannot_be_encoded_are_refused() {
    for bad in [f32::NAN, f32::INFINITY, -1e9] {
        let mut values = [0.0; 256];
        values[77] = bad;
        assert_eq!(quantize(Format::Q4_K, &values), Err(Error::Range));
    }
}
