//! The prefix cache on disk: a file for each page or snapshot, in a folder named for the tokens before it.
//!
//! There is no index, and a name always stands for the same contents, so processes need no lock to share the folder.

mod identity;
mod quota;
mod record;
mod writer;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use identity::Identity;
use quota::Quota;
use record::Record;
use rufous_checkpoint::Checkpoint;
use rufous_model::Decoder;
use rufous_store::Region;
use rufous_store::system::uncached;
use writer::Writer;

use crate::engine::spawn;
use crate::key::{Id, Key, Kind};
use crate::status::SharedStatus;
use crate::{Error, Options, Plan};

const DEFAULT_SIZE: u64 = 10 << 30;

/// The most files that are opened to see whether they begin as a page does.
const MOST_SIBLINGS: usize = 32;

/// One page of a file to write.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub id: Id,
    pub index: usize,
    pub count: usize,
    /// Becomes the file's time of modification, by which it is evicted.
    pub used: SystemTime,
}

pub(crate) struct Disk {
    folder: PathBuf,
    root: Key,
    /// The one buffer, unless the writer has it.
    record: Option<Record>,
    is_working: bool,
    to_write: Option<flume::Sender<(Piece, Record)>>,
    written: flume::Receiver<(Record, bool)>,
    writer: Option<JoinHandle<()>>,
}

fn extension(kind: Kind) -> &'static str {
    match kind {
        Kind::Page => "kv",
        Kind::Snapshot => "state",
    }
}

fn path(folder: &Path, id: Id) -> PathBuf {
    folder.join(id.parent.to_string()).join(id.key.to_string()).with_extension(extension(id.kind))
}

impl Disk {
    /// Returns `None` if nothing is to be kept. No file is created until there is something to save.
    pub fn open(
        checkpoint: &Checkpoint,
        drafter_files: &[PathBuf],
        decoder: &Decoder,
        options: &Options,
        plan: &Plan,
        page_bytes: usize,
        status: &SharedStatus,
    ) -> Result<Option<Self>, Error> {
        let Some(home) = &options.home else { return Ok(None) };
        // Files on a tmpfs are memory that the budget does not count.
        let size = options.prefix_cache.unwrap_or_else(|| if uncached::is_in_memory(home) { 0 } else { DEFAULT_SIZE });
        if size == 0 {
            return Ok(None);
        }
        let warn = |error: &io::Error| {
            tracing::warn!("cannot identify the model or program: {error}; no prompt will be saved")
        };
        let Ok(identity) = Identity::of(checkpoint, drafter_files, decoder, options, plan).inspect_err(warn) else {
            return Ok(None);
        };
        let all = home.join("prefixes");
        let folder = all.join(identity.folder_name());
        let ((to_write, pieces), (done, written)) = (flume::bounded(1), flume::bounded(1));
        let writer = Writer::new(folder.clone(), Quota::new(all, size, status.clone()));
        Ok(Some(Self {
            record: Some(Record::new(page_bytes)?),
            writer: Some(spawn("rufous-prefixes", move || writer.serve(identity, &pieces, &done))?),
            to_write: Some(to_write),
            root: identity.contents,
            is_working: true,
            folder,
            written,
        }))
    }

    /// The key before a sequence's first token.
    pub fn root(&self) -> Key {
        self.root
    }

    /// Whether the latest write that has ended succeeded.
    pub fn is_working(&self) -> bool {
        self.is_working
    }

    pub fn has(&self, id: Id) -> bool {
        path(&self.folder, id).exists()
    }

    /// Marks a file as used. Returns false if there is none.
    pub fn touch(&self, id: Id, used: SystemTime) -> bool {
        File::options().write(true).open(path(&self.folder, id)).and_then(|file| file.set_modified(used)).is_ok()
    }

    pub fn discard(&self, id: Id) {
        // If it stays, the request that found it damaged does without the disk.
        let _ = fs::remove_file(path(&self.folder, id));
    }

    /// The files that follow `parent`, with their tokens.
    pub fn children(&self, parent: Key, kind: Kind) -> impl Iterator<Item = (Id, Vec<u32>)> {
        let entries = fs::read_dir(self.folder.join(parent.to_string())).into_iter().flatten().flatten();
        let keys = entries.filter_map(move |entry| {
            Key::parse(entry.file_name().to_str()?.strip_suffix(extension(kind))?.strip_suffix('.')?)
        });
        keys.take(MOST_SIBLINGS).filter_map(move |key| {
            let id = Id { parent, kind, key };
            let tokens = self.tokens(id).filter(|tokens| Id::new(parent, kind, tokens) == id);
            if tokens.is_none() {
                self.discard(id);
            }
            Some((id, tokens?))
        })
    }

    fn tokens(&self, id: Id) -> Option<Vec<u32>> {
        let mut header = Region::full(record::HEADER_BYTES).ok()?;
        read_at(&path(&self.folder, id), 0, &mut header).ok()?;
        record::tokens(&header)
    }

    /// Whether the writer has finished its page, or does so within `patience`.
    pub fn is_free(&mut self, patience: Duration) -> bool {
        if self.record.is_none() {
            self.take_back(self.written.recv_timeout(patience).ok());
        }
        self.record.is_some()
    }

    fn wait(&mut self) {
        if self.record.is_none() {
            self.take_back(Some(self.written.recv().expect("the writer outlives its pieces")));
        }
    }

    fn take_back(&mut self, reply: Option<(Record, bool)>) {
        if let Some((record, succeeded)) = reply {
            (self.record, self.is_working) = (Some(record), succeeded);
        }
    }

    pub fn read(&mut self, id: Id, index: usize) -> io::Result<&[u8]> {
        self.wait();
        let record = self.record.as_mut().expect("the writer has given it back");
        read_at(&path(&self.folder, id), (index * record.bytes.len()) as u64, &mut record.bytes)?;
        record.checked_page(id.key, index).ok_or_else(|| io::Error::other("it is damaged"))
    }

    /// Starts writing the page that `fill` gives, once the last is written. Returns false to give the file up.
    pub fn write<E>(&mut self, piece: Piece, tokens: &[u32], fill: impl FnOnce(&mut [u8]) -> Result<(), E>) -> bool {
        self.wait();
        let goes_on = piece.index == 0 || self.is_working;
        let Some(mut record) = self.record.take_if(|record| goes_on && fill(record.page_mut()).is_ok()) else {
            return false;
        };
        record.describe(piece.id.key, piece.index, tokens);
        self.to_write.as_ref().is_some_and(|writer| writer.send((piece, record)).is_ok())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.to_write = None;
        // It fails only if the thread has panicked, which it has reported itself.
        let _ = self.writer.take().map(JoinHandle::join);
    }
}

fn read_at(path: &Path, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    uncached::transfer(&File::open(path)?, |mut file| {
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(bytes)
    })
}
