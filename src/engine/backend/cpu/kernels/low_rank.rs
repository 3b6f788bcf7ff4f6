//! The thin products of an adapter's term, with F16 weights and `f32` activations.

use super::PREFETCH_DISTANCE;
use super::float_tile::{F16, Load, for_tiles, rows_of, tile};
use super::rows::put;
use crate::engine::backend::cpu::matrix::{Matrix, STRIP};
use crate::engine::backend::cpu::simd::{Simd, vectorised};
use crate::engine::format::DType;

/// Multiplies each row of `x` with the whole of `factor`. Rows of `x` are `stride` apart, and those of `out` are
/// [`Matrix::padded_rows`] wide.
pub fn multiply<S: Simd>(s: S, factor: &Matrix, x: &[f32], stride: usize, out: &mut [f32]) {
    let (width, rows) = (factor.padded_rows(), out.len() / factor.padded_rows());
    assert!(factor.dtype == DType::F16 && factor.cols <= stride && rows * stride <= x.len());
    for_tiles!(S, rows, |first, T| vectorised!(s, {
        for strip in 0..factor.strips() {
            let (mut sums, weights) = ([[s.splat(0.0)]; T], factor.strip(strip).as_ptr());
            // SAFETY: the strip has `cols` columns of F16, and so has each of the tile's rows, as checked above.
            unsafe {
                tile::<S, F16, T, 1>(
                    s,
                    &mut sums,
                    rows_of(&x[first * stride..], stride),
                    ([weights], F16::VECTOR_BYTES),
                    factor.cols,
                    #[inline(always)]
                    |col| s.prefetch(weights.wrapping_add(col * F16::VECTOR_BYTES + PREFETCH_DISTANCE)),
                );
            }
            for t in 0..T {
                put(s, sums[t][0], &mut out[(first + t) * width + strip * STRIP..][..STRIP]);
            }
        }
    }));
}
