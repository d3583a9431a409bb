//! The thread that writes files, so that no step waits for the disk.

use std::fs::DirBuilder;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rufous_store::system::uncached;
use tempfile::NamedTempFile;

use super::quota::Quota;
use super::record::Record;
use super::{Identity, Piece, path};

pub(super) struct Writer {
    folder: PathBuf,
    quota: Quota,
    /// A file gets its name only when it is whole. It is not synced: the checksums catch what a crash tears.
    unfinished: Option<NamedTempFile>,
}

impl Writer {
    pub fn new(folder: PathBuf, quota: Quota) -> Self {
        Self { folder, quota, unfinished: None }
    }

    /// Gives each record back, with whether it was written, until `pieces` is closed.
    pub fn serve(
        mut self,
        identity: Identity,
        pieces: &flume::Receiver<(Piece, Record)>,
        done: &flume::Sender<(Record, bool)>,
    ) {
        self.quota.start(|name| identity.supersedes(name));
        let mut warned = false;
        for (piece, mut record) in pieces {
            record.seal();
            let outcome = self.write(piece, &record.bytes);
            if let Err(error) = &outcome
                && !std::mem::replace(&mut warned, true)
            {
                tracing::warn!(
                    "cannot save in {}: {error}; some prompts will be computed again",
                    self.folder.display()
                );
            }
            // The engine takes it back before it sends another, so this never waits.
            let _ = done.send((record, outcome.unwrap_or(false)));
        }
    }

    /// Returns false if the cache has no room for the file.
    fn write(&mut self, piece: Piece, bytes: &[u8]) -> io::Result<bool> {
        let path = path(&self.folder, piece.id);
        let file = match self.unfinished.take().filter(|_| piece.index > 0) {
            Some(file) => file,
            None if piece.index == 0 && self.quota.admit((piece.count * bytes.len()) as u64, piece.used) => {
                private_file_in(path.parent().unwrap_or(&self.folder))?
            }
            None => return Ok(false),
        };
        uncached::transfer(file.as_file(), |mut file| {
            file.seek(SeekFrom::Start((piece.index * bytes.len()) as u64))?;
            file.write_all(bytes)
        })?;
        if piece.index + 1 < piece.count {
            self.unfinished = Some(file);
        } else {
            file.as_file().set_modified(piece.used)?;
            file.persist(path)?;
        }
        Ok(true)
    }
}

fn private_file_in(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    NamedTempFile::new_in(folder)
}
