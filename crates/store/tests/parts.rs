//! Matrices in every encoding and view, from a file to tiles.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use half::f16;
use rufous_checkpoint::Checkpoint;
use rufous_kernels::{Encoding, Format, InstructionSet, Kernels, Matrix};
use rufous_store::{Error, Loader, ModelFile, Part, Source, Store, read_floats};

/// One of each way to gather a tile. The width of 1,152 leaves the last group of 256 partial.
const ENCODINGS: [Encoding; 10] = [
    Encoding::Blocks(Format::F32),
    Encoding::Blocks(Format::BF16),
    Encoding::Blocks(Format::Q8_0),
    Encoding::Affine { bits: 4, group: 64, scales: Format::BF16 },
    Encoding::Affine { bits: 4, group: 32, scales: Format::F32 },
    Encoding::Affine { bits: 8, group: 128, scales: Format::F16 },
    Encoding::Symmetric { bits: 4, group: 256 },
    Encoding::Symmetric { bits: 8, group: COLUMNS as u32 },
    Encoding::Fp8 { block: [128, 128], scales: Format::F32 },
    Encoding::Mxfp4,
];
const COLUMNS: usize = 1152;

/// A file in memory that counts the bytes read from it.
struct Disk {
    bytes: Vec<u8>,
    read: AtomicUsize,
}

impl Source for Disk {
    fn read<'a>(&self, offset: u64, len: usize, buffer: &'a mut [u8]) -> Result<&'a [u8], Error> {
        self.read.fetch_add(len, Relaxed);
        buffer[7..][..len].copy_from_slice(&self.bytes[offset as usize..][..len]);
        Ok(&buffer[7..][..len])
    }
}

/// A random matrix with each plane in a file of its own.
fn random_matrix(encoding: Encoding, rows: usize) -> (Part, [Arc<Disk>; 3]) {
    let (mut random, mut plane) = (fastrand::Rng::with_seed(1), 0..);
    let disks = encoding.extents(0..rows, COLUMNS).map(|extent| {
        let mut bytes = vec![0; 5 + extent.end];
        random.fill(&mut bytes);
        // Floats of every type, and exponents, are of a moderate size.
        let (kept, set) = match (plane.next(), encoding) {
            (Some(1), Encoding::Mxfp4) => (0x07, 0x78),
            (Some(1..), _) | (_, Encoding::Blocks(_)) => (0x83, 0x3c),
            _ => (0xff, 0),
        };
        bytes.iter_mut().for_each(|byte| *byte = *byte & kept | set);
        Arc::new(Disk { bytes, read: AtomicUsize::new(0) })
    });
    (Part::new(encoding, [(0, 5), (1, 5), (2, 5)], rows, COLUMNS), disks)
}

fn sources(disks: &[Arc<Disk>]) -> Vec<Arc<dyn Source>> {
    disks.iter().map(|disk| Arc::clone(disk) as Arc<dyn Source>).collect()
}

/// All rows of tiled weights, those that pad it too.
fn rows_of(matrix: Matrix) -> Vec<f32> {
    let shape = matrix.shape();
    let (rows, mut values) = (shape.padded_rows() as u32, vec![0.0; shape.padded_rows() * shape.columns]);
    let mut kernels = Kernels::new(InstructionSet::best(), 1).unwrap();
    kernels.gather_rows(matrix, &Vec::from_iter(0..rows), 1.0, &mut values);
    values
}

/// Streams `parts` as an expert, and checks that each arrives as `read_floats` reads it.
fn stream(files: &[Arc<dyn Source>], parts: [Part; 3], between: impl FnOnce()) {
    let tile_bytes = parts.iter().map(Part::tile_read_bytes).max().unwrap();
    let loader = Loader::new(files.to_vec(), 3, tile_bytes).unwrap();
    let mut store = Store::new(loader, &[Arc::new([parts])], 1 << 30).unwrap();
    store.request(0, [(0, 1)].into_iter());
    assert!(store.take_ready(|_| true).unwrap());
    between();
    for (matrix, part) in store.expert(0, 0).into_iter().zip(parts) {
        let mut expected = read_floats(files, part).unwrap();
        if part.shape.format == Format::F16 {
            expected.iter_mut().for_each(|value| *value = f16::from_f32(*value).into());
        }
        expected.resize(part.shape.padded_rows() * part.shape.columns, 0.0);
        assert!(rows_of(matrix) == expected, "{part:?}");
    }
}

