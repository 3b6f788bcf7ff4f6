//! The steps of a Gated DeltaNet for one head. All sizes are multiples of 8.

use super::rows::{self, padded, put};
use crate::engine::backend::cpu::simd::{LANES, Simd};
use crate::engine::model::{Activation, Recurrence};

/// What one token gives a value head, beside its value.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub query: &'a [f32],
    pub key: &'a [f32],
    pub gains: Gains,
}

#[derive(Clone, Copy, Default)]
pub struct Gains {
    decay: f32,
    strength: f32,
    /// The query times the key.
    overlap: f32,
}

impl Gains {
    /// From the two projections, the first with its bias.
    #[inline(always)]
    pub fn new<S: Simd>(s: S, rate: f32, [a, b]: [f32; 2], query: &[f32], key: &[f32]) -> Self {
        let softplus = a.max(0.0) + (-a.abs()).exp().ln_1p();
        Self { decay: (rate * softplus).exp(), strength: (1.0 + (-b).exp()).recip(), overlap: dot(s, query, key) }
    }
}

#[inline(always)]
fn dot<S: Simd>(s: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sum = s.splat(0.0);
    for (a, b) in a.chunks(LANES).zip(b.chunks(LANES)) {
        sum = s.fma(padded(s, a), padded(s, b), sum);
    }
    s.sum_lanes(sum)
}

/// `x` joins `window` (`[taps - 1, x.len()]`, the oldest first) and becomes the SiLU of its convolution. The weights
/// of each tap lie `stride` after those of the one before.
#[inline(always)]
pub fn convolve<S: Simd>(s: S, weights: &[f32], stride: usize, window: &mut [f32], x: &mut [f32]) {
    let (len, earlier) = (x.len(), window.len() / x.len());
    for (at, x) in (0..).step_by(LANES).zip(x.chunks_mut(LANES)) {
        let mut newer = padded(s, x);
        let mut sum = s.mul(newer, padded(s, &weights[earlier * stride + at..]));
        for tap in (0..earlier).rev() {
            let place = &mut window[tap * len + at..][..x.len()];
            let older = padded(s, place);
            put(s, newer, place);
            (newer, sum) = (older, s.fma(older, padded(s, &weights[tap * stride + at..]), sum));
        }
        put(s, sum, x);
    }
    rows::activate(s, Activation::Silu, x);
}

#[inline(always)]
pub fn set_length<S: Simd>(s: S, x: &mut [f32], length: f32) {
    rows::scale(x, length / (dot(s, x, x) + Recurrence::LENGTH_EPS).sqrt());
}

/// The delta rule for `COLS` of a head's columns, in `V` vectors, which owe nothing to the others. `matrix` is
/// `[key_dim, COLS]`.
#[inline(always)]
pub fn step<S: Simd, const COLS: usize, const V: usize>(
    s: S,
    matrix: &mut [f32],
    token: Token,
    value: &[f32],
    out: &mut [f32],
) {
    let (matrix, Gains { decay, strength, overlap }) = (matrix.as_chunks_mut::<COLS>().0, token.gains);
    let (value, out) = (&value[..COLS], &mut out[..COLS]);
    // Both products are taken of the old matrix, in one sweep, and corrected for what this token does to it.
    let (mut by_key, mut by_query) = ([s.splat(0.0); V], [s.splat(0.0); V]);
    for (row, (&key, &query)) in matrix.iter().zip(token.key.iter().zip(token.query)) {
        for v in 0..V {
            let old = padded(s, &row[v * LANES..]);
            (by_key[v], by_query[v]) = (s.fma(old, s.splat(key), by_key[v]), s.fma(old, s.splat(query), by_query[v]));
        }
    }
    let mut delta = by_key;
    for v in 0..V {
        delta[v] = s.mul(s.fma(by_key[v], s.splat(-decay), padded(s, &value[v * LANES..])), s.splat(strength));
        put(s, s.fma(delta[v], s.splat(overlap), s.mul(by_query[v], s.splat(decay))), &mut out[v * LANES..]);
    }
    for (row, &key) in matrix.iter_mut().zip(token.key) {
        for v in 0..V {
            let decayed = s.mul(padded(s, &row[v * LANES..]), s.splat(decay));
            put(s, s.fma(delta[v], s.splat(key), decayed), &mut row[v * LANES..]);
        }
    }
}
