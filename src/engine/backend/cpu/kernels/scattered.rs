//! Attention of a few queries over tokens from anywhere in a sequence, whose keys lie in rows.

use super::attention::{PARTIAL_HEADER, SEGMENT, partial_len};
use super::float_tile::{F16, I8, Load, MOST_ROWS, for_tiles};
use super::keys::{AHEAD, Keys};
use super::rows::{self, put};
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};

#[derive(Clone)]
#[repr(align(64))]
pub struct Scratch {
    scores: [[f32; SEGMENT]; MOST_ROWS],
    /// At most a segment of them.
    pub positions: Vec<u32>,
    /// Each is padded with zeros to whole vectors.
    pub queries: Vec<f32>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { scores: [[0.0; SEGMENT]; MOST_ROWS], positions: Vec::new(), queries: Vec::new() }
    }
}

/// Fills `out` with a [partial](super::attention) for each of the queries, over the positions.
pub fn partials<S: Simd>(s: S, keys: &Keys, score_cap: Option<f32>, scratch: &mut Scratch, out: &mut [f32]) {
    let len = partial_len(keys.places.dims);
    assert!(scratch.positions.len() <= SEGMENT);
    for_tiles!(S, out.len() / len, |first, Q| {
        let out = &mut out[first * len..][..Q * len];
        match keys.places.scales {
            None => vectorised!(s, scratch.attend::<S, F16, Q>(s, (keys, score_cap), first, out)),
            Some(_) => vectorised!(s, scratch.attend::<S, I8, Q>(s, (keys, score_cap), first, out)),
        }
    });
}

impl Scratch {
    #[inline(always)]
    fn attend<S: Simd, L: Load, const Q: usize>(
        &mut self,
        s: S,
        (keys, score_cap): (&Keys, Option<f32>),
        first: usize,
        out: &mut [f32],
    ) {
        let Self { scores, positions, queries } = self;
        let (dims, len, count) = (keys.places.dims.next_multiple_of(LANES), out.len() / Q, positions.len());
        let (queries, mut rows) = (queries[first * dims..][..Q * dims].as_ptr(), [std::ptr::null(); SEGMENT]);
        for &position in positions.iter().take(AHEAD) {
            keys.prefetch_token(s, position as usize);
        }
        for (at, &position) in positions.iter().enumerate() {
            if let Some(&later) = positions.get(at + AHEAD) {
                keys.prefetch_token(s, later as usize);
            }
            let (row, mut sums) = (keys.row(position as usize).as_ptr(), [s.splat(0.0); Q]);
            for dim in (0..dims).step_by(LANES) {
                // SAFETY: its value follows the key, and each query has `dims`.
                unsafe {
                    let key = L::load(s, row.add(dim * L::BYTES));
                    for q in 0..Q {
                        sums[q] = s.fma(s.load(queries.add(q * dims + dim)), key, sums[q]);
                    }
                }
            }
            let scale = if L::BYTES == 1 { keys.scale(position as usize, 0) } else { 1.0 };
            for q in 0..Q {
                scores[q][at] = s.sum_lanes(sums[q]) * scale;
            }
            rows[at] = row.wrapping_add(keys.row_bytes());
        }

        for q in 0..Q {
            let scores = &mut scores[q][..count.next_multiple_of(LANES)];
            if let Some(cap) = score_cap {
                rows::cap(s, scores, cap);
            }
            scores[count..].fill(f32::NEG_INFINITY);
            let (mut highest, mut sum) = (s.splat(f32::MIN), s.splat(0.0));
            for vector in scores.as_chunks::<LANES>().0 {
                highest = s.max(s.read(vector), highest);
            }
            let top = s.max_lane(highest);
            for vector in scores.as_chunks_mut::<LANES>().0 {
                let weights = s.exp_below_one(s.add(s.read(vector), s.splat(-top)));
                (*vector, sum) = (s.lanes(weights), s.add(sum, weights));
            }
            (out[q * len], out[q * len + 1]) = (top, s.sum_lanes(sum));
            if L::BYTES == 1 {
                for (weight, &position) in scores.iter_mut().zip(&*positions) {
                    *weight *= keys.scale(position as usize, 1);
                }
            }
        }

        for dim in (0..keys.places.dims).step_by(2 * LANES) {
            let mut sums = [[s.splat(0.0); 2]; Q];
            for at in 0..count.min(SEGMENT) {
                s.prefetch(rows[(at + AHEAD / 2).min(count - 1)].wrapping_add(dim * L::BYTES));
                for v in 0..2 {
                    // SAFETY: a page may be read `OVERREACH` bytes past its last value.
                    let value = unsafe { L::load(s, rows[at].add((dim + v * LANES) * L::BYTES)) };
                    for q in 0..Q {
                        sums[q][v] = s.fma_pinned(s.splat(scores[q][at]), value, sums[q][v]);
                    }
                }
            }
            for q in 0..Q {
                for v in 0..2 {
                    put(s, sums[q][v], &mut out[q * len + PARTIAL_HEADER + dim + v * LANES..]);
                }
            }
        }
    }
}
