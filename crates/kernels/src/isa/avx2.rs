use std::arch::asm;
use std::arch::x86_64::*;

use super::Isa;

/// AVX2 with FMA and F16C, and optionally AVX-VNNI's dot product.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let base = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        (base && is_x86_feature_detected!("f16c") && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self(()))
    }
}

/// The target features in which the two variants differ.
pub(crate) trait Features: Copy {
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;
}

impl Features for Avx2<false> {
    enter_with!("avx2,fma,f16c");
}

impl Features for Avx2<true> {
    enter_with!("avx2,fma,f16c,avxvnni");
}

#[inline]
#[target_feature(enable = "avx2")]
fn pin(mut words: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) words, options(nostack, preserves_flags)) };
    words
}

/// `_mm256_add_epi16`, pinned. Left to choose the result's register, the compiler runs out of them.
#[inline]
#[target_feature(enable = "avx2")]
fn add_in_place(mut sums: __m256i, more: __m256i) -> __m256i {
    // SAFETY: the instruction touches only these registers.
    unsafe { asm!("vpaddw {0}, {0}, {1}", inout(ymm_reg) sums, in(ymm_reg) more, options(nostack, preserves_flags)) };
    sums
}

/// Folds eight lanes with a 128-bit operation, upper half onto lower.
macro_rules! fold_lanes {
    ($floats:expr, $operation:ident) => {{
        let four = $operation(_mm256_castps256_ps128($floats), _mm256_extractf128_ps::<1>($floats));
        let two = $operation(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32($operation(two, _mm_movehdup_ps(two)))
    }};
}
pub(super) use fold_lanes;

impl<const VNNI: bool> Isa for Avx2<VNNI>
where
    Self: Features,
{
    type Words = __m256i;
    type Floats = __m256;
    const LANES: usize = 8;
    const PASS_ROWS: usize = if VNNI { 4 } else { 3 };
    const NARROW_DOT: bool = !VNNI;
    const UNSIGNED_DOT: bool = true;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        Features::enter(self, kernel)
    }

    intrinsics! {
        fn splat(value: u32) -> __m256i { _mm256_set1_epi32(value as i32) }
        fn load(from: &[u8]) -> __m256i where (from.len() >= 32) { _mm256_loadu_si256(from.as_ptr().cast()) }
        fn store(words: __m256i, to: &mut [u8]) where (to.len() >= 32) {
            _mm256_storeu_si256(to.as_mut_ptr().cast(), words)
        }
        fn load_i8(from: &[u8]) -> __m256i where (from.len() >= 8) {
            _mm256_cvtepi8_epi32(_mm_loadl_epi64(from.as_ptr().cast()))
        }
        fn store_i8(words: __m256i, to: &mut [u8]) where (to.len() >= 8) {
            let shorts = _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
            _mm_storeu_si64(to.as_mut_ptr(), _mm_packs_epi16(shorts, shorts))
        }
        fn pin(words: __m256i) -> __m256i { pin(words) }
        fn and(a: __m256i, b: __m256i) -> __m256i { _mm256_and_si256(a, b) }
        fn or(a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }
        fn xor(a: __m256i, b: __m256i) -> __m256i { _mm256_xor_si256(a, b) }
        fn add(a: __m256i, b: __m256i) -> __m256i { _mm256_add_epi32(a, b) }
        fn mul(a: __m256i, b: __m256i) -> __m256i { _mm256_mullo_epi32(a, b) }
        fn shl(words: __m256i, bits: u32) -> __m256i { _mm256_sllv_epi32(words, _mm256_set1_epi32(bits as i32)) }
        fn shr(words: __m256i, bits: u32) -> __m256i { _mm256_srlv_epi32(words, _mm256_set1_epi32(bits as i32)) }
        fn shr_signed(words: __m256i, bits: u32) -> __m256i { _mm256_srav_epi32(words, _mm256_set1_epi32(bits as i32)) }
        fn swap_neighbors(words: __m256i) -> __m256i { _mm256_shuffle_epi32::<0b10_11_00_01>(words) }
        fn lookup(table: &[u8; 16], bytes: __m256i) -> __m256i {
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast())), bytes)
        }
        fn gather(table: &[[u8; 4]], indices: __m256i) -> __m256i where (table.len().is_power_of_two()) {
            let indices = _mm256_and_si256(indices, _mm256_set1_epi32(table.len() as i32 - 1));
            _mm256_i32gather_epi32::<4>(table.as_ptr().cast(), indices)
        }

        fn dot(sums: __m256i, weights: __m256i, inputs: __m256i) -> __m256i {
            if VNNI {
                _mm256_dpbusd_avx_epi32(sums, weights, inputs)
            } else {
                _mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, inputs))
            }
        }
        fn add_dots(sums: __m256i, more: __m256i) -> __m256i {
            if VNNI { _mm256_add_epi32(sums, more) } else { add_in_place(sums, more) }
        }
        fn widen(sums: __m256i, factors: __m256i) -> __m256i { if VNNI { sums } else { _mm256_madd_epi16(sums, factors) } }

        fn splat_float(value: f32) -> __m256 { _mm256_set1_ps(value) }
        fn load_f16(from: &[u8]) -> __m256 where (from.len() >= 16) {
            _mm256_cvtph_ps(_mm_loadu_si128(from.as_ptr().cast()))
        }
        fn split_f16(words: __m256i) -> [__m256; 2] {
            let lows_first = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
            let sorted = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_shuffle_epi8(words, lows_first));
            [_mm256_cvtph_ps(_mm256_castsi256_si128(sorted)), _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(sorted))]
        }
        fn convert(integers: __m256i) -> __m256 { _mm256_cvtepi32_ps(integers) }
        fn round(floats: __m256) -> __m256i { _mm256_cvtps_epi32(floats) }
        fn as_floats(words: __m256i) -> __m256 { _mm256_castsi256_ps(words) }
        fn as_words(floats: __m256) -> __m256i { _mm256_castps_si256(floats) }
        fn add_float(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn mul_float(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn div_float(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
        fn max_float(a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        fn mul_add(a: __m256, b: __m256, addend: __m256) -> __m256 { _mm256_fmadd_ps(a, b, addend) }
        fn sum_lanes(floats: __m256) -> f32 { fold_lanes!(floats, _mm_add_ps) }
        fn max_lanes(floats: __m256) -> f32 { fold_lanes!(floats, _mm_max_ps) }
    }
}
