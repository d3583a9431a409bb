//! The K formats: 256 weights in groups, whose steps and offsets are small multiples of the block's units.

use std::array::from_fn;

use half::f16;
use wide::f32x8;

use crate::fit::{Best, Groups, LANES, Levels, round};
use crate::{extreme, inverse, join};

pub(crate) fn q4_k(values: &[f32; 256]) -> [u8; 144] {
    let (head, codes) = with_offsets(values, 15.0);
    join(&[&head, &paired_nibbles(&codes)])
}

pub(crate) fn q5_k(values: &[f32; 256]) -> [u8; 176] {
    let (head, codes) = with_offsets(values, 31.0);
    let fifth_bits: [u8; 32] = from_fn(|index| (0..LANES).map(|group| codes[group][index] >> 4 << group).sum());
    join(&[&head, &fifth_bits, &paired_nibbles(&codes)])
}

pub(crate) fn q6_k(values: &[f32; 256]) -> [u8; 210] {
    let halves = [0, 128].map(|start| Groups::<16>::new(&values[start..], -32.0..=31.0));
    let steps = halves.each_ref().map(Groups::fit_step);
    let unit = Unit::new(extreme(steps.map(f32x8::to_array).as_flattened()), -128.0, 127.0);
    let levels = |multiple| Levels { step: unit.times(multiple), offset: f32x8::ZERO };

    let (mut low, mut high, mut multiples) = ([[0; 64]; 2], [[0; 32]; 2], [[0; LANES]; 2]);
    for (half, groups) in halves.iter().enumerate() {
        let mut best = Best::new();
        unit.near(steps[half]).into_iter().for_each(|multiple| best.offer(groups.error(levels(multiple)), [multiple]));
        let codes = groups.codes(levels(best.choice[0]));
        let codes = codes.as_flattened();
        low[half] = from_fn(|index| codes[index] & 15 | codes[index + 64] << 4);
        high[half] = from_fn(|index| (0..4).map(|quarter| codes[index + 32 * quarter] >> 4 << (2 * quarter)).sum());
        multiples[half] = best.choice[0].to_array().map(|multiple| multiple as i8 as u8);
    }
    join(&[low.as_flattened(), high.as_flattened(), multiples.as_flattened(), &unit.size.to_le_bytes()])
}

/// What Q4_K and Q5_K share: the first 16 bytes of a block, and the codes of its eight groups.
fn with_offsets(values: &[f32; 256], highest_code: f32) -> ([u8; 16], [[u8; 32]; LANES]) {
    let groups = Groups::<32>::new(values, 0.0..=highest_code);
    let ideal = groups.fit_levels();
    let [step_unit, offset_unit] = [ideal.step, ideal.offset].map(|all| Unit::new(extreme(&all.to_array()), 63.0, 0.0));
    let levels = |[step, offset]: [f32x8; 2]| Levels { step: step_unit.times(step), offset: offset_unit.times(offset) };
    let mut best = Best::new();
    for step in step_unit.near(ideal.step) {
        // The middle level stays where it was.
        let offset = ideal.offset + (step_unit.times(step) - ideal.step) * (highest_code / 2.0);
        for offset in offset_unit.near(offset) {
            best.offer(groups.error(levels([step, offset])), [step, offset]);
        }
    }

    // Six bits each: the first four steps and offsets have a byte, whose top lends two bits to the last four.
    let [steps, offsets] = best.choice.map(|multiples| multiples.to_array().map(|multiple| multiple as u8));
    let first = |all: [u8; LANES]| from_fn::<_, 4, _>(|index| all[index] | all[index + 4] >> 4 << 6);
    let last: [u8; 4] = from_fn(|index| steps[index + 4] & 15 | offsets[index + 4] << 4);
    let units = [step_unit, offset_unit].map(|unit| unit.size.to_le_bytes());
    (join(&[units.as_flattened(), &first(steps), &first(offsets), &last]), groups.codes(levels(best.choice)))
}

/// The low four bits of each code; those of the odd groups go in the high nibbles.
fn paired_nibbles(codes: &[[u8; 32]; LANES]) -> [u8; 128] {
    from_fn(|index| codes[index / 32 * 2][index % 32] & 15 | codes[index / 32 * 2 + 1][index % 32] << 4)
}

/// A block's float, and the least and most that a group can multiply it by.
#[derive(Clone, Copy)]
struct Unit {
    size: f16,
    bounds: [f32x8; 2],
}

impl Unit {
    /// The unit of which `extreme` is the multiple `far`. Multiples run from there to `other_end`.
    fn new(extreme: f32, far: f32, other_end: f32) -> Self {
        let mut size = f16::from_f32(extreme / far);
        // Tiny units are coarse, and one that has been rounded down would leave the largest weights out of reach.
        if !size.is_normal() && extreme != 0.0 && (size.to_f32() * far).abs() < extreme.abs() {
            size = f16::from_bits(size.to_bits() + 1);
        }
        Self { size, bounds: [far.min(other_end), far.max(other_end)].map(f32x8::splat) }
    }

    fn times(self, multiples: f32x8) -> f32x8 {
        multiples * self.size.to_f32()
    }

    /// The multiples on either side of each value.
    fn near(self, values: f32x8) -> [f32x8; 2] {
        let exact = values * inverse(self.size.to_f32());
        [-0.499, 0.499].map(|side| round((exact + side).fast_max(self.bounds[0]).fast_min(self.bounds[1])))
    }
}
