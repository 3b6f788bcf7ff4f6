//! The back end for GPUs: candle's tensors and quantised products, with our own kernels between them.
//!
//! Operations only queue work. Nothing waits for the device until a result is read.
#![allow(unsafe_code)]

mod check;
mod gpu;
mod kernels;
mod layer;
mod matrix;
mod pace;
mod pages;
mod project;
mod recur;
mod ring;
mod rows;
mod stack;
mod stream;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use candle_core::DType;
pub use gpu::{Found, Gpu, faults, find};
pub use kernels::obstacle;
use kernels::{Addend, Curve, FEW_ROWS, Mixing, PARTIAL_QUERIES};
use matrix::{Matrix, Uploader};
use pace::Pace;
use pages::Pages;
use project::Input;
use recur::States;
use rows::Rows;
use stack::Stack;

use super::{Attend, Backend, Batch, FeedForward, Footprint, Mixture, PageLayout, Recur, Ring, Sink};
use crate::engine::budget::GPU_KV;
use crate::engine::format::Tensor;
use crate::engine::job::{Cancel, Progress};
use crate::engine::kv::{Held, PageCopy, StateCopy};
use crate::engine::model::patch::Projection;
use crate::engine::model::{Decoder, Shape, Slot, Spec, Weights, Wiring};
use crate::engine::protocol::{Device, Scratch};
use crate::error::{Error, Result};

type Linear<'a> = Projection<'a, Matrix, Rows>;
type Norm<'a> = super::Norm<'a, Rows>;
type Output<'a> = super::Output<'a, Rows>;

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        // candle keeps only the text of a driver's error.
        const FULL: [&str; 4] = ["OUT_OF_MEMORY", "ALLOC_FAILED", "OutOfMemory", "Failed to create metal resource"];
        let text = match error {
            candle_core::Error::WithBacktrace { inner, .. } => return Self::from(*inner),
            error => error.to_string(),
        };
        match text.strip_prefix("DriverError(").and_then(|rest| rest.strip_suffix("\")")?.split_once(", \"")) {
            _ if FULL.iter().any(|sign| text.contains(sign)) => Self::OutOfVram,
            Some((code, words)) => Self::new(format!("NVIDIA's driver reports {code}: {words}")),
            None => Self::new(format!("The candle back end failed: {text}")),
        }
    }
}

pub struct Candle {
    gpu: Arc<Gpu>,
    spec: Spec,
    layout: PageLayout,
    pages: Pages,
    states: States,
    tokens: ring::Tokens,
    /// For each rope, its usual ones and its long ones.
    frequencies: Vec<[Rows; 2]>,
    /// `[rows, 1]`
    ids: Rows,
    /// `[rows, width]` each
    stream: Rows,
    normed: Rows,
    /// `[rows, layers * per_layer_width]`
    per_layer: Option<Rows>,
    /// Has yet to be added to the stream.
    pending: Option<Addend>,
    /// See [`Sink::Aside`].
    aside: Option<Rows>,
    /// Attention's partial results.
    partial: Rows,
    /// Holds a layer's results while it decodes. Those of a prompt come from the device's pool.
    arena: Rows,
    arena_used: usize,
    pace: Pace,
    adapter_time: Duration,
}

/// The processor cannot be stopped inside a product, so its passes are short.
fn max_rows(device: Device) -> usize {
    if device == Device::CandleCpu { 32 } else { 512 }
}

/// The floats of the results of `rows` in a layer, or before the first.
fn layer_floats(spec: &Spec, rows: usize) -> usize {
    let attention = 2 * spec.widest(|shape| shape.query_width() + shape.kv_width());
    let recurrence =
        spec.recurrence().map_or(0, |shape| shape.channels() + 2 * (shape.value_width() + shape.value_heads));
    let dense = 2 * spec.width + attention.max(recurrence) + 3 * spec.widest_hidden();
    let normed_aside = if spec.wiring == Wiring::Sandwiched { spec.width } else { 0 };
    let mixed = spec.experts().map_or(0, |experts| {
        Mixing::work_words(experts, rows, spec.width) + rows * (experts.count + spec.width + normed_aside)
    });
    (rows * dense + mixed).max(rows * 2 * spec.per_layer_total())
}

