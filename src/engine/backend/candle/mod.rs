//! The same operations on a candle device.

mod matrix;
mod pages;
mod terms;

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use candle_core::{D, Device, Tensor};
use matrix::Matrix;
pub use matrix::held_bytes;
use pages::Pages;

use super::{Backend, Batch, Footprint, Row};
use crate::engine::format;
use crate::engine::job::{Cancel, Progress};
use crate::engine::kv::PageCopy;
use crate::engine::model::patch::Projection;
use crate::engine::model::{Decoder, Spec, Weights};
use crate::engine::protocol::Scratch;
use crate::error::{Error, Result};

type Linear<'a> = Projection<'a, Matrix, Tensor>;

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::new(format!("The candle back end failed: {error}"))
    }
}

pub struct Candle {
    spec: Spec,
    device: Device,
    frequencies: Vec<f32>,
    pages: Pages,
    /// `[rows, width]`
    stream: Tensor,
    /// Cosines and sines, each `[rows, head_dim / 2]`
    turns: [Tensor; 2],
    /// Each `[heads, rows, head_dim]`
    qkv: Vec<Tensor>,
    adapter_time: Cell<Duration>,
}

pub fn load(
    device: Device,
    spec: &Spec,
    tensors: &Weights<format::Tensor, format::Tensor>,
    progress: &mut Progress,
) -> Result<Decoder<Candle>> {
    let weights = tensors.convert(
        |tensor| Matrix::upload(tensor, &device, |bytes| progress.advance(bytes)),
        |vector| Ok(Tensor::new(vector.to_f32().as_slice(), &device)?),
    )?;
    let unset = Tensor::new(0_f32, &device)?;
    let backend = Candle {
        spec: spec.clone(),
        frequencies: spec.rope.frequencies(spec.head_dim),
        pages: Pages::new(spec, &device),
        turns: [unset.clone(), unset.clone()],
        stream: unset,
        qkv: Vec::new(),
        adapter_time: Cell::default(),
        device,
    };
    Ok(Decoder::new(backend, weights))
}

impl Candle {
    fn project(&self, x: &Tensor, linear: &Linear, cancel: &Cancel) -> Result<Tensor> {
        let y = self.add_terms(linear.matrix.multiply(x, cancel)?, linear, |a| a.multiply(x, cancel), cancel)?;
        Ok(match linear.bias {
            Some(bias) => y.broadcast_add(bias)?,
            None => y,
        })
    }

    fn normed(&self, weight: &Tensor) -> Result<Tensor> {
        Ok(candle_nn::ops::rms_norm(&self.stream.contiguous()?, weight, self.spec.norm_eps)?)
    }

    fn rotated(&self, x: &Tensor) -> Result<Tensor> {
        Ok(candle_nn::rotary_emb::rope(&x.unsqueeze(0)?, &self.turns[0], &self.turns[1])?.squeeze(0)?)
    }

    /// Attention for one run of a sequence's rows: `[heads, rows, head_dim]` in and out.
    fn attend_run(&self, queries: &Tensor, run: &[Row], batch: &Batch, layer: usize) -> Result<Tensor> {
        let Spec { heads, kv_heads, head_dim, .. } = self.spec;
        let (group, len) = (heads / kv_heads, run[0].position + run.len());
        let hidden = |row: &Row, at| if at > row.position { f32::NEG_INFINITY } else { 0.0 };
        let mask: Vec<f32> = run.iter().flat_map(|row| (0..len).map(move |at| hidden(row, at))).collect();
        let mask = Tensor::from_vec(mask, (run.len(), len), &self.device)?;
        let one_head = |kv_head: usize| {
            batch.cancel.check()?;
            let (keys, values) = self.pages.read(batch.sequences[run[0].sequence], layer, kv_head, len)?;
            let queries = queries.narrow(0, kv_head * group, group)?.reshape((group * run.len(), head_dim))?;
            let scores = (queries.matmul(&keys.t()?)? / (head_dim as f64).sqrt())?;
            let scores = scores.reshape((group, run.len(), len))?.broadcast_add(&mask)?;
            let weights = candle_nn::ops::softmax_last_dim(&scores)?.flatten_to(1)?;
            Ok(weights.matmul(&values)?.reshape((group, run.len(), head_dim))?)
        };
        Ok(Tensor::cat(&(0..kv_heads).map(one_head).collect::<Result<Vec<_>>>()?, 0)?)
    }
}

