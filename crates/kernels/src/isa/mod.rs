//! Instruction sets. Kernels are written once over [`Isa`] and compiled for each.
//!
//! Every operation is either exact or one correctly rounded IEEE operation, so all instruction sets give the same bits.

/// Defines `Isa` methods whose bodies are intrinsics. A `where` clause is asserted first.
macro_rules! intrinsics {
    ($(fn $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)? $(where ($bound:expr))? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name(self, $($arg: $type),*) $(-> $result)? {
            $(assert!($bound);)?
            // SAFETY: `self` exists only where the processor has these instructions, and memory accesses stay
            // within the bound asserted above.
            unsafe { $body }
        }
    )*};
}

/// Defines `Isa::enter` for a list of target features.
macro_rules! enter_with {
    ($features:literal) => {
        #[inline(always)]
        fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
            #[inline(never)]
            #[target_feature(enable = $features)]
            fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
                // Aligns the stack frame, so that no spilled vector straddles two cache lines.
                let line = std::mem::MaybeUninit::<$crate::isa::CacheLine>::uninit();
                std::hint::black_box(&line);
                kernel()
            }
            // SAFETY: `self` exists only where the processor has these features.
            unsafe { enabled(kernel) }
        }
    };
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pair;
mod portable;
mod vector;

use half::f16;
pub(crate) use vector::{Floats, Words};

/// Lanes in the vectors that kernels see. Narrower registers are paired up to this.
pub(crate) const LANES: usize = 16;

/// Proof that the processor has an instruction set, and that set's operations on 32-bit lanes.
pub(crate) trait Isa: Copy + Send + Sync {
    type Words: Copy;
    type Floats: Copy;
    const LANES: usize;
    /// How many input rows' sums fit in the registers beside the weights.
    const PASS_ROWS: usize;
    /// Whether the registers hold 32 vectors.
    const ROOMY: bool = Self::PASS_ROWS >= 8;
    /// Whether blocks of one run come sooner as one stream, requested far ahead, than as two side by side.
    const ONE_STREAM: bool = false;
    /// Whether `dot` accumulates in 16 bits, so that `widen` must follow before they overflow.
    const NARROW_DOT: bool;
    /// Whether `dot` takes weights as unsigned bytes rather than signed ones.
    const UNSIGNED_DOT: bool;

    /// Runs `kernel`, which must be `#[inline(always)]`, in a function compiled for this instruction set.
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;

    fn splat(self, value: u32) -> Self::Words;
    fn load(self, from: &[u8]) -> Self::Words;
    fn store(self, words: Self::Words, to: &mut [u8]);
    /// Sign-extends one byte into each lane.
    fn load_i8(self, from: &[u8]) -> Self::Words;
    /// Stores each lane, which must fit an `i8`, as one byte.
    fn store_i8(self, words: Self::Words, to: &mut [u8]);
    /// Makes the compiler compute `words` here and load afresh afterwards. Left free, it finishes one sum before it
    /// starts the next, and spills the weights that they share.
    fn pin(self, words: Self::Words) -> Self::Words;
    fn and(self, a: Self::Words, b: Self::Words) -> Self::Words;
    fn or(self, a: Self::Words, b: Self::Words) -> Self::Words;
    fn xor(self, a: Self::Words, b: Self::Words) -> Self::Words;
    fn add(self, a: Self::Words, b: Self::Words) -> Self::Words;
    fn mul(self, a: Self::Words, b: Self::Words) -> Self::Words;
    fn shl(self, words: Self::Words, bits: u32) -> Self::Words;
    fn shr(self, words: Self::Words, bits: u32) -> Self::Words;
    fn shr_signed(self, words: Self::Words, bits: u32) -> Self::Words;
    /// Exchanges lanes 0 and 1, 2 and 3, and so on.
    fn swap_neighbors(self, words: Self::Words) -> Self::Words;
    /// Replaces each byte, which must be below 16, by its entry in `table`.
    fn lookup(self, table: &[u8; 16], bytes: Self::Words) -> Self::Words;
    /// Replaces each lane by its entry in `table`, modulo the table's length, a power of two.
    fn gather(self, table: &[[u8; 4]], indices: Self::Words) -> Self::Words;

