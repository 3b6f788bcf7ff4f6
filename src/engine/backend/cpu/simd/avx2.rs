//! x86-64 with AVX2, FMA and F16C: Haswell, Zen and all that came after. A vector is two registers.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{LANES, Simd, intrinsics};

/// With `VNNI`, it also has AVX-VNNI's product of bytes, as Intel's laptops and desktops have since Alder Lake.
#[derive(Clone, Copy)]
pub struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let found =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        (found && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self(()))
    }
}

type F = [__m256; 2];
type I = [__m256i; 2];

/// Holds a sum in a register at this point of the program. Left to itself, LLVM regroups a tile's adds and
/// hoists its loads until the values no longer fit the registers, which costs a third of the speed.
#[target_feature(enable = "avx2")]
#[inline]
fn pin(mut sums: __m256i) -> __m256i {
    // SAFETY: the template has no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) sums, options(nostack, preserves_flags)) };
    sums
}

/// `$body` for each register `$i`.
macro_rules! both {
    ($i:ident => $body:expr) => {
        [both!(@ $i = 0, $body), both!(@ $i = 1, $body)]
    };
    (@ $i:ident = $value:literal, $body:expr) => {{
        let $i: usize = $value;
        $body
    }};
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    type F = F;
    type I = I;
    const NAME: &'static str = if VNNI { "avx-vnni" } else { "avx2" };
    const NARROW_SUMS: bool = !VNNI;
    const LIFTS_SIGNED: bool = VNNI;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        #[inline(never)]
        fn without<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        #[inline(never)]
        fn with<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: an `Avx2` exists only where its instructions do.
        unsafe { if const { VNNI } { with(kernel) } else { without(kernel) } }
    }

    #[inline(always)]
    fn gather<const N: usize>(self, table: &[u32; N], indices: I) -> I {
        let inside = self.and(indices, self.splat_i(N as i32 - 1));
        // SAFETY: an `Avx2` exists only where its instructions do, and the mask keeps each index below `N`.
        unsafe { both!(i => _mm256_i32gather_epi32::<4>(table.as_ptr().cast(), inside[i])) }
    }

    intrinsics! {
        fn prefetch(at: *const u8) -> () { _mm_prefetch::<_MM_HINT_T0>(at.cast()) }
        fn prefetch_far(at: *const u8) -> () { _mm_prefetch::<_MM_HINT_T1>(at.cast()) }

        fn splat(x: f32) -> F { [_mm256_set1_ps(x); 2] }
        @unsafe fn load(from: *const f32) -> F { both!(i => _mm256_loadu_ps(from.add(8 * i))) }
        @unsafe fn load_f16(from: *const u8) -> F { both!(i => _mm256_cvtph_ps(_mm_loadu_si128(from.add(16 * i).cast()))) }
        @unsafe fn load_bf16(from: *const u8) -> F {
            both!(i => {
                let halves = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.add(16 * i).cast()));
                _mm256_castsi256_ps(_mm256_slli_epi32::<16>(halves))
            })
        }
        @unsafe fn store(to: *mut f32, x: F) -> () { both!(i => _mm256_storeu_ps(to.add(8 * i), x[i])); }
        fn to_f16(x: F) -> [u16; LANES] {
            transmute::<[__m128i; 2], [u16; LANES]>(both!(i => _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x[i])))
        }
        fn add(a: F, b: F) -> F { both!(i => _mm256_add_ps(a[i], b[i])) }
        fn mul(a: F, b: F) -> F { both!(i => _mm256_mul_ps(a[i], b[i])) }
        fn div(a: F, b: F) -> F { both!(i => _mm256_div_ps(a[i], b[i])) }
        fn fma(a: F, b: F, c: F) -> F { both!(i => _mm256_fmadd_ps(a[i], b[i], c[i])) }
        fn fma_pinned(a: F, b: F, sum: F) -> F {
            both!(i => _mm256_castsi256_ps(pin(_mm256_castps_si256(_mm256_fmadd_ps(a[i], b[i], sum[i])))))
        }
        fn max(a: F, b: F) -> F { both!(i => _mm256_max_ps(a[i], b[i])) }
        fn min(a: F, b: F) -> F { both!(i => _mm256_min_ps(a[i], b[i])) }
        fn round(x: F) -> I { both!(i => _mm256_cvtps_epi32(x[i])) }
        fn to_f32(x: I) -> F { both!(i => _mm256_cvtepi32_ps(x[i])) }
        fn cast_f32(bits: I) -> F { both!(i => _mm256_castsi256_ps(bits[i])) }
        fn sum_lanes(x: F) -> f32 { sum_of(_mm256_add_ps(x[0], x[1])) }
        fn max_lane(x: F) -> f32 { max_of(_mm256_max_ps(x[0], x[1])) }

        fn splat_i(x: i32) -> I { [_mm256_set1_epi32(x); 2] }
        @unsafe fn load_i(from: *const u8) -> I { both!(i => _mm256_loadu_si256(from.add(32 * i).cast())) }
        @unsafe fn load_u8(from: *const u8) -> I { both!(i => _mm256_cvtepu8_epi32(_mm_loadl_epi64(from.add(8 * i).cast()))) }
        @unsafe fn load_i8(from: *const u8) -> I { both!(i => _mm256_cvtepi8_epi32(_mm_loadl_epi64(from.add(8 * i).cast()))) }
        fn add_i(a: I, b: I) -> I { both!(i => _mm256_add_epi32(a[i], b[i])) }
        fn and(a: I, b: I) -> I { both!(i => _mm256_and_si256(a[i], b[i])) }
        fn or(a: I, b: I) -> I { both!(i => _mm256_or_si256(a[i], b[i])) }
        fn xor(a: I, b: I) -> I { both!(i => _mm256_xor_si256(a[i], b[i])) }
        fn shl(x: I, bits: usize) -> I { both!(i => _mm256_sllv_epi32(x[i], _mm256_set1_epi32(bits as i32))) }
        fn shr(x: I, bits: usize) -> I { both!(i => _mm256_srlv_epi32(x[i], _mm256_set1_epi32(bits as i32))) }
        fn look_up(table: &[i8; 16], nibbles: I) -> I {
            let table = _mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast()));
            both!(i => _mm256_shuffle_epi8(table, nibbles[i]))
        }
        fn negate_where(bytes: I, signs: I, half: usize) -> I {
            let lowest = _mm256_broadcastsi128_si256(_mm_setr_epi32(0, 0x0404_0404, 0x0808_0808, 0x0c0c_0c0c));
            let bits = _mm256_set1_epi32(0x0804_0201 << (4 * half));
            both!(i => {
                let negative = _mm256_cmpeq_epi8(_mm256_and_si256(_mm256_shuffle_epi8(signs[i], lowest), bits), bits);
                _mm256_sub_epi8(_mm256_xor_si256(bytes[i], negative), negative)
            })
        }
        fn to_bytes(x: [I; 2]) -> [i8; 32] {
            // Packing works within each 128-bit half, which the permutation undoes.
            let [low, high] = both!(i => _mm256_packs_epi32(x[i][0], x[i][1]));
            let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            transmute::<__m256i, [i8; 32]>(_mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), order))
        }

        fn dot(sums: I, w: I, x: I) -> I {
            both!(i => pin(if VNNI {
                _mm256_dpbusd_avx_epi32(sums[i], w[i], x[i])
            } else {
                _mm256_add_epi16(sums[i], _mm256_maddubs_epi16(w[i], x[i]))
            }))
        }
        fn dot_signed(sums: I, w: I, x: I) -> I {
            both!(i => {
                let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w[i]), _mm256_sign_epi8(x[i], w[i]));
                pin(_mm256_add_epi32(sums[i], _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))))
            })
        }
        fn total(sums: I) -> I { if VNNI { sums } else { both!(i => _mm256_madd_epi16(sums[i], _mm256_set1_epi16(1))) } }
        fn pair_sums(x: &[i8; 32]) -> [[i32; 2]; 2] { pair_sums(x) }
    }
}

#[target_feature(enable = "avx2")]
#[inline]
pub fn sum_of(x: __m256) -> f32 {
    let x = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps::<1>(x));
    let x = _mm_add_ps(x, _mm_movehl_ps(x, x));
    _mm_cvtss_f32(_mm_add_ss(x, _mm_movehdup_ps(x)))
}

#[target_feature(enable = "avx2")]
#[inline]
pub fn max_of(x: __m256) -> f32 {
    let x = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps::<1>(x));
    let x = _mm_max_ps(x, _mm_movehl_ps(x, x));
    _mm_cvtss_f32(_mm_max_ss(x, _mm_movehdup_ps(x)))
}

#[target_feature(enable = "avx2")]
#[inline]
pub fn pair_sums(x: &[i8; 32]) -> [[i32; 2]; 2] {
    let pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytemuck::cast(*x));
    let pairs = _mm256_add_epi16(pairs, _mm256_bsrli_epi128::<8>(pairs));
    let sums: [i16; 16] = bytemuck::cast(_mm256_add_epi16(pairs, _mm256_bsrli_epi128::<4>(pairs)));
    [[sums[0].into(), sums[1].into()], [sums[8].into(), sums[9].into()]]
}