impl Backend for Candle {
    type Matrix = Matrix;
    type Vector = Tensor;
    const MAX_ROWS: usize = 32;

    fn embed(&mut self, batch: &Batch, table: &Linear) -> Result<()> {
        let look_up = |matrix: &Matrix| matrix.rows(batch.rows.iter().map(|row| row.token as usize), &self.device);
        self.stream = self.add_terms(look_up(table.matrix)?, table, look_up, batch.cancel)?;
        let angles = batch.rows.iter().flat_map(|row| self.frequencies.iter().map(|f| row.position as f32 * f));
        let angles = Tensor::from_vec(angles.collect(), (batch.rows.len(), self.frequencies.len()), &self.device)?;
        self.turns = [angles.cos()?, angles.sin()?];
        Ok(())
    }

    fn project_qkv(&mut self, batch: &Batch, norm: &Tensor, qkv: &[Linear; 3]) -> Result<()> {
        let x = self.normed(norm)?;
        let by_head = |linear| {
            let y = self.project(&x, linear, batch.cancel)?.reshape((batch.rows.len(), (), self.spec.head_dim))?;
            Ok(y.transpose(0, 1)?.contiguous()?)
        };
        self.qkv = qkv.iter().map(by_head).collect::<Result<_>>()?;
        Ok(())
    }

    fn attend(&mut self, batch: &Batch, kv_layer: usize, out: &Linear) -> Result<()> {
        let (queries, keys) = (self.rotated(&self.qkv[0])?, self.rotated(&self.qkv[1])?);
        self.pages.write(batch, kv_layer, &Tensor::stack(&[&keys, &self.qkv[2]], 0)?)?;
        let run = |(first, run): (usize, &[Row])| {
            self.attend_run(&queries.narrow(1, first, run.len())?, run, batch, kv_layer)
        };
        let attended = Tensor::cat(&batch.runs().map(run).collect::<Result<Vec<_>>>()?, 1)?;
        let attended = attended.transpose(0, 1)?.flatten_from(D::Minus2)?.contiguous()?;
        self.stream = (&self.stream + self.project(&attended, out, batch.cancel)?)?;
        Ok(())
    }

    fn feed_forward(&mut self, batch: &Batch, norm: &Tensor, [gate, up]: &[Linear; 2], down: &Linear) -> Result<()> {
        let x = self.normed(norm)?;
        let hidden = (self.project(&x, gate, batch.cancel)?.silu()? * self.project(&x, up, batch.cancel)?)?;
        self.stream = (&self.stream + self.project(&hidden, down, batch.cancel)?)?;
        Ok(())
    }

    fn logits(&mut self, batch: &Batch, norm: &Tensor, head: &Linear, out: &mut [f32]) -> Result<()> {
        let asking = (0_u32..).zip(batch.rows).filter(|(_, row)| row.wants_logits).map(|(index, _)| index);
        let x = self.normed(norm)?.index_select(&Tensor::from_iter(asking, &self.device)?, 0)?;
        out.copy_from_slice(&self.project(&x, head, batch.cancel)?.flatten_all()?.to_vec1()?);
        Ok(())
    }

    fn copy_page(&mut self, copy: PageCopy) -> Result<()> {
        self.pages.copy(copy)
    }

    fn clear_pages(&mut self) -> Result<()> {
        self.pages = Pages::new(&self.spec, &self.device);
        Ok(())
    }

    fn take_adapter_time(&mut self) -> Duration {
        self.adapter_time.take()
    }

    fn scratch(&self) -> Option<Scratch> {
        None
    }

    fn load_matrix(&mut self, tensor: &format::Tensor, progress: &mut Progress) -> Result<Matrix> {
        Matrix::upload(tensor, &self.device, |bytes| progress.advance(bytes))
    }

    fn load_factors(&mut self, tensors: &[&format::Tensor], cancel: &Cancel) -> Result<Vec<Matrix>> {
        tensors.iter().map(|tensor| Matrix::upload(tensor, &self.device, |_| cancel.check())).collect()
    }

    fn load_vector(&self, values: Vec<f32>) -> Result<Tensor> {
        Ok(Tensor::new(values, &self.device)?)
    }

    fn read_rows(&mut self, matrix: &Matrix, rows: Range<usize>) -> Result<Vec<f32>> {
        Ok(matrix.rows(rows, &self.device)?.flatten_all()?.to_vec1()?)
    }

    fn footprint(matrix: &Matrix) -> Footprint {
        matrix.footprint
    }
}