fn arena_floats(spec: &Spec) -> usize {
    layer_floats(spec, FEW_ROWS) + spec.vocab.next_multiple_of(4)
}

/// About what a model needs on `device` beside its weights, adapters and pages: the buffers that last, and a whole
/// pass's results.
pub fn work_bytes(spec: &Spec, device: Device) -> u64 {
    let rows = max_rows(device);
    let pass = rows * (1 + 2 * spec.width + spec.per_layer_total() + spec.widest_hidden()) + layer_floats(spec, rows);
    let ropes: usize = spec.ropes.iter().map(|rope| 2 * rope.frequencies.len()).sum();
    let tables = 2 * pages::TABLE_PAGES + ring::words(spec.vocab).iter().sum::<usize>() + ropes;
    4 * (pass + tables + arena_floats(spec) + PARTIAL_QUERIES * (spec.widest(|shape| shape.head_dim) + 2)) as u64
}

pub fn load(
    gpu: &Arc<Gpu>,
    spec: &Spec,
    tensors: &Weights<Tensor, Tensor>,
    progress: &mut Progress,
) -> Result<Decoder<Candle>> {
    let mut uploader = Uploader::new(gpu);
    let weights = tensors.convert(
        spec,
        |slot, tensors| match spec.shape(slot) {
            Some(Shape::Experts(..)) => {
                let stack = Arc::new(Stack::upload(gpu, tensors, |bytes| progress.advance(bytes))?);
                Ok(tensors.iter().map(|_| Matrix::Expert(stack.clone())).collect())
            }
            _ => uploader.together(tensors, |bytes| progress.advance(bytes)),
        },
        |vector| Rows::upload(gpu, &vector),
    )?;
    let (rows, floats) = (max_rows(gpu.id.device), |count, width| Rows::lasting(gpu, count, width, DType::F32));
    let (layout, upload) =
        (PageLayout::new(spec, tensors.layers.clone(), GPU_KV), |values: &[f32]| Rows::upload(gpu, values));
    let frequencies = spec.ropes.iter().map(|rope| Ok([upload(&rope.frequencies)?, upload(rope.frequencies(true))?]));
    let backend = Candle {
        gpu: gpu.clone(),
        spec: spec.clone(),
        pages: Pages::new(gpu, layout.bytes())?,
        layout,
        states: States::new(gpu, spec, tensors.layers.clone()),
        tokens: ring::Tokens::new(gpu, spec.vocab, tensors.holds(Slot::Embedding))?,
        frequencies: frequencies.collect::<Result<_>>()?,
        ids: Rows::lasting(gpu, rows, 1, DType::U32)?,
        stream: floats(rows, spec.width)?,
        normed: floats(rows, spec.width)?,
        per_layer: spec.per_layer_width.map(|_| floats(rows, spec.per_layer_total())).transpose()?,
        pending: None,
        aside: None,
        partial: floats(PARTIAL_QUERIES, spec.widest(|shape| shape.head_dim) + 2)?,
        arena: floats(1, arena_floats(spec))?,
        arena_used: 0,
        pace: Pace::new(),
        adapter_time: Duration::ZERO,
    };
    Ok(Decoder::new(backend, spec, weights))
}

impl Candle {
    /// Returns the stream's rows, to be filled.
    fn begin(&mut self, batch: &Batch) -> Result<Rows> {
        (self.pending, self.aside, self.arena_used) = (None, None, 0);
        self.pace.begin();
        self.pages.begin(batch)?;
        Ok(self.stream.rows(0..batch.rows.len()))
    }

    /// Starts a pass in the middle, from the stream and the per-layer inputs as another back end left them.
    pub fn take_over(&mut self, batch: &Batch, [stream, per_layer]: [&[f32]; 2]) -> Result<()> {
        let own = [Some(self.begin(batch)?), self.per_layer(batch.rows.len()).ok()];
        own.iter().flatten().zip([stream, per_layer]).try_for_each(|(to, values)| {
            let sent = candle_core::Tensor::from_slice(values, (1, ()), &self.gpu.device)?;
            self.gpu.transfer(&Rows::of_result(&self.gpu, &sent)?, to)
        })
    }

