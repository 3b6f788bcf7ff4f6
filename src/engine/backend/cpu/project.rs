//! Matrix products over a batch: prepares the input once, then shares out the strips among threads.

use super::MAX_ROWS;
use super::kernels::activations::{self, BLOCK, Block, CHUNK, Input, Precision, WideBlock};

use super::kernels::{self, Sums, rows};
use super::matrix::{Matrix, STRIP};
use super::pool::{Disjoint, Pool};
use super::simd::{Simd, vectorised};
use super::terms::{self, Prepared};
use crate::engine::format::Arena;
use crate::engine::job::Cancel;
use crate::engine::model;
use crate::error::Result;

pub type Linear<'a> = model::patch::Projection<'a, Matrix, Vec<f32>>;

/// Rows that one task prepares.
const PREPARE_ROWS: usize = 8;

/// What a product is taken of.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// `[rows, cols]`, and no more
    pub values: &'a [f32],
    /// The weights of an RMS norm to apply first.
    pub norm: Option<&'a [f32]>,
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
    inputs: Inputs,
    pub terms: terms::Scratch,
    /// For each thread, `[2, MAX_ROWS]`
    sums: Vec<Vec<Sums>>,
}

struct Inputs {
    norm_eps: f32,
    /// `[MAX_ROWS, width]` of `f32`
    normed: Arena,
    /// `[MAX_ROWS, the widest input]` of [`Block`]
    blocks: Arena,
    /// The same of [`WideBlock`]
    wide_blocks: Arena,
}

impl<S: Simd> Projector<S> {
    pub fn new(simd: S, pool: Pool, spec: &model::Spec) -> Result<Self> {
        let blocks = activations::blocks_needed(MAX_ROWS, spec.width.max(spec.ffn_width).max(spec.query_width()));
        let inputs = Inputs {
            norm_eps: spec.norm_eps,
            normed: Arena::new(MAX_ROWS * spec.width * size_of::<f32>())?,
            blocks: Arena::new(blocks * size_of::<Block>())?,
            wide_blocks: Arena::new(blocks * size_of::<WideBlock>())?,
        };
        Ok(Self {
            simd,
            sums: vec![vec![Sums::default(); 2 * MAX_ROWS]; pool.threads()],
            pool,
            inputs,
            terms: terms::Scratch::new()?,
        })
    }

    pub fn arenas(&self) -> [&Arena; 4] {
        [&self.inputs.normed, &self.inputs.blocks, &self.inputs.wide_blocks, &self.terms.arena]
    }

    /// Projects `x` through each of `linears` into the matching one of `outs`, as one job.
    pub fn project<const N: usize>(
        &mut self,
        x: Rows,
        linears: [&Linear; N],
        outs: [&mut [f32]; N],
        write: Write,
    ) -> Result<()> {
        let (s, outs) = (self.simd, outs.map(Disjoint::new));
        let input = self.inputs.prepare(s, &mut self.pool, x, &linears);
        let reduced = self.terms.reduce(s, &mut self.pool, linears, &input, x.cancel)?;
        let strips = linears.iter().map(|linear| linear.matrix.strips()).sum();
        self.pool.each_with(strips, &mut self.sums, |sums, mut strip| {
            let mut which = 0;
            while strip >= linears[which].matrix.strips() {
                strip -= linears[which].matrix.strips();
                which += 1;
            }
            if !x.cancel.is_set() {
                let sums = &mut sums[..input.rows];
                multiply(s, linears[which], strip, &input, reduced[which], sums);
                // SAFETY: each task has its own strip.
                unsafe { scatter(s, sums, &outs[which], linears[which].matrix.rows, strip, write) };
            }
        });
        Ok(())
    }

