//! Matrix products over a batch: prepares the input once, then shares out the bands among threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::MAX_ROWS;
use super::kernels::activations::{self, Block, Input};
use super::kernels::{self, Sums, rows};
use super::matrix::{BAND, Matrix};
use super::pool::{Disjoint, Pool};
use super::simd::{Simd, vectorised};
use super::terms::Parts;
use crate::engine::backend;
use crate::engine::format::Arena;
use crate::engine::job::Cancel;
use crate::engine::model::{self, Activation};
use crate::error::Result;

pub type Linear<'a> = model::patch::Projection<'a, Matrix, Vec<f32>>;
pub type Norm<'a> = backend::Norm<'a, Vec<f32>>;

/// Rows that one task prepares.
const PREPARE_ROWS: usize = 8;
/// How many rows ahead a place for results is requested. Rows lie too far apart for the processor to guess.
const SCATTER_AHEAD: usize = 16;

/// What a product is taken of.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// `[rows, cols]`, and no more
    pub values: &'a [f32],
    /// Applies first.
    pub norm: Option<Norm<'a>>,
    pub cancel: &'a Cancel,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Set,
    Add,
}

pub struct Projector<S> {
    pub simd: S,
    pub pool: Pool,
    pub inputs: Inputs,
    /// For [`Parts`].
    parts: Arena,
    /// How often `parts` has been made anew.
    pub regrown: u64,
    /// What terms have taken. Their tasks run beside the base's, so those count for one thread's share.
    pub adapter_time: Duration,
    /// For each thread, `[2, MAX_ROWS]`
    pub sums: Vec<Vec<Sums>>,
}

pub struct Inputs {
    norm_eps: f32,
    /// `[MAX_ROWS, width]` of `f32`
    normed: Arena,
    /// `[MAX_ROWS, the widest input]` of [`Block`]
    blocks: Arena,
    /// The same again, of which little is ever written
    remainders: Arena,
}

impl<S: Simd> Projector<S> {
    pub fn new(simd: S, pool: Pool, spec: &model::Spec) -> Result<Self> {
        let blocks = activations::blocks_needed(MAX_ROWS, spec.width.max(super::inner_width(spec)));
        let inputs = Inputs {
            norm_eps: spec.norm_eps,
            normed: Arena::new(MAX_ROWS * spec.width * size_of::<f32>())?,
            blocks: Arena::new(blocks * size_of::<Block>())?,
            remainders: Arena::new(blocks * size_of::<Block>())?,
        };
        Ok(Self {
            simd,
            sums: vec![vec![Sums::default(); 2 * MAX_ROWS]; pool.threads()],
            pool,
            inputs,
            parts: Arena::new(0)?,
            regrown: 0,
            adapter_time: Duration::ZERO,
        })
    }

    pub fn arenas(&self) -> [&Arena; 4] {
        [&self.inputs.normed, &self.inputs.blocks, &self.inputs.remainders, &self.parts]
    }

    /// Projects `x` through each of `linears` into the matching one of `outs`, as one job.
    pub fn project<const N: usize>(
        &mut self,
        x: Rows,
        linears: [&Linear; N],
        outs: [&mut [f32]; N],
        write: Write,
    ) -> Result<()> {
        let (widths, outs) = (linears.map(|linear| linear.matrix.rows), outs.map(Disjoint::new));
        let adapted = self.with_terms(
            x,
            linears,
            #[inline(always)]
            |row: usize, results: [&mut [f32]; N]| {
                for ((out, width), result) in outs.iter().zip(widths).zip(results) {
                    // SAFETY: each row is finished once.
                    write.apply(unsafe { out.part(row * width, width) }, result);
                }
            },
        )?;
        if !adapted {
            let (s, input) = (self.simd, self.inputs.prepare(self.simd, &mut self.pool, x, matrices(&linears)));
            self.pool.each_with(bands(&linears), &mut self.sums, |sums, task| {
                let (sums, (which, band)) = (&mut sums[..input.rows], locate(&linears, task));
                if !x.cancel.is_set() {
                    multiply(s, linears[which], band, &input, sums);
                    // SAFETY: each task has its own band.
                    unsafe { scatter(s, sums, &outs[which], widths[which], (0, band), write) };
                }
            });
        }
        Ok(())
    }

