//! x86-64 with AVX-512: Zen 4, and Intel's servers and workstations since Skylake. A vector is one register.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{LANES, Simd, avx2, intrinsics};

/// All but Skylake have `VNNI`'s product of bytes.
#[derive(Clone, Copy)]
pub struct Avx512<const VNNI: bool>(());

impl<const VNNI: bool> Avx512<VNNI> {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && (!VNNI || is_x86_feature_detected!("avx512vnni"));
        found.then_some(Self(()))
    }
}

type F = __m512;
type I = __m512i;

/// Keeps a tile's sums in the order in which they are written. Otherwise LLVM finishes one before it starts the next.
#[target_feature(enable = "avx512f")]
#[inline]
fn pin(mut sums: I) -> I {
    // SAFETY: the template has no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(zmm_reg) sums, options(nomem, nostack, preserves_flags)) };
    sums
}

impl<const VNNI: bool> Simd for Avx512<VNNI> {
    type F = F;
    type I = I;
    const NAME: &'static str = if VNNI { "avx512" } else { "avx512bw" };
    const ROOMY: bool = true;
    const NARROW_SUMS: bool = !VNNI;
    const LIFTS_SIGNED: bool = VNNI;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        #[inline(never)]
        fn with<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        #[inline(never)]
        fn without<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: an `Avx512` exists only where its instructions do.
        unsafe { if const { VNNI } { with(kernel) } else { without(kernel) } }
    }

    #[inline(always)]
    fn gather<const N: usize>(self, table: &[u32; N], indices: I) -> I {
        let inside = self.and(indices, self.splat_i(N as i32 - 1));
        // SAFETY: an `Avx512` exists only where its instructions do, and the mask keeps each index below `N`.
        unsafe { _mm512_i32gather_epi32::<4>(inside, table.as_ptr().cast()) }
    }

    intrinsics! {
        fn prefetch(at: *const u8) -> () { _mm_prefetch::<_MM_HINT_T0>(at.cast()) }
        fn prefetch_far(at: *const u8) -> () { _mm_prefetch::<_MM_HINT_T1>(at.cast()) }

        fn splat(x: f32) -> F { _mm512_set1_ps(x) }
        @unsafe fn load(from: *const f32) -> F { _mm512_loadu_ps(from) }
        @unsafe fn load_f16(from: *const u8) -> F { _mm512_cvtph_ps(_mm256_loadu_si256(from.cast())) }
        @unsafe fn load_bf16(from: *const u8) -> F {
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))))
        }
        @unsafe fn store(to: *mut f32, x: F) -> () { _mm512_storeu_ps(to, x) }
        fn to_f16(x: F) -> [u16; LANES] {
            transmute::<__m256i, [u16; LANES]>(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x))
        }
        fn add(a: F, b: F) -> F { _mm512_add_ps(a, b) }
        fn mul(a: F, b: F) -> F { _mm512_mul_ps(a, b) }
        fn div(a: F, b: F) -> F { _mm512_div_ps(a, b) }
        fn fma(a: F, b: F, c: F) -> F { _mm512_fmadd_ps(a, b, c) }
        fn max(a: F, b: F) -> F { _mm512_max_ps(a, b) }
        fn min(a: F, b: F) -> F { _mm512_min_ps(a, b) }
        fn round(x: F) -> I { _mm512_cvtps_epi32(x) }
        fn to_f32(x: I) -> F { _mm512_cvtepi32_ps(x) }
        fn cast_f32(bits: I) -> F { _mm512_castsi512_ps(bits) }
        fn sum_lanes(x: F) -> f32 { avx2::sum_of(_mm256_add_ps(_mm512_castps512_ps256(x), _mm512_extractf32x8_ps::<1>(x))) }
        fn max_lane(x: F) -> f32 { avx2::max_of(_mm256_max_ps(_mm512_castps512_ps256(x), _mm512_extractf32x8_ps::<1>(x))) }

        fn splat_i(x: i32) -> I { _mm512_set1_epi32(x) }
        @unsafe fn load_i(from: *const u8) -> I { _mm512_loadu_si512(from.cast()) }
        @unsafe fn load_u8(from: *const u8) -> I { _mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())) }
        @unsafe fn load_i8(from: *const u8) -> I { _mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())) }
        fn add_i(a: I, b: I) -> I { _mm512_add_epi32(a, b) }
        fn and(a: I, b: I) -> I { _mm512_and_si512(a, b) }
        fn or(a: I, b: I) -> I { _mm512_or_si512(a, b) }
        fn xor(a: I, b: I) -> I { _mm512_xor_si512(a, b) }
        fn shl(x: I, bits: usize) -> I { _mm512_sllv_epi32(x, _mm512_set1_epi32(bits as i32)) }
        fn shr(x: I, bits: usize) -> I { _mm512_srlv_epi32(x, _mm512_set1_epi32(bits as i32)) }
        fn look_up(table: &[i8; 16], nibbles: I) -> I {
            _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table.as_ptr().cast())), nibbles)
        }
        fn negate_where(bytes: I, signs: I, half: usize) -> I {
            let lowest = _mm512_broadcast_i32x4(_mm_setr_epi32(0, 0x0404_0404, 0x0808_0808, 0x0c0c_0c0c));
            let bits = _mm512_set1_epi32(0x0804_0201 << (4 * half));
            let negative = _mm512_test_epi8_mask(_mm512_shuffle_epi8(signs, lowest), bits);
            _mm512_mask_sub_epi8(bytes, negative, _mm512_setzero_si512(), bytes)
        }
        fn to_bytes(x: [I; 2]) -> [i8; 32] {
            transmute::<[__m128i; 2], [i8; 32]>([_mm512_cvtsepi32_epi8(x[0]), _mm512_cvtsepi32_epi8(x[1])])
        }

        fn dot(sums: I, w: I, x: I) -> I {
            pin(if VNNI { _mm512_dpbusd_epi32(sums, w, x) } else { _mm512_add_epi16(sums, _mm512_maddubs_epi16(w, x)) })
        }
        fn dot_signed(sums: I, w: I, x: I) -> I {
            let x = _mm512_mask_sub_epi8(x, _mm512_movepi8_mask(w), _mm512_setzero_si512(), x);
            let pairs = _mm512_maddubs_epi16(_mm512_abs_epi8(w), x);
            pin(_mm512_add_epi32(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1))))
        }
        fn total(sums: I) -> I { if VNNI { sums } else { _mm512_madd_epi16(sums, _mm512_set1_epi16(1)) } }
        fn pair_sums(x: &[i8; 32]) -> [[i32; 2]; 2] { avx2::pair_sums(x) }
    }
}
