//! Fitting evenly spaced levels to groups of weights, eight groups at a time, one in each lane.

use std::array::from_fn;
use std::ops::RangeInclusive;

use wide::{CmpGt, CmpLt, f32x8};

pub(crate) const LANES: usize = 8;

/// A weight is decoded as `step * code - offset`.
#[derive(Clone, Copy)]
pub(crate) struct Levels {
    pub step: f32x8,
    pub offset: f32x8,
}

/// Eight groups of `N` weights, whose codes lie in a given range.
pub(crate) struct Groups<const N: usize> {
    values: [f32x8; N],
    /// How much an error in each value counts. Large weights matter more to a model than their size alone says.
    importance: [f32x8; N],
    lowest: f32x8,
    highest: f32x8,
}

/// The candidate with the least error so far, lane by lane.
pub(crate) struct Best<const N: usize> {
    error: f32x8,
    pub choice: [f32x8; N],
}

impl<const N: usize> Best<N> {
    pub fn new() -> Self {
        Self { error: f32x8::splat(f32::INFINITY), choice: [f32x8::ZERO; N] }
    }

    /// A candidate whose error is not a number never wins.
    pub fn offer(&mut self, error: f32x8, choice: [f32x8; N]) {
        let better = error.cmp_lt(self.error);
        self.error = better.blend(error, self.error);
        self.choice = from_fn(|index| better.blend(choice[index], self.choice[index]));
    }
}

impl<const N: usize> Groups<N> {
    pub fn new(values: &[f32], codes: RangeInclusive<f32>) -> Self {
        let values: [f32x8; N] = from_fn(|index| f32x8::from(from_fn::<_, LANES, _>(|lane| values[lane * N + index])));
        let size = (values.iter().fold(f32x8::ZERO, |sum, &value| sum + value * value) / N as f32).sqrt();
        // Relative to the group's size, so that sums over tiny weights do not vanish.
        let factor = inverse(size);
        let importance = values.map(|value| value.abs() * factor + 1.0);
        Self { values, importance, lowest: f32x8::splat(*codes.start()), highest: f32x8::splat(*codes.end()) }
    }

    /// The nearest level to each value.
    fn nearest(&self, levels: Levels) -> [f32x8; N] {
        let factor = inverse(levels.step);
        self.values.map(|value| round(((value + levels.offset) * factor).fast_max(self.lowest).fast_min(self.highest)))
    }

    /// Each group's codes, counted from the lowest.
    pub fn codes(&self, levels: Levels) -> [[u8; N]; LANES] {
        let codes = self.nearest(levels).map(|code| (code - self.lowest).fast_trunc_int().to_array());
        from_fn(|lane| from_fn(|index| codes[index][lane] as u8))
    }

    pub fn error(&self, levels: Levels) -> f32x8 {
        self.error_of(&self.nearest(levels), levels)
    }

    fn error_of(&self, codes: &[f32x8; N], levels: Levels) -> f32x8 {
        self.total(|index| {
            let miss = levels.step * codes[index] - levels.offset - self.values[index];
            miss * miss
        })
    }

    fn total(&self, term: impl Fn(usize) -> f32x8) -> f32x8 {
        (0..N).fold(f32x8::ZERO, |total, index| total + self.importance[index] * term(index))
    }

    /// The best step for levels that are centred on zero.
    pub fn fit_step(&self) -> f32x8 {
        let further = |a: f32x8, b: f32x8| b.abs().cmp_gt(a.abs()).blend(b, a);
        let (extreme, offset) = (self.values.into_iter().fold(f32x8::ZERO, further), f32x8::ZERO);
        let mut best = Best::new();
        for stretch in stretches(-5.0, 1.0, 16) {
            let codes = self.nearest(Levels { step: extreme / (self.lowest - stretch), offset });
            let step = self.total(|at| codes[at] * self.values[at]) / self.total(|at| codes[at] * codes[at]);
            best.offer(self.error_of(&codes, Levels { step, offset }), [step]);
        }
        best.choice[0]
    }

    /// The best levels that start at or below zero.
    pub fn fit_levels(&self) -> Levels {
        let least = self.values.into_iter().fold(f32x8::ZERO, f32x8::fast_min);
        let span = self.values.into_iter().fold(least, f32x8::fast_max) - least;
        let total = self.total(|_| f32x8::ONE);
        let mean = self.total(|at| self.values[at]) / total;
        let mut best = Best::new();
        let plain = Levels { step: span / self.highest, offset: -least };
        best.offer(self.error(plain), [plain.step, plain.offset]);
        for stretch in stretches(-1.0, 1.0, 7) {
            let step = span / (self.highest + stretch);
            for shift in [-0.25, 0.0, 0.25] {
                let codes = self.nearest(Levels { step, offset: step * (shift - stretch / 2.0) - least });
                // The least-squares line through the pairs of code and value.
                let (sum, squares) = (self.total(|at| codes[at]), self.total(|at| codes[at] * codes[at]));
                let products = self.total(|at| codes[at] * self.values[at]);
                let step = (products - sum * mean) / (squares - sum * sum / total);
                let offset = step * sum / total - mean;
                let allowed = offset.cmp_gt(f32x8::ZERO) & step.cmp_gt(f32x8::ZERO);
                let levels = Levels { step: allowed.blend(step, products / squares), offset: allowed & offset };
                best.offer(self.error_of(&codes, levels), [levels.step, levels.offset]);
            }
        }
        Levels { step: best.choice[0], offset: best.choice[1] }
    }
}

/// By how many levels a group's span is made to exceed the codes', to see where the values then fall.
fn stretches(first: f32, last: f32, count: usize) -> impl Iterator<Item = f32> {
    (0..count).map(move |index| first + (last - first) * index as f32 / (count - 1) as f32)
}

/// For values below 2^22. Not every processor can round a vector, but adding this leaves no room for a fraction.
pub(crate) fn round(value: f32x8) -> f32x8 {
    const SHIFT: f32 = (3 << 22) as f32;
    value + SHIFT - SHIFT
}

fn inverse(value: f32x8) -> f32x8 {
    value.abs().cmp_gt(f32x8::splat(f32::MIN_POSITIVE)) & (1.0 / value)
}