#[test]
fn weights_are_those_of_mlx_torch_and_transformers() {
    let checkpoint = Checkpoint::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/encodings")).unwrap();
    let files = [Arc::new(ModelFile::open(&checkpoint.files[0]).unwrap()) as Arc<dyn Source>];
    let mut formats = Vec::new();
    for (name, tensor) in &checkpoint.tensors {
        let Some(module) = name.strip_suffix(".expected") else { continue };
        let [expected, part] = [name, &format!("{module}.weight")].map(|name| {
            let weights = checkpoint.weights(name, &tensor.shape).unwrap();
            Part::new(weights.encoding, weights.planes, weights.rows, weights.columns)
        });
        let [expected, found] = [expected, part].map(|part| read_floats(&files, part).unwrap());
        // Where there is an offset, it is added in another order than the reference's. No weight is above 4.
        let tolerance = if module.starts_with("mlx_8") || module.starts_with("colibri") { 5e-7 } else { 0.0 };
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.into_iter().zip(expected) {
            assert!((found - expected).abs() <= tolerance, "{module}: {found}, not {expected}");
        }
        formats.push(part.shape.format);
    }
    assert!(Format::GATHERED.iter().all(|format| formats.contains(format)));
}

#[test]
fn views_pick_the_rows_and_columns_that_they_name() {
    for encoding in ENCODINGS {
        let (whole, disks) = random_matrix(encoding, 270);
        let read = |part| read_floats(&sources(&disks), part).unwrap();
        let values = read(whole);
        let check = |part: Part, place: fn(usize, usize) -> [usize; 2]| {
            let places = (0..part.shape.rows * part.shape.columns).map(|index| {
                let [row, column] = place(index / part.shape.columns, index % part.shape.columns);
                values[row * COLUMNS + column]
            });
            assert!(places.eq(read(part)), "{part:?}");
            [part.shape.rows, part.shape.columns]
        };
        assert_eq!(check(whole.rows(100..270).rows(20..41), |row, column| [120 + row, column]), [21, COLUMNS]);
        let odd = whole.rows(120..161).alternate_rows(1);
        assert_eq!(check(odd, |row, column| [121 + 2 * row, column]), [20, COLUMNS]);
        let turned = odd.transposed().alternate_rows(1).rows(3..40);
        assert_eq!(check(turned, |row, column| [121 + 2 * column, 7 + 2 * row]), [37, 20]);
    }
}

#[test]
fn views_stream_in_several_chunks() {
    for encoding in ENCODINGS {
        let (whole, disks) = random_matrix(encoding, 1100);
        let turned = whole.rows(12..1100).transposed().rows(5..50);
        stream(&sources(&disks), [whole.rows(37..1100), whole.alternate_rows(1), turned], || ());
    }
}

#[test]
fn a_gate_and_an_up_matrix_that_alternate_are_read_once() {
    for encoding in [Encoding::Mxfp4, Encoding::Blocks(Format::BF16)] {
        // gpt-oss's experts are stored transposed unless they are quantised.
        let view = |part: Part| if encoding == Encoding::Mxfp4 { part } else { part.transposed() };
        let (whole, disks) = random_matrix(encoding, 1088 + 32);
        let fused = view(whole.rows(0..1088));
        let parts = [fused.alternate_rows(0), fused.alternate_rows(1), view(whole.rows(1088..1120))];
        stream(&sources(&disks), parts, || {
            assert!(disks.iter().all(|disk| disk.read.load(Relaxed) == disk.bytes.len() - 5), "{encoding:?}");
        });
    }
}
