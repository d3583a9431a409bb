use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::{parse_list, read_list};

/// The physical cores of the fastest kind among those that this process may run on.
pub fn performance_cores() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let allowed = parse_list(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?)?;
    count(Path::new("/sys/devices"), &allowed)
}

fn count(devices: &Path, allowed: &[usize]) -> Option<usize> {
    let file = |cpu: usize, name: &str| devices.join(format!("system/cpu/cpu{cpu}/{name}"));
    // Intel lists its efficiency cores; Arm rates every core.
    let efficient = read_list(&devices.join("cpu_atom/cpus")).unwrap_or_default();
    let capacity = |cpu: usize| match efficient.contains(&cpu) {
        true => 1,
        false => read_list(&file(cpu, "cpu_capacity")).map_or(1024, |capacity| capacity[0]),
    };
    let best = allowed.iter().map(|&cpu| capacity(cpu)).max()?;
    let fast = allowed.iter().filter(|&&cpu| 3 * capacity(cpu) >= 2 * best);
    let cores: Option<HashSet<_>> = fast.map(|&cpu| read_list(&file(cpu, "topology/thread_siblings_list"))).collect();
    Some(cores?.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(siblings: &[&'static str], more: &[(&str, &str)]) -> tempfile::TempDir {
        let devices = tempfile::tempdir().unwrap();
        let topology =
            |(cpu, list): (usize, &&'static str)| (format!("system/cpu/cpu{cpu}/topology/thread_siblings_list"), *list);
        for (name, contents) in
            siblings.iter().enumerate().map(topology).chain(more.iter().map(|&(name, text)| (name.into(), text)))
        {
            let path = devices.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        devices
    }

    #[test]
    fn sibling_threads_and_efficiency_cores_do_not_count() {
        let intel = machine(&["0-1\n", "0-1\n", "2-3\n", "2-3\n", "4\n", "5\n"], &[("cpu_atom/cpus", "4-5\n")]);
        assert_eq!(count(intel.path(), &[0, 1, 2, 3, 4, 5]), Some(2));
        assert_eq!(count(intel.path(), &[0, 1, 5]), Some(1));
        assert_eq!(count(intel.path(), &[4, 5]), Some(2));

        let arm = machine(
            &["0", "1", "2"],
            &[("system/cpu/cpu0/cpu_capacity", "400"), ("system/cpu/cpu1/cpu_capacity", "870")],
        );
        assert_eq!(count(arm.path(), &[0, 1, 2]), Some(2));
    }
}
