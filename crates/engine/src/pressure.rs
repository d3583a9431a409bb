//! How much memory is ours to take, at the start and as other programs come and go.

use std::time::Duration;

use rufous_store::system::Ceiling;

/// How often the system's memory is looked at.
pub(crate) const INTERVAL: Duration = Duration::from_millis(500);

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
pub(crate) fn shortfall(budget: u64, ceiling: Ceiling) -> u64 {
    budget.saturating_sub(below(ceiling, 2))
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
