//! The thin products of an adapter's term, with F16 weights and `f32` activations.

use super::float_matmul::{F16, accumulate};
use super::for_tiles;
use crate::engine::backend::cpu::matrix::{Matrix, STRIP};
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};
use crate::engine::format::DType;

/// Multiplies each row of `x` with the whole of `factor`. Rows of `x` are `stride` apart, and those of `out` are
/// [`Matrix::padded_rows`] wide.
pub fn multiply<S: Simd>(s: S, factor: &Matrix, x: &[f32], stride: usize, out: &mut [f32]) {
    let (width, rows) = (factor.padded_rows(), out.len() / factor.padded_rows());
    assert!(factor.dtype == DType::F16 && factor.cols <= stride && rows * stride <= x.len());
    for_tiles!(rows, |first, T| vectorised!(s, {
        for strip in 0..factor.strips() {
            let (mut sums, weights) = ([[s.splat(0.0); 2]; T], factor.strip(strip).as_ptr());
            // SAFETY: the strip has `cols` columns of F16, and so has each of the tile's rows, as checked above.
            unsafe {
                accumulate::<S, F16, T>(s, weights, x[first * stride..].as_ptr(), stride, factor.cols, &mut sums)
            };
            for t in 0..T {
                let out = out[(first + t) * width + strip * STRIP..][..STRIP].as_chunks_mut::<LANES>().0;
                (out[0], out[1]) = (s.lanes(sums[t][0]), s.lanes(sums[t][1]));
            }
        }
    }));
}
