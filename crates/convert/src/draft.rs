//! A file that gets its name only once it is whole, and is otherwise removed.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::Error;

pub(crate) struct Draft<'a> {
    file: NamedTempFile,
    path: &'a Path,
    overwrite: bool,
}

impl<'a> Draft<'a> {
    pub fn create(path: &'a Path, overwrite: bool) -> Result<Self, Error> {
        let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), path.is_dir()) else {
            return Err(failure(path, io::Error::other("it is a folder; name a file")));
        };
        match path.metadata() {
            Ok(_) if !overwrite => return Err(Error::Exists(path.into())),
            Ok(found) if !found.is_file() => return Err(failure(path, io::Error::other("it is not a regular file"))),
            _ => {}
        }
        // A temporary file would be private to its owner, and the model should not be.
        let file = (tempfile::Builder::new().prefix(name).suffix(".part"))
            .make_in(folder, |draft| File::create_new(draft))
            .map_err(|cause| failure(path, cause))?;
        Ok(Self { file, path, overwrite })
    }

    /// Fails now, rather than hours on, if the disk says that it has no room for `size` bytes.
    pub fn check_room(&self, size: u64) -> Result<(), Error> {
        let Some(free) = fs4::available_space(self.file.path()).ok().filter(|&free| free < size) else { return Ok(()) };
        let [size, free] = [size, free].map(|bytes| bytes.div_ceil(1_000_000));
        Err(failure(self.path, io::Error::other(format!("it needs {size} MB, and the disk has {free} MB free"))))
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let file = self.file.as_file_mut();
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.write_all(bytes))
            .map_err(|cause| failure(self.path, cause))
    }

    pub fn finish(self, size: u64) -> Result<(), Error> {
        let Self { file, path, overwrite } = self;
        file.as_file().set_len(size).and_then(|()| file.as_file().sync_all()).map_err(|cause| failure(path, cause))?;
        match if overwrite { file.persist(path) } else { file.persist_noclobber(path) } {
            Ok(_) => Ok(()),
            Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists => Err(Error::Exists(path.into())),
            Err(refusal) => Err(failure(path, refusal.error)),
        }
    }
}

fn failure(path: &Path, cause: io::Error) -> Error {
    Error::Write { file: path.into(), cause }
}
