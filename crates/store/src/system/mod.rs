//! What differs between operating systems: cores, memory and uncached reads.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod other;

use std::fs::File;
use std::io;
use std::ops::Range;

#[cfg(target_os = "linux")]
use linux as platform;
use memmap2::MmapRaw;
#[cfg(not(target_os = "linux"))]
use other as platform;
pub(crate) use platform::{PageCache, open_direct, place_pages};
pub use platform::{peak_memory, performance_cores, process_memory, trim_heap};

/// The most memory that this process can hold, all told, given what others hold now.
#[derive(Clone, Copy, Debug)]
pub struct Ceiling {
    /// Before the machine pages.
    pub machine: u64,
    /// Before its cgroup kills it.
    pub quota: Option<u64>,
}

impl Ceiling {
    pub fn now() -> Self {
        let held = process_memory();
        Self { machine: held + platform::free_memory(), quota: platform::quota_left().map(|left| held + left) }
    }
}

/// How often this process has had to wait for one of its pages to be read back from the disk.
pub fn major_faults() -> u64 {
    #[cfg(unix)]
    // SAFETY: the structure is plain integers, which the call fills in.
    unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_majflt as u64
    }
    #[cfg(not(unix))]
    0
}

/// Asks that `memory` never be paged out. Most systems allow this only for little of it, and then nothing changes.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn keep_in_memory(memory: &[u8]) {
    #[cfg(unix)]
    // SAFETY: the range is mapped, and the lock ends with the mapping.
    unsafe {
        libc::mlock(memory.as_ptr().cast(), memory.len());
    }
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

/// Returns whole pages to the system.
///
/// # Safety
/// Nothing may refer to them.
#[cfg_attr(windows, allow(unused_variables))]
pub(crate) unsafe fn release(mapping: &MmapRaw, pages: Range<usize>) -> io::Result<()> {
    #[cfg(unix)]
    // SAFETY: the caller no longer needs their contents.
    unsafe {
        mapping.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, pages.start, pages.len())?;
    }
    Ok(())
}
