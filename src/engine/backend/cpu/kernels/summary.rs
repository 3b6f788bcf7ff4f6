//! A page's keys in 4 bits, and the scores that those give.
//!
//! Keys in a page have much in common, so the summary holds their mean, and only what is left of each is rounded. They
//! are [spread](super::cache::spread) first. For each 16 keys and 8 dimensions there is a vector with a lane for each
//! key: four dimensions in the low nibbles, and four in the high ones. Then come a scale for each key, and the mean.

use half::f16;

use super::cache::{spread, spread_len};
use super::float_tile::{F16, Load, for_tiles};
use super::keys::Keys;
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};
use crate::engine::kv::PAGE_TOKENS;

/// Levels run from 0 to 15.
const MIDDLE: f32 = 7.5;
/// A query's largest level. With it, the products of this many dimensions fit the 16 bits of a narrow sum.
const QUERY_LEVELS: f32 = 63.0;
const RUN_DIMS: usize = 64;
/// A rank is a score in these parts of 1.
const RANK_UNITS: f32 = 512.0;
const AHEAD_PAGES: usize = 2;

/// Where the scales and the mean start in a summary.
fn starts(dims: usize) -> [usize; 2] {
    [PAGE_TOKENS * dims / 2, PAGE_TOKENS * (dims / 2 + size_of::<f16>())]
}

pub fn bytes(dims: usize) -> usize {
    starts(dims)[1] + (dims * size_of::<f16>()).next_multiple_of(64)
}

#[inline(always)]
fn largest(values: &[f32]) -> f32 {
    let mut bits = 0;
    for value in values {
        bits = value.abs().to_bits().max(bits);
    }
    f32::from_bits(bits)
}

#[inline(always)]
fn integers<S: Simd>(s: S, x: S::F) -> [i32; LANES] {
    bytemuck::cast(s.lanes(s.cast_f32(s.round(x))))
}

/// Keys in 8 bits are stored spread, and their queries come so.
fn is_spread(keys: &Keys) -> bool {
    keys.places.scales.is_some()
}

/// Fills `summary` for a page of `keys`. `floats` is scratch.
pub fn summarise<S: Simd>(s: S, keys: &Keys, [page, head_dim]: [usize; 2], floats: &mut Vec<f32>, summary: &mut [u8]) {
    let (dims, [scales, means]) = (keys.places.dims, starts(keys.places.dims));
    floats.clear();
    floats.resize((PAGE_TOKENS + 1) * dims, 0.0);
    let (mean, rows) = floats.split_at_mut(dims);
    vectorised!(s, {
        for (slot, key) in rows.chunks_exact_mut(dims).enumerate() {
            keys.read(s, page * PAGE_TOKENS + slot, key);
            if !is_spread(keys) {
                spread(&mut key[..head_dim]);
                key.iter_mut().for_each(|x| *x /= spread_len(head_dim) as f32);
            }
            mean.iter_mut().zip(&*key).for_each(|(mean, x)| *mean += x / PAGE_TOKENS as f32);
        }
        for (mean, bytes) in mean.iter_mut().zip(summary[means..].as_chunks_mut().0) {
            let rounded = f16::from_f32_const(*mean);
            (*mean, *bytes) = (rounded.to_f32_const(), rounded.to_ne_bytes());
        }
        for (slot, key) in rows.chunks_exact_mut(dims).enumerate() {
            key.iter_mut().zip(&*mean).for_each(|(x, mean)| *x -= mean);
            // The outermost levels reach half a step beyond themselves.
            let scale = f16::from_f32_const(largest(key) / (MIDDLE + 0.5));
            summary[scales + 2 * slot..][..2].copy_from_slice(&scale.to_ne_bytes());
            let per_unit = scale.to_f32_const().recip();
            let level = |x: f32| (x * per_unit + MIDDLE + 0.5).min(15.0) as u8;
            for (block, eight) in key.as_chunks::<8>().0.iter().enumerate() {
                let lane = &mut summary[(slot / LANES * dims / 8 + block) * 64 + slot % LANES * 4..][..4];
                (0..4).for_each(|at| lane[at] = level(eight[at]) | level(eight[at + 4]) << 4);
            }
        }
    });
}

/// A query as summaries are scored with it.
#[derive(Clone, Default)]
pub struct Probe {
    /// Spread, in [`RANK_UNITS`], and padded to whole vectors.
    exact: Vec<f32>,
    levels: Vec<i8>,
    step: f32,
    /// What [`MIDDLE`] adds to a product of levels.
    excess: f32,
    floor: f32,
}

