//! Products in every format, against the gguf package's dequantisation or else the CPU's.

use rufous_kernels::{Encoding, Format, Lines, Shape, StoredRows};

use super::{device, fixture};
use crate::kernel::Library;
use crate::place::Place;
use crate::product::{Finish, Operands, Recipe, Stack, Width};
use crate::recorder::Recorder;
use crate::vectors::Vectors;

const FIXTURE_ROWS: usize = 3;
const COLUMNS: usize = 512;

/// Less than two runs, so that the matrix is padded.
const ROWS: usize = 39;

/// A matrix's shape, its tiles and its weights.
type Sample = (Shape, Vec<u8>, Vec<f32>);

/// A matrix made of the fixture's rows in a seeded order.
fn from_blocks(format: Format) -> Sample {
    let (fixture, row_bytes) =
        (std::fs::read(fixture(&format!("formats/{format:?}.bin"))).unwrap(), format.row_bytes(COLUMNS));
    let (blocks, values) = fixture.split_at(FIXTURE_ROWS * row_bytes);
    let (mut random, mut file, mut weights) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
    for row in (0..ROWS).map(|_| random.usize(..FIXTURE_ROWS)) {
        file.extend(&blocks[row * row_bytes..][..row_bytes]);
        weights.extend(values[row * 4 * COLUMNS..].as_chunks().0[..COLUMNS].iter().copied().map(f32::from_le_bytes));
    }
    let shape = Shape { format: format.expanded(), rows: ROWS, columns: COLUMNS };
    let mut tiles = vec![0; shape.bytes()];
    shape.tile(&file, &mut tiles);
    weights.resize(shape.padded_rows() * COLUMNS, 0.0);
    (shape, tiles, weights)
}

/// A matrix of random codes and scales.
fn from_planes(encoding: Encoding) -> Sample {
    let (mut random, [codes, scales, offsets]) = (fastrand::Rng::with_seed(1), encoding.extents(0..ROWS, COLUMNS));
    // In E4M3, all seven low bits set is not a number. Bytes like these make a modest float of any width.
    let codes = Vec::from_iter(codes.map(|_| random.u8(..127) | random.u8(..2) << 7));
    let [scales, offsets] = [scales, offsets].map(|plane| Vec::from_iter(plane.map(|_| random.u8(0x3c..0x40))));
    let stored = StoredRows { encoding, columns: COLUMNS, first_row: 0, planes: [&codes, &scales, &offsets] };
    let shape = Shape { format: encoding.format(COLUMNS), rows: ROWS, columns: COLUMNS };
    let (mut tiles, mut weights) = (vec![0; shape.bytes()], stored.values(Lines::all(ROWS)));
    stored.tile(Lines::all(ROWS), shape.format, &mut tiles);
    weights.resize(shape.padded_rows() * COLUMNS, 0.0);
    (shape, tiles, weights)
}

fn samples() -> Vec<Sample> {
    let floats = [Format::F32, Format::F16, Format::BF16];
    let mut encodings = Vec::new();
    for (bits, group) in [4, 8].into_iter().flat_map(|bits| [32, 64, 128, 256].map(|group| (bits, group))) {
        encodings.extend(floats.map(|scales| Encoding::Affine { bits, group, scales }));
        encodings.push(Encoding::Symmetric { bits, group });
        encodings.push(Encoding::Fp8 { block: [16, group as u16], scales: Format::F32 });
    }
    let encoding = |format: &Format| *encodings.iter().find(|encoding| encoding.format(COLUMNS) == *format).unwrap();
    Format::ALL.iter().copied().map(from_blocks).chain(Format::GATHERED.iter().map(encoding).map(from_planes)).collect()
}

#[test]
#[ignore = "needs an adapter"]
fn stacked_matrices_of_every_format_multiply_as_the_reference_does() {
    const INPUTS: usize = 70;
    let (device, mut random) = (device(), fastrand::Rng::with_seed(2));
    let (recorder, library) = (&mut Recorder::new(&device), &mut Library::new(&device));
    let inputs: Vec<f32> = (0..INPUTS * COLUMNS).map(|_| random.f32() - 0.5).collect();
    let (input, vectors) =
        (device.buffer_with(&inputs), &Vectors::new(&[]).with_norm("NORM", None, 0).with("BIASES", None));

    for (index, samples) in samples().chunks(3).enumerate() {
        let (shapes, tiles, weights): (Vec<_>, Vec<_>, Vec<_>) = samples.iter().cloned().collect();
        let (stack, weights) = (Stack { shapes: &shapes, offset: 0 }, weights.concat());
        let [from, to] = [COLUMNS, stack.rows()].map(Place::rows);
        let recipe =
            Recipe { name: "test", stack, input: from, output: to, vectors, finish: Finish::STORED, copies: 1 };
        let product = recipe.dense(library, device.buffer_with(&tiles.concat()));

        // All kernels share the unpackers, and software takes seconds to compile each.
        for rows in [5..6, 2..9, 0..INPUTS].into_iter().take(if index == 3 { 3 } else { 1 }) {
            let mut results = vec![f32::NAN; rows.len() * stack.rows()];
            let output = device.buffer_with(&results);
            product.record(recorder, Width::of(rows.len()), rows.clone(), Operands { input: &input, output: &output });
            recorder.read(&output, &mut results).unwrap();
            for (input, results) in inputs.chunks(COLUMNS).skip(rows.start).zip(results.chunks(stack.rows())) {
                for (row, (weights, &result)) in weights.chunks(COLUMNS).zip(results).enumerate() {
                    let terms = weights.iter().zip(input).map(|(&weight, &input)| f64::from(weight) * f64::from(input));
                    let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
                    let format = shapes[row / shapes[0].padded_rows()].format;
                    assert!(
                        (f64::from(result) - sum).abs() <= size * 2e-6,
                        "{format:?}, {rows:?}: {result}, not {sum}"
                    );
                }
            }
        }
    }
}
