//! Times matrix products by instruction set, format and number of input rows: `products THREADS [FORMAT...]`.

use rufous_kernels::limits::fill_with_weights;
use rufous_kernels::{Format, InstructionSet, Kernels};

const ROW_COUNTS: [usize; 8] = [1, 2, 3, 4, 8, 16, 32, 128];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let threads: usize = arguments.next().ok_or("usage: products THREADS [FORMAT...]")?.parse()?;
    let names: Vec<String> = arguments.collect();
    let mut memory = memmap2::MmapMut::map_anon(threads * (128 << 20))?;
    #[cfg(target_os = "linux")]
    memory.advise(memmap2::Advice::HugePage)?;
    fill_with_weights(&mut memory);

    for set in InstructionSet::available().filter(|set| set.name() != InstructionSet::PORTABLE.name()) {
        let mut kernels = Kernels::new(set, threads)?;
        println!("{}: GB/s for one row | G multiply-adds/s for {ROW_COUNTS:?} rows", set.name());
        let expansions =
            Format::ALL.iter().map(|format| format.expanded()).filter(|format| !Format::ALL.contains(format));
        for format in Format::ALL
            .iter()
            .copied()
            .chain(expansions)
            .chain(Format::GATHERED.iter().copied())
            .filter(|format| names.is_empty() || names.contains(&format!("{format:?}")))
        {
            let best = |rows| (0..3).map(|_| kernels.product_rate(format, rows, &memory) / 1e9).fold(0.0, f64::max);
            let rates = ROW_COUNTS.map(best);
            let bandwidth = rates[0] * format.block_bytes() as f64 / format.block_weights() as f64;
            println!(
                "{:17}{bandwidth:6.1} |{}",
                format!("{format:?}"),
                rates.map(|rate| format!("{rate:7.0}")).concat()
            );
        }
    }
    Ok(())
}
