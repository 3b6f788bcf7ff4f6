//! Operations along one row.

use crate::engine::backend::cpu::simd::{LANES, Simd};

#[inline(always)]
pub fn rms_norm<S: Simd>(s: S, x: &[f32], weight: &[f32], eps: f32, out: &mut [f32]) {
    let (vectors, rest) = x.as_chunks::<LANES>();
    let mut squares = s.splat(0.0);
    for vector in vectors {
        squares = s.fma(s.read(vector), s.read(vector), squares);
    }
    let mean = (s.sum_lanes(squares) + rest.iter().map(|x| x * x).sum::<f32>()) / x.len() as f32;
    let scale = (mean + eps).sqrt().recip();
    for ((out, x), weight) in out.iter_mut().zip(x).zip(weight) {
        *out = x * scale * weight;
    }
}

/// Turns dimensions `i` and `i + half` of a head by angle `i`, and scales them. `turns` is cosines, then sines.
#[inline(always)]
pub fn rotate(head: &mut [f32], turns: &[f32], scale: f32) {
    let ((a, b), (cos, sin)) = (head.split_at_mut(turns.len() / 2), turns.split_at(turns.len() / 2));
    for ((a, b), (cos, sin)) in a.iter_mut().zip(b).zip(cos.iter().zip(sin)) {
        (*a, *b) = ((*a * cos - *b * sin) * scale, (*b * cos + *a * sin) * scale);
    }
}

/// `gate` becomes `silu(gate) * up`. Both are whole vectors.
#[inline(always)]
pub fn gate<S: Simd>(s: S, gate: &mut [f32], up: &[f32]) {
    for (gate, up) in gate.as_chunks_mut::<LANES>().0.iter_mut().zip(up.as_chunks::<LANES>().0) {
        let x = s.read(gate);
        let silu = s.div(x, s.add(s.splat(1.0), s.exp(s.mul(x, s.splat(-1.0)))));
        *gate = s.lanes(s.mul(silu, s.read(up)));
    }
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
