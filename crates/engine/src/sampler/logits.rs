//! Passes over a whole row of logits, written so that the compiler vectorises them.

use super::Candidate;

/// Visits, in order, each token whose logit is above a floor. `visit` returns the floor for the rest of the row.
pub(super) fn for_each_above(logits: &[f32], mut floor: f32, mut visit: impl FnMut(Candidate) -> f32) {
    const BLOCK: usize = 64;
    for (index, block) in logits.chunks(BLOCK).enumerate() {
        // `any` would stop early, and so not vectorise.
        if block.iter().fold(0, |above, &logit| above | u32::from(logit > floor)) == 0 {
            continue;
        }
        for (token, &logit) in (index * BLOCK..).zip(block) {
            if logit > floor {
                floor = visit((token as u32, logit));
            }
        }
    }
}

/// The first of the highest logits; token 0 if no token is possible.
pub(super) fn best(logits: &[f32]) -> Candidate {
    let mut best = (0, f32::NEG_INFINITY);
    for_each_above(logits, best.1, |candidate| {
        best = candidate;
        best.1
    });
    best
}

/// What to subtract from a logit to get its log-probability. The order of additions is fixed.
pub fn log_sum_exp(logits: &[f32]) -> f32 {
    const BLOCK: usize = 256;
    let (_, max) = best(logits);
    if !max.is_finite() {
        return max;
    }
    let mut sums = [0.0; BLOCK];
    for block in logits.chunks(BLOCK) {
        for (sum, &logit) in sums.iter_mut().zip(block) {
            *sum += f64::from(exp_of_negative(logit - max));
        }
    }
    (f64::from(max) + sums.iter().sum::<f64>().ln()) as f32
}

/// `e^x` for `x <= 0`, to three parts in ten million. Unlike `f32::exp`, it vectorises and is the same everywhere.
#[inline]
pub(super) fn exp_of_negative(x: f32) -> f32 {
    // Low enough to vanish in any sum, high enough to avoid slow subnormal arithmetic.
    const LOWEST: f32 = -80.0;
    // Adding this rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    const TAYLOR: [f32; 6] = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];

    let x = if x < LOWEST { LOWEST } else { x };
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let power = rounded - ROUNDER;
    let rest = x - power * LN_2_HIGH - power * LN_2_LOW;
    let two_to_the_power = f32::from_bits(1f32.to_bits().wrapping_add(rounded.to_bits() << 23));
    two_to_the_power * TAYLOR.iter().fold(1.0 / 720.0, |sum, coefficient| sum * rest + coefficient)
}