    /// `out = silu(gate(x)) * up(x)`, with each strip's two products taken by the same thread.
    pub fn gated(&mut self, x: Rows, [gate, up]: &[Linear; 2], out: &mut [f32]) -> Result<()> {
        let (s, out) = (self.simd, Disjoint::new(out));
        let input = self.inputs.prepare(s, &mut self.pool, x, &[gate, up]);
        let reduced = self.terms.reduce(s, &mut self.pool, [gate, up], &input, x.cancel)?;
        self.pool.each_with(gate.matrix.strips(), &mut self.sums, |sums, strip| {
            if !x.cancel.is_set() {
                let (gates, ups) = sums[..2 * input.rows].split_at_mut(input.rows);
                multiply(s, gate, strip, &input, reduced[0], gates);
                multiply(s, up, strip, &input, reduced[1], ups);
                vectorised!(s, {
                    for (gate, up) in gates.iter_mut().zip(&*ups) {
                        rows::gate(s, gate, up);
                    }
                });
                // SAFETY: each task has its own strip.
                unsafe { scatter(s, gates, &out, gate.matrix.rows, strip, Write::Set) };
            }
        });
        Ok(())
    }
}

impl Inputs {
    /// Normalises the rows if asked, and rounds them as `linears` need.
    fn prepare<'a, S: Simd>(&'a mut self, s: S, pool: &mut Pool, x: Rows<'a>, linears: &[&Linear]) -> Input<'a> {
        let (cols, eps) = (linears[0].matrix.cols, self.norm_eps);
        let rows = x.values.len() / cols;
        let needs = |precision| linears.iter().any(|linear| Precision::of(linear.matrix.dtype) == precision);
        let (narrow, wide) = (needs(Precision::Bits8), needs(Precision::Bits16));
        let normed = Disjoint::new(bytemuck::cast_slice_mut::<u8, f32>(&mut self.normed));
        let blocks = Disjoint::new(bytemuck::cast_slice_mut::<u8, Block>(&mut self.blocks));
        let wide_blocks = Disjoint::new(bytemuck::cast_slice_mut::<u8, WideBlock>(&mut self.wide_blocks));
        pool.each(rows.div_ceil(PREPARE_ROWS), |task| {
            // SAFETY: each task has its own rows.
            vectorised!(s, unsafe {
                for (row, mut values) in
                    x.values.chunks_exact(cols).enumerate().skip(task * PREPARE_ROWS).take(PREPARE_ROWS)
                {
                    if let Some(weight) = x.norm {
                        let out = normed.part(row * cols, cols);
                        rows::rms_norm(s, values, weight, eps, out);
                        values = out;
                    }
                    for (chunk, values) in values.chunks(CHUNK * BLOCK).enumerate() {
                        let at = activations::chunk_start(rows, row, chunk);
                        if narrow {
                            activations::quantise(s, values, blocks.part(at, CHUNK));
                        }
                        if wide {
                            activations::quantise_wide(s, values, wide_blocks.part(at, CHUNK));
                        }
                    }
                }
            });
        });
        let floats = if x.norm.is_some() { bytemuck::cast_slice(&self.normed) } else { x.values };
        let blocks = if narrow { bytemuck::cast_slice(&self.blocks) } else { &[] };
        let wide_blocks = if wide { bytemuck::cast_slice(&self.wide_blocks) } else { &[] };
        Input { rows, cols, floats, blocks, wide_blocks }
    }
}

fn multiply<S: Simd>(s: S, linear: &Linear, strip: usize, input: &Input, terms: Prepared, sums: &mut [Sums]) {
    kernels::multiply(s, linear.matrix.dtype, linear.matrix.strip(strip), input, sums);
    terms.apply(s, linear, strip, sums);
    if let Some(bias) = linear.bias {
        sums.iter_mut().for_each(|row| row.add(&bias[strip * STRIP..]));
    }
}

/// Writes one strip's columns of `out` (`[rows, width]`).
///
/// # Safety
/// Nothing else may be using those columns.
unsafe fn scatter<S: Simd>(s: S, sums: &[Sums], out: &Disjoint<f32>, width: usize, strip: usize, write: Write) {
    let len = STRIP.min(width - strip * STRIP);
    vectorised!(s, {
        for (row, Sums(sums)) in sums.iter().enumerate() {
            // SAFETY: the caller has these columns alone.
            let out = unsafe { out.part(row * width + strip * STRIP, len) };
            match (out.first_chunk_mut::<STRIP>(), write) {
                (Some(whole), Write::Set) => *whole = *sums,
                (Some(whole), Write::Add) => *whole = std::array::from_fn(|i| whole[i] + sums[i]),
                (None, Write::Set) => out.copy_from_slice(&sums[..len]),
                (None, Write::Add) => out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum),
            }
        }
    });
}
