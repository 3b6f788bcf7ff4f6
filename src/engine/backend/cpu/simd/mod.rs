//! The few vector operations that every kernel is written in. A new instruction set implements only these.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

#[cfg(target_arch = "aarch64")]
pub use neon::Neon;
pub use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub use {avx2::Avx2, avx512::Avx512};

/// Lanes in a vector, however many registers that takes.
pub const LANES: usize = 16;

#[derive(Clone, Copy)]
pub enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512Bw(Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    Portable(Portable),
}

/// Runs `$body` with `$simd` bound to the [`Simd`] of `$set`.
macro_rules! with_set {
    ($set:expr, $simd:ident => $body:expr) => {{
        use $crate::engine::backend::cpu::simd::InstructionSet;
        match $set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512Bw($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            InstructionSet::AvxVnni($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            InstructionSet::Neon($simd) => $body,
            InstructionSet::Portable($simd) => $body,
        }
    }};
}
pub(crate) use with_set;

/// Runs `$body` with `$simd` bound to the instruction set that has been chosen for this process.
macro_rules! with_best {
    ($simd:ident => $body:expr) => {
        $crate::engine::backend::cpu::simd::with_set!($crate::engine::backend::cpu::chosen().set, $simd => $body)
    };
}
pub(crate) use with_best;

impl InstructionSet {
    /// Those that this processor has, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Self::Avx512Bw),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Self::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Self::Neon),
            Some(Self::Portable(Portable)),
        ]
        .into_iter()
        .flatten()
    }

    pub fn name(self) -> &'static str {
        with_set!(self, s => s.name())
    }
}

/// Methods of [`Simd`] that are made of intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($($(@$unsafe:tt)? fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        $($unsafe)? fn $name(self, $($arg: $type),*) -> $result {
            // SAFETY: `self` exists only where its instructions do. Pointers are the caller's to vouch for.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;

