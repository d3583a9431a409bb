//! Products in every format and instruction set, against the gguf package's dequantisation.

use rufous_kernels::{Activations, Format, Inputs, InstructionSet, Kernels, Matrix, Product, RUN, Shape, TILE_ROWS};

const FIXTURE_ROWS: usize = 3;
const FIXTURE_COLUMNS: usize = 512;

/// A matrix made of the fixture's rows in a seeded order, and its weights according to the gguf package.
struct Sample {
    shape: Shape,
    tiles: Vec<u8>,
    weights: Vec<f32>,
}

impl Sample {
    fn new(format: Format, rows: usize, seed: u64) -> Self {
        if Format::GATHERED.contains(&format) {
            return Self::gathered(format, rows, seed);
        }
        let path = format!("{}/../../fixtures/formats/{:?}.bin", env!("CARGO_MANIFEST_DIR"), format.stored());
        let fixture = std::fs::read(path).unwrap();
        let row_bytes = format.stored().row_bytes(FIXTURE_COLUMNS);
        let (blocks, values) = fixture.split_at(FIXTURE_ROWS * row_bytes);
        let values: Vec<f32> = bytemuck::pod_collect_to_vec(values);
        // Three pieces make a row longer than a panel.
        let shape = Shape { format, rows, columns: 3 * FIXTURE_COLUMNS };
        let mut random = fastrand::Rng::with_seed(seed);
        let pieces: Vec<usize> = (0..3 * rows).map(|_| random.usize(..FIXTURE_ROWS)).collect();
        let file: Vec<u8> =
            pieces.iter().flat_map(|piece| &blocks[piece * row_bytes..][..row_bytes]).copied().collect();
        let weights = pieces.iter().flat_map(|piece| &values[piece * FIXTURE_COLUMNS..][..FIXTURE_COLUMNS]);
        let mut tiles = vec![0xff; shape.bytes()];
        shape.tile(&file, &mut tiles);
        Self { shape, tiles, weights: weights.copied().collect() }
    }

    /// Random tiles, and their weights as rows are read back, which the store's tests compare with references.
    fn gathered(format: Format, rows: usize, seed: u64) -> Self {
        let shape = Shape { format, rows, columns: 3 * FIXTURE_COLUMNS };
        let (mut tiles, mut weights) = (vec![0; shape.bytes()], vec![0.0; rows * shape.columns]);
        fastrand::Rng::with_seed(seed).fill(&mut tiles);
        for block in tiles.chunks_mut(TILE_ROWS * format.block_bytes()) {
            // Scales and offsets of a moderate size, whatever their type.
            let scales = &mut block[..TILE_ROWS * (format.block_bytes() % 16)];
            scales.iter_mut().for_each(|byte| *byte = *byte & 0x83 | 0x3c);
        }
        let mut reference = Kernels::new(InstructionSet::PORTABLE, 1).unwrap();
        reference.gather_rows(Matrix::new(shape, &tiles), &Vec::from_iter(0..rows as u32), 1.0, &mut weights);
        Self { shape, tiles, weights }
    }

    fn matrix(&self) -> Matrix<'_> {
        Matrix::new(self.shape, &self.tiles)
    }

    fn multiply(&self, kernels: &mut Kernels, inputs: &[f32], rows: &[u32]) -> Vec<f32> {
        let mut output = vec![f32::NAN; rows.len() * self.shape.padded_rows()];
        with_input(kernels, inputs, self.shape.columns, |kernels, input| {
            kernels.multiply(&[Product { weights: self.matrix(), rows }], input, &mut output);
        });
        output
    }
}

fn with_input(kernels: &mut Kernels, values: &[f32], width: usize, then: impl FnOnce(&mut Kernels, &mut Activations)) {
    let rows = values.len() / width;
    let mut storage = vec![0u32; rows * Inputs::ALL.row_bytes(width) / 4];
    let mut input = Activations::new(bytemuck::cast_slice_mut(&mut storage), rows, width, Inputs::ALL);
    kernels.prepare(&|row| &values[row * width..], None, &mut input);
    then(kernels, &mut input);
}

