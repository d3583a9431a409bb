use super::Isa;

/// Two registers of `I` used as one vector of twice the lanes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pair<I>(pub(super) I);

/// Defines methods that apply `I`'s method to each half of their vector arguments.
macro_rules! on_both_halves {
    ($(fn $name:ident($($vector:ident: $kind:ident),* $(; $bits:ident)?) -> $result:ident;)*) => {$(
        #[inline(always)]
        fn $name(self, $($vector: Self::$kind),* $(, $bits: u32)?) -> Self::$result {
            [self.0.$name($($vector[0]),* $(, $bits)?), self.0.$name($($vector[1]),* $(, $bits)?)]
        }
    )*};
}

impl<I: Isa> Isa for Pair<I> {
    type Words = [I::Words; 2];
    type Floats = [I::Floats; 2];
    const LANES: usize = 2 * I::LANES;
    const PASS_ROWS: usize = I::PASS_ROWS;
    const NARROW_DOT: bool = I::NARROW_DOT;
    const UNSIGNED_DOT: bool = I::UNSIGNED_DOT;

    on_both_halves! {
        fn pin(words: Words) -> Words;
        fn and(a: Words, b: Words) -> Words;
        fn or(a: Words, b: Words) -> Words;
        fn xor(a: Words, b: Words) -> Words;
        fn add(a: Words, b: Words) -> Words;
        fn mul(a: Words, b: Words) -> Words;
        fn shl(words: Words; bits) -> Words;
        fn shr(words: Words; bits) -> Words;
        fn shr_signed(words: Words; bits) -> Words;
        fn swap_neighbors(words: Words) -> Words;
        fn dot(sums: Words, weights: Words, inputs: Words) -> Words;
        fn add_dots(sums: Words, more: Words) -> Words;
        fn widen(sums: Words, factors: Words) -> Words;
        fn convert(integers: Words) -> Floats;
        fn round(floats: Floats) -> Words;
        fn as_floats(words: Words) -> Floats;
        fn as_words(floats: Floats) -> Words;
        fn add_float(a: Floats, b: Floats) -> Floats;
        fn mul_float(a: Floats, b: Floats) -> Floats;
        fn div_float(a: Floats, b: Floats) -> Floats;
        fn max_float(a: Floats, b: Floats) -> Floats;
        fn mul_add(a: Floats, b: Floats, addend: Floats) -> Floats;
    }

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        self.0.enter(kernel)
    }

    #[inline(always)]
    fn splat(self, value: u32) -> Self::Words {
        [self.0.splat(value); 2]
    }

    #[inline(always)]
    fn splat_float(self, value: f32) -> Self::Floats {
        [self.0.splat_float(value); 2]
    }

    #[inline(always)]
    fn load(self, from: &[u8]) -> Self::Words {
        [self.0.load(from), self.0.load(&from[4 * I::LANES..])]
    }

    #[inline(always)]
    fn load_f16(self, from: &[u8]) -> Self::Floats {
        [self.0.load_f16(from), self.0.load_f16(&from[2 * I::LANES..])]
    }

    #[inline(always)]
    fn load_i8(self, from: &[u8]) -> Self::Words {
        [self.0.load_i8(from), self.0.load_i8(&from[I::LANES..])]
    }

    #[inline(always)]
    fn store(self, [low, high]: Self::Words, to: &mut [u8]) {
        self.0.store(low, to);
        self.0.store(high, &mut to[4 * I::LANES..]);
    }

    #[inline(always)]
    fn store_i8(self, [low, high]: Self::Words, to: &mut [u8]) {
        self.0.store_i8(low, to);
        self.0.store_i8(high, &mut to[I::LANES..]);
    }

    #[inline(always)]
    fn lookup(self, table: &[u8; 16], [low, high]: Self::Words) -> Self::Words {
        [self.0.lookup(table, low), self.0.lookup(table, high)]
    }

    #[inline(always)]
    fn gather(self, table: &[[u8; 4]], [low, high]: Self::Words) -> Self::Words {
        [self.0.gather(table, low), self.0.gather(table, high)]
    }

    #[inline(always)]
    fn split_f16(self, [low, high]: Self::Words) -> [Self::Floats; 2] {
        let (low, high) = (self.0.split_f16(low), self.0.split_f16(high));
        [[low[0], high[0]], [low[1], high[1]]]
    }

    #[inline(always)]
    fn sum_lanes(self, [low, high]: Self::Floats) -> f32 {
        self.0.sum_lanes(self.0.add_float(low, high))
    }

    #[inline(always)]
    fn max_lanes(self, [low, high]: Self::Floats) -> f32 {
        self.0.max_lanes(self.0.max_float(low, high))
    }
}
