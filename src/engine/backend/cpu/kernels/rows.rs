//! Operations along one row.

use crate::engine::backend::cpu::simd::{LANES, Simd};
use crate::engine::model::Activation;

/// `$x` is each vector of `$values`, a ragged end among them, and becomes `$body`. `$at` is its first index.
macro_rules! update {
    ($s:ident, $values:expr, |$x:ident, $at:pat_param| $body:expr) => {
        for (index, values) in $values.chunks_mut(LANES).enumerate() {
            let ($x, $at) = (padded($s, values), index * LANES);
            put($s, $body, values);
        }
    };
}

/// The first vector of `values`, or all of them and zeros.
#[inline(always)]
pub fn padded<S: Simd>(s: S, values: &[f32]) -> S::F {
    s.read(&values.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|i| *values.get(i).unwrap_or(&0.0))))
}

/// Writes as much of `x` as `out` has room for.
#[inline(always)]
pub fn put<S: Simd>(s: S, x: S::F, out: &mut [f32]) {
    match out.first_chunk_mut() {
        Some(whole) => *whole = s.lanes(x),
        None => out.copy_from_slice(&s.lanes(x)[..out.len()]),
    }
}

/// One over the root of the mean square.
#[inline(always)]
fn rms_scale<S: Simd>(s: S, x: &[f32], eps: f32) -> f32 {
    let (vectors, rest) = x.as_chunks::<LANES>();
    let mut squares = s.splat(0.0);
    for vector in vectors {
        squares = s.fma(s.read(vector), s.read(vector), squares);
    }
    let mean = (s.sum_lanes(squares) + rest.iter().map(|x| x * x).sum::<f32>()) / x.len() as f32;
    (mean + eps).sqrt().recip()
}

#[inline(always)]
pub fn rms_norm<S: Simd>(s: S, x: &[f32], weight: &[f32], eps: f32, out: &mut [f32]) {
    let scale = rms_scale(s, x, eps);
    for ((out, x), weight) in out.iter_mut().zip(x).zip(weight) {
        *out = x * scale * weight;
    }
}

/// Adds the RMS norm of `x` to `out`.
#[inline(always)]
pub fn add_normed<S: Simd>(s: S, x: &[f32], weight: &[f32], eps: f32, out: &mut [f32]) {
    let scale = rms_scale(s, x, eps);
    for ((out, x), weight) in out.iter_mut().zip(x).zip(weight) {
        *out += x * scale * weight;
    }
}

/// An RMS norm, which need not have weights.
#[inline(always)]
pub fn norm_in_place<S: Simd>(s: S, x: &mut [f32], weight: Option<&[f32]>, eps: f32) {
    let by = rms_scale(s, x, eps);
    scale(x, by);
    x.iter_mut().zip(weight.unwrap_or_default()).for_each(|(x, weight)| *x *= weight);
}

#[inline(always)]
pub fn layer_norm<S: Simd>(s: S, x: &[f32], [weight, bias]: [&[f32]; 2], eps: f32, out: &mut [f32]) {
    let mut sums = s.splat(0.0);
    for vector in x.chunks(LANES) {
        sums = s.add(sums, padded(s, vector));
    }
    let mean = s.sum_lanes(sums) / x.len() as f32;
    out.iter_mut().zip(x).for_each(|(out, x)| *out = x - mean);
    norm_in_place(s, out, Some(weight), eps);
    out.iter_mut().zip(bias).for_each(|(out, bias)| *out += bias);
}

#[inline(always)]
pub fn scale(x: &mut [f32], by: f32) {
    x.iter_mut().for_each(|x| *x *= by);
}

/// Turns dimensions `i` and `i + half` of a head by angle `i`, and scales the whole head. `turns` is `half` cosines,
/// then as many sines.
#[inline(always)]
pub fn rotate(head: &mut [f32], turns: &[f32], by: f32) {
    let (turning, still) = head.split_at_mut(turns.len());
    let ((a, b), (cos, sin)) = (turning.split_at_mut(turns.len() / 2), turns.split_at(turns.len() / 2));
    for ((a, b), (cos, sin)) in a.iter_mut().zip(b).zip(cos.iter().zip(sin)) {
        (*a, *b) = ((*a * cos - *b * sin) * by, (*b * cos + *a * sin) * by);
    }
    scale(still, by);
}

/// `x * sigmoid(of)`
#[inline(always)]
fn with_sigmoid<S: Simd>(s: S, x: S::F, of: S::F) -> S::F {
    s.div(x, s.add(s.splat(1.0), s.exp(s.mul(of, s.splat(-1.0)))))
}

#[inline(always)]
fn activated<S: Simd>(s: S, activation: Activation, x: S::F) -> S::F {
    // (1 + tanh y) / 2 is the sigmoid of 2y.
    const SLOPE: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
    match activation {
        Activation::Silu => with_sigmoid(s, x, x),
        Activation::Gelu => {
            with_sigmoid(s, x, s.mul(x, s.fma(s.mul(x, x), s.splat(SLOPE * 0.044_715), s.splat(SLOPE))))
        }
    }
}

#[inline(always)]
pub fn activate<S: Simd>(s: S, activation: Activation, values: &mut [f32]) {
    update!(s, values, |x, _| activated(s, activation, x));
}

/// `gate` becomes `activation(gate) * up`. Both are whole vectors.
#[inline(always)]
pub fn gate<S: Simd>(s: S, activation: Activation, gate: &mut [f32], up: &[f32]) {
    for (gate, up) in gate.as_chunks_mut::<LANES>().0.iter_mut().zip(up.as_chunks::<LANES>().0) {
        *gate = s.lanes(s.mul(activated(s, activation, s.read(gate)), s.read(up)));
    }
}

#[inline(always)]
pub fn times_sigmoid<S: Simd>(s: S, values: &mut [f32], gates: &[f32]) {
    update!(s, values, |x, at| with_sigmoid(s, x, padded(s, &gates[at..])));
}

/// Each value becomes `cap * tanh(value / cap)`.
#[inline(always)]
pub fn cap<S: Simd>(s: S, values: &mut [f32], cap: f32) {
    update!(s, values, |x, _| s.add(with_sigmoid(s, s.splat(2.0 * cap), s.mul(x, s.splat(2.0 / cap))), s.splat(-cap)));
}

/// The largest value. A NaN may be passed over.
#[inline(always)]
pub fn max<S: Simd>(s: S, x: &[f32]) -> f32 {
    let (vectors, rest) = x.as_chunks::<LANES>();
    let mut top = s.splat(f32::NEG_INFINITY);
    for vector in vectors {
        top = s.max(s.read(vector), top);
    }
    rest.iter().fold(s.max_lane(top), |top, &x| top.max(x))
}

/// `ln(sum(exp(x)))`, which is NaN if any `x` is.
#[inline(always)]
pub fn log_sum_exp<S: Simd>(s: S, x: &[f32]) -> f32 {
    let (top, (vectors, rest)) = (max(s, x), x.as_chunks::<LANES>());
    let mut sum = s.splat(0.0);
    for vector in vectors {
        sum = s.add(sum, s.exp(s.add(s.read(vector), s.splat(-top))));
    }
    top + (s.sum_lanes(sum) + rest.iter().map(|x| (x - top).exp()).sum::<f32>()).ln()
}
