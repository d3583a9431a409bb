//! A mirror shares the reads while it is sound, and never changes what they return.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use rufous_store::{Error, ModelFile, Region, Source, mirror};
use tempfile::TempDir;

const READS: usize = 600;
const READ_BYTES: usize = 10_000;

/// The original, which counts the reads that reach it.
struct Counted(ModelFile, AtomicUsize);

impl Source for Counted {
    fn read<'a>(&self, offset: u64, len: usize, buffer: &'a mut [u8]) -> Result<&'a [u8], Error> {
        self.1.fetch_add(1, Relaxed);
        self.0.read(offset, len, buffer)
    }
}

struct Setup {
    root: TempDir,
    contents: Vec<u8>,
}

impl Setup {
    fn new() -> Self {
        let mut setup = Self { root: TempDir::new().unwrap(), contents: vec![0; READS * READ_BYTES] };
        fastrand::Rng::with_seed(1).fill(&mut setup.contents);
        for folder in ["model", "mirror"] {
            fs::create_dir(setup.path(folder)).unwrap();
            fs::write(setup.path(folder).join("weights"), &setup.contents).unwrap();
        }
        // So that a write shows even within one tick of the file system's clock.
        setup.copy().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        setup
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn copy(&self) -> File {
        File::options().write(true).open(self.path("mirror/weights")).unwrap()
    }

    fn overwrite_copy(&self, from: usize) {
        let (mut copy, wrong) = (self.copy(), Vec::from_iter(self.contents[from..].iter().map(|byte| !byte)));
        copy.seek(SeekFrom::Start(from as u64)).and_then(|_| copy.write_all(&wrong)).unwrap();
    }

    /// Opens the mirror, calls `meanwhile`, checks every byte, and returns how many reads the mirror served.
    fn mirrored_reads(&self, meanwhile: impl FnOnce()) -> usize {
        let path = self.path("model/weights");
        let original = Arc::new(Counted(ModelFile::open(&path).unwrap(), AtomicUsize::new(0)));
        let (mut sources, mut buffer) = ([Arc::clone(&original) as Arc<dyn Source>], Region::full(1 << 16).unwrap());
        mirror(&mut sources, &[path], &self.path("mirror"), Some(&self.path("home")));
        meanwhile();
        for (offset, expected) in (0..).step_by(READ_BYTES).zip(self.contents.chunks(READ_BYTES)) {
            assert!(sources[0].read(offset, READ_BYTES, &mut buffer).unwrap() == expected);
        }
        READS - original.1.load(Relaxed)
    }
}

#[test]
fn both_copies_are_read_until_one_byte_differs() {
    let setup = Setup::new();
    for _ in ["compared", "recorded"] {
        assert!((1..READS).contains(&setup.mirrored_reads(|| ())));
        assert_eq!(fs::read_dir(setup.path("home/mirrors")).unwrap().count(), 1);
    }
    setup.overwrite_copy(setup.contents.len() - 1);
    assert_eq!(setup.mirrored_reads(|| ()), 0);
}

#[test]
fn a_mirror_that_is_changed_or_cut_short_while_in_use_is_dropped() {
    let [changed, cut] = [Setup::new(), Setup::new()];
    assert_eq!(changed.mirrored_reads(|| changed.overwrite_copy(0)), 0);
    assert_eq!(cut.mirrored_reads(|| cut.copy().set_len(1).unwrap()), 0);
}

#[test]
fn a_longer_or_absent_mirror_is_dropped() {
    let setup = Setup::new();
    setup.copy().set_len(setup.contents.len() as u64 + 1).unwrap();
    assert_eq!(setup.mirrored_reads(|| ()), 0);
    fs::remove_dir_all(setup.path("mirror")).unwrap();
    assert_eq!(setup.mirrored_reads(|| ()), 0);
}