/// Inputs that 8-bit codes hold exactly, so that only float rounding separates a product from the reference.
fn exact_inputs(count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(7);
    let run = |_| {
        let scale = 0.5f32.powi(random.i32(6..10));
        // The largest code or sum of a pair is 127.
        let mut pairs: [[i8; 2]; RUN / 2] = std::array::from_fn(|_| {
            let first = random.i8(-127..=127);
            [first, random.i8(-127 - first.min(0)..=127 - first.max(0))]
        });
        pairs[random.usize(..RUN / 2)] = [127, -127];
        pairs.into_iter().flatten().map(move |code| f32::from(code) * scale)
    };
    (0..count / RUN).flat_map(run).collect()
}

fn every_set(threads: usize) -> impl Iterator<Item = Kernels> {
    InstructionSet::available().map(move |set| Kernels::new(set, threads).unwrap())
}

#[test]
fn rows_dequantise_as_the_gguf_package_does() {
    for mut kernels in every_set(1) {
        for format in Format::ALL.iter().flat_map(|format| [*format, format.expanded()]) {
            let sample = Sample::new(format, 39, 1);
            let mut rows = vec![0.0; sample.weights.len()];
            kernels.gather_rows(sample.matrix(), &(0..39).collect::<Vec<_>>(), 1.0, &mut rows);
            for (run, expected) in rows.chunks(RUN).zip(sample.weights.chunks(RUN)) {
                let largest = expected.iter().fold(0.0, |largest, weight| weight.abs().max(largest));
                let close =
                    run.iter().zip(expected).all(|(weight, expected)| (weight - expected).abs() <= largest * 2e-6);
                assert!(close, "{format:?} on {}: {run:?}, not {expected:?}", kernels.instruction_set().name());
            }
        }
    }
}

#[test]
fn products_are_close_to_the_reference_and_identical_in_any_batch() {
    for &format in Format::ALL.iter().chain(Format::GATHERED) {
        let sample = Sample::new(format, 39, 2);
        let Shape { rows, columns, .. } = sample.shape;
        let (inputs, width) = (exact_inputs(7 * columns), sample.shape.padded_rows());
        let mut reference = Kernels::new(InstructionSet::PORTABLE, 1).unwrap();
        let expected = sample.multiply(&mut reference, &inputs, &[0, 1, 2, 3, 4, 5, 6]);
        for (input, results) in inputs.chunks(columns).zip(expected.chunks(width)) {
            for (weights, &result) in sample.weights.chunks(columns).zip(&results[..rows]) {
                let terms = weights.iter().zip(input).map(|(&weight, &input)| f64::from(weight) * f64::from(input));
                let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
                assert!((f64::from(result) - sum).abs() <= size * 2e-6, "{format:?}: {result}, not {sum}");
            }
        }
        let expanded = (format.expanded() != format).then(|| Sample::new(format.expanded(), 39, 2));
        for mut kernels in every_set(3) {
            for (count, pass_rows) in
                [(1, 1), (2, 2), (3, 3), (4, 3), (5, 2), (6, 4), (9, 1), (11, 8), (27, 8), (150, 3)]
            {
                kernels.tiling.pass_rows = pass_rows;
                let picked: Vec<u32> = (0..count).map(|index| (count + 3 * index) % 7).collect();
                let wanted: Vec<f32> =
                    picked.iter().flat_map(|&row| &expected[row as usize * width..][..width]).copied().collect();
                let name = kernels.instruction_set().name();
                for sample in expanded.iter().chain([&sample]) {
                    assert!(
                        sample.multiply(&mut kernels, &inputs, &picked) == wanted,
                        "{:?}, {count} rows, {name}",
                        sample.shape.format
                    );
                }
            }
        }
    }
}

