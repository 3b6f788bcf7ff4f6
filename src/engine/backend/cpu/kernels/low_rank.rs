//! The two thin products of an adapter's term, with F16 weights and `f32` activations.

use std::ops::Range;

use super::activations::Input;
use super::float_matmul::{F16, Load, accumulate};
use super::{Sums, for_tiles};
use crate::engine::backend::cpu::matrix::STRIP;
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};

const COLUMN_BYTES: usize = 2 * F16::PANEL_BYTES;

/// `Ax` for one term: strips of 16 ranks, each with a [`Sums`] for every row.
#[derive(Clone, Copy)]
pub struct Reduced<'a> {
    pub sums: &'a [Sums],
    /// From one strip to the next.
    pub stride: usize,
}

/// Multiplies `cols` of each row of `input` with the same columns of one strip of A.
pub fn reduce<S: Simd>(s: S, strip: &[u8], input: &Input, cols: Range<usize>, out: &mut [Sums]) {
    let (weights, x) = (&strip[cols.start * COLUMN_BYTES..cols.end * COLUMN_BYTES], input.floats);
    assert!(cols.end <= input.cols && x.len() >= input.rows * input.cols);
    for_tiles!(input.rows, |first, T| vectorised!(s, {
        let (mut sums, x) = ([[s.splat(0.0); 2]; T], x[first * input.cols + cols.start..].as_ptr());
        // SAFETY: the columns are in the strip and in each of the tile's rows, as checked above.
        unsafe { accumulate::<S, F16, T>(s, weights.as_ptr(), x, input.cols, cols.len(), &mut sums) };
        for t in 0..T {
            out[first + t] = Sums::of(s, sums[t]);
        }
    }));
}

/// Adds `scale` times the product of each reduced row with one strip of B to that row of `out`.
pub fn expand<S: Simd>(s: S, strip: &[u8], reduced: Reduced, scale: f32, out: &mut [Sums]) {
    for_tiles!(out.len(), |first, T| vectorised!(s, {
        let mut sums = [[s.splat(0.0); 2]; T];
        for (index, weights) in strip.chunks(STRIP * COLUMN_BYTES).enumerate() {
            let x = reduced.sums[index * reduced.stride + first..][..T].as_ptr().cast();
            // SAFETY: `weights` is at most 16 columns, and `x` is `T` rows of 16.
            unsafe { accumulate::<S, F16, T>(s, weights.as_ptr(), x, STRIP, weights.len() / COLUMN_BYTES, &mut sums) };
        }
        for t in 0..T {
            let [a, b] = bytemuck::cast::<_, [[f32; LANES]; 2]>(out[first + t].0);
            let added = [s.fma(sums[t][0], s.splat(scale), s.read(&a)), s.fma(sums[t][1], s.splat(scale), s.read(&b))];
            out[first + t] = Sums::of(s, added);
        }
    }));
}
