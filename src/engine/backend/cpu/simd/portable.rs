//! Plain arrays, for any processor. The compiler turns most of these into whatever vectors it has.

use std::array::from_fn;

use half::f16;

use super::{LANES, Simd};

#[derive(Clone, Copy)]
pub struct Portable;

type F = [f32; LANES];
type I = [i32; LANES];

/// Methods that give lane `$lane` of their result by an expression.
macro_rules! lanewise {
    ($lane:ident; $(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: $type),*) -> $result {
            from_fn(#[inline(always)] |$lane| $body)
        }
    )*};
}

/// Methods that load a vector of `$stored` and convert each.
macro_rules! loads {
    ($($name:ident($pointer:ty): $stored:ty => $result:ty = $convert:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name(self, from: *const $pointer) -> $result {
            // SAFETY: the caller vouches for a whole vector.
            let stored = unsafe { from.cast::<[$stored; LANES]>().read_unaligned() };
            from_fn(|i| $convert(stored[i]))
        }
    )*};
}

/// Without branches or calls, so that it vectorises: move the bits into place, then correct the exponent.
#[inline(always)]
fn widen_half(bits: u16) -> f32 {
    let magnitude = u32::from(bits & 0x7fff) << 13;
    let finite = (f32::from_bits(magnitude) * f32::from_bits(0x7780_0000)).to_bits();
    let unsigned = if bits & 0x7c00 == 0x7c00 { magnitude | 0x7f80_0000 } else { finite };
    f32::from_bits(unsigned | (u32::from(bits & 0x8000) << 16))
}

impl Simd for Portable {
    type F = F;
    type I = I;
    const NAME: &'static str = "portable";
    const NARROW_SUMS: bool = true;
    const LIFTS_SIGNED: bool = false;

    #[inline(never)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn prefetch(self, _: *const u8) {}

    #[inline(always)]
    fn prefetch_far(self, _: *const u8) {}

    #[inline(always)]
    fn splat(self, x: f32) -> F {
        [x; LANES]
    }

    #[inline(always)]
    fn splat_i(self, x: i32) -> I {
        [x; LANES]
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32, x: F) {
        // SAFETY: the caller vouches for a whole vector.
        unsafe { to.cast::<F>().write_unaligned(x) }
    }

    #[inline(always)]
    fn sum_lanes(self, x: F) -> f32 {
        let x: [f32; 8] = from_fn(|i| x[i] + x[i + 8]);
        ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))
    }

    #[inline(always)]
    fn max_lane(self, x: F) -> f32 {
        x.into_iter().fold(x[0], |a, b| if a > b { a } else { b })
    }

    loads! {
        load(f32): f32 => F = std::convert::identity;
        load_f16(u8): u16 => F = widen_half;
        load_bf16(u8): u16 => F = |bits| f32::from_bits(u32::from(bits) << 16);
        load_i(u8): i32 => I = std::convert::identity;
        load_u8(u8): u8 => I = i32::from;
        load_i8(u8): i8 => I = i32::from;
    }

    lanewise! { i;
        fn to_f16(x: F) -> [u16; LANES] { f16::from_f32(x[i]).to_bits() }
        fn add(a: F, b: F) -> F { a[i] + b[i] }
        fn mul(a: F, b: F) -> F { a[i] * b[i] }
        fn div(a: F, b: F) -> F { a[i] / b[i] }
        fn fma(a: F, b: F, c: F) -> F {
            // Without the instruction, `mul_add` is a slow library call.
            if cfg!(target_arch = "aarch64") { a[i].mul_add(b[i], c[i]) } else { a[i] * b[i] + c[i] }
        }
        fn max(a: F, b: F) -> F { if a[i] > b[i] { a[i] } else { b[i] } }
        fn min(a: F, b: F) -> F { if a[i] < b[i] { a[i] } else { b[i] } }
        fn round(x: F) -> I {
            // Adding 1.5 * 2^23 leaves the rounded value in the low bits.
            (x[i] + 12_582_912.0).to_bits().cast_signed().wrapping_sub(0x4b40_0000)
        }
        fn to_f32(x: I) -> F { x[i] as f32 }
        fn cast_f32(bits: I) -> F { f32::from_bits(bits[i].cast_unsigned()) }
        fn add_i(a: I, b: I) -> I { a[i].wrapping_add(b[i]) }
        fn and(a: I, b: I) -> I { a[i] & b[i] }
        fn or(a: I, b: I) -> I { a[i] | b[i] }
        fn xor(a: I, b: I) -> I { a[i] ^ b[i] }
        fn shl(x: I, bits: usize) -> I { x[i] << bits }
        fn shr(x: I, bits: usize) -> I { (x[i].cast_unsigned() >> bits).cast_signed() }
        fn negate_where(bytes: I, signs: I, half: usize) -> I {
            // The product moves bit `i` to byte `i`. Only a byte of 0 could carry into the next.
            let ones = (((signs[i] >> (4 * half)) & 15) * 0x0020_4081) & 0x0101_0101;
            (bytes[i] ^ ones.wrapping_mul(255)).wrapping_add(ones)
        }
        fn to_bytes(lanes: [I; 2]) -> [i8; 32] { lanes[i / LANES][i % LANES] as i8 }
        fn total(sums: I) -> I { (sums[i] << 16 >> 16) + (sums[i] >> 16) }
    }

    #[inline(always)]
    fn look_up(self, table: &[i8; 16], nibbles: I) -> I {
        let nibbles: [u8; 64] = bytemuck::cast(nibbles);
        bytemuck::cast(from_fn::<i8, 64, _>(|i| table[usize::from(nibbles[i] & 15)]))
    }

    #[inline(always)]
    fn dot_signed(self, sums: I, w: I, x: I) -> I {
        let (w, x): ([i16; 32], [i16; 32]) = (bytemuck::cast(w), bytemuck::cast(x));
        let pairs = from_fn::<i16, 32, _>(|i| (w[i] << 8 >> 8) * (x[i] << 8 >> 8) + (w[i] >> 8) * (x[i] >> 8));
        self.add_i(sums, self.total(bytemuck::cast(pairs)))
    }

    #[inline(always)]
    fn dot(self, sums: I, w: I, x: I) -> I {
        // All in 16 bits, which every vector unit multiplies.
        let (sums, w, x): ([i16; 32], [u16; 32], [i16; 32]) =
            (bytemuck::cast(sums), bytemuck::cast(w), bytemuck::cast(x));
        bytemuck::cast(from_fn::<i16, 32, _>(|i| {
            let low = (w[i] & 255).cast_signed().wrapping_mul(x[i] << 8 >> 8);
            sums[i].wrapping_add(low).wrapping_add((w[i] >> 8).cast_signed().wrapping_mul(x[i] >> 8))
        }))
    }
}