    /// Adds the products of each lane's four weights and four signed inputs, which are limited as in a `CodeRun`.
    fn dot(self, sums: Self::Words, weights: Self::Words, inputs: Self::Words) -> Self::Words;
    /// Adds two results of `dot`.
    #[inline(always)]
    fn add_dots(self, sums: Self::Words, more: Self::Words) -> Self::Words {
        self.add(sums, more)
    }
    /// Turns the result of `dot` into 32-bit sums. Narrow sums are multiplied on the way, by the `i16` that both halves of
    /// `factors` hold.
    fn widen(self, sums: Self::Words, factors: Self::Words) -> Self::Words;

    fn splat_float(self, value: f32) -> Self::Floats;
    fn load_f16(self, from: &[u8]) -> Self::Floats;
    /// The low and the high half of each lane, as `f16`.
    fn split_f16(self, words: Self::Words) -> [Self::Floats; 2];
    fn convert(self, integers: Self::Words) -> Self::Floats;
    /// The nearest integers, ties to even.
    fn round(self, floats: Self::Floats) -> Self::Words;
    fn as_floats(self, words: Self::Words) -> Self::Floats;
    fn as_words(self, floats: Self::Floats) -> Self::Words;
    fn add_float(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul_float(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div_float(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn max_float(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul_add(self, a: Self::Floats, b: Self::Floats, addend: Self::Floats) -> Self::Floats;
    /// Adds the upper half of the lanes to the lower until one is left.
    fn sum_lanes(self, floats: Self::Floats) -> f32;
    fn max_lanes(self, floats: Self::Floats) -> f32;
}

#[repr(align(64))]
struct CacheLine(#[allow(dead_code)] u8);

fn f16_at(bytes: &[u8], index: usize) -> f32 {
    f16::from_le_bytes([bytes[2 * index], bytes[2 * index + 1]]).to_f32()
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(pub(crate) Token);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(pair::Pair<avx2::Avx2<true>>),
    #[cfg(target_arch = "x86_64")]
    Avx2(pair::Pair<avx2::Avx2<false>>),
    #[cfg(target_arch = "aarch64")]
    Neon(pair::Pair<pair::Pair<neon::Neon>>),
    Portable(portable::Portable),
}

impl InstructionSet {
    /// Plain Rust, which runs anywhere and is the reference for the others.
    pub const PORTABLE: Self = Self(Token::Portable(portable::Portable));

    /// Every instruction set of this processor, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(pair::Pair).map(Token::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(pair::Pair).map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(pair::Pair).map(pair::Pair).map(Token::Neon),
            Some(Self::PORTABLE.0),
        ];
        detected.into_iter().flatten().map(Self)
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "AVX-512 VNNI",
            #[cfg(target_arch = "x86_64")]
            Token::AvxVnni(_) => "AVX-VNNI",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "NEON",
            Token::Portable(_) => "portable",
        }
    }
}

/// Evaluates `$body` with `$isa` bound to the token inside an [`InstructionSet`].
macro_rules! with_isa {
    ($set:expr, $isa:ident => $body:expr) => {
        match $set.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Token::Avx512($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Token::AvxVnni($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Token::Avx2($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Token::Neon($isa) => $body,
            $crate::isa::Token::Portable($isa) => $body,
        }
    };
}
pub(crate) use with_isa;

/// Compiles `$body` for the instruction set `$isa`, as a function of its own.
macro_rules! kernel {
    ($isa:expr, $body:expr) => {
        $crate::isa::Isa::enter(
            $isa,
            #[inline(always)]
            move || $body,
        )
    };
}
pub(crate) use kernel;

/// Repeats `$body` with `$index` as a constant, so that shifts and offsets derived from it fold away.
macro_rules! unroll {
    ($index:ident in 0..2 $body:block) => { unroll!($index in [0 1] $body) };
    ($index:ident in 0..4 $body:block) => { unroll!($index in [0 1 2 3] $body) };
    ($index:ident in 0..8 $body:block) => { unroll!($index in [0 1 2 3 4 5 6 7] $body) };
    ($index:ident in [$($value:literal)*] $body:block) => { $({ let $index: usize = $value; $body })* };
}
pub(crate) use unroll;