/// Equal inputs make the largest pairs, which would overflow a narrow sum that is widened too late.
#[test]
fn extreme_codes_and_units_of_zero_multiply_correctly() {
    // The format, the byte that fills it, where its `f16` fields are, their values, and the weight that this makes.
    let cases: [(Format, u8, usize, &[f32], f32); 6] = [
        (Format::Q8_0, 0x7f, 0, &[1.0], 127.0),
        (Format::Q5_0, 0xff, 0, &[1.0], 15.0),
        (Format::Q6_K, 0xff, 208, &[1.0], -31.0),
        (Format::Q5_K, 0xff, 0, &[1.0, 0.0], 63.0 * 31.0),
        (Format::Q4_K, 0xff, 0, &[0.0, 1.0], -63.0),
        (Format::Q2_K, 0xff, 80, &[0.0, 1.0], -15.0),
    ];
    for (format, byte, fields_at, fields, weight) in cases {
        let mut block = vec![byte; format.block_bytes()];
        let fields = fields.iter().flat_map(|&field| half::f16::from_f32(field).to_le_bytes());
        block[fields_at..].iter_mut().zip(fields).for_each(|(place, byte)| *place = byte);
        let shape = Shape { format, rows: 1, columns: format.block_weights() };
        let mut sample = Sample { shape, tiles: vec![0; shape.bytes()], weights: vec![weight; shape.columns] };
        shape.tile(&block, &mut sample.tiles);
        for mut kernels in every_set(1) {
            for (input, rows) in [(1.0, 1), (-1.0, 1), (1.0, 6), (-1.0, 6)] {
                let result = sample.multiply(&mut kernels, &vec![input; shape.columns], &vec![0; rows])[0];
                let expected = input * sample.weights.iter().sum::<f32>();
                // Each input is rounded from 63.5 to 64.
                assert!((result / expected - 1.0).abs() < 0.01, "{format:?}: {result}, not {expected}");
            }
        }
    }
}

#[test]
fn a_gated_product_is_silu_of_one_times_the_other() {
    for up_format in [Format::Q4_K, Format::BF16] {
        check_gated(Sample::new(Format::Q4_K, 64, 3), Sample::new(up_format, 64, 4));
    }
}

fn check_gated(gate: Sample, up: Sample) {
    let (inputs, rows) = (exact_inputs(3 * gate.shape.columns), [2, 0, 1]);
    let identity: Vec<f32> = (0..64 * 64).map(|index| f32::from(index % 65 == 0)).collect();
    let shape = Shape { format: Format::F32, rows: 64, columns: 64 };
    let mut tiles = vec![0; shape.bytes()];
    shape.tile(bytemuck::cast_slice(&identity), &mut tiles);

    for mut kernels in every_set(2) {
        let mut results = vec![0.0; 3 * 64];
        with_input(&mut kernels, &inputs, gate.shape.columns, |kernels, input| {
            with_input(kernels, &[0.0; 3 * 64], 64, |kernels, hidden| {
                let products =
                    [&rows[..1], &rows[1..]].map(|rows| Product { weights: [gate.matrix(), up.matrix()], rows });
                kernels.multiply_gated(&products, Default::default(), input, hidden);
                kernels.multiply(
                    &[Product { weights: Matrix::new(shape, &tiles), rows: &[0, 1, 2] }],
                    hidden,
                    &mut results,
                );
            });
        });
        let (gates, ups) = (gate.multiply(&mut kernels, &inputs, &rows), up.multiply(&mut kernels, &inputs, &rows));
        for ((result, gate), up) in results.into_iter().zip(gates).zip(ups) {
            let expected = f64::from(gate) / (1.0 + f64::from(-gate).exp()) * f64::from(up);
            assert!((f64::from(result) - expected).abs() <= expected.abs() * 1e-6 + 1e-20, "{result}, not {expected}");
        }
    }
}

#[test]
fn every_instruction_set_passes_its_check_at_start_up() {
    for set in InstructionSet::available() {
        assert!(set.passes_self_check(), "{}", set.name());
    }
}
