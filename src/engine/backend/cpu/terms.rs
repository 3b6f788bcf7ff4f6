//! Adds adapters' terms to a product. `Ax` is a small job before the product's own; `B` is applied strip by strip,
//! while the base's sums are still in the cache.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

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

/// B takes about as long for a strip as reading the clock does, so only one strip in this many is timed.
const TIMED_EVERY: usize = 17;

pub struct Scratch {
    /// `[strips of every A in a job, segments, rows]` of [`Sums`]
    pub arena: Arena,
    pub regrown: u64,
    reducing: Duration,
    /// Over all threads.
    expanding_ns: AtomicI64,
}

/// One product's terms, once `Ax` is known.
#[derive(Clone, Copy)]
pub struct Prepared<'a> {
    reduced: Reduced<'a>,
    expanding_ns: &'a AtomicI64,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Ok(Self { arena: Arena::new(0)?, regrown: 0, reducing: Duration::ZERO, expanding_ns: AtomicI64::new(0) })
    }

    pub fn take_time(&mut self, threads: usize) -> Duration {
        let expanding = Duration::from_nanos(std::mem::take(self.expanding_ns.get_mut()).max(0) as u64);
        std::mem::take(&mut self.reducing) + expanding / threads as u32
    }

    /// `Ax` for every term of each of `linears`, one after the other.
    pub fn reduce<S: Simd, const N: usize>(
        &mut self,
        s: S,
        pool: &mut Pool,
        linears: [&Linear; N],
        input: &Input,
        cancel: &Cancel,
    ) -> Result<[Prepared<'_>; N]> {
        let counts = linears.map(|linear| linear.terms().map(|added| added.term.a.strips()).sum::<usize>());
        let (rows, segments) = (input.rows, input.cols.div_ceil(SEGMENT));
        let (tasks, stride) = (counts.iter().sum::<usize>() * segments, segments * rows);
        let prepared = |sums| Prepared { reduced: Reduced { sums, stride }, expanding_ns: &self.expanding_ns };
        if tasks == 0 {
            return Ok([prepared(&[]); N]);
        }
        let started = Instant::now();
        // Sized for any batch, so only the first pass after a swap can grow it.
        if self.arena.len() < tasks * MAX_ROWS * size_of::<Sums>() {
            self.arena = Arena::new(tasks * MAX_ROWS * size_of::<Sums>())?;
            self.regrown += 1;
        }
        let sums = &mut bytemuck::cast_slice_mut::<u8, Sums>(&mut self.arena)[..tasks * rows];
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
        self.reducing += started.elapsed();
        let mut rest = &*sums;
        Ok(counts.map(|strips| prepared(rest.split_off(..strips * stride).unwrap_or_default())))
    }
}

impl Prepared<'_> {
    /// Applies `linear`'s terms to one strip of its sums.
    pub fn apply<S: Simd>(self, s: S, linear: &Linear, strip: usize, sums: &mut [Sums]) {
        let mut reduced = self.reduced;
        // The first two readings give the clock's own time.
        let clock =
            (!reduced.sums.is_empty() && strip.is_multiple_of(TIMED_EVERY)).then(|| (Instant::now(), Instant::now()));
        for added in linear.terms() {
            apply_one(s, &added, strip, reduced, sums);
            reduced.sums = &reduced.sums[added.term.a.strips() * reduced.stride..];
        }
        if let Some((before, started)) = clock {
            let ns = started.elapsed().as_nanos() as i64 - (started - before).as_nanos() as i64;
            self.expanding_ns.fetch_add(ns * TIMED_EVERY.min(linear.matrix.strips() - strip) as i64, Relaxed);
        }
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

fn apply_one<S: Simd>(s: S, added: &Added<Matrix, Vec<f32>>, strip: usize, reduced: Reduced, sums: &mut [Sums]) {
    let (t, b) = (added.scale, &added.term.b);
    low_rank::expand(s, b.strip(strip), reduced, t, sums);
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
