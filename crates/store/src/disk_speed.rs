use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::loader::{CHUNK_BYTES, buffer_bytes};
use crate::{Error, ModelFile, Region, Source};

/// The bytes a second that `depth` threads read from all over a file, past the page cache, during `duration`.
pub fn disk_speed(path: &Path, depth: usize, duration: Duration) -> Result<f64, Error> {
    let file = ModelFile::open(path)?.uncached();
    let size = path.metadata().map_or(0, |metadata| metadata.len()).max(1);
    let (len, reads, start) = (size.min(CHUNK_BYTES as u64), AtomicU64::new(0), Instant::now());
    let read = || {
        let mut buffer = Region::for_reads(buffer_bytes(0))?;
        while start.elapsed() < duration {
            let scattered = reads.fetch_add(1, Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16;
            file.read(scattered % (size / len) * len, len as usize, &mut buffer)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..depth).map(|_| scope.spawn(read)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a read does not panic"))
    })?;
    Ok((reads.into_inner() * len) as f64 / start.elapsed().as_secs_f64())
}
