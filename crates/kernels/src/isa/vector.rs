//! Operators for an instruction set's vectors, so that kernels read like scalar code.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Shl, Shr};

use super::{Isa, LANES};

/// Sixteen 32-bit integers, also seen as 64 bytes.
#[derive(Clone, Copy)]
pub(crate) struct Words<I: Isa>(I, I::Words);

/// Sixteen `f32`.
#[derive(Clone, Copy)]
pub(crate) struct Floats<I: Isa>(I, I::Floats);

/// Implements operators between two vectors, and between a vector and a scalar.
macro_rules! operators {
    ($vector:ident, $scalar:ty: $($operator:ident $method:ident => $operation:ident),*) => {$(
        impl<I: Isa> $operator for $vector<I> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$operation(self.1, other.1))
            }
        }

        impl<I: Isa> $operator<$scalar> for $vector<I> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: $scalar) -> Self {
                self.$method(Self::splat(self.0, other))
            }
        }
    )*};
}

operators!(Words, u32: BitAnd bitand => and, BitOr bitor => or, BitXor bitxor => xor, Add add => add, Mul mul => mul);
operators!(Floats, f32: Add add => add_float, Mul mul => mul_float, Div div => div_float);

impl<I: Isa> Shl<usize> for Words<I> {
    type Output = Self;
    #[inline(always)]
    fn shl(self, bits: usize) -> Self {
        Self(self.0, self.0.shl(self.1, bits as u32))
    }
}

impl<I: Isa> Shr<usize> for Words<I> {
    type Output = Self;
    #[inline(always)]
    fn shr(self, bits: usize) -> Self {
        Self(self.0, self.0.shr(self.1, bits as u32))
    }
}

/// Defines methods that are always inlined: outside a kernel's function they would lose its target features.
macro_rules! inlined {
    ($($(#[$doc:meta])* fn $name:ident $arguments:tt $(-> $result:ty)? $body:block)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name $arguments $(-> $result)? $body
    )*};
}

impl<I: Isa> Words<I> {
    inlined! {
        fn splat(isa: I, value: u32) -> Self { Self(isa, isa.splat(value)) }
        fn load(isa: I, from: &[u8]) -> Self { Self(isa, isa.load(from)) }
        fn load_i8(isa: I, from: &[u8]) -> Self { Self(isa, isa.load_i8(from)) }
        fn store(self, to: &mut [u8]) { self.0.store(self.1, to) }
        fn store_i8(self, to: &mut [u8]) { self.0.store_i8(self.1, to) }
        fn pinned(self) -> Self { Self(self.0, self.0.pin(self.1)) }
        fn lookup(self, table: &[u8; 16]) -> Self { Self(self.0, self.0.lookup(table, self.1)) }
        fn gather(self, table: &[u8]) -> Self { Self(self.0, self.0.gather(table.as_chunks().0, self.1)) }
        fn dot(self, weights: Self, inputs: Self) -> Self { Self(self.0, self.0.dot(self.1, weights.1, inputs.1)) }
        fn add_dots(self, more: Self) -> Self { Self(self.0, self.0.add_dots(self.1, more.1)) }
        fn widen(self, factors: Self) -> Self { Self(self.0, self.0.widen(self.1, factors.1)) }
        /// Each lane's value as a signed integer.
        fn convert(self) -> Floats<I> { Floats(self.0, self.0.convert(self.1)) }
        fn as_floats(self) -> Floats<I> { Floats(self.0, self.0.as_floats(self.1)) }
        fn split_f16(self) -> [Floats<I>; 2] {
            let [low, high] = self.0.split_f16(self.1);
            [Floats(self.0, low), Floats(self.0, high)]
        }

        /// The `count` bits of each lane that start at bit `first`.
        fn bits(self, first: usize, count: usize) -> Self { (self >> first) & ((1 << count) - 1) }
        /// Byte `index` of each lane, sign-extended.
        fn signed_byte(self, index: usize) -> Self { Self(self.0, self.0.shr_signed((self << (24 - 8 * index)).1, 24)) }
        /// The `count` bits of each byte that start at bit `first`.
        fn byte_bits(self, first: usize, count: usize) -> Self { self.move_byte_bits(first, count, 0) }
        /// The same bits, placed at bit `to` of their byte.
        fn move_byte_bits(self, first: usize, count: usize, to: usize) -> Self {
            let moved = if first >= to { self >> (first - to) } else { self << (to - first) };
            moved & (0x0101_0101 * (((1 << count) - 1) << to))
        }
        /// Deals each lane's four bits, its only ones, to bit `to` (at most 7) of its four bytes.
        fn deal_bits(self, to: usize) -> Self { (self * (0x0020_4081 << to)) & (0x0101_0101 << to) }
    }
}

impl<I: Isa> Floats<I> {
    inlined! {
        fn splat(isa: I, value: f32) -> Self { Self(isa, isa.splat_float(value)) }
        fn load(isa: I, from: &[f32; LANES]) -> Self { Words::load(isa, bytemuck::bytes_of(from)).as_floats() }
        fn load_f16(isa: I, from: &[u8]) -> Self { Self(isa, isa.load_f16(from)) }
        fn store(self, to: &mut [f32; LANES]) { self.as_words().store(bytemuck::bytes_of_mut(to)) }
        fn as_words(self) -> Words<I> { Words(self.0, self.0.as_words(self.1)) }
        fn pinned(self) -> Self { self.as_words().pinned().as_floats() }
        fn round(self) -> Words<I> { Words(self.0, self.0.round(self.1)) }
        fn swap_neighbors(self) -> Self { Words(self.0, self.0.swap_neighbors(self.as_words().1)).as_floats() }
        fn abs(self) -> Self { (self.as_words() & 0x7fff_ffff).as_floats() }
        fn max(self, other: Self) -> Self { Self(self.0, self.0.max_float(self.1, other.1)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(self.0, self.0.mul_add(self.1, factor.1, addend.1)) }
        /// `self * factor + addend`, rounded once.
        fn scale_add(self, factor: f32, addend: Self) -> Self { self.mul_add(Self::splat(self.0, factor), addend) }
        fn sum_lanes(self) -> f32 { self.0.sum_lanes(self.1) }
        fn max_lanes(self) -> f32 { self.0.max_lanes(self.1) }

        /// e to the power of lanes below 88, within two units in the last place; exactly 0 from -88 down.
        fn exp(self) -> Self {
            // ln 2 in two parts, the first short enough that its product with `power` is exact.
            const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
            let x = self.max(Self::splat(self.0, -88.0));
            let power = (x * std::f32::consts::LOG2_E).round();
            let rest = power.convert().scale_add(-LN_2[1], power.convert().scale_add(-LN_2[0], x));
            let mut series = Self::splat(self.0, 1.0 / 5040.0);
            for coefficient in [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
                series = series.mul_add(rest, Self::splat(self.0, coefficient));
            }
            series * ((power + 127) << 23).as_floats()
        }

        fn times_sigmoid(self, of: Self) -> Self { self / ((of.max(Self::splat(self.0, -87.0)) * -1.0).exp() + 1.0) }
        fn silu(self) -> Self { self.times_sigmoid(self) }
    }
}
