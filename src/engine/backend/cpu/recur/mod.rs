//! The recurrent states' storage, and the division of a Gated DeltaNet among threads.

#[cfg(test)]
mod tests;

use std::ops::Range;

use super::kernels::delta::{self, Gains, Token};
use super::kernels::rows;
use super::layer::Output;
use super::pool::{Disjoint, Pool};
use super::project::{Rows, Write};
use super::simd::{LANES, Simd, vectorised};
use super::{Cpu, Floats, MAX_ROWS};
use crate::engine::backend::{Batch, Recur};
use crate::engine::format::Arena;
use crate::engine::job::Cancel;
use crate::engine::kv::{StateCopy, StateId};
use crate::engine::model::{Recurrence, Spec};
use crate::error::Result;

/// A strip of a head's columns. All rows go through one strip while it is in the L1 cache.
const STRIP_COLS: usize = 2 * LANES;

pub struct Recurrent {
    first_layer: usize,
    state_bytes: usize,
    /// Each is made when it is first needed.
    states: Vec<Arena>,
    /// `[rows, channels]`, `[rows, value_width]`, and `[rows, value_heads]` twice
    pub projections: [Floats; 4],
}

pub fn projection_widths(spec: &Spec) -> [usize; 4] {
    spec.recurrence()
        .map_or([0; 4], |shape| [shape.channels(), shape.value_width(), shape.value_heads, shape.value_heads])
}

impl Recurrent {
    pub fn new(spec: &Spec, layers: Range<usize>) -> Result<Self> {
        let [qkv, gates, decays, strengths] = projection_widths(spec).map(Floats::new);
        Ok(Self {
            first_layer: layers.start,
            state_bytes: spec.state_bytes(layers),
            states: Vec::new(),
            projections: [qkv?, gates?, decays?, strengths?],
        })
    }

    fn commit(&mut self, id: StateId) -> Result<()> {
        while self.states.len() <= id {
            self.states.push(Arena::huge(self.state_bytes)?);
        }
        Ok(())
    }

    pub fn state(&mut self, id: StateId) -> Result<&mut [u8]> {
        self.commit(id).map(|()| &mut self.states[id][..self.state_bytes])
    }

    pub fn copy(&mut self, StateCopy { from, to }: StateCopy) -> Result<()> {
        self.commit(from.max(to))?;
        if let Ok([from, to]) = self.states.get_disjoint_mut([from, to]) {
            to.copy_from_slice(from);
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.states.clear();
    }
}

impl<S: Simd> Cpu<S> {
    pub(super) fn delta_net(&mut self, batch: &Batch, block: Recur<Self>, output: Output) -> Result<()> {
        let Recur { layer, shape, norm, inputs, taps, rates, biases, head_norm, out } = block;
        self.recurrent.commit(batch.sequences.len() - 1)?;
        let Recurrent { first_layer, states, projections, .. } = &mut self.recurrent;
        let x = Rows { values: self.stream.of(batch), norm: Some(norm), cancel: batch.cancel };
        self.projector.project(
            x,
            inputs.each_ref(),
            projections.each_mut().map(|floats| floats.of(batch)),
            Write::Set,
        )?;

        let head = Heads { shape, taps, rates, biases, norm: head_norm, eps: self.spec.norm_eps, cancel: batch.cancel };
        let start = self.spec.state_len(*first_layer..layer);
        for (first, run) in batch.runs() {
            let state = &mut bytemuck::cast_slice_mut(&mut states[run[0].sequence])[start..][..shape.state_len()];
            if run[0].position == 0 {
                state.fill(0.0);
            }
            let own = projections.each_mut().map(|floats| {
                let width = floats.width;
                &mut floats.rows(first + run.len())[first * width..]
            });
            let results = &mut self.inner.narrowed(batch, shape.value_width())[first * shape.value_width()..];
            head.run(self.projector.simd, &mut self.projector.pool, state, own, results);
        }
        self.project_out(batch, &out, output)
    }
}

/// All of a layer that lies between its projections.
struct Heads<'a> {
    shape: Recurrence,
    taps: &'a [f32],
    rates: &'a [f32],
    biases: &'a [f32],
    norm: &'a [f32],
    eps: f32,
    cancel: &'a Cancel,
}