    /// `out = activation(gate(x)) * up(x)`, with each band's two products taken by the same thread.
    pub fn gated(&mut self, x: Rows, activation: Activation, [gate, up]: [&Linear; 2], out: &mut [f32]) -> Result<()> {
        let (s, width, out) = (self.simd, gate.matrix.rows, Disjoint::new(out));
        let adapted = self.with_terms(
            x,
            [gate, up],
            #[inline(always)]
            |row: usize, [gates, ups]: [&mut [f32]; 2]| {
                rows::gate(s, activation, gates, ups);
                // SAFETY: each row is finished once.
                Write::Set.apply(unsafe { out.part(row * width, width) }, gates);
            },
        )?;
        if !adapted {
            let input = self.inputs.prepare(s, &mut self.pool, x, [gate.matrix, up.matrix].into_iter());
            self.pool.each_with(gate.matrix.bands(), &mut self.sums, |sums, band| {
                if !x.cancel.is_set() {
                    let (gates, ups) = sums[..2 * input.rows].split_at_mut(input.rows);
                    multiply(s, gate, band, &input, gates);
                    multiply(s, up, band, &input, ups);
                    vectorised!(
                        s,
                        rows::gate(s, activation, bytemuck::cast_slice_mut(gates), bytemuck::cast_slice(ups))
                    );
                    // SAFETY: each task has its own band.
                    unsafe { scatter(s, gates, &out, width, (0, band), Write::Set) };
                }
            });
        }
        Ok(())
    }

    /// If any of `linears` has a term, hands `finish` each row's number and results. Returns whether it did.
    fn with_terms<const N: usize>(
        &mut self,
        x: Rows,
        linears: [&Linear; N],
        finish: impl Fn(usize, [&mut [f32]; N]) + Sync,
    ) -> Result<bool> {
        let (s, rows) = (self.simd, x.values.len() / linears[0].matrix.cols);
        let Some(parts) = Parts::new(&mut self.parts, &mut self.regrown, linears, rows)? else { return Ok(false) };
        let (input, term_tasks) = (self.inputs.prepare(s, &mut self.pool, x, matrices(&linears)), parts.tasks());
        // SAFETY: only the next job uses them.
        let bases = unsafe { parts.bases() };
        let term_ns = AtomicU64::new(0);
        // The terms come first, so that the caller takes them: it has the input in its cache, and needs their results.
        self.pool.each_with(term_tasks + bands(&linears), &mut self.sums, |sums, task| {
            match task.checked_sub(term_tasks).map(|task| locate(&linears, task)) {
                _ if x.cancel.is_set() => {}
                None => {
                    let started = Instant::now();
                    // SAFETY: the pool runs each task once.
                    unsafe { parts.run(s, task, &input, sums) };
                    term_ns.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
                }
                Some((which, band)) => {
                    let (matrix, sums) = (linears[which].matrix, &mut sums[..rows]);
                    kernels::multiply(s, matrix.dtype, matrix.band(band), &input, sums);
                    // SAFETY: each task has its own band.
                    unsafe { scatter(s, sums, &bases[which], matrix.padded_rows(), (0, band), Write::Set) };
                }
            }
        });
        let combining = Instant::now();
        self.pool.each(rows.div_ceil(PREPARE_ROWS), |task| {
            vectorised!(s, {
                for row in (0..rows).skip(task * PREPARE_ROWS).take(PREPARE_ROWS) {
                    let mut results = [(); N].map(|()| <&mut [f32]>::default());
                    for (which, result) in results.iter_mut().enumerate() {
                        // SAFETY: the job above has ended, and each task has its own rows.
                        *result = unsafe { parts.combine(which, row) };
                    }
                    finish(row, results);
                }
            });
        });
        self.adapter_time +=
            combining.elapsed() + Duration::from_nanos(term_ns.into_inner()) / self.pool.threads() as u32;
        Ok(true)
    }
}

impl Write {
    #[inline(always)]
    pub fn apply(self, out: &mut [f32], values: &[f32]) {
        match self {
            Self::Set => out.copy_from_slice(&values[..out.len()]),
            Self::Add => out.iter_mut().zip(values).for_each(|(out, value)| *out += value),
        }
    }
}

/// Calls `work` with the number and the values of each row. It must be `#[inline(always)]` to be vectorised.
pub fn each_row<S: Simd>(
    s: S,
    pool: &mut Pool,
    values: &mut [f32],
    width: usize,
    work: impl Fn(usize, &mut [f32]) + Sync,
) {
    let (rows, values) = (values.len() / width, Disjoint::new(values));
    pool.each(rows.div_ceil(PREPARE_ROWS), |task| {
        vectorised!(s, {
            for row in (0..rows).skip(task * PREPARE_ROWS).take(PREPARE_ROWS) {
                // SAFETY: each task has its own rows.
                work(row, unsafe { values.part(row * width, width) });
            }
        });
    });
}

