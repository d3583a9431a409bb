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
