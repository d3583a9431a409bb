//! How much memory is ours to take, at the start and as other programs come and go.

use std::time::Duration;

use rufous_store::system::{self, Ceiling};

/// How often the system's memory is looked at.
const INTERVAL: Duration = Duration::from_millis(500);

/// More major faults than this in an interval are not just the program's own code being read in.
const PAGING_FAULTS: u64 = 500;

/// The ceiling, less the margins divided by `leniency`. The machine needs room for other programs and their files; a
/// cgroup, only for the kernel's own bookkeeping.
fn below(ceiling: Ceiling, leniency: u64) -> u64 {
    let machine = ceiling.machine.saturating_sub((ceiling.machine / 16).clamp(64 << 20, 4 << 30) / leniency);
    ceiling.quota.map_or(machine, |quota| machine.min(quota.saturating_sub((quota / 64).max(12 << 20) / leniency)))
}

pub(crate) fn largest_budget(ceiling: Ceiling) -> u64 {
    below(ceiling, 1)
}

/// How much of `budget` to leave unused. Only half of the margins is defended, so that small changes evict nothing.
fn shortfall(budget: u64, ceiling: Ceiling) -> u64 {
    budget.saturating_sub(below(ceiling, 2))
}

/// Tells `give_up` of each change in the shortfall, and warns once if the system pages, until `ended` is closed.
pub(crate) fn watch(budget: u64, ended: &flume::Receiver<()>, give_up: impl Fn(u64)) {
    let (mut given_up, mut faults, mut warned) = (0, system::major_faults(), false);
    while ended.recv_timeout(INTERVAL) == Err(flume::RecvTimeoutError::Timeout) {
        let shortfall = shortfall(budget, Ceiling::now());
        if shortfall != std::mem::replace(&mut given_up, shortfall) {
            give_up(shortfall);
        }
        let before = std::mem::replace(&mut faults, system::major_faults());
        if faults - before > PAGING_FAULTS && !std::mem::replace(&mut warned, true) {
            tracing::warn!(
                "the system is paging Rufous out ({faults} major faults so far); a smaller --ram will be faster"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn the_budget_follows_the_machine_and_the_cgroup_down() {
        let machine = |machine| Ceiling { machine, quota: None };
        let budget = largest_budget(machine(16 * GIB));
        assert_eq!(budget, 15 * GIB);
        assert_eq!(shortfall(budget, machine(16 * GIB - GIB / 4)), 0);
        assert_eq!(shortfall(budget, machine(8 * GIB)), 7 * GIB + GIB / 4);

        let capped = |quota| Ceiling { machine: 64 * GIB, quota: Some(quota) };
        assert_eq!(largest_budget(capped(4 * GIB)), 4 * GIB - GIB / 16);
        assert_eq!(shortfall(3 * GIB, capped(2 * GIB)), GIB + GIB / 64);
    }
}