    /// The step before, if its token is still on the device and is this one's.
    fn drawn_in(batch: &Batch) -> Option<usize> {
        batch.draw.and_then(|draw| draw.slot.checked_sub(1))
    }

    /// Fills `out` with the rows of `table` for the tokens that `embed` has sent, times `scale`.
    fn embeddings(&mut self, batch: &Batch, table: &Linear, out: Rows, scale: f32) -> Result<()> {
        let ids = Self::drawn_in(batch).map_or_else(|| self.ids.rows(0..out.count), |slot| self.tokens.token(slot));
        // SAFETY: the tokens have been checked or were drawn from the vocabulary, and each table has a row for each.
        let mut look_up = |matrix, out| unsafe { self.look_up(matrix, &ids, out) };
        let lows = table.terms().map(|added| look_up(&added.term.a, None)).collect::<Result<Vec<_>>>()?;
        let out = [look_up(table.matrix, Some(out))?];
        self.add_terms(std::slice::from_ref(table), &out, &lows)?;
        if scale == 1.0 { Ok(()) } else { self.gpu.bend(Curve::times(scale), &out[0]) }
    }
}

fn only_mixed<T>() -> Result<T> {
    Err(Error::new("A mixture's matrices and another operation's have been confused."))
}

impl Backend for Candle {
    type Matrix = Matrix;
    type Vector = Rows;
    const ON_GPU: bool = true;

    fn max_rows(&self) -> usize {
        self.stream.count
    }

    fn embed(&mut self, batch: &Batch, table: &Linear) -> Result<()> {
        let stream = self.begin(batch)?;
        if Self::drawn_in(batch).is_none() {
            let tokens: Vec<_> = batch.rows.iter().map(|row| row.token).collect();
            assert!(tokens.iter().all(|&token| (token as usize) < self.spec.vocab));
            self.gpu.put(&tokens, &self.ids)?;
        }
        self.embeddings(batch, table, stream, self.spec.embedding_scale)
    }

