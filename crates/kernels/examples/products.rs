//! Times matrix products by format and number of input rows: `products [THREADS] [FORMAT...]`.

use std::time::Instant;

use rufous_kernels::limits::Arithmetic;
use rufous_kernels::{Activations, Format, Inputs, InstructionSet, Kernels, Matrix, Product, Shape};

/// A call is like a layer of experts.
const MATRICES: usize = 8;
const ROWS: usize = 1024;
const COLUMNS: usize = 1024;
const ROW_COUNTS: [usize; 8] = [1, 2, 3, 4, 8, 16, 32, 128];

fn best_rate(mut work: impl FnMut() -> usize) -> f64 {
    let mut once = || {
        let start = Instant::now();
        work() as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..9).map(|_| once()).fold(0.0, f64::max)
}

fn huge_pages(bytes: usize) -> std::io::Result<memmap2::MmapMut> {
    let memory = memmap2::MmapMut::map_anon(bytes)?;
    #[cfg(target_os = "linux")]
    memory.advise(memmap2::Advice::HugePage)?;
    Ok(memory)
}

fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let threads = arguments.first().and_then(|count| count.parse().ok()).unwrap_or(1);
    let set = InstructionSet::available().next().unwrap_or(InstructionSet::PORTABLE);
    let mut kernels = Kernels::new(set, threads)?;

    // Any bytes do for timing, as long as they make ordinary floats.
    let (mut memory, mut output) = (huge_pages(threads * (128 << 20))?, huge_pages(8 << 20)?);
    fastrand::fill(&mut memory);
    memory.iter_mut().for_each(|byte| *byte = *byte & 7 | 0x38);
    let read = best_rate(|| {
        kernels.read_memory(&memory);
        memory.len()
    });
    let [int8, f32] =
        [Arithmetic::Int8, Arithmetic::F32].map(|kind| best_rate(|| kernels.multiply_flat_out(kind) as usize));
    println!("{}: {read:.1} GB/s, {int8:.0} G int8 and {f32:.0} G f32 multiply-adds/s", set.name());
    println!("format, GB/s for one row, G multiply-adds/s for {ROW_COUNTS:?} rows");

    for &format in Format::ALL.iter().filter(|format| arguments.len() < 2 || arguments.contains(&format!("{format:?}")))
    {
        let shape = Shape { format, rows: ROWS, columns: COLUMNS };
        let rates = ROW_COUNTS.map(|count| {
            let mut storage = vec![0u32; count * Inputs::ALL.row_bytes(COLUMNS) / 4];
            let mut input = Activations::new(bytemuck::cast_slice_mut(&mut storage), count, COLUMNS, Inputs::ALL);
            kernels.prepare(&vec![0.5; count * COLUMNS], &mut input);
            let rows: Vec<u32> = (0..count as u32).collect();
            let matrices = memory.chunks_exact(shape.bytes());
            let products: Vec<_> = matrices.map(|bytes| Product { weights: Matrix::new(shape, bytes), rows: &rows }).collect();
            let mut layers = products.chunks_exact(MATRICES).cycle();
            best_rate(|| {
                let calls = 32usize.div_ceil(count) + 1;
                for products in layers.by_ref().take(calls) {
                    kernels.multiply(products, &input, bytemuck::cast_slice_mut(&mut output));
                }
                calls * MATRICES * count * ROWS * COLUMNS
            })
        });
        let bandwidth = rates[0] * format.block_bytes() as f64 / format.block_weights() as f64;
        println!("{:8}{bandwidth:6.1} |{}", format!("{format:?}"), rates.map(|rate| format!("{rate:7.0}")).concat());
    }
    Ok(())
}
