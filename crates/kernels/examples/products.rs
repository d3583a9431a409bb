//! Times matrix products by format and number of input rows: `products [THREADS] [FORMAT...]`.

use std::time::Instant;

use rufous_kernels::limits::Arithmetic;
use rufous_kernels::{Activations, Format, Inputs, InstructionSet, Kernels, Matrix, Product, Shape};

const COLUMNS: usize = 1024;
const ROW_COUNTS: [usize; 8] = [1, 2, 3, 4, 8, 16, 32, 128];

fn best_rate(mut work: impl FnMut() -> usize) -> f64 {
    let mut once = || {
        let start = Instant::now();
        work() as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..5).map(|_| once()).fold(0.0, f64::max)
}

fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let threads = arguments.first().and_then(|count| count.parse().ok()).unwrap_or(1);
    let set = InstructionSet::available().next().unwrap_or(InstructionSet::PORTABLE);
    let mut kernels = Kernels::new(set, threads)?;

    // Any bytes do for timing, as long as they make ordinary floats.
    let mut memory = memmap2::MmapMut::map_anon(threads * (128 << 20))?;
    #[cfg(target_os = "linux")]
    memory.advise(memmap2::Advice::HugePage)?;
    memory.fill_with(|| fastrand::u8(0x38..0x40));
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
        let rates = ROW_COUNTS.map(|count| {
            let rows = memory.len() / format.row_bytes(COLUMNS) / count.div_ceil(16) / 32 * 32;
            let weights = Matrix::new(Shape { format, rows, columns: COLUMNS }, &memory);
            let mut storage = vec![0u32; count * Inputs::ALL.row_bytes(COLUMNS) / 4];
            let mut input = Activations::new(bytemuck::cast_slice_mut(&mut storage), count, COLUMNS, Inputs::ALL);
            kernels.prepare(&vec![0.5; count * COLUMNS], &mut input);
            let (indices, mut output): (Vec<u32>, _) = ((0..count as u32).collect(), vec![0.0; count * rows]);
            best_rate(|| {
                kernels.multiply(&[Product { weights, rows: &indices }], &input, &mut output);
                count * rows * COLUMNS
            })
        });
        let bandwidth = rates[0] * format.block_bytes() as f64 / format.block_weights() as f64;
        println!("{:8}{bandwidth:6.1} |{}", format!("{format:?}"), rates.map(|rate| format!("{rate:7.0}")).concat());
    }
    Ok(())
}
