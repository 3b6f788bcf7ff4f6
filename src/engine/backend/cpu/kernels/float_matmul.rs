//! A strip of F32, F16 or BF16 weights times `f32` activations.

use super::activations::Input;
use super::{PREFETCH_DISTANCE, Sums, for_tiles};
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};

pub type F32 = Float<4, false>;
pub type F16 = Float<2, false>;
#[allow(clippy::upper_case_acronyms)]
pub type BF16 = Float<2, true>;

pub struct Float<const BYTES: usize, const BRAIN: bool>;

pub trait Load {
    const PANEL_BYTES: usize;

    /// # Safety
    /// `panel` must hold eight weights.
    unsafe fn load<S: Simd>(s: S, panel: *const u8) -> S::F;
}

impl<const BYTES: usize, const BRAIN: bool> Load for Float<BYTES, BRAIN> {
    const PANEL_BYTES: usize = BYTES * LANES;

    #[inline(always)]
    unsafe fn load<S: Simd>(s: S, panel: *const u8) -> S::F {
        // SAFETY: the caller vouches for the panel.
        unsafe {
            match (BYTES, BRAIN) {
                (4, _) => s.load(panel.cast()),
                (_, true) => s.load_bf16(panel),
                _ => s.load_f16(panel),
            }
        }
    }
}

/// # Safety
/// `strip` must be a whole strip of `input.cols` columns, and `input` and `out` must have all their rows.
pub unsafe fn multiply<S: Simd, W: Load>(s: S, strip: *const u8, input: &Input, out: &mut [Sums]) {
    // SAFETY: the caller's promise is passed on.
    unsafe { for_tiles!(input.rows, |first, T| vectorised!(s, tile::<S, W, T>(s, strip, input, first, out))) }
}

#[inline(always)]
unsafe fn tile<S: Simd, W: Load, const T: usize>(
    s: S,
    strip: *const u8,
    input: &Input,
    first: usize,
    out: &mut [Sums],
) {
    let mut sums = [[s.splat(0.0); 2]; T];
    // SAFETY: the caller vouches for the strip and for the tile's rows.
    unsafe {
        accumulate::<S, W, T>(s, strip, input.floats[first * input.cols..].as_ptr(), input.cols, input.cols, &mut sums)
    };
    for t in 0..T {
        out[first + t] = Sums::of(s, sums[t]);
    }
}

/// Adds the products of `cols` columns of a strip with `T` rows of `x`, which lie `stride` apart.
///
/// # Safety
/// `strip` and each of the rows must have that many columns.
#[inline(always)]
pub unsafe fn accumulate<S: Simd, W: Load, const T: usize>(
    s: S,
    strip: *const u8,
    x: *const f32,
    stride: usize,
    cols: usize,
    sums: &mut [[S::F; 2]; T],
) {
    for col in 0..cols {
        // SAFETY: `col` is a column of the strip and of the tile's rows.
        unsafe {
            let panel = strip.add(2 * col * W::PANEL_BYTES);
            s.prefetch(panel.wrapping_add(PREFETCH_DISTANCE));
            let (a, b) = (W::load(s, panel), W::load(s, panel.add(W::PANEL_BYTES)));
            for t in 0..T {
                let x = s.splat(*x.add(t * stride + col));
                sums[t] = [s.fma(a, x, sums[t][0]), s.fma(b, x, sums[t][1])];
            }
        }
    }
}