impl Heads<'_> {
    /// Takes `state` through the rows of `projections`, and fills as many of `out` (`[rows, value_width]`).
    fn run<S: Simd>(&self, s: S, pool: &mut Pool, state: &mut [f32], projections: [&mut [f32]; 4], out: &mut [f32]) {
        let ([qkv, gates, decays, strengths], shape) = (projections, self.shape);
        let (windows, matrices) = state.split_at_mut(shape.window_len());
        self.convolve(s, pool, windows, qkv);
        let (inputs, len) = ([&*qkv, gates, decays, strengths], shape.key_dim * shape.value_dim);
        let (matrices, out) = (Disjoint::new(matrices), Disjoint::new(out));
        pool.each(shape.value_heads, |head| {
            // SAFETY: each task has its own head's matrix, and that head's columns of `out`.
            unsafe {
                let matrix = matrices.part(head * len, len);
                match shape.value_dim % STRIP_COLS {
                    _ if self.cancel.is_set() => {}
                    0 => vectorised!(s, self.value_head::<S, STRIP_COLS, 2>(s, head, matrix, inputs, &out)),
                    _ => vectorised!(s, self.value_head::<S, 8, 1>(s, head, matrix, inputs, &out)),
                }
            }
        });
    }

    /// Makes the queries, keys and values in place. `windows` has those of one head after another.
    fn convolve<S: Simd>(&self, s: S, pool: &mut Pool, windows: &mut [f32], qkv: &mut [f32]) {
        let (shape @ Recurrence { key_heads, key_dim, value_dim, taps, .. }, channels) =
            (self.shape, self.shape.channels());
        let (count, windows, qkv) = (qkv.len() / channels, Disjoint::new(windows), Disjoint::new(qkv));
        pool.each(2 * key_heads + shape.value_heads, |head| {
            let (first, dim, length) = match head / key_heads {
                0 => (head * key_dim, key_dim, Some((key_dim as f32).sqrt().recip())),
                1 => (head * key_dim, key_dim, Some(1.0)),
                _ => (2 * shape.key_width() + (head - 2 * key_heads) * value_dim, value_dim, None),
            };
            // SAFETY: each task has its own head's channels.
            vectorised!(s, unsafe {
                let window = windows.part(first * (taps - 1), dim * (taps - 1));
                for row in 0..count {
                    let x = qkv.part(row * channels + first, dim);
                    delta::convolve(s, &self.taps[first..], channels, window, x);
                    if let Some(length) = length {
                        delta::set_length(s, x, length);
                    }
                }
            });
        });
    }

    /// `matrix` is in strips of `COLS` columns, which take `V` vectors.
    ///
    /// # Safety
    /// Nothing else may be using the head's columns of `out`.
    #[inline(always)]
    unsafe fn value_head<S: Simd, const COLS: usize, const V: usize>(
        &self,
        s: S,
        head: usize,
        matrix: &mut [f32],
        [qkv, gates, decays, strengths]: [&[f32]; 4],
        out: &Disjoint<f32>,
    ) {
        let shape @ Recurrence { value_heads, key_dim, value_dim, .. } = self.shape;
        let (inputs, width, first) = (qkv.chunks_exact(shape.channels()), shape.value_width(), head * value_dim);
        let (query_at, values_at) = (shape.key_head_of(head) * key_dim, 2 * shape.key_width() + first);
        let key_at = shape.key_width() + query_at;
        let gains = &mut [Gains::default(); MAX_ROWS][..inputs.len()];
        for (row, x) in inputs.clone().enumerate() {
            let raw = [decays[row * value_heads + head] + self.biases[head], strengths[row * value_heads + head]];
            gains[row] = Gains::new(s, self.rates[head], raw, &x[query_at..][..key_dim], &x[key_at..][..key_dim]);
        }
        for (strip, col) in matrix.chunks_exact_mut(key_dim * COLS).zip((0..).step_by(COLS)) {
            for (row, x) in inputs.clone().enumerate() {
                let token = Token { query: &x[query_at..][..key_dim], key: &x[key_at..][..key_dim], gains: gains[row] };
                // SAFETY: the caller's promise.
                let out = unsafe { out.part(row * width + first + col, COLS) };
                delta::step::<S, COLS, V>(s, strip, token, &x[values_at + col..], out);
            }
        }
        for at in (0..inputs.len()).map(|row| row * width + first) {
            // SAFETY: the caller's promise.
            let (out, gates) = (unsafe { out.part(at, value_dim) }, &gates[at..][..value_dim]);
            rows::norm_in_place(s, out, Some(self.norm), self.eps);
            out.iter_mut().zip(gates).for_each(|(out, gate)| *out *= gate);
            rows::times_sigmoid(s, out, gates);
        }
    }
}
