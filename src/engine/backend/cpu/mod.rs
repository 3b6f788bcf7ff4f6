//! The CPU back end: our own kernels on a persistent pool, with all memory set aside at load.
#![allow(unsafe_code)]

mod attend;
mod bandwidth;
mod choice;
mod experts;
mod factors;
mod kernels;
mod layer;
pub mod logits;
mod matrix;
mod pool;
mod project;
mod recur;
mod retrieve;
pub mod simd;
mod terms;
mod tower;

use std::ops::Range;
use std::time::Duration;

use attend::Attention;
pub use bandwidth::measure_bandwidth;
pub use choice::chosen;
use experts::Experts;
use layer::Output;
use matrix::{Matrix, Store};
use pool::{Disjoint, Pool};
use project::{Linear, Norm, Projector, Rows, Write, each_row};
use recur::Recurrent;
use simd::{Simd, vectorised, with_best};
pub use tower::load_tower;

use super::{Attend, Backend, Batch, FeedForward, Footprint, Mixture, Paging, Recur, Sink};
use crate::engine::format::{Arena, Tensor};
use crate::engine::job::{Cancel, Progress};
use crate::engine::kv::{Held, PageCopy, StateCopy, take_bytes};
use crate::engine::model::{Decoder, Spec, Weights, Wiring};
use crate::engine::protocol::{KeysRead, Scratch};
use crate::error::Result;

/// Enough rows to make reading and unpacking the weights a small part of a pass.
const MAX_ROWS: usize = 256;

pub struct Cpu<S> {
    spec: Spec,
    projector: Projector<S>,
    attention: Attention<S>,
    recurrent: Recurrent,
    experts: Experts,
    /// `[rows, width]` each: the stream, an operation's result on its way there, and what has been put aside
    stream: Floats,
    result: Floats,
    aside: Floats,
    /// `[rows, query_width]`, then `[rows, kv_width]` twice
    qkv: [Floats; 3],
    /// The input of an operation's last product.
    inner: Floats,
    /// `[rows, layers, per_layer_width]`
    per_layer: Floats,
    /// One row of their table, and room for a term on it.
    per_layer_row: Vec<f32>,
}

/// Scratch for up to [`MAX_ROWS`] rows.
struct Floats {
    arena: Arena,
    width: usize,
}

impl Floats {
    fn new(width: usize) -> Result<Self> {
        Ok(Self { arena: Arena::new(MAX_ROWS * width * size_of::<f32>())?, width })
    }

    fn rows(&mut self, count: usize) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.arena)[..count * self.width]
    }

    fn of(&mut self, batch: &Batch) -> &mut [f32] {
        self.rows(batch.rows.len())
    }

    /// For a layer that is narrower than the widest.
    fn narrowed(&mut self, batch: &Batch, width: usize) -> &mut [f32] {
        &mut self.of(batch)[..batch.rows.len() * width]
    }
}

fn inner_width(spec: &Spec) -> usize {
    spec.widest_hidden()
        .max(spec.widest(|attention| attention.width()))
        .max(spec.recurrence().map_or(0, |shape| shape.value_width()))
}

fn qkv_widths(spec: &Spec) -> [usize; 3] {
    let kv_width = spec.widest(|attention| attention.kv_width());
    [spec.widest(|attention| attention.query_width()), kv_width, kv_width]
}

pub fn load<S: Simd>(
    simd: S,
    spec: &Spec,
    tensors: &Weights<Tensor, Tensor>,
    threads: usize,
    pages: (usize, Paging),
    progress: &mut Progress,
) -> Result<Decoder<Cpu<S>>> {
    let (mut pool, mut store) = (Pool::new(threads)?, Store::for_tensors(tensors.matrices())?);
    let weights = tensors.convert(
        spec,
        |_, tensors| tensors.iter().map(|tensor| store.pack(tensor, &mut pool, progress)).collect(),
        Ok,
    )?;
    let [queries, keys, values] = qkv_widths(spec).map(Floats::new);
    let backend = Cpu {
        spec: spec.clone(),
        attention: Attention::new(spec, tensors.layers.clone(), pages, pool.threads())?,
        projector: Projector::new(simd, pool, spec)?,
        recurrent: Recurrent::new(spec, tensors.layers.clone())?,
        experts: Experts::new(spec)?,
        stream: Floats::new(spec.width)?,
        result: Floats::new(spec.width)?,
        aside: Floats::new(spec.width)?,
        qkv: [queries?, keys?, values?],
        inner: Floats::new(inner_width(spec))?,
        per_layer: Floats::new(spec.per_layer_total())?,
        per_layer_row: vec![0.0; 2 * spec.per_layer_total().next_multiple_of(matrix::STRIP)],
    };
    Ok(Decoder::new(backend, spec, weights))
}

