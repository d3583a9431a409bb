//! Keeping the files of all models within their size, least recently used out first.

use std::collections::BinaryHeap;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::key::Key;
use crate::status::SharedStatus;

/// A smaller file counts as this large, which bounds their number.
const LEAST_FILE_BYTES: u64 = 256 << 10;

/// Eviction frees one part in this many of the size. After as much is written, all files are counted again.
const SLACK: u64 = 16;

/// The most files in memory at once, however large the cache.
const MOST_LISTED: usize = 2048;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

impl Entry {
    fn of(entry: DirEntry) -> Option<Self> {
        let metadata = entry.metadata().ok()?;
        // A time in the future, from a clock that was wrong, would keep a file for ever.
        let used = metadata.modified().ok().filter(|&used| used <= SystemTime::now()).unwrap_or(SystemTime::UNIX_EPOCH);
        Some(Self { used, bytes: metadata.len().max(LEAST_FILE_BYTES), path: entry.path() })
    }
}

pub(super) struct Quota {
    folder: PathBuf,
    size: u64,
    /// What the latest survey left, and what has been admitted since.
    surveyed: u64,
    added: u64,
    /// A survey found no room for a file of this time, so none would for an older one.
    full_at: Option<SystemTime>,
    status: SharedStatus,
}

/// The folders in `folder` that are named by keys. Links are not followed, so nothing else can be deleted.
fn folders_in(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| {
        let is_ours = entry.file_name().to_string_lossy().split('-').all(|part| Key::parse(part).is_some());
        is_ours && entry.file_type().is_ok_and(|kind| kind.is_dir())
    })
}

impl Quota {
    pub fn new(folder: PathBuf, size: u64, status: SharedStatus) -> Self {
        Self { folder, size, surveyed: 0, added: 0, full_at: None, status }
    }

    /// Deletes the models' folders whose names are stale, and whatever is over the size.
    pub fn start(&mut self, is_stale: impl Fn(&str) -> bool) {
        for stale in folders_in(&self.folder).filter(|entry| is_stale(&entry.file_name().to_string_lossy())) {
            // What stays is evicted in its turn.
            let _ = fs::remove_dir_all(stale.path());
        }
        self.survey(0, SystemTime::now());
    }

    /// Makes room for a file, if it can be made from files that were last used before it.
    pub fn admit(&mut self, bytes: u64, used: SystemTime) -> bool {
        let bytes = bytes.max(LEAST_FILE_BYTES);
        let is_due = self.total() + bytes > self.limit() || self.added > self.size / SLACK;
        if is_due && bytes <= self.limit() && self.full_at.is_none_or(|time| used > time) {
            self.survey(bytes, used);
            self.full_at = (self.total() + bytes > self.limit()).then_some(used);
        }
        let fits = self.total() + bytes <= self.limit();
        if fits {
            self.added += bytes;
            self.report();
        }
        fits
    }

    fn total(&self) -> u64 {
        self.surveyed + self.added
    }

    fn report(&self) {
        self.status.lock().cache_disk_bytes = self.total();
    }

    /// The cache also leaves as much of the disk free as it takes.
    fn limit(&self) -> u64 {
        let free = self.folder.ancestors().find_map(|folder| fs4::available_space(folder).ok());
        free.map_or(self.size, |free| self.size.min(free.midpoint(self.total())))
    }

    /// Counts the files and, unless `wanted` more bytes fit, evicts among those last used before `before`.
    fn survey(&mut self, wanted: u64, before: SystemTime) {
        loop {
            let (oldest, limit) = (self.count(), self.limit());
            if self.surveyed + wanted <= limit {
                break;
            }
            let mut evicted = 0;
            for file in oldest.iter().take_while(|file| file.used < before) {
                if self.surveyed + wanted > limit - limit / SLACK && fs::remove_file(&file.path).is_ok() {
                    (self.surveyed, evicted) = (self.surveyed - file.bytes, evicted + 1);
                    // Its folder and its model's go too, if that leaves them empty.
                    let _ = file.path.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
                }
            }
            if evicted < MOST_LISTED {
                break;
            }
        }
        self.report();
    }

    /// Adds up all files afresh, and returns the oldest, in order.
    fn count(&mut self) -> Vec<Entry> {
        let folders = folders_in(&self.folder).flat_map(|model| folders_in(&model.path()));
        let files = folders.flat_map(|folder| fs::read_dir(folder.path()).into_iter().flatten().flatten());
        let mut oldest = BinaryHeap::new();
        (self.surveyed, self.added) = (0, 0);
        for file in files.filter_map(Entry::of) {
            self.surveyed += file.bytes;
            oldest.push(file);
            if oldest.len() > MOST_LISTED {
                oldest.pop();
            }
        }
        oldest.into_sorted_vec()
    }
}
