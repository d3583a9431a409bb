//! macOS and Windows.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::MmapRaw;
use sysinfo::{Pid, ProcessesToUpdate, System};

pub(crate) fn quota_left() -> Option<u64> {
    None
}

/// The memory that the machine could still give without paging.
pub(crate) fn free_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    system.available_memory()
}

/// The memory that this process holds.
pub fn process_memory() -> u64 {
    let (mut system, pid) = (System::new(), Pid::from_u32(std::process::id()));
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    system.process(pid).map_or(0, |process| process.memory())
}

/// The most memory that this process held whenever this was asked.
pub fn peak_memory() -> u64 {
    static PEAK: AtomicU64 = AtomicU64::new(0);
    let now = process_memory();
    PEAK.fetch_max(now, Ordering::Relaxed).max(now)
}

pub fn trim_heap() {}

/// The physical cores of the fastest kind.
pub fn performance_cores() -> Option<usize> {
    #[cfg(target_os = "macos")]
    {
        let (mut cores, mut size) = (0i32, size_of::<i32>());
        let name = c"hw.perflevel0.physicalcpu".as_ptr();
        // SAFETY: the name ends in a NUL, and `size` is the size of `cores`.
        if unsafe { libc::sysctlbyname(name, (&raw mut cores).cast(), &mut size, std::ptr::null_mut(), 0) } == 0 {
            return usize::try_from(cores).ok();
        }
    }
    System::physical_core_count()
}

pub(crate) fn place_pages(_: &MmapRaw, _: bool) {}

#[cfg(target_os = "macos")]
pub(crate) fn open_direct(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    // SAFETY: the descriptor is open, and the command takes an integer.
    match unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&file), libc::F_NOCACHE, 1) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(file),
    }
}

#[cfg(not(target_os = "macos"))]
pub(crate) fn open_direct(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// These systems are not asked what their page cache holds.
#[derive(Default)]
pub(crate) struct PageCache;

impl PageCache {
    pub fn of(_: &File) -> Self {
        Self
    }

    pub fn holds(&self, _: usize, _: usize) -> bool {
        false
    }
}
