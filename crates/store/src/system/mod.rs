//! What differs between operating systems: cores, memory and uncached reads.

#![allow(unsafe_code)]

pub mod uncached;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("Rufous runs on Linux, macOS and Windows");

#[cfg(target_os = "linux")]
pub(crate) use linux::PageCache;
#[cfg(target_os = "linux")]
pub use linux::{has_huge_pages, pin_thread, processors_to_pin, trim_heap};
pub(crate) use platform::{AddressSpace, open_direct, read_at};
pub use platform::{keep_in_memory, major_faults, peak_memory, performance_cores, process_memory};

#[cfg(target_os = "linux")]
use self::linux as platform;
#[cfg(target_os = "macos")]
use self::macos as platform;
#[cfg(windows)]
use self::windows as platform;

/// The most memory that this process can hold, all told, given what others hold now.
#[derive(Clone, Copy, Debug)]
pub struct Ceiling {
    /// Before the machine pages.
    pub machine: u64,
    /// Before its cgroup kills it, or Windows refuses to commit more.
    pub quota: Option<u64>,
}

impl Ceiling {
    pub fn now() -> Self {
        // Where the system will not say, only `--ram` sets a limit.
        let (held, free) = (process_memory(), platform::free_memory().unwrap_or(u64::MAX >> 8));
        Self { machine: held + free, quota: platform::quota_left().map(|left| held + left) }
    }
}

/// Only Linux is asked what its page cache holds.
#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub(crate) struct PageCache(());

#[cfg(not(target_os = "linux"))]
impl PageCache {
    pub fn of(_: &std::fs::File) -> Self {
        Self(())
    }

    pub fn holds(&self, _: usize, _: usize) -> bool {
        false
    }
}

#[cfg(not(target_os = "linux"))]
pub fn has_huge_pages() -> Option<bool> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn trim_heap() {}

#[cfg(not(target_os = "linux"))]
pub fn processors_to_pin() -> Option<Vec<usize>> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn pin_thread(_: usize) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_reports_memory_and_cores() {
        assert!(platform::free_memory().is_some_and(|free| free > 0));
        assert!(process_memory() > 0 && peak_memory() > 0);
        assert!(performance_cores().is_some_and(|cores| cores > 0));
    }
}
