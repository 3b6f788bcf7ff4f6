//! Adds adapters' terms to a product. `Ax` is a small job before the product's own; `B` is applied strip by strip,
//! while the base's sums are still in the cache.

use super::MAX_ROWS;
use super::kernels::Sums;
use super::kernels::activations::Input;
use super::kernels::low_rank::{self, Reduced};
use super::matrix::{Matrix, STRIP};
use super::pool::{Disjoint, Pool};
use super::project::Linear;
use super::simd::{Simd, vectorised};
use crate::engine::format::Arena;
use crate::engine::job::Cancel;
use crate::engine::model::patch::{Added, MAX_RANK};
use crate::error::Result;

/// Columns of A in one task. A has few strips, so threads share it out by columns too.
const SEGMENT: usize = 512;

/// `[strips of every A in a job, segments, rows]` of [`Sums`]
pub struct Scratch(Arena);

impl Scratch {
    pub fn new() -> Result<Self> {
        Arena::new(0).map(Self)
    }

    /// `Ax` for every term of each of `linears`, one after the other.
    pub fn reduce<S: Simd, const N: usize>(
        &mut self,
        s: S,
        pool: &mut Pool,
        linears: [&Linear; N],
        input: &Input,
        cancel: &Cancel,
    ) -> Result<[Reduced<'_>; N]> {
        let counts = linears.map(|linear| linear.terms().map(|added| added.term.a.strips()).sum::<usize>());
        let (rows, segments) = (input.rows, input.cols.div_ceil(SEGMENT));
        let (tasks, stride) = (counts.iter().sum::<usize>() * segments, segments * rows);
        if tasks == 0 {
            return Ok([Reduced { sums: &[], stride }; N]);
        }
        // Sized for any batch, so only the first pass after a swap can grow it.
        if self.0.len() < tasks * MAX_ROWS * size_of::<Sums>() {
            self.0 = Arena::new(tasks * MAX_ROWS * size_of::<Sums>())?;
        }
        let sums = &mut bytemuck::cast_slice_mut::<u8, Sums>(&mut self.0)[..tasks * rows];
        let parts = Disjoint::new(sums);
        pool.each(tasks, |task| {
            let factors = linears.iter().flat_map(|linear| linear.terms()).map(|added| &added.term.a);
            let mut strips = factors.flat_map(|a| (0..a.strips()).map(move |strip| (a, strip)));
            if let Some((a, strip)) = strips.nth(task / segments).filter(|_| !cancel.is_set()) {
                let start = task % segments * SEGMENT;
                // SAFETY: each task has its own part.
                let out = unsafe { parts.part(task * rows, rows) };
                low_rank::reduce(s, a.strip(strip), input, start..input.cols.min(start + SEGMENT), out);
            }
        });
        vectorised!(s, {
            for strip in sums.chunks_exact_mut(stride) {
                let (totals, rest) = strip.split_at_mut(rows);
                for segment in rest.chunks_exact(rows) {
                    totals.iter_mut().zip(segment).for_each(|(total, part)| total.add(&part.0));
                }
            }
        });
        let mut rest = &*sums;
        Ok(counts.map(|strips| Reduced { sums: rest.split_off(..strips * stride).unwrap_or_default(), stride }))
    }
}

/// Applies `linear`'s terms to one strip of its sums.
pub fn apply<S: Simd>(s: S, linear: &Linear, strip: usize, mut reduced: Reduced, sums: &mut [Sums]) {
    for added in linear.terms() {
        apply_one(s, &added, strip, reduced, sums);
        reduced.sums = &reduced.sums[added.term.a.strips() * reduced.stride..];
    }
}

/// Applies `table`'s terms to the embedding of `token`.
pub fn apply_to_embedding<S: Simd>(s: S, table: &Linear, token: usize, embedding: &mut [f32]) {
    for added in table.terms() {
        let mut column = [Sums::default(); MAX_RANK / STRIP];
        added.term.a.row(token, &mut bytemuck::cast_slice_mut(&mut column)[..added.term.a.cols]);
        for (strip, values) in embedding.chunks_mut(STRIP).enumerate() {
            let mut sums = [Sums::default()];
            sums[0].add(values);
            apply_one(s, &added, strip, Reduced { sums: &column, stride: 1 }, &mut sums);
            values.copy_from_slice(&sums[0].0[..values.len()]);
        }
    }
}

#[inline(always)]
fn apply_one<S: Simd>(s: S, added: &Added<Matrix, Vec<f32>>, strip: usize, reduced: Reduced, sums: &mut [Sums]) {
    low_rank::expand(s, added.term.b.strip(strip), reduced, added.scale, sums);
    if added.term.bias.is_some() || added.dora.is_some() {
        finish(added, strip, sums);
    }
}

/// Adds a term's bias, and applies a DoRA's gains.
#[inline(never)]
fn finish(added: &Added<Matrix, Vec<f32>>, strip: usize, sums: &mut [Sums]) {
    let t = added.scale;
    let part = |values: &[f32]| {
        let mut part = Sums::default();
        part.add(&values[strip * STRIP..]);
        part.0
    };
    if let Some(bias) = &added.term.bias {
        let bias = part(bias).map(|x| x * t);
        sums.iter_mut().for_each(|row| row.add(&bias));
    }
    if let Some(dora) = added.dora {
        let (magnitude, [one, once, twice]) = (part(&dora.magnitude), dora.norm_squared.each_ref().map(|x| part(x)));
        let norm = |i: usize| (one[i] + t * (once[i] + t * twice[i])).max(f32::MIN_POSITIVE).sqrt();
        let gains: [f32; STRIP] = std::array::from_fn(|i| magnitude[i] / norm(i));
        sums.iter_mut().for_each(|row| row.0.iter_mut().zip(gains).for_each(|(sum, gain)| *sum *= gain));
    }
}