/// About what the scratch takes once a full batch has run: the rows in `f32`, and the widest of them rounded.
pub fn scratch_bytes(spec: &Spec) -> u64 {
    let is_plain = spec.wiring == Wiring::Serial && spec.experts().is_none();
    let streams = if is_plain { 2 } else { 4 + usize::from(spec.experts().is_some()) };
    let projections: usize = qkv_widths(spec).into_iter().chain(recur::projection_widths(spec)).sum();
    let floats = streams * spec.width + projections + inner_width(spec) + spec.per_layer_total();
    (MAX_ROWS * (floats * size_of::<f32>() + inner_width(spec) * size_of::<i16>())) as u64
}

/// `ln(sum(exp(logits)))`: a logit less this is a log-probability.
pub fn log_sum_exp(logits: &[f32]) -> f32 {
    with_best!(s => vectorised!(s, kernels::rows::log_sum_exp(s, logits)))
}

impl<S> Cpu<S> {
    /// The stream and the per-layer inputs, as the latest pass left them.
    pub fn hand_over(&mut self, batch: &Batch) -> [&[f32]; 2] {
        [self.stream.of(batch), self.per_layer.of(batch)]
    }
}

impl<S: Simd> Backend for Cpu<S> {
    type Matrix = Matrix;
    type Vector = Vec<f32>;
    const ON_GPU: bool = false;

    fn max_rows(&self) -> usize {
        MAX_ROWS
    }

    fn drop_rows(&mut self, batch: &Batch, count: usize) -> bool {
        for floats in [&mut self.stream, &mut self.per_layer] {
            let start = count * floats.width;
            floats.of(batch).copy_within(start.., 0);
        }
        true
    }

    fn embed(&mut self, batch: &Batch, table: &Linear) -> Result<()> {
        self.attention.begin(batch);
        let stream = self.stream.of(batch).chunks_exact_mut(self.spec.width);
        for (index, (row, out)) in batch.rows.iter().zip(stream).enumerate() {
            table.matrix.row(row.token as usize, out);
            let scratch = bytemuck::cast_slice_mut(&mut self.result.arena);
            terms::add_to_embedding(self.projector.simd, table, (index, row.token), scratch, out);
            kernels::rows::scale(out, self.spec.embedding_scale);
        }
        Ok(())
    }

    fn overwrite(&mut self, batch: &Batch, first: usize, rows: &[f32]) -> Result<()> {
        self.stream.of(batch)[first * self.spec.width..][..rows.len()].copy_from_slice(rows);
        Ok(())
    }

    fn embed_per_layer(&mut self, batch: &Batch, table: &Linear, projection: &Linear, norm: Norm) -> Result<()> {
        self.per_layer_inputs(batch, [table, projection], norm)
    }

    fn attend(&mut self, batch: &Batch, block: Attend<Self>, output: Output) -> Result<()> {
        self.attention(batch, block, output)
    }

    fn recur(&mut self, batch: &Batch, block: Recur<Self>, output: Output) -> Result<()> {
        self.delta_net(batch, block, output)
    }

    fn feed_forward(&mut self, batch: &Batch, block: FeedForward<Self>, output: Output) -> Result<()> {
        self.dense(batch, block, output)
    }

    fn mix(&mut self, batch: &Batch, block: Mixture<Self>, picks: &mut [u32], output: Output) -> Result<()> {
        self.mixture(batch, block, picks, output)
    }

    fn add_per_layer(&mut self, batch: &Batch, layer: usize, gate_down: [&Linear; 2], output: Output) -> Result<()> {
        self.per_layer_block(batch, layer, gate_down, output)
    }

    fn rejoin(&mut self, batch: &Batch, norm: Option<Norm>) -> Result<()> {
        std::mem::swap(&mut self.aside, &mut self.result);
        self.deliver(batch, Output { norm, to: Sink::Stream });
        Ok(())
    }

    fn scale_stream(&mut self, batch: &Batch, scale: &Vec<f32>) -> Result<()> {
        vectorised!(self.projector.simd, kernels::rows::scale(self.stream.of(batch), scale[0]));
        Ok(())
    }

