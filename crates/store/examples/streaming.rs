//! Streams experts in each encoding from any file of a gigabyte or more, past the page cache: `streaming FILE`.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rufous_kernels::{Encoding, Format};
use rufous_store::{Error, Expert, Loader, ModelFile, Part, Store, disk_speed};

const DEPTH: usize = 8;
const PER_TOKEN: usize = 8;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(200);

/// The hidden size and the experts' width.
const QWEN: [usize; 2] = [2048, 512];
const GLM: [usize; 2] = [6144, 2048];
const GPT_OSS: [usize; 2] = [2880, 2880];

const CASES: [(&str, Encoding, [usize; 2]); 5] = [
    ("Qwen3.6, Q4_K", Encoding::Blocks(Format::Q4_K), QWEN),
    ("Qwen3.6, MLX 4-bit", Encoding::Affine { bits: 4, group: 64, scales: Format::BF16 }, QWEN),
    ("Qwen3.6, FP8", Encoding::Fp8 { block: [128, 128], scales: Format::F32 }, QWEN),
    ("GLM-5.2, colibri int4", Encoding::Symmetric { bits: 4, group: 64 }, GLM),
    ("gpt-oss, MXFP4", Encoding::Mxfp4, GPT_OSS),
];

/// Experts whose planes are scattered over a file of `size` bytes.
fn experts(encoding: Encoding, [hidden, width]: [usize; 2], size: u64) -> Arc<[Expert]> {
    let place = || (0, fastrand::u64(..size - (64 << 20)));
    let matrix = |rows, columns| Part::new(encoding, [place(), place(), place()], rows, columns);
    let expert = |_| {
        let [gate, up] = match matrix(2 * width, hidden) {
            fused if encoding == Encoding::Mxfp4 => [0, 1].map(|first| fused.alternate_rows(first)),
            _ => [matrix(width, hidden), matrix(width, hidden)],
        };
        [gate, up, matrix(hidden, width)]
    };
    (0..4096).map(expert).collect()
}

/// Bytes a second, when each token's experts are awaited before the next token's are requested.
fn stream(store: &mut Store, next: &mut impl Iterator<Item = usize>) -> Result<f64, Error> {
    let (start, before) = (Instant::now(), store.statistics().bytes_read);
    while start.elapsed() < ROUND {
        store.request(0, next.take(PER_TOKEN).map(|expert| (expert, 1)));
        while store.take_ready(|_| true)? {}
    }
    Ok((store.statistics().bytes_read - before) as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: streaming FILE")?;
    let path = Path::new(&path);
    for (name, encoding, sizes) in CASES {
        let experts = experts(encoding, sizes, path.metadata()?.len());
        let budget = PER_TOKEN * experts[0].iter().map(|part| part.shape.bytes()).sum::<usize>() + (4 << 20);
        let mut next = (0..experts.len()).cycle();
        let file = Arc::new(ModelFile::open(path)?.uncached());
        let loader = Loader::new(vec![file], experts[0][0].read_threads(DEPTH), 0)?;
        let mut store = Store::new(loader, &[experts], budget)?;
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push([stream(&mut store, &mut next)?, disk_speed(path, DEPTH, ROUND)?]);
        }
        rounds.sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
        let [streamed, disk] = rounds[ROUNDS / 2].map(|rate| rate / 1e9);
        println!("{name:22} {streamed:.2} GB/s, {:.0}% of the disk's {disk:.2}", 100.0 * streamed / disk);
    }
    Ok(())
}
