use std::arch::x86_64::*;

use super::Isa;
use super::avx2::fold_lanes;

/// AVX-512 with VNNI's dot product.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let base = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512dq");
        (base && is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512vnni")).then_some(Self(()))
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn pin(mut words: __m512i) -> __m512i {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {} */", inout(zmm_reg) words, options(nostack, preserves_flags)) };
    words
}

impl Isa for Avx512 {
    type Words = __m512i;
    type Floats = __m512;
    const LANES: usize = 16;
    const PASS_ROWS: usize = 8;
    // At some widths, two streams of small blocks cost Zen 5 a third of its bandwidth. Large blocks gain from two.
    const ONE_STREAM: bool = true;
    const NARROW_DOT: bool = false;
    const UNSIGNED_DOT: bool = true;

    enter_with!("avx512bw,avx512dq,avx512vl,avx512vnni");

    intrinsics! {
        fn splat(value: u32) -> __m512i { _mm512_set1_epi32(value as i32) }
        fn load(from: &[u8]) -> __m512i where (from.len() >= 64) { _mm512_loadu_si512(from.as_ptr().cast()) }
        fn store(words: __m512i, to: &mut [u8]) where (to.len() >= 64) {
            _mm512_storeu_si512(to.as_mut_ptr().cast(), words)
        }
        fn load_i8(from: &[u8]) -> __m512i where (from.len() >= 16) {
            _mm512_cvtepi8_epi32(_mm_loadu_si128(from.as_ptr().cast()))
        }
        fn store_i8(words: __m512i, to: &mut [u8]) where (to.len() >= 16) {
            _mm_storeu_si128(to.as_mut_ptr().cast(), _mm512_cvtsepi32_epi8(words))
        }
        fn pin(words: __m512i) -> __m512i { pin(words) }
        fn and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        fn or(a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
        fn xor(a: __m512i, b: __m512i) -> __m512i { _mm512_xor_si512(a, b) }
        fn add(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
        fn mul(a: __m512i, b: __m512i) -> __m512i { _mm512_mullo_epi32(a, b) }
        fn shl(words: __m512i, bits: u32) -> __m512i { _mm512_sllv_epi32(words, _mm512_set1_epi32(bits as i32)) }
        fn shr(words: __m512i, bits: u32) -> __m512i { _mm512_srlv_epi32(words, _mm512_set1_epi32(bits as i32)) }
        fn shr_signed(words: __m512i, bits: u32) -> __m512i { _mm512_srav_epi32(words, _mm512_set1_epi32(bits as i32)) }
        fn swap_neighbors(words: __m512i) -> __m512i { _mm512_shuffle_epi32::<0b10_11_00_01>(words) }
        fn lookup(table: &[u8; 16], bytes: __m512i) -> __m512i {
            _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table.as_ptr().cast())), bytes)
        }
        fn gather(table: &[[u8; 4]], indices: __m512i) -> __m512i where (table.len().is_power_of_two()) {
            let indices = _mm512_and_si512(indices, _mm512_set1_epi32(table.len() as i32 - 1));
            _mm512_i32gather_epi32::<4>(indices, table.as_ptr().cast())
        }

        fn dot(sums: __m512i, weights: __m512i, inputs: __m512i) -> __m512i { _mm512_dpbusd_epi32(sums, weights, inputs) }
        fn widen(sums: __m512i, _factors: __m512i) -> __m512i { sums }

        fn splat_float(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn load_f16(from: &[u8]) -> __m512 where (from.len() >= 32) {
            _mm512_cvtph_ps(_mm256_loadu_si256(from.as_ptr().cast()))
        }
        fn split_f16(words: __m512i) -> [__m512; 2] {
            let (lows, highs) = (_mm512_cvtepi32_epi16(words), _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(words)));
            [_mm512_cvtph_ps(lows), _mm512_cvtph_ps(highs)]
        }
        fn convert(integers: __m512i) -> __m512 { _mm512_cvtepi32_ps(integers) }
        fn round(floats: __m512) -> __m512i { _mm512_cvtps_epi32(floats) }
        fn as_floats(words: __m512i) -> __m512 { _mm512_castsi512_ps(words) }
        fn as_words(floats: __m512) -> __m512i { _mm512_castps_si512(floats) }
        fn add_float(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn mul_float(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div_float(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn max_float(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        fn mul_add(a: __m512, b: __m512, addend: __m512) -> __m512 { _mm512_fmadd_ps(a, b, addend) }
        fn sum_lanes(floats: __m512) -> f32 {
            let eight = _mm256_add_ps(_mm512_castps512_ps256(floats), _mm512_extractf32x8_ps::<1>(floats));
            fold_lanes!(eight, _mm_add_ps)
        }
        fn max_lanes(floats: __m512) -> f32 { _mm512_reduce_max_ps(floats) }
    }
}
