//! The arithmetic of quantised products.
//!
//! An output is the sum, in column order, of each group's `offset * sum of inputs` and `scale * input scale * dot`. With
//! stepped codes, it is the sum of each block's `unit * (offsets * sums of inputs + input scale * steps * dots)`.
//! The integer parts are exact, so how they are computed cannot change the result.
//!
//! Each stage is a loop over all rows, which keeps an instruction well behind the one that it depends on.

use std::marker::PhantomData;
use std::mem::replace;
use std::ops::Range;

use super::Strip;
use super::prefetch::Prefetch;
use crate::activations::{CodeRun, PAIR_LIMIT};
use crate::isa::{Floats, Isa, Words};
use crate::unpack::{Codes, Sink};

/// The running dot products of a tile with `ROWS` input rows.
pub(super) struct Dots<'a, I: Isa, C, P, const ROWS: usize> {
    isa: I,
    inputs: [&'a [CodeRun]; ROWS],
    pub run: usize,
    pub ahead: P,
    /// What `dot` adds to.
    narrow: [Words<I>; ROWS],
    /// The integer sums of a group, or of a stepped run.
    wide: [Words<I>; ROWS],
    /// The same for a stepped run where `dot` is not narrow. They are below 2^24, so floats hold them exactly.
    stepped: [Floats<I>; ROWS],
    /// The sums of a stepped block, in its unit.
    in_units: [Floats<I>; ROWS],
    pub totals: [Floats<I>; ROWS],
    codes: PhantomData<C>,
}

impl<'a, I: Isa, C: Codes, P: Prefetch, const ROWS: usize> Dots<'a, I, C, P, ROWS> {
    /// Quads that `dot` can add up before it must be widened.
    const NARROW_QUADS: usize = {
        let (group_quads, safe_quads) = (8 / C::GROUPS, i16::MAX as usize / (PAIR_LIMIT * C::LARGEST));
        assert!(!C::STEPPED || safe_quads >= group_quads);
        if I::NARROW_DOT && safe_quads < group_quads { safe_quads } else { group_quads }
    };

    /// For `runs` of the strip's rows from `first` on.
    #[inline(always)]
    pub fn new(isa: I, strip: &Strip<'a>, first: usize, runs: Range<usize>, ahead: P) -> Self {
        let mut inputs = [&[][..]; ROWS];
        for row in 0..ROWS {
            inputs[row] = &strip.input.codes(strip.rows[first + row])[runs.clone()];
        }
        let ([narrow, wide], [stepped, in_units, totals]) =
            ([[Words::splat(isa, 0); ROWS]; 2], [[Floats::splat(isa, 0.0); ROWS]; 3]);
        Self { isa, inputs, run: 0, ahead, narrow, wide, stepped, in_units, totals, codes: PhantomData }
    }

    #[inline(always)]
    fn input(&self, row: usize) -> &'a CodeRun {
        // SAFETY: `new` cut each input to the number of runs in the weights, and an unpacker ends each run once.
        unsafe { self.inputs[row].get_unchecked(self.run) }
    }

    #[inline(always)]
    fn widen(&mut self, row: usize, factors: Words<I>) {
        self.wide[row] = (self.wide[row] + self.narrow[row].widen(factors)).pinned();
        self.narrow[row] = Words::splat(self.isa, 0);
    }

    #[inline(always)]
    fn take_wide(&mut self) -> [Floats<I>; ROWS] {
        let mut dots = self.totals;
        for row in 0..ROWS {
            dots[row] = replace(&mut self.wide[row], Words::splat(self.isa, 0)).convert().pinned();
        }
        dots
    }

    #[inline(always)]
    fn end_scaled(&mut self, scale: Floats<I>) {
        let dots = self.take_wide();
        for row in 0..ROWS {
            self.totals[row] = dots[row].mul_add(scale * self.input(row).scale, self.totals[row]).pinned();
        }
    }

    #[inline(always)]
    fn end_stepped(&mut self, group: usize, step: Floats<I>) {
        for row in 0..ROWS {
            if I::NARROW_DOT {
                self.widen(row, step.as_words());
            } else {
                let dot = replace(&mut self.narrow[row], Words::splat(self.isa, 0)).convert();
                self.stepped[row] = if group == 0 { dot * step } else { dot.mul_add(step, self.stepped[row]) };
            }
        }
        if group + 1 == C::GROUPS {
            let dots = if I::NARROW_DOT { self.take_wide() } else { self.stepped };
            for row in 0..ROWS {
                self.in_units[row] = dots[row].scale_add(self.input(row).scale, self.in_units[row]).pinned();
            }
        }
    }
}

impl<I: Isa, C: Codes, P: Prefetch, const ROWS: usize> Sink<I> for Dots<'_, I, C, P, ROWS> {
    #[inline(always)]
    fn codes(&mut self, quad: usize, codes: Words<I>) {
        let biased = C::SIGNED && I::UNSIGNED_DOT;
        let codes = if biased { codes ^ 0x8080_8080 } else { codes };
        for row in 0..ROWS {
            if biased && quad == 0 {
                self.wide[row] = Words::splat(self.isa, self.input(row).unbias as u32);
            }
            let inputs = Words::splat(self.isa, self.input(row).quads[quad]);
            self.narrow[row] = if I::NARROW_DOT && !quad.is_multiple_of(Self::NARROW_QUADS) {
                // All of a vector's multiplications before its additions, which share the ports better that way.
                self.narrow[row].add_dots(Words::splat(self.isa, 0).dot(codes, inputs).pinned())
            } else {
                self.narrow[row].dot(codes, inputs).pinned()
            };
        }
        if !C::STEPPED && (quad + 1).is_multiple_of(Self::NARROW_QUADS) {
            for row in 0..ROWS {
                self.widen(row, Words::splat(self.isa, 0x0001_0001));
            }
        }
    }

    #[inline(always)]
    fn offset(&mut self, group: usize, offset: Floats<I>) {
        for row in 0..if C::OFFSETS { ROWS } else { 0 } {
            let input = self.input(row);
            let sum = if C::GROUPS == 1 { input.sum } else { input.half_sums[group] };
            let total = if C::STEPPED { &mut self.in_units[row] } else { &mut self.totals[row] };
            *total = offset.scale_add(sum, *total).pinned();
        }
    }

    #[inline(always)]
    fn end(&mut self, group: usize, scale: Floats<I>) {
        if C::STEPPED {
            self.end_stepped(group, scale);
        } else {
            self.end_scaled(scale);
        }
        if group + 1 == C::GROUPS {
            self.run += 1;
            self.ahead.next_run();
        }
    }

    #[inline(always)]
    fn unit(&mut self, unit: Floats<I>) {
        for row in 0..ROWS {
            let in_units = replace(&mut self.in_units[row], Floats::splat(self.isa, 0.0));
            self.totals[row] = in_units.mul_add(unit, self.totals[row]);
        }
    }
}
