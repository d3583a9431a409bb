//! Showing that a copy of a file equals the original.

use std::fs;
use std::path::Path;

use crate::loader::{CHUNK_BYTES, buffer_bytes};
use crate::{Error, ModelFile, Region, Source, replace_file};

/// Enough reads at once to keep both drives busy.
const COMPARING_THREADS: usize = 8;

impl ModelFile {
    /// Compares every byte with `original`, unless a record under `home` says that these very files were equal.
    pub(super) fn verify_copy_of(&self, original: &Self, home: Option<&Path>) -> Result<(), Error> {
        let differs = || Error::Differs { copy: self.path.display().to_string() };
        if self.stamp.len != original.stamp.len {
            return Err(differs());
        }
        let paths = [self, original].map(|file| fs::canonicalize(&file.path).ok());
        let record = home.map(|home| crate::path_in_home(home, "mirrors", &paths));
        let stamps = format!("{:?}\n", (paths, &self.stamp, &original.stamp));
        if record.as_ref().is_some_and(|record| fs::read(record).is_ok_and(|saved| saved == stamps.as_bytes())) {
            return Ok(());
        }

        tracing::info!("comparing {} with the model's file", self.path.display());
        let equal = std::thread::scope(|scope| {
            let compare = |share| scope.spawn(move || self.equals(original, share));
            let mut threads = Vec::from_iter((0..COMPARING_THREADS).map(compare)).into_iter();
            threads.try_fold(true, |equal, thread| Ok(equal & thread.join().expect("a read does not panic")?))
        })?;
        if !equal {
            return Err(differs());
        }
        // Without a record, the files are only compared again next time.
        _ = record.map(|record| replace_file(&record, stamps.as_bytes()));
        Ok(())
    }

    /// Compares one thread's `share` of the chunks.
    fn equals(&self, other: &Self, share: usize) -> Result<bool, Error> {
        let (mut ours, mut theirs) = (Region::full(buffer_bytes(0))?, Region::full(buffer_bytes(0))?);
        for offset in ((share * CHUNK_BYTES) as u64..self.stamp.len).step_by(COMPARING_THREADS * CHUNK_BYTES) {
            let len = (self.stamp.len - offset).min(CHUNK_BYTES as u64) as usize;
            if self.read(offset, len, &mut ours)? != other.read(offset, len, &mut theirs)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
