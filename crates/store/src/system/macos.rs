use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use std::{io, mem, ptr};

use memmap2::MmapRaw;

use super::unix::page_size;
pub(crate) use super::unix::{AddressSpace, read_at};
pub use super::unix::{keep_in_memory, major_faults};

/// Reads that are aligned to the device's blocks then go straight to the buffer.
pub(crate) fn open_direct(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    rustix::fs::fcntl_nocache(&file, true)?;
    Ok(file)
}

/// Free pages and cached files. Other programs' inactive pages do not count: macOS would have to compress them.
pub(super) fn free_memory() -> Option<u64> {
    #[allow(deprecated, reason = "libc points to a crate that is not worth having for one function")]
    // SAFETY: it has no preconditions. Each call takes a reference to the port, so there is only one.
    static HOST: LazyLock<libc::mach_port_t> = LazyLock::new(|| unsafe { libc::mach_host_self() });

    let mut words = libc::HOST_VM_INFO64_COUNT;
    // SAFETY: the structure is plain integers, and `words` is its size.
    let (status, pages) = unsafe {
        let mut pages = mem::zeroed::<libc::vm_statistics64>();
        (libc::host_statistics64(*HOST, libc::HOST_VM_INFO64, (&raw mut pages).cast(), &mut words), pages)
    };
    // Speculative pages are counted both as free and as files.
    let counts =
        [pages.free_count.saturating_sub(pages.speculative_count), pages.external_page_count, pages.purgeable_count];
    (status == libc::KERN_SUCCESS).then(|| counts.map(u64::from).iter().sum::<u64>() * page_size() as u64)
}

pub(super) fn quota_left() -> Option<u64> {
    None
}

fn usage() -> libc::rusage_info_v4 {
    // SAFETY: the structure is plain integers, and of the version that is asked for.
    unsafe {
        let mut usage = mem::zeroed::<libc::rusage_info_v4>();
        libc::proc_pid_rusage(libc::getpid(), libc::RUSAGE_INFO_V4, (&raw mut usage).cast());
        usage
    }
}

/// The memory that this process holds, whether or not it has been compressed.
pub fn process_memory() -> u64 {
    usage().ri_phys_footprint
}

/// The most memory that this process has held.
pub fn peak_memory() -> u64 {
    usage().ri_lifetime_max_phys_footprint
}

/// The physical cores of the fastest kind.
pub fn performance_cores() -> Option<usize> {
    [c"hw.perflevel0.physicalcpu", c"hw.physicalcpu"].into_iter().find_map(|name| {
        let (mut cores, mut size) = (0u32, size_of::<u32>());
        // SAFETY: the name ends in a NUL, and `size` is the size of `cores`.
        let status =
            unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut cores).cast(), &mut size, ptr::null_mut(), 0) };
        (status == 0).then_some(cores as usize)
    })
}

pub(super) fn place_pages(_: &MmapRaw, _: bool) {}

/// Maps fresh pages over them. After `MADV_DONTNEED` or `MADV_FREE` they would still count as held.
///
/// # Safety
/// Nothing may refer to the pages.
pub(super) unsafe fn discard(mapping: &MmapRaw, pages: Range<usize>) -> io::Result<()> {
    let (start, flags) = (mapping.as_mut_ptr().wrapping_add(pages.start), libc::MAP_PRIVATE | libc::MAP_ANON);
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the pages are in the mapping, and the caller no longer needs their contents.
    match unsafe { libc::mmap(start.cast(), pages.len(), access, flags | libc::MAP_FIXED, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
