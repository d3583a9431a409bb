//! Products in every format, against the gguf package's dequantisation.

use rufous_kernels::{Format, Shape};

use super::{device, fixture};
use crate::kernel::Library;
use crate::product::{Input, Operands, Output, Recipe, Stack, Width, can_unpack};
use crate::recorder::Recorder;

const FIXTURE_ROWS: usize = 3;
const COLUMNS: usize = 512;

/// Less than two runs, so that the matrix is padded.
const ROWS: usize = 39;

/// A matrix made of the fixture's rows in a seeded order: its shape, its tiles and its weights.
fn sample(format: Format) -> (Shape, Vec<u8>, Vec<f32>) {
    let (fixture, shape) =
        (fixture(&format!("formats/{format:?}.bin")), Shape { format, rows: ROWS, columns: COLUMNS });
    let fixture = std::fs::read(fixture).unwrap();
    let (blocks, values) = fixture.split_at(FIXTURE_ROWS * shape.row_bytes());
    let (mut random, mut file, mut weights) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
    for row in (0..ROWS).map(|_| random.usize(..FIXTURE_ROWS)) {
        file.extend(&blocks[row * shape.row_bytes()..][..shape.row_bytes()]);
        weights.extend(values[row * 4 * COLUMNS..].as_chunks().0[..COLUMNS].iter().copied().map(f32::from_le_bytes));
    }
    let mut tiles = vec![0; shape.bytes()];
    shape.tile(&file, &mut tiles);
    weights.resize(shape.padded_rows() * COLUMNS, 0.0);
    (shape, tiles, weights)
}

#[test]
fn every_format_of_four_bits_or_more_has_an_unpacker() {
    for &format in Format::ALL {
        assert!(can_unpack(format) || 8 * format.block_bytes() < 4 * format.block_weights(), "{format:?}");
    }
}

#[test]
#[ignore = "needs an adapter"]
fn stacked_matrices_of_every_format_multiply_as_the_reference_does() {
    const INPUTS: usize = 70;
    let (device, mut random) = (device(), fastrand::Rng::with_seed(2));
    let (recorder, library) = (&mut Recorder::new(&device), &mut Library::default());
    let inputs: Vec<f32> = (0..INPUTS * COLUMNS).map(|_| random.f32() - 0.5).collect();
    let input = device.buffer(size_of_val(&*inputs));
    recorder.write(&input, &inputs).unwrap();

    let formats: Vec<Format> = Format::ALL.iter().copied().filter(|&format| can_unpack(format)).collect();
    for formats in formats.chunks(3) {
        let (shapes, tiles, weights): (Vec<_>, Vec<_>, Vec<_>) = formats.iter().copied().map(sample).collect();
        let (stack, tiles, weights) = (Stack { shapes: &shapes, offset: 0 }, tiles.concat(), weights.concat());
        let recipe = Recipe { name: "test", stack, input: Input::Plain, output: Output::Stored(1.0), copies: 1 };
        let product = recipe.dense(library, device.buffer(tiles.len()));
        recorder.write(&product.weights, &tiles).unwrap();

        for rows in [5..6, 2..9, 0..INPUTS] {
            let mut results = vec![f32::NAN; rows.len() * stack.rows()];
            let output = device.buffer(size_of_val(&*results));
            recorder.write(&output, &results).unwrap();
            product.record(recorder, Width::of(rows.len()), rows.clone(), Operands::without_norm(&input, &output));
            recorder.read(&output, &mut results).unwrap();
            for (input, results) in inputs.chunks(COLUMNS).skip(rows.start).zip(results.chunks(stack.rows())) {
                for (row, (weights, &result)) in weights.chunks(COLUMNS).zip(results).enumerate() {
                    let terms = weights.iter().zip(input).map(|(&weight, &input)| f64::from(weight) * f64::from(input));
                    let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
                    let format = formats[row / shapes[0].padded_rows()];
                    assert!(
                        (f64::from(result) - sum).abs() <= size * 2e-6,
                        "{format:?}, {rows:?}: {result}, not {sum}"
                    );
                }
            }
        }
    }
}
