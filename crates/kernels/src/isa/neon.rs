use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::Isa;

/// NEON with the dot product extension.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

/// `vdotq_s32`, whose intrinsic is not stable.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: uint32x4_t, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    sums
}

impl Isa for Neon {
    type Words = uint32x4_t;
    type Floats = float32x4_t;
    const LANES: usize = 4;
    const PASS_ROWS: usize = 4;
    const NARROW_DOT: bool = false;
    const UNSIGNED_DOT: bool = false;

    enter_with!("dotprod");

    intrinsics! {
        fn splat(value: u32) -> uint32x4_t { vdupq_n_u32(value) }
        fn load(from: &[u8]) -> uint32x4_t where (from.len() >= 16) { vreinterpretq_u32_u8(vld1q_u8(from.as_ptr())) }
        fn store(words: uint32x4_t, to: &mut [u8]) where (to.len() >= 16) {
            vst1q_u8(to.as_mut_ptr(), vreinterpretq_u8_u32(words))
        }
        fn load_i8(from: &[u8]) -> uint32x4_t where (from.len() >= 4) {
            let bytes = vreinterpret_s8_u32(vdup_n_u32(from.as_ptr().cast::<u32>().read_unaligned()));
            vreinterpretq_u32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))))
        }
        fn store_i8(words: uint32x4_t, to: &mut [u8]) where (to.len() >= 4) {
            let bytes = vmovn_u16(vcombine_u16(vmovn_u32(words), vdup_n_u16(0)));
            to.as_mut_ptr().cast::<u32>().write_unaligned(vget_lane_u32::<0>(vreinterpret_u32_u8(bytes)))
        }
        fn pin(words: uint32x4_t) -> uint32x4_t {
            let mut words = words;
            asm!("/* {:v} */", inout(vreg) words, options(nostack, preserves_flags));
            words
        }
        fn and(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t { vandq_u32(a, b) }
        fn or(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t { vorrq_u32(a, b) }
        fn xor(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t { veorq_u32(a, b) }
        fn add(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t { vaddq_u32(a, b) }
        fn mul(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t { vmulq_u32(a, b) }
        fn shl(words: uint32x4_t, bits: u32) -> uint32x4_t { vshlq_u32(words, vdupq_n_s32(bits as i32)) }
        fn shr(words: uint32x4_t, bits: u32) -> uint32x4_t { vshlq_u32(words, vdupq_n_s32(-(bits as i32))) }
        fn shr_signed(words: uint32x4_t, bits: u32) -> uint32x4_t {
            vreinterpretq_u32_s32(vshlq_s32(vreinterpretq_s32_u32(words), vdupq_n_s32(-(bits as i32))))
        }
        fn swap_neighbors(words: uint32x4_t) -> uint32x4_t { vrev64q_u32(words) }
        fn lookup(table: &[u8; 16], bytes: uint32x4_t) -> uint32x4_t {
            vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(table.as_ptr()), vreinterpretq_u8_u32(bytes)))
        }
        fn gather(table: &[[u8; 4]], indices: uint32x4_t) -> uint32x4_t {
            let indices = std::mem::transmute::<uint32x4_t, [u32; 4]>(indices);
            vld1q_u32(indices.map(|index| u32::from_le_bytes(table[index as usize & (table.len() - 1)])).as_ptr())
        }

        fn dot(sums: uint32x4_t, weights: uint32x4_t, inputs: uint32x4_t) -> uint32x4_t { sdot(sums, weights, inputs) }
        fn widen(sums: uint32x4_t, _factors: uint32x4_t) -> uint32x4_t { sums }

        fn splat_float(value: f32) -> float32x4_t { vdupq_n_f32(value) }
        fn load_f16(from: &[u8]) -> float32x4_t where (from.len() >= 8) {
            vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from.as_ptr())))
        }
        fn split_f16(words: uint32x4_t) -> [float32x4_t; 2] {
            let (lows, highs) = (vmovn_u32(words), vshrn_n_u32::<16>(words));
            [vcvt_f32_f16(vreinterpret_f16_u16(lows)), vcvt_f32_f16(vreinterpret_f16_u16(highs))]
        }
        fn convert(integers: uint32x4_t) -> float32x4_t { vcvtq_f32_s32(vreinterpretq_s32_u32(integers)) }
        fn round(floats: float32x4_t) -> uint32x4_t { vreinterpretq_u32_s32(vcvtnq_s32_f32(floats)) }
        fn as_floats(words: uint32x4_t) -> float32x4_t { vreinterpretq_f32_u32(words) }
        fn as_words(floats: float32x4_t) -> uint32x4_t { vreinterpretq_u32_f32(floats) }
        fn add_float(a: float32x4_t, b: float32x4_t) -> float32x4_t { vaddq_f32(a, b) }
        fn mul_float(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmulq_f32(a, b) }
        fn div_float(a: float32x4_t, b: float32x4_t) -> float32x4_t { vdivq_f32(a, b) }
        fn max_float(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmaxq_f32(a, b) }
        fn mul_add(a: float32x4_t, b: float32x4_t, addend: float32x4_t) -> float32x4_t { vfmaq_f32(addend, a, b) }
        fn sum_lanes(floats: float32x4_t) -> f32 { vaddv_f32(vadd_f32(vget_low_f32(floats), vget_high_f32(floats))) }
        fn max_lanes(floats: float32x4_t) -> f32 { vmaxvq_f32(floats) }
    }
}
