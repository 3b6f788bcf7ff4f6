//! The operations that a forward pass is made of, coarse enough for a back end to fuse.
//!
//! A back end owns the residual stream (`[rows, width]`), its scratch and the storage of the KV pages.

pub mod candle;
pub mod cpu;

use std::ops::Range;
use std::time::Duration;

use super::format::Tensor;
use super::job::{Cancel, Progress};
use super::kv::{PageCopy, PageId};
use super::model::patch::Projection;
use super::protocol::Scratch;
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub token: u32,
    pub position: usize,
    /// An index into [`Batch::sequences`].
    pub sequence: usize,
    pub wants_logits: bool,
}

/// A row attends to its own sequence up to its own position, whether computed earlier or in this batch.
pub struct Batch<'a> {
    pub rows: &'a [Row],
    /// The pages of each sequence, with room for the rows.
    pub sequences: &'a [&'a [PageId]],
    pub cancel: &'a Cancel,
}

impl Batch<'_> {
    /// The rows in runs that each belong to one sequence, at consecutive positions; each with its first index.
    pub fn runs(&self) -> impl Iterator<Item = (usize, &[Row])> {
        let runs = self.rows.chunk_by(|a, b| a.sequence == b.sequence && a.position + 1 == b.position);
        runs.scan(0, |next, run| Some((std::mem::replace(next, *next + run.len()), run)))
    }
}

#[derive(Clone, Copy)]
pub struct Footprint {
    pub bytes: usize,
    pub is_quantised: bool,
}

pub type LinearOf<'a, B> = Projection<'a, <B as Backend>::Matrix, <B as Backend>::Vector>;

pub trait Backend: Sized {
    type Matrix: Send + Sync + 'static;
    type Vector: Send + Sync + 'static;
    const MAX_ROWS: usize;

    /// Starts a pass: the residual stream becomes the rows' embeddings.
    fn embed(&mut self, batch: &Batch, table: &LinearOf<Self>) -> Result<()>;

    /// Normalises the stream and projects it to queries, keys and values, which `attend` then uses.
    fn project_qkv(&mut self, batch: &Batch, norm: &Self::Vector, qkv: &[LinearOf<Self>; 3]) -> Result<()>;

    /// Applies rope, stores keys and values in the pages of `kv_layer`, attends, and adds the projected result.
    fn attend(&mut self, batch: &Batch, kv_layer: usize, out: &LinearOf<Self>) -> Result<()>;

    /// Adds `down(silu(gate(x)) * up(x))` to the stream, where `x` is the normalised stream.
    fn feed_forward(
        &mut self,
        batch: &Batch,
        norm: &Self::Vector,
        gate_up: &[LinearOf<Self>; 2],
        down: &LinearOf<Self>,
    ) -> Result<()>;

    /// Ends a pass: normalises the rows that ask and projects them into `out`.
    fn logits(&mut self, batch: &Batch, norm: &Self::Vector, head: &LinearOf<Self>, out: &mut [f32]) -> Result<()>;

    fn copy_page(&mut self, copy: PageCopy) -> Result<()>;

    fn clear_pages(&mut self) -> Result<()>;

    /// What adapters' terms have taken of the time since the last call.
    fn take_adapter_time(&mut self) -> Duration;

    /// `None` if it keeps no buffers from pass to pass.
    fn scratch(&self) -> Option<Scratch>;

    /// Loads a matrix that takes the place of one of the model's.
    fn load_matrix(&mut self, tensor: &Tensor, progress: &mut Progress) -> Result<Self::Matrix>;

    /// Loads the A and B of an adapter's terms, which hold F32, F16 or BF16.
    fn load_factors(&mut self, tensors: &[&Tensor], cancel: &Cancel) -> Result<Vec<Self::Matrix>>;

    fn load_vector(&self, values: Vec<f32>) -> Result<Self::Vector>;

    /// `[rows, cols]`, dequantised.
    fn read_rows(&mut self, matrix: &Self::Matrix, rows: Range<usize>) -> Result<Vec<f32>>;

    fn footprint(matrix: &Self::Matrix) -> Footprint;
}