    fn overwrite(&mut self, _: &Batch, first: usize, rows: &[f32]) -> Result<()> {
        let sent = candle_core::Tensor::from_slice(rows, (1, ()), &self.gpu.device)?;
        self.gpu.transfer(
            &Rows::of_result(&self.gpu, &sent)?,
            &self.stream.rows(first..first + rows.len() / self.spec.width),
        )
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

    fn rejoin(&mut self, _: &Batch, norm: Option<Norm>) -> Result<()> {
        self.aside.take().map_or(Ok(()), |aside| self.deliver(aside, Output { norm, to: Sink::Stream }))
    }

    fn scale_stream(&mut self, batch: &Batch, scale: &Rows) -> Result<()> {
        let stream = self.settled_stream(batch.rows.len())?;
        self.gpu.gate(Curve::times(1.0), scale, Some(&stream), &stream)
    }

    fn logits(&mut self, batch: &Batch, norm: Norm, head: &Linear, out: &mut [f32]) -> Result<()> {
        let (rows, head) = (batch.rows.len(), std::slice::from_ref(head));
        let x = if batch.rows.iter().all(|row| row.wants_logits) {
            self.normed(rows, norm, head)?
        } else {
            let (stream, mut first, mut kept) = (self.settled_stream(rows)?, 0, 0);
            for run in batch.rows.chunk_by(|a, b| a.wants_logits == b.wants_logits) {
                if run[0].wants_logits {
                    let (from, to) = (stream.rows(first..first + run.len()), self.normed.rows(kept..kept + run.len()));
                    self.gpu.add_and_norm(&from, None, Some((norm, &to)), self.spec.norm_eps)?;
                    kept += run.len();
                }
                first += run.len();
            }
            Input::of(self.normed.rows(0..kept))
        };
        self.recycle();
        let logits = self.project(&x, head, None, batch)?.remove(0);
        if self.spec.logit_cap.is_some() {
            self.gpu.bend(Curve::cap(self.spec.logit_cap), &logits)?;
        }
        match batch.draw {
            Some(_) => self.tokens.logits = Some(logits),
            None => out.copy_from_slice(&logits.read(&self.gpu)?),
        }
        Ok(())
    }

    fn read_stream(&mut self, batch: &Batch, norm: Norm) -> Result<Vec<f32>> {
        self.normalise(batch.rows.len(), norm)?.read(&self.gpu)
    }

    fn wait(&mut self) -> Result<()> {
        self.gpu.wait().map(|()| self.pace.measure())
    }

    fn ring(&mut self) -> Option<&mut dyn Ring> {
        Some(&mut self.tokens)
    }

    fn copy_page(&mut self, copy: PageCopy) -> Result<()> {
        self.pages.copy(copy)
    }

    fn copy_state(&mut self, copy: StateCopy) -> Result<()> {
        self.states.copy(copy)
    }

    fn export(&mut self, held: Held, out: &mut Vec<u8>) -> Result<()> {
        match held {
            Held::Page(id) => self.pages.commit(id)?.export::<u32>(&self.gpu, out),
            Held::State(_) if self.states.is_empty() => Ok(()),
            Held::State(id) => self.states.commit(id)?.export::<f32>(&self.gpu, out),
        }
    }

    fn import(&mut self, held: Held, bytes: &mut &[u8]) -> Result<()> {
        match held {
            Held::Page(id) => self.pages.commit(id)?.import::<u32>(&self.gpu, bytes),
            Held::State(_) if self.states.is_empty() => Ok(()),
            Held::State(id) => self.states.commit(id)?.import::<f32>(&self.gpu, bytes),
        }
    }

    fn clear_pages(&mut self) -> Result<()> {
        self.states.clear();
        self.pages.clear();
        Ok(())
    }

    fn take_adapter_time(&mut self) -> Duration {
        std::mem::take(&mut self.adapter_time)
    }

    fn scratch(&self) -> Scratch {
        let own = [&self.ids, &self.stream, &self.normed, &self.partial, &self.arena, &self.pages.table];
        let all = || own.into_iter().chain(&self.per_layer).chain(self.tokens.buffers());
        Scratch { bytes: all().map(Rows::bytes).sum(), buffers: all().count(), ..Scratch::default() }
    }

    fn load_matrix(&mut self, tensor: &Tensor, progress: &mut Progress) -> Result<Matrix> {
        Ok(Uploader::new(&self.gpu).together(&[tensor], |bytes| progress.advance(bytes))?.remove(0))
    }

    fn load_factors(&mut self, tensors: &[&Tensor], cancel: &Cancel) -> Result<Vec<Matrix>> {
        assert!(tensors.iter().all(|tensor| tensor.dtype.is_float()));
        Uploader::new(&self.gpu).together(tensors, |_| cancel.check())
    }

    fn load_vector(&self, values: Vec<f32>) -> Result<Rows> {
        Rows::upload(&self.gpu, &values)
    }

    fn read_rows(&mut self, matrix: &Matrix, rows: Range<usize>) -> Result<Vec<f32>> {
        let own = match matrix {
            Matrix::Floats(floats) => 0..floats.rows,
            Matrix::Quantised(_, own) => own.clone(),
            Matrix::Expert(_) => return only_mixed(),
        };
        assert!(rows.end <= own.len());
        let ids = Rows::upload(&self.gpu, &rows.map(|row| (own.start + row) as u32).collect::<Vec<_>>())?;
        // SAFETY: the rows have been checked.
        unsafe { self.look_up(matrix, &ids, None) }?.read(&self.gpu)
    }

    fn footprint(matrix: &Matrix) -> Footprint {
        let is_quantised = match matrix {
            Matrix::Expert(stack) => !stack.kind.dtype().is_float(),
            _ => matrix.floats().is_none(),
        };
        Footprint { bytes: matrix.bytes(), is_quantised }
    }
}