impl Probe {
    /// Scores will count from `floor`.
    #[inline(always)]
    pub fn set<S: Simd>(&mut self, s: S, keys: &Keys, query: &[f32], floor: f32) {
        self.exact.clear();
        self.exact.extend(query.iter().map(|x| x * RANK_UNITS));
        if !is_spread(keys) {
            spread(&mut self.exact);
        }
        self.exact.resize(keys.places.dims.next_multiple_of(LANES), 0.0);
        self.step = largest(&self.exact).max(f32::MIN_POSITIVE) / QUERY_LEVELS;
        self.levels.resize(self.exact.len(), 0);
        for (levels, part) in self.levels.as_chunks_mut::<LANES>().0.iter_mut().zip(self.exact.as_chunks().0) {
            *levels = integers(s, s.mul(s.read(part), s.splat(self.step.recip()))).map(|level| level as i8);
        }
        self.excess = MIDDLE * self.levels.iter().map(|&level| i32::from(level)).sum::<i32>() as f32;
        self.floor = floor * RANK_UNITS;
    }
}

/// Gives each key of some pages the highest of the probes' scores.
pub fn rank<S: Simd>(s: S, summaries: &[&[u8]], dims: usize, probes: &[Probe], ranks: &mut [i16]) {
    assert!(summaries.iter().all(|summary| summary.len() == bytes(dims)));
    assert!(probes.iter().all(|probe| probe.levels.len() >= dims && probe.exact.len() == dims.next_multiple_of(LANES)));
    for_tiles!(S, probes.len(), |first, Q| {
        let probes: [&Probe; Q] = std::array::from_fn(|q| &probes[first + q]);
        vectorised!(s, raise::<S, Q>(s, (summaries, dims), probes, first == 0, ranks));
    });
}

#[inline(always)]
fn raise<S: Simd, const Q: usize>(
    s: S,
    (summaries, dims): (&[&[u8]], usize),
    probes: [&Probe; Q],
    is_first: bool,
    ranks: &mut [i16],
) {
    let ([scales, means], levels, nibbles) =
        (starts(dims), probes.map(|probe| probe.levels.as_ptr()), s.splat_i(0x0f0f_0f0f));
    for (page, (own, ranks)) in summaries.iter().zip(ranks.as_chunks_mut::<PAGE_TOKENS>().0).enumerate() {
        let (own, later) = (own.as_ptr(), summaries.get(page + AHEAD_PAGES).unwrap_or(own).as_ptr());
        for line in (scales..bytes(dims)).step_by(64) {
            s.prefetch(later.wrapping_add(line));
        }
        // SAFETY: the summary has all that is read of it, and each probe a level for each dimension.
        unsafe {
            let mut offsets = [0.0; Q];
            for q in 0..Q {
                let mut sum = s.splat(0.0);
                for (at, part) in probes[q].exact.as_chunks::<LANES>().0.iter().enumerate() {
                    sum = s.fma(s.read(part), F16::load(s, own.add(means + at * F16::VECTOR_BYTES)), sum);
                }
                offsets[q] = s.sum_lanes(sum) - probes[q].floor;
            }
            for (half, ranks) in ranks.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                let mut totals = [s.splat_i(0); Q];
                for run in (0..dims).step_by(RUN_DIMS) {
                    let mut sums = [s.splat_i(0); Q];
                    for dim in (run..dims.min(run + RUN_DIMS)).step_by(8) {
                        let at = (half * dims + dim) * 8;
                        s.prefetch(later.wrapping_add(at));
                        let bytes = s.load_i(own.add(at));
                        let (low, high) = (s.and(bytes, nibbles), s.and(s.shr(bytes, 4), nibbles));
                        for q in 0..Q {
                            let four = levels[q].add(dim).cast::<i32>();
                            sums[q] = s.dot(sums[q], low, s.splat_i(four.read_unaligned()));
                            sums[q] = s.dot(sums[q], high, s.splat_i(four.add(1).read_unaligned()));
                        }
                    }
                    for q in 0..Q {
                        totals[q] = s.add_i(totals[q], s.total(sums[q]));
                    }
                }
                let (scale, mut best) = (F16::load(s, own.add(scales + half * F16::VECTOR_BYTES)), s.splat(-32_767.0));
                for q in 0..Q {
                    let Probe { step, excess, .. } = *probes[q];
                    let product = s.fma(s.to_f32(totals[q]), s.splat(step), s.splat(-excess * step));
                    best = s.max(s.fma(product, scale, s.splat(offsets[q])), best);
                }
                let (best, before) =
                    (integers(s, s.min(best, s.splat(32_767.0))), if is_first { [i16::MIN; LANES] } else { *ranks });
                for lane in 0..LANES {
                    ranks[lane] = before[lane].max(best[lane] as i16);
                }
            }
        }
    }
}
