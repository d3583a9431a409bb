//! A copy of one file, which gives no byte unless it is known to equal the original.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::loader::{CHUNK_BYTES, buffer_bytes};
use crate::{Error, ModelFile, Region, Source, replace_file};

/// Enough reads at once to keep both drives busy.
const COMPARING_THREADS: usize = 8;

/// What changes when a file is written or replaced.
#[derive(Debug, PartialEq)]
struct Stamp {
    len: u64,
    modified: Option<SystemTime>,
    /// A copying tool can set the time above, but not the file's number and the time of its last change of any kind.
    #[cfg(unix)]
    identity: (u64, i64, i64),
}

impl Stamp {
    fn of(file: &File) -> std::io::Result<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;

        let metadata = file.metadata()?;
        Ok(Self {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            identity: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

/// A file that fails to read once it has changed.
pub(super) struct Replica {
    path: PathBuf,
    file: ModelFile,
    stamp: Stamp,
}

impl Replica {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = ModelFile::open(path)?;
        let stamp = Stamp::of(file.handle()).map_err(|cause| Error::read(path.display(), cause))?;
        Ok(Self { path: path.to_owned(), file, stamp })
    }

    /// Compares every byte with `original`, unless a record under `home` says that these very files were equal.
    pub fn verify(&self, original: &Self, home: Option<&Path>) -> Result<(), Error> {
        let differs = || Error::Differs { copy: self.path.display().to_string() };
        if self.stamp.len != original.stamp.len {
            return Err(differs());
        }
        let paths = [self, original].map(|file| fs::canonicalize(&file.path).ok());
        let name = format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(&paths));
        let record = home.map(|home| home.join("mirrors").join(name));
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

impl Source for Replica {
    fn read<'a>(&self, offset: u64, len: usize, buffer: &'a mut [u8]) -> Result<&'a [u8], Error> {
        let bytes = self.file.read(offset, len, buffer)?;
        // A write changes the stamp before the contents, so looking afterwards misses none.
        match Stamp::of(self.file.handle()) {
            Ok(stamp) if stamp == self.stamp => Ok(bytes),
            _ => Err(Error::read(self.path.display(), "it has changed since it was opened")),
        }
    }
}
