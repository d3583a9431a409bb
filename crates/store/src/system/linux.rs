use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::region::PAGE;

/// The number after `name` at the start of a line of `file`.
fn field(file: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

fn kibibytes(file: &str, name: &str) -> Option<u64> {
    Some(field(Path::new(file), name)? << 10)
}

/// The memory that this process could still take without the system paging or its cgroup killing it.
pub fn available_memory() -> u64 {
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let machine = kibibytes("/proc/meminfo", "MemAvailable:");
    machine.into_iter().chain(cgroup_headroom(Path::new("/sys/fs/cgroup"), &membership)).min().unwrap_or(0)
}

/// The least room left in this process's memory cgroup or any above it. Cached files do not count as use.
fn cgroup_headroom(root: &Path, membership: &str) -> Option<u64> {
    let groups = membership.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        match controllers {
            "" => Some((root.to_owned(), path, ["memory.max", "memory.high"], "memory.current", "")),
            _ if controllers.split(',').any(|controller| controller == "memory") => {
                Some((root.join("memory"), path, ["memory.limit_in_bytes"; 2], "memory.usage_in_bytes", "total_"))
            }
            _ => None,
        }
    });
    let least = groups.filter_map(|(mount, path, limits, usage, prefix)| {
        let headroom = Path::new(path).ancestors().filter_map(|group| {
            let group = mount.join(group);
            let limit = limits.iter().filter_map(|limit| field(&group.join(limit), "")).min()?;
            let cached = |list| field(&group.join("memory.stat"), &format!("{prefix}{list}_file ")).unwrap_or(0);
            let used = field(&group.join(usage), "")?.saturating_sub(cached("active") + cached("inactive"));
            Some(limit.saturating_sub(used))
        });
        headroom.min()
    });
    least.min()
}

/// The memory that this process holds.
pub fn process_memory() -> u64 {
    kibibytes("/proc/self/status", "VmRSS:").unwrap_or(0)
}

/// The most memory that this process has held.
pub fn peak_memory() -> u64 {
    kibibytes("/proc/self/status", "VmHWM:").unwrap_or(0)
}

pub(crate) fn use_huge_pages(mapping: &MmapRaw, wanted: bool) {
    // A kernel without transparent huge pages refuses either advice, and needs neither.
    let _ = mapping.advise(if wanted { Advice::HugePage } else { Advice::NoHugePage });
}

pub(crate) fn open_direct(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_DIRECT).open(path)
}

/// Tells which parts of a file the page cache holds. The mapping is never read.
#[derive(Default)]
pub(crate) struct PageCache(Option<MmapRaw>);

impl PageCache {
    pub fn of(file: &File) -> Self {
        // SAFETY: neither call takes a pointer.
        let user = unsafe {
            // Reading ahead would fill the page cache with experts that nobody asked for.
            libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_RANDOM);
            libc::geteuid()
        };
        // Of another user's file, `mincore` reports every page as cached.
        let truthful = user == 0 || file.metadata().is_ok_and(|metadata| metadata.uid() == user);
        Self(MmapOptions::new().map_raw_read_only(file).ok().filter(|_| truthful))
    }

    /// Whether the range is cached, judging by its ends and middle. A wrong guess costs only time.
    pub fn holds(&self, offset: usize, len: usize) -> bool {
        let Some(mapping) = self.0.as_ref().filter(|mapping| offset + len <= mapping.len()) else { return false };
        [offset, offset + len / 2, offset + len - 1].into_iter().all(|at| {
            let mut resident = 0;
            // SAFETY: the address is in the mapping, and one byte's page needs one byte of answer.
            let status = unsafe { libc::mincore(mapping.as_mut_ptr().add(at / PAGE * PAGE).cast(), 1, &mut resident) };
            status == 0 && resident & 1 == 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headroom(files: &[(&str, &str)], membership: &str) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, contents) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        cgroup_headroom(root.path(), membership)
    }

    #[test]
    fn the_tightest_cgroup_v2_ancestor_counts() {
        let files = [
            ("a/memory.max", "1000\n"),
            ("a/memory.current", "700\n"),
            ("a/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n"),
            ("a/b/memory.max", "max\n"),
            ("a/b/memory.high", "900\n"),
            ("a/b/memory.current", "100\n"),
        ];
        assert_eq!(headroom(&files, "0::/a/b\n"), Some(600));
        assert_eq!(headroom(&files[3..], "0::/a/b\n"), Some(800));
        assert_eq!(headroom(&files, "0::/\n"), None);
    }

    #[test]
    fn a_container_sees_its_cgroup_v1_at_the_mount_point() {
        let files = [("memory/memory.limit_in_bytes", "512\n"), ("memory/memory.usage_in_bytes", "12\n")];
        assert_eq!(headroom(&files, "5:cpu:/\n4:memory:/docker/abc\n"), Some(500));
    }
}