    fn logits(&mut self, batch: &Batch, norm: Norm, head: &Linear, out: &mut [f32]) -> Result<()> {
        let (stream, width, mut kept) = (self.stream.of(batch), self.spec.width, 0);
        for (index, _) in batch.rows.iter().enumerate().filter(|(_, row)| row.wants_logits) {
            stream.copy_within(index * width..(index + 1) * width, kept * width);
            kept += 1;
        }
        let x = Rows { values: &stream[..kept * width], norm: Some(norm), cancel: batch.cancel };
        self.projector.project(x, [head], [out], Write::Set)?;
        if let Some(cap) = self.spec.logit_cap {
            let (s, pool) = (self.projector.simd, &mut self.projector.pool);
            each_row(
                s,
                pool,
                out,
                self.spec.vocab,
                #[inline(always)]
                |_, row: &mut [f32]| kernels::rows::cap(s, row, cap),
            );
        }
        Ok(())
    }

    fn read_stream(&mut self, batch: &Batch, norm: Norm) -> Result<Vec<f32>> {
        let (s, width, eps) = (self.projector.simd, self.spec.width, self.spec.norm_eps);
        let mut normed = vec![0.0; batch.rows.len() * width];
        for (row, out) in self.stream.of(batch).chunks_exact(width).zip(normed.chunks_exact_mut(width)) {
            vectorised!(s, project::normalise(s, row, norm, eps, out));
        }
        Ok(normed)
    }

    fn copy_page(&mut self, copy: PageCopy) -> Result<()> {
        self.attention.copy_page(copy);
        Ok(())
    }

    fn copy_state(&mut self, copy: StateCopy) -> Result<()> {
        self.recurrent.copy(copy)
    }

    fn export(&mut self, held: Held, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(match held {
            Held::Page(id) => self.attention.page(id),
            Held::State(id) => self.recurrent.state(id)?,
        });
        Ok(())
    }

    fn import(&mut self, held: Held, bytes: &mut &[u8]) -> Result<()> {
        match held {
            Held::Page(id) => self.attention.fill_page(id, bytes),
            Held::State(id) => {
                let state = self.recurrent.state(id)?;
                take_bytes(bytes, state.len()).map(|bytes| state.copy_from_slice(bytes))
            }
        }
    }

    fn clear_pages(&mut self) -> Result<()> {
        self.recurrent.clear();
        self.attention.clear_pages()
    }

    fn take_adapter_time(&mut self) -> Duration {
        std::mem::take(&mut self.projector.adapter_time)
    }

    fn take_keys_read(&mut self) -> KeysRead {
        self.attention.retrieval.as_mut().map(|retrieval| std::mem::take(&mut retrieval.read)).unwrap_or_default()
    }

    fn scratch(&self) -> Scratch {
        let floats = self.qkv.iter().chain([&self.stream, &self.result, &self.aside, &self.inner, &self.per_layer]);
        let floats = floats.chain(self.recurrent.projections.iter().filter(|floats| floats.width > 0));
        let others = self.projector.arenas().into_iter().chain(self.experts.arenas()).chain([&self.attention.split]);
        let all = || floats.clone().map(|floats| &floats.arena).chain(others.clone());
        let index = self.attention.retrieval.as_ref().map_or(0, |retrieval| retrieval.index.bytes() as u64);
        let (bytes, regrown) = (index + all().map(Arena::resident_bytes).sum::<u64>(), self.projector.regrown);
        Scratch { bytes, buffers: all().count(), regrown, ..Scratch::default() }
    }

    fn load_matrix(&mut self, tensor: &Tensor, progress: &mut Progress) -> Result<Matrix> {
        Store::for_tensors([tensor].into_iter())?.pack(tensor, &mut self.projector.pool, progress)
    }

    fn load_factors(&mut self, tensors: &[&Tensor], cancel: &Cancel) -> Result<Vec<Matrix>> {
        factors::pack(self.projector.simd, &mut self.projector.pool, tensors, cancel)
    }

    fn load_vector(&self, values: Vec<f32>) -> Result<Vec<f32>> {
        Ok(values)
    }

    fn read_rows(&mut self, matrix: &Matrix, rows: Range<usize>) -> Result<Vec<f32>> {
        let mut values = vec![0.0; rows.len() * matrix.cols];
        let out = Disjoint::new(&mut values);
        self.projector.pool.each(rows.len(), |index| {
            // SAFETY: each task has its own row.
            matrix.row(rows.start + index, unsafe { out.part(index * matrix.cols, matrix.cols) });
        });
        Ok(values)
    }

    fn footprint(matrix: &Matrix) -> Footprint {
        Footprint { bytes: matrix.bytes(), is_quantised: !matrix.dtype.is_float() }
    }
}
