//! The CPU back end: our own kernels on a persistent pool, with all memory set aside at load.
#![allow(unsafe_code)]

mod attend;
mod bandwidth;
mod factors;
mod kernels;
mod matrix;
mod pool;
mod project;
pub mod simd;
mod terms;

use std::ops::Range;
use std::time::Duration;

use attend::Attention;
pub use attend::page_bytes;
pub use bandwidth::measure_bandwidth;
use matrix::{Matrix, Store};
use pool::{Disjoint, Pool};
use project::{Linear, Projector, Rows, Write};
use simd::{Simd, vectorised, with_best};

use super::{Backend, Batch, Footprint};
use crate::engine::format::{Arena, Tensor};
use crate::engine::job::{Cancel, Progress};
use crate::engine::kv::PageCopy;
use crate::engine::model::{Decoder, Spec, Weights};
use crate::engine::protocol::Scratch;
use crate::error::Result;

/// Enough rows to make reading and unpacking the weights a small part of a pass.
const MAX_ROWS: usize = 256;

pub struct Cpu<S> {
    spec: Spec,
    projector: Projector<S>,
    attention: Attention,
    /// `[rows, width]`
    stream: Floats,
    /// `[rows, query_width]`, then `[rows, kv_width]` twice
    qkv: [Floats; 3],
    /// `[rows, query_width]`
    attended: Floats,
    /// `[rows, ffn_width]`
    hidden: Floats,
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

    fn of(&mut self, batch: &Batch) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.arena)[..batch.rows.len() * self.width]
    }
}

/// `spec` counts only the layers in `tensors`.
pub fn load<S: Simd>(
    simd: S,
    spec: &Spec,
    tensors: &Weights<Tensor, Tensor>,
    threads: usize,
    pages: usize,
    progress: &mut Progress,
) -> Result<Decoder<Cpu<S>>> {
    let (mut pool, mut store) = (Pool::new(threads)?, Store::for_tensors(tensors.matrices())?);
    let weights = tensors.convert(
        |tensors| tensors.iter().map(|tensor| store.pack(tensor, &mut pool, progress)).collect(),
        |vector| Ok(vector.to_f32()),
    )?;
    let backend = Cpu {
        spec: spec.clone(),
        attention: Attention::new(spec, pages, pool.threads())?,
        projector: Projector::new(simd, pool, spec)?,
        stream: Floats::new(spec.width)?,
        qkv: [Floats::new(spec.query_width())?, Floats::new(spec.kv_width())?, Floats::new(spec.kv_width())?],
        attended: Floats::new(spec.query_width())?,
        hidden: Floats::new(spec.ffn_width)?,
    };
    Ok(Decoder::new(backend, weights))
}

/// About what the scratch takes once a full batch has run: the rows in `f32`, and the widest of them rounded.
pub fn scratch_bytes(spec: &Spec) -> u64 {
    let floats = 2 * (spec.width + spec.query_width() + spec.kv_width()) + spec.ffn_width;
    (MAX_ROWS * (floats * size_of::<f32>() + spec.ffn_width * size_of::<i16>())) as u64
}

/// `ln(sum(exp(logits)))`: a logit less this is a log-probability.
pub fn log_sum_exp(logits: &[f32]) -> f32 {
    with_best!(s => vectorised!(s, kernels::rows::log_sum_exp(s, logits)))
}

impl<S> Cpu<S> {
    /// `[rows, width]`, as the latest pass left it.
    pub fn stream(&mut self, batch: &Batch) -> &[f32] {
        self.stream.of(batch)
    }
}

impl<S: Simd> Backend for Cpu<S> {
    type Matrix = Matrix;
    type Vector = Vec<f32>;
    const ON_GPU: bool = false;

    fn max_rows(&self) -> usize {
        MAX_ROWS
    }

    fn embed(&mut self, batch: &Batch, table: &Linear) -> Result<()> {
        self.attention.begin(batch);
        for (row, out) in batch.rows.iter().zip(self.stream.of(batch).chunks_exact_mut(self.spec.width)) {
            table.matrix.row(row.token as usize, out);
            terms::add_to_embedding(
                self.projector.simd,
                table,
                row.token as usize,
                bytemuck::cast_slice_mut(&mut self.hidden.arena),
                out,
            );
        }
        Ok(())
    }

    fn project_qkv(&mut self, batch: &Batch, norm: &Vec<f32>, qkv: &[Linear; 3]) -> Result<()> {
        let x = Rows { values: self.stream.of(batch), norm: Some(norm), cancel: batch.cancel };
        self.projector.project(x, qkv.each_ref(), self.qkv.each_mut().map(|out| out.of(batch)), Write::Set)
    }

    fn attend(&mut self, batch: &Batch, kv_layer: usize, out: &Linear) -> Result<()> {
        let Projector { simd, pool, .. } = &mut self.projector;
        self.attention.store(*simd, pool, batch, kv_layer, self.qkv.each_mut().map(|x| x.of(batch)));
        self.attention.attend(*simd, pool, batch, kv_layer, self.qkv[0].of(batch), self.attended.of(batch));
        let x = Rows { values: self.attended.of(batch), norm: None, cancel: batch.cancel };
        self.projector.project(x, [out], [self.stream.of(batch)], Write::Add)
    }

    fn feed_forward(&mut self, batch: &Batch, norm: &Vec<f32>, gate_up: &[Linear; 2], down: &Linear) -> Result<()> {
        let x = Rows { values: self.stream.of(batch), norm: Some(norm), cancel: batch.cancel };
        self.projector.gated(x, gate_up, self.hidden.of(batch))?;
        let x = Rows { values: self.hidden.of(batch), norm: None, cancel: batch.cancel };
        self.projector.project(x, [down], [self.stream.of(batch)], Write::Add)
    }

    fn logits(&mut self, batch: &Batch, norm: &Vec<f32>, head: &Linear, out: &mut [f32]) -> Result<()> {
        let (stream, width, mut kept) = (self.stream.of(batch), self.spec.width, 0);
        for (index, _) in batch.rows.iter().enumerate().filter(|(_, row)| row.wants_logits) {
            stream.copy_within(index * width..(index + 1) * width, kept * width);
            kept += 1;
        }
        let x = Rows { values: &stream[..kept * width], norm: Some(norm), cancel: batch.cancel };
        self.projector.project(x, [head], [out], Write::Set)
    }

    fn copy_page(&mut self, copy: PageCopy) -> Result<()> {
        self.attention.copy_page(copy);
        Ok(())
    }

    fn clear_pages(&mut self) -> Result<()> {
        self.attention.clear_pages()
    }

    fn take_adapter_time(&mut self) -> Duration {
        std::mem::take(&mut self.projector.adapter_time)
    }

    fn scratch(&self) -> Scratch {
        let floats = self.qkv.iter().chain([&self.stream, &self.attended, &self.hidden]).map(|floats| &floats.arena);
        let all = || floats.clone().chain(self.projector.arenas()).chain([&self.attention.split]);
        let (bytes, regrown) = (all().map(Arena::resident_bytes).sum(), self.projector.regrown);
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
