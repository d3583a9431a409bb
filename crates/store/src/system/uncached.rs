//! Keeping files that Rufous writes out of memory, where they would compete with the budget.

use std::fs::File;
use std::io;
use std::path::Path;

/// Runs `work`, whose reads or writes are page-aligned, past the page cache if the file system allows it. `work` may be
/// run twice, so it seeks first.
#[cfg(target_os = "linux")]
pub fn transfer(file: &File, mut work: impl FnMut(&File) -> io::Result<()>) -> io::Result<()> {
    use rustix::fs::{Advice, OFlags, fadvise, fcntl_setfl};

    match fcntl_setfl(file, OFlags::DIRECT).map_err(io::Error::from).and_then(|()| work(file)) {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            fcntl_setfl(file, OFlags::empty())?;
            work(file)?;
            // Only clean pages can be dropped, and failing to costs nothing else.
            let _ = file.sync_data().map(|()| fadvise(file, 0, None, Advice::DontNeed));
            Ok(())
        }
        outcome => outcome,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn transfer(file: &File, mut work: impl FnMut(&File) -> io::Result<()>) -> io::Result<()> {
    #[cfg(target_os = "macos")]
    let _ = rustix::fs::fcntl_nocache(file, true);
    work(file)
}

/// Whether `folder`, which need not exist yet, is on a tmpfs.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn is_in_memory(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        const TMPFS: rustix::fs::FsWord = 0x0102_1994;
        let nearest = folder.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok());
        nearest.is_some_and(|file_system| file_system.f_type == TMPFS)
    }
    #[cfg(not(target_os = "linux"))]
    false
}
