//! Arm with NEON and its dot product: Apple silicon, Graviton 2, Raspberry Pi 5 and later. A vector is four registers.

use std::arch::aarch64::*;
use std::arch::asm;
use std::mem::transmute;

use super::{LANES, Simd, intrinsics};

#[derive(Clone, Copy)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

type F = [float32x4_t; 4];
type I = [int32x4_t; 4];

/// `$body` for each register `$i`.
macro_rules! all {
    ($i:ident => $body:expr) => {
        [all!(@ $i = 0, $body), all!(@ $i = 1, $body), all!(@ $i = 2, $body), all!(@ $i = 3, $body)]
    };
    (@ $i:ident = $value:literal, $body:expr) => {{
        let $i: usize = $value;
        $body
    }};
}

/// Stable Rust has no intrinsic for it. The instruction is not marked pure, so that a tile's sums stay in their order.
#[target_feature(enable = "dotprod")]
#[inline]
fn sdot(mut sums: int32x4_t, w: int32x4_t, x: int32x4_t) -> int32x4_t {
    // SAFETY: it touches only these registers.
    unsafe {
        asm!("sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) w, in(vreg) x,
            options(nomem, nostack, preserves_flags));
    }
    sums
}

/// # Safety
/// `from` must be valid for 16 bytes.
#[inline(always)]
unsafe fn widened<const SIGNED: bool>(from: *const u8) -> I {
    // SAFETY: the caller's promise.
    unsafe {
        let bytes = vld1q_u8(from);
        let words = if SIGNED {
            [vmovl_s8(vget_low_s8(vreinterpretq_s8_u8(bytes))), vmovl_high_s8(vreinterpretq_s8_u8(bytes))]
        } else {
            [vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(bytes))), vreinterpretq_s16_u16(vmovl_high_u8(bytes))]
        };
        all!(i => if i.is_multiple_of(2) { vmovl_s16(vget_low_s16(words[i / 2])) } else { vmovl_high_s16(words[i / 2]) })
    }
}

impl Simd for Neon {
    type F = F;
    type I = I;
    const NAME: &'static str = "neon";
    const NARROW_SUMS: bool = false;
    const LIFTS_SIGNED: bool = false;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn with_features<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: a `Neon` exists only where its instructions do.
        unsafe { with_features(kernel) }
    }

    intrinsics! {
        fn prefetch(at: *const u8) -> () {
            asm!("prfm pldl1keep, [{0}]", in(reg) at, options(readonly, nostack, preserves_flags))
        }
        fn prefetch_far(at: *const u8) -> () {
            asm!("prfm pldl2keep, [{0}]", in(reg) at, options(readonly, nostack, preserves_flags))
        }

        fn splat(x: f32) -> F { [vdupq_n_f32(x); 4] }
        @unsafe fn load(from: *const f32) -> F { from.cast::<F>().read_unaligned() }
        @unsafe fn load_f16(from: *const u8) -> F {
            all!(i => vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from.add(8 * i)))))
        }
        @unsafe fn load_bf16(from: *const u8) -> F {
            all!(i => vreinterpretq_f32_u32(vshll_n_u16::<16>(vreinterpret_u16_u8(vld1_u8(from.add(8 * i))))))
        }
        @unsafe fn store(to: *mut f32, x: F) -> () { to.cast::<F>().write_unaligned(x) }
        fn to_f16(x: F) -> [u16; LANES] { transmute::<[float16x4_t; 4], [u16; LANES]>(all!(i => vcvt_f16_f32(x[i]))) }
        fn add(a: F, b: F) -> F { all!(i => vaddq_f32(a[i], b[i])) }
        fn mul(a: F, b: F) -> F { all!(i => vmulq_f32(a[i], b[i])) }
        fn div(a: F, b: F) -> F { all!(i => vdivq_f32(a[i], b[i])) }
        fn fma(a: F, b: F, c: F) -> F { all!(i => vfmaq_f32(c[i], a[i], b[i])) }
        fn max(a: F, b: F) -> F { all!(i => vbslq_f32(vcgtq_f32(a[i], b[i]), a[i], b[i])) }
        fn min(a: F, b: F) -> F { all!(i => vbslq_f32(vcltq_f32(a[i], b[i]), a[i], b[i])) }
        fn round(x: F) -> I { all!(i => vcvtnq_s32_f32(x[i])) }
        fn to_f32(x: I) -> F { all!(i => vcvtq_f32_s32(x[i])) }
        fn cast_f32(bits: I) -> F { all!(i => vreinterpretq_f32_s32(bits[i])) }
        fn sum_lanes(x: F) -> f32 {
            let x = vaddq_f32(vaddq_f32(x[0], x[2]), vaddq_f32(x[1], x[3]));
            vaddv_f32(vadd_f32(vget_low_f32(x), vget_high_f32(x)))
        }
        fn max_lane(x: F) -> f32 { vmaxvq_f32(vmaxq_f32(vmaxq_f32(x[0], x[2]), vmaxq_f32(x[1], x[3]))) }

        fn splat_i(x: i32) -> I { [vdupq_n_s32(x); 4] }
        @unsafe fn load_i(from: *const u8) -> I { from.cast::<I>().read_unaligned() }
        @unsafe fn load_u8(from: *const u8) -> I { widened::<false>(from) }
        @unsafe fn load_i8(from: *const u8) -> I { widened::<true>(from) }
        fn add_i(a: I, b: I) -> I { all!(i => vaddq_s32(a[i], b[i])) }
        fn and(a: I, b: I) -> I { all!(i => vandq_s32(a[i], b[i])) }
        fn or(a: I, b: I) -> I { all!(i => vorrq_s32(a[i], b[i])) }
        fn xor(a: I, b: I) -> I { all!(i => veorq_s32(a[i], b[i])) }
        fn shl(x: I, bits: usize) -> I { all!(i => vshlq_s32(x[i], vdupq_n_s32(bits as i32))) }
        fn shr(x: I, bits: usize) -> I {
            all!(i => vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(x[i]), vdupq_n_s32(-(bits as i32)))))
        }
        fn look_up(table: &[i8; 16], nibbles: I) -> I {
            all!(i => vreinterpretq_s32_s8(vqtbl1q_s8(vld1q_s8(table.as_ptr()), vreinterpretq_u8_s32(nibbles[i]))))
        }
        fn negate_where(bytes: I, signs: I, half: usize) -> I {
            let lowest = vld1q_u8([0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12].as_ptr());
            let bits = vreinterpretq_u8_u32(vdupq_n_u32(0x0804_0201 << (4 * half)));
            all!(i => {
                let (negative, x) = (vtstq_u8(vqtbl1q_u8(vreinterpretq_u8_s32(signs[i]), lowest), bits), vreinterpretq_s8_s32(bytes[i]));
                vreinterpretq_s32_s8(vbslq_s8(negative, vnegq_s8(x), x))
            })
        }
        fn to_bytes(x: [I; 2]) -> [i8; 32] {
            let words = all!(i => vmovn_high_s32(vmovn_s32(x[i / 2][i % 2 * 2]), x[i / 2][i % 2 * 2 + 1]));
            transmute::<[int8x8_t; 4], [i8; 32]>(all!(i => vmovn_s16(words[i])))
        }

        // Unsigned weights are below 128, so they are the same numbers when they are taken as signed.
        fn dot(sums: I, w: I, x: I) -> I { all!(i => sdot(sums[i], w[i], x[i])) }
    }
}