#[inline(always)]
pub fn normalise<S: Simd>(s: S, row: &[f32], Norm { weight, bias }: Norm, eps: f32, out: &mut [f32]) {
    match bias {
        Some(bias) => rows::layer_norm(s, row, [weight, bias], eps, out),
        None => rows::rms_norm(s, row, weight, eps, out),
    }
}

fn matrices<'a>(linears: &[&Linear<'a>]) -> impl Iterator<Item = &'a Matrix> + Clone {
    linears.iter().map(|linear| linear.matrix)
}

fn bands(linears: &[&Linear]) -> usize {
    linears.iter().map(|linear| linear.matrix.bands()).sum()
}

/// Which of `linears` has band number `band` of them all, and the band's number within it.
fn locate(linears: &[&Linear], mut band: usize) -> (usize, usize) {
    let mut which = 0;
    while band >= linears[which].matrix.bands() {
        band -= linears[which].matrix.bands();
        which += 1;
    }
    (which, band)
}

impl Inputs {
    /// Normalises the rows if asked, and rounds them as `matrices` need.
    pub fn prepare<'a, 'm, S: Simd>(
        &'a mut self,
        s: S,
        pool: &mut Pool,
        x: Rows<'a>,
        matrices: impl Iterator<Item = &'m Matrix> + Clone,
    ) -> Input<'a> {
        let (cols, eps) = (matrices.clone().next().map_or(1, |matrix| matrix.cols), self.norm_eps);
        let rows = x.values.len() / cols;
        let rounds = matrices.clone().any(|matrix| !matrix.dtype.is_float());
        let refines = matrices.clone().any(|matrix| kernels::takes_remainders(matrix.dtype));
        let (stride, needed) =
            (activations::stride(rows), if rounds { activations::blocks_needed(rows, cols) } else { 0 });
        let normed = Disjoint::new(bytemuck::cast_slice_mut::<u8, f32>(&mut self.normed));
        let [blocks, remainders] = [&mut self.blocks, &mut self.remainders]
            .map(|arena| &mut bytemuck::cast_slice_mut::<u8, Block>(arena)[..needed]);
        let places = [Disjoint::new(blocks), Disjoint::new(remainders)];
        pool.each(rows.div_ceil(PREPARE_ROWS), |task| {
            // SAFETY: each task has its own rows.
            vectorised!(s, unsafe {
                for (row, mut values) in
                    x.values.chunks_exact(cols).enumerate().skip(task * PREPARE_ROWS).take(PREPARE_ROWS)
                {
                    if let Some(norm) = x.norm {
                        let out = normed.part(row * cols, cols);
                        normalise(s, values, norm, eps, out);
                        values = out;
                    }
                    if rounds {
                        activations::round(s, values, refines, &places, (row, stride));
                    }
                }
            });
        });
        let floats = if x.norm.is_some() { bytemuck::cast_slice(&self.normed) } else { x.values };
        Input { rows, cols, floats, blocks, remainders, stride }
    }
}

fn multiply<S: Simd>(s: S, linear: &Linear, band: usize, input: &Input, sums: &mut [Sums]) {
    kernels::multiply(s, linear.matrix.dtype, linear.matrix.band(band), input, sums);

    if let Some(bias) = linear.bias {
        for row in sums {
            row.0.iter_mut().zip(&bias[band * BAND..]).for_each(|(sum, bias)| *sum += bias);
        }
    }
}

/// Writes one band's columns of `out` (`[rows, width]`), from row `first` on.
///
/// # Safety
/// Nothing else may be using those columns.
pub unsafe fn scatter<S: Simd>(
    s: S,
    sums: &[Sums],
    out: &Disjoint<f32>,
    width: usize,
    (first, band): (usize, usize),
    write: Write,
) {
    let len = BAND.min(width - band * BAND);
    vectorised!(s, {
        for (row, Sums(values)) in (first..).zip(sums) {
            if row + SCATTER_AHEAD < first + sums.len() {
                let later = out.address((row + SCATTER_AHEAD) * width + band * BAND);
                s.prefetch_to_write(later);
                s.prefetch_to_write(later.wrapping_add(64));
            }
            // SAFETY: the caller has these columns alone.
            let out = unsafe { out.part(row * width + band * BAND, len) };
            match (out.first_chunk_mut::<BAND>(), write) {
                (Some(whole), Write::Set) => *whole = *values,
                (Some(whole), Write::Add) => *whole = std::array::from_fn(|i| whole[i] + values[i]),
                (None, _) => write.apply(out, values),
            }
        }
    });
}
