//! Giving memory back when other programs need it.

use std::time::Duration;

/// How often the system's memory is looked at.
pub(crate) const INTERVAL: Duration = Duration::from_millis(500);

/// How much of `budget` to leave unused, when the process holds `held` bytes and the system has `available` more.
/// The system is left half of what the plan left it, so that ordinary ups and downs evict nothing.
pub(crate) fn shortfall(budget: u64, held: u64, available: u64) -> u64 {
    let left_to_system = ((held + available) / 32).clamp(8 << 20, 2 << 30);
    (budget + left_to_system).saturating_sub(held + available)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn the_budget_shrinks_by_what_other_programs_take_and_then_recovers() {
        assert_eq!(shortfall(15 * GIB, 15 * GIB, GIB), 0);
        assert_eq!(shortfall(15 * GIB, 15 * GIB, 0), 15 * GIB / 32);
        assert_eq!(shortfall(15 * GIB, 2 * GIB, 6 * GIB), 7 * GIB + GIB / 4);
        assert_eq!(shortfall(15 * GIB, 2 * GIB, 14 * GIB), 0);
    }
}
