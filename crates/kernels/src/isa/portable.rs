use std::array::from_fn;

use super::{Isa, LANES, f16_at};

/// Plain Rust: what each operation means, one lane at a time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable;

/// Defines methods by what lane `$lane` of the result is. They are not inlined, which keeps this path small.
macro_rules! per_lane {
    ($lane:ident; $(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ident $body:block)*) => {$(
        #[inline(never)]
        #[allow(unused_variables)]
        fn $name(self, $($arg: $type),*) -> Self::$result {
            from_fn(|$lane| $body)
        }
    )*};
}

type W = [u32; LANES];
type F = [f32; LANES];

fn dot_bytes(a: u32, b: u32) -> u32 {
    let products = a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| a as i8 as i32 * b as i8 as i32);
    products.sum::<i32>() as u32
}

impl Isa for Portable {
    type Words = W;
    type Floats = F;
    const LANES: usize = LANES;
    const PASS_ROWS: usize = 1;
    const NARROW_DOT: bool = false;
    const UNSIGNED_DOT: bool = false;

    per_lane! { i;
        fn splat(value: u32) -> Words { value }
        fn load(from: &[u8]) -> Words { u32::from_le_bytes(from.as_chunks().0[i]) }
        fn load_i8(from: &[u8]) -> Words { from[i] as i8 as u32 }
        fn and(a: W, b: W) -> Words { a[i] & b[i] }
        fn or(a: W, b: W) -> Words { a[i] | b[i] }
        fn xor(a: W, b: W) -> Words { a[i] ^ b[i] }
        fn add(a: W, b: W) -> Words { a[i].wrapping_add(b[i]) }
        fn mul(a: W, b: W) -> Words { a[i].wrapping_mul(b[i]) }
        fn shl(words: W, bits: u32) -> Words { words[i] << bits }
        fn shr(words: W, bits: u32) -> Words { words[i] >> bits }
        fn shr_signed(words: W, bits: u32) -> Words { (words[i] as i32 >> bits) as u32 }
        fn swap_neighbors(words: W) -> Words { words[i ^ 1] }
        fn lookup(table: &[u8; 16], bytes: W) -> Words {
            u32::from_le_bytes(bytes[i].to_le_bytes().map(|byte| table[byte as usize]))
        }
        fn gather(table: &[[u8; 4]], indices: W) -> Words { u32::from_le_bytes(table[indices[i] as usize % table.len()]) }
        fn dot(sums: W, weights: W, inputs: W) -> Words { sums[i].wrapping_add(dot_bytes(weights[i], inputs[i])) }
        fn widen(sums: W, factors: W) -> Words { sums[i] }
        fn splat_float(value: f32) -> Floats { value }
        fn load_f16(from: &[u8]) -> Floats { f16_at(from, i) }
        fn convert(integers: W) -> Floats { integers[i] as i32 as f32 }
        fn round(floats: F) -> Words { floats[i].round_ties_even() as i32 as u32 }
        fn as_floats(words: W) -> Floats { f32::from_bits(words[i]) }
        fn as_words(floats: F) -> Words { floats[i].to_bits() }
        fn add_float(a: F, b: F) -> Floats { a[i] + b[i] }
        fn mul_float(a: F, b: F) -> Floats { a[i] * b[i] }
        fn div_float(a: F, b: F) -> Floats { a[i] / b[i] }
        fn max_float(a: F, b: F) -> Floats { a[i].max(b[i]) }
        fn mul_add(a: F, b: F, addend: F) -> Floats { a[i].mul_add(b[i], addend[i]) }
    }

    #[inline(never)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    fn pin(self, words: W) -> W {
        words
    }

    fn store(self, words: W, to: &mut [u8]) {
        to[..4 * LANES].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    }

    fn store_i8(self, words: W, to: &mut [u8]) {
        to[..LANES].copy_from_slice(&words.map(|word| word as u8));
    }

    #[inline(never)]
    fn split_f16(self, words: W) -> [F; 2] {
        from_fn(|half| words.map(|word| f16_at(&word.to_le_bytes(), half)))
    }

    fn sum_lanes(self, mut floats: F) -> f32 {
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                floats[lane] += floats[lane + half];
            }
        }
        floats[0]
    }

    fn max_lanes(self, floats: F) -> f32 {
        floats.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }
}