/// Compiles `$body` for `$simd`'s instructions. What it calls must be `#[inline(always)]` to get them too.
macro_rules! vectorised {
    ($simd:expr, $body:expr) => {
        $simd.enter(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorised;

/// A value of an implementing type is proof that the processor has its instructions.
///
/// The loads and stores need no alignment. Their pointer must be valid for the lanes that they move.
pub trait Simd: Copy + Send + Sync + 'static {
    /// Sixteen `f32`.
    type F: Copy;
    /// Sixteen 32-bit lanes, or 64 bytes.
    type I: Copy;
    const NAME: &'static str;
    /// The registers hold 32 vectors. Otherwise kernels count on 8.
    const ROOMY: bool = false;
    /// [`Simd::dot`] keeps a lane's first two products and its last two as separate, wrapping 16-bit sums.
    const NARROW_SUMS: bool;
    /// Signed weights go to [`Simd::dot`], 128 too high, and not to [`Simd::dot_signed`].
    const LIFTS_SIGNED: bool;

    fn name(self) -> &'static str {
        Self::NAME
    }

    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;
    /// A hint only: `at` may point anywhere.
    fn prefetch(self, at: *const u8);
    /// The same, for what is needed too late to take room in the L1 cache.
    fn prefetch_far(self, at: *const u8);
    /// The same, for a line that is about to be written, and that another core may have read.
    #[inline(always)]
    fn prefetch_to_write(self, at: *const u8) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it cannot fault, and x86-64 processors that lack it take it for no operation.
        unsafe {
            std::arch::asm!("prefetchw [{0}]", in(reg) at, options(readonly, nostack, preserves_flags))
        };
        #[cfg(not(target_arch = "x86_64"))]
        self.prefetch(at);
    }

    fn splat(self, x: f32) -> Self::F;
    unsafe fn load(self, from: *const f32) -> Self::F;
    unsafe fn load_f16(self, from: *const u8) -> Self::F;
    unsafe fn load_bf16(self, from: *const u8) -> Self::F;
    unsafe fn store(self, to: *mut f32, x: Self::F);
    fn to_f16(self, x: Self::F) -> [u16; LANES];
    fn add(self, a: Self::F, b: Self::F) -> Self::F;
    fn mul(self, a: Self::F, b: Self::F) -> Self::F;
    fn div(self, a: Self::F, b: Self::F) -> Self::F;
    /// `a * b + c`
    fn fma(self, a: Self::F, b: Self::F, c: Self::F) -> Self::F;
    /// The same, as a step of a sum that must stay in its register.
    #[inline(always)]
    fn fma_pinned(self, a: Self::F, b: Self::F, sum: Self::F) -> Self::F {
        self.fma(a, b, sum)
    }
    /// `b` if either is NaN.
    fn max(self, a: Self::F, b: Self::F) -> Self::F;
    /// `b` if either is NaN.
    fn min(self, a: Self::F, b: Self::F) -> Self::F;
    /// To the nearest integer, ties to even.
    fn round(self, x: Self::F) -> Self::I;
    fn to_f32(self, x: Self::I) -> Self::F;
    fn cast_f32(self, bits: Self::I) -> Self::F;
    /// Adds the upper half to the lower, until one lane is left.
    fn sum_lanes(self, x: Self::F) -> f32;
    fn max_lane(self, x: Self::F) -> f32;

    fn splat_i(self, x: i32) -> Self::I;
    unsafe fn load_i(self, from: *const u8) -> Self::I;
    unsafe fn load_u8(self, from: *const u8) -> Self::I;
    unsafe fn load_i8(self, from: *const u8) -> Self::I;
    fn add_i(self, a: Self::I, b: Self::I) -> Self::I;
    fn and(self, a: Self::I, b: Self::I) -> Self::I;
    fn or(self, a: Self::I, b: Self::I) -> Self::I;
    fn xor(self, a: Self::I, b: Self::I) -> Self::I;
    fn shl(self, x: Self::I, bits: usize) -> Self::I;
    fn shr(self, x: Self::I, bits: usize) -> Self::I;
    /// The entry of `table` for each byte of `nibbles`, which must be below 16.
    fn look_up(self, table: &[i8; 16], nibbles: Self::I) -> Self::I;
    /// The entry of `table` for the low bits of each lane. `N` is a power of two.
    #[inline(always)]
    fn gather<const N: usize>(self, table: &[u32; N], indices: Self::I) -> Self::I {
        let mut lanes: [u32; LANES] = bytemuck::cast(self.lanes(self.cast_f32(indices)));
        for lane in &mut lanes {
            *lane = table[*lane as usize & (N - 1)];
        }
        // SAFETY: the array is a whole vector.
        unsafe { self.load_i(lanes.as_ptr().cast()) }
    }
    /// Negates byte `i` of a lane if bit `4 * half + i` of its `signs` is set. `half` is 0 or 1, and no byte is 0.
    fn negate_where(self, bytes: Self::I, signs: Self::I, half: usize) -> Self::I;
    /// 32 lanes that each fit a byte, in order.
    fn to_bytes(self, lanes: [Self::I; 2]) -> [i8; 32];

    /// Adds to each lane of `sums` the products of its four unsigned bytes of `w` and signed bytes of `x`.
    fn dot(self, sums: Self::I, w: Self::I, x: Self::I) -> Self::I;
    /// The same with signed bytes of `w`, and always in 32 bits. No byte of `x` is -128.
    #[inline(always)]
    fn dot_signed(self, sums: Self::I, w: Self::I, x: Self::I) -> Self::I {
        self.dot(sums, w, x)
    }
    /// The sums of [`Simd::dot`] as one number in each lane.
    #[inline(always)]
    fn total(self, sums: Self::I) -> Self::I {
        sums
    }
    /// A lane for [`Simd::dot`] to start from, given the start for its first two products and its last two.
    #[inline(always)]
    fn start(self, first: i32, last: i32) -> i32 {
        if Self::NARROW_SUMS { (first & 0xffff) | (last << 16) } else { first + last }
    }
    /// For each half of `x`: the sum of the first two bytes of every four, and of the last two.
    #[inline(always)]
    fn pair_sums(self, x: &[i8; 32]) -> [[i32; 2]; 2] {
        let sum = |from: usize| (0..4).map(|i| i32::from(x[from + 4 * i]) + i32::from(x[from + 4 * i + 1])).sum();
        [[sum(0), sum(2)], [sum(16), sum(18)]]
    }

    #[inline(always)]
    fn read(self, from: &[f32; LANES]) -> Self::F {
        // SAFETY: the array is a whole vector.
        unsafe { self.load(from.as_ptr()) }
    }

    #[inline(always)]
    fn lanes(self, x: Self::F) -> [f32; LANES] {
        let mut lanes = [0.0; LANES];
        // SAFETY: the array is a whole vector.
        unsafe { self.store(lanes.as_mut_ptr(), x) };
        lanes
    }

    /// `2^x` for `x` up to 0, and exactly 0 from -127 down. `series` gives it from -1/2 to 1/2, the highest power first.
    #[inline(always)]
    fn power_of_two<const N: usize>(self, x: Self::F, series: [f32; N]) -> Self::F {
        let x = self.max(self.splat(-127.0), x);
        let whole = self.round(x);
        let (rest, mut sum) = (self.fma(self.to_f32(whole), self.splat(-1.0), x), self.splat(series[0]));
        for coefficient in &series[1..] {
            sum = self.fma(sum, rest, self.splat(*coefficient));
        }
        self.mul(sum, self.cast_f32(self.shl(self.add_i(whole, self.splat_i(127)), 23)))
    }

    /// A quicker [`Simd::exp`] for `x` up to 0, whose results lose a few of their bits as they approach 0.
    #[inline(always)]
    fn exp_below_one(self, x: Self::F) -> Self::F {
        #[allow(clippy::approx_constant, reason = "the fit with the least worst error moves it off ln 2")]
        const SERIES: [f32; 6] = [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, 0.693_147, 1.0];
        self.power_of_two(self.mul(x, self.splat(std::f32::consts::LOG2_E)), SERIES)
    }

    /// Exactly 0 from -88 down, which masking relies on.
    #[inline(always)]
    fn exp(self, x: Self::F) -> Self::F {
        let x = self.min(self.splat(88.0), self.max(self.splat(-88.0), x));
        // x = n ln 2 + r, with ln 2 in two parts so that r keeps its low bits. Then exp r by its series.
        let n = self.round(self.mul(x, self.splat(std::f32::consts::LOG2_E)));
        let r = self.fma(self.to_f32(n), self.splat(-355.0 / 512.0), x);
        let r = self.fma(self.to_f32(n), self.splat(2.121_944_4e-4), r);
        let mut series = self.splat(1.0 / 720.0);
        for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
            series = self.fma(series, r, self.splat(coefficient));
        }
        self.mul(series, self.cast_f32(self.shl(self.add_i(n, self.splat_i(127)), 23)))
    }
}
