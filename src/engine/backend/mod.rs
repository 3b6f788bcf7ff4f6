//! The operations that a forward pass is made of, coarse enough for a back end to fuse.
//!
//! A back end owns the residual stream (`[rows, width]`), its scratch and the storage of the KV pages.

mod blocks;
pub mod candle;
pub mod cpu;
mod layout;

use std::ops::Range;
use std::time::Duration;

pub use blocks::{Attend, FeedForward, Mixture, Norm, Output, Recur, Sink};
pub use layout::{PageLayout, Paging, page_bytes};

use super::format::Tensor;
use super::job::{Cancel, Progress};
use super::kv::{Held, PageCopy, PageId, StateCopy};
use super::model::patch::Projection;
use super::protocol::{KeysRead, Scratch};
use crate::error::Result;

#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub token: u32,
    pub position: usize,
    /// An index into [`Batch::sequences`].
    pub sequence: usize,
    pub wants_logits: bool,
    /// For the rows of a picture that see one another, the position after the last of them. Otherwise 0.
    pub together: usize,
}

impl Row {
    pub fn last_seen(&self) -> usize {
        self.position.max(self.together.saturating_sub(1))
    }
}

/// A row attends to its own sequence up to [`Row::last_seen`], whether computed earlier or in this batch.
pub struct Batch<'a> {
    pub rows: &'a [Row],
    /// The pages of each sequence, with room for the rows.
    ///
    /// Each also has the recurrent state of its index, which must have read all tokens before the sequence's first row,
    /// unless there are none.
    pub sequences: &'a [&'a [PageId]],
    pub cancel: &'a Cancel,
    /// The one row's logits stay on the device, which draws the next token from them. The pass is only queued.
    pub draw: Option<Draw>,
    /// A GPU waits after each part of the pass, so that the part can be timed.
    pub timed: bool,
    /// The ropes turn by their long frequencies, as they must have for all that the sequences hold.
    pub long_rope: bool,
    /// Retrieval attention applies, if the model has it. It does not while a prompt is read.
    pub selects: bool,
}

/// How a token is chosen. A temperature of 0 comes with a `top_k` of 1.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub temperature: f32,
    pub top_k: usize,
    pub top_p: f32,
    pub min_p: f32,
    pub repeat_penalty: f32,
}

#[derive(Clone, Copy, Debug)]
pub struct Draw {
    pub rule: Rule,
    /// Where in the ring the token goes. Past the first slot, the row's own token is taken from the slot before.
    pub slot: usize,
    /// From 0 to 1.
    pub chance: f32,
}

/// Holds tokens that a device has drawn, so that several steps can be queued before one is read.
pub trait Ring {
    /// How many steps can be queued; 0 if only the host can follow `rule`.
    fn slots(&self, rule: &Rule) -> usize;

    /// Sets the tokens that the repeat penalty applies to. Those that are drawn join them.
    fn remember(&mut self, history: &[u32]) -> Result<()>;

    /// Draws from the logits of the pass that has just been queued.
    fn queue(&mut self, draw: Draw) -> Result<()>;

    /// Waits for the first `count` tokens, each with its log-probability.
    fn read(&mut self, count: usize) -> Result<Vec<(u32, f32)>>;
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
    /// Its memory is VRAM, and its operations return before they are done.
    const ON_GPU: bool;

    fn max_rows(&self) -> usize;

    /// Lets go of the batch's first `count` rows, if it can. The rest of the pass is then a batch of the others.
    fn drop_rows(&mut self, _batch: &Batch, _count: usize) -> bool {
        false
    }

    /// Starts a pass: the residual stream becomes the rows' embeddings, scaled as the spec says.
    fn embed(&mut self, batch: &Batch, table: &LinearOf<Self>) -> Result<()>;

    /// Puts `rows` in the place of the embeddings from row `first` on.
    fn overwrite(&mut self, batch: &Batch, first: usize, rows: &[f32]) -> Result<()>;

    /// Keeps for the pass each row's input for each layer: `(norm(projection(stream) / √width) + table[token] * √size)
    /// / √2`, where the norm goes over each layer's `size` values.
    fn embed_per_layer(
        &mut self,
        batch: &Batch,
        table: &LinearOf<Self>,
        projection: &LinearOf<Self>,
        norm: Norm<Self::Vector>,
    ) -> Result<()>;

    fn attend(&mut self, batch: &Batch, block: Attend<Self>, output: Output<Self::Vector>) -> Result<()>;

    fn recur(&mut self, batch: &Batch, block: Recur<Self>, output: Output<Self::Vector>) -> Result<()>;

    fn feed_forward(&mut self, batch: &Batch, block: FeedForward<Self>, output: Output<Self::Vector>) -> Result<()>;

    /// Adds to `picks` how many rows chose each expert. A GPU, which must wait for that, need do so only if timed.
    fn mix(
        &mut self,
        batch: &Batch,
        block: Mixture<Self>,
        picks: &mut [u32],
        output: Output<Self::Vector>,
    ) -> Result<()>;

    /// `down(act(gate(stream)) * input)`, where the input is the row's own for `layer`.
    fn add_per_layer(
        &mut self,
        batch: &Batch,
        layer: usize,
        gate_down: [&LinearOf<Self>; 2],
        output: Output<Self::Vector>,
    ) -> Result<()>;

    /// Adds to the stream what was put aside, through `norm`.
    fn rejoin(&mut self, batch: &Batch, norm: Option<Norm<Self::Vector>>) -> Result<()>;

    /// `scale` is one number.
    fn scale_stream(&mut self, batch: &Batch, scale: &Self::Vector) -> Result<()>;

    /// Ends a pass: normalises the rows that ask and projects them into `out`, or for the ring, with the spec's cap.
    fn logits(&mut self, batch: &Batch, norm: Norm<Self::Vector>, head: &LinearOf<Self>, out: &mut [f32])
    -> Result<()>;

    /// The stream through `norm`, on the host.
    fn read_stream(&mut self, batch: &Batch, norm: Norm<Self::Vector>) -> Result<Vec<f32>>;

    /// Returns once all that has been queued is done.
    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    fn ring(&mut self) -> Option<&mut dyn Ring> {
        None
    }

    fn copy_page(&mut self, copy: PageCopy) -> Result<()>;

    fn copy_state(&mut self, copy: StateCopy) -> Result<()>;

    /// Appends its bytes to `out`.
    fn export(&mut self, held: Held, out: &mut Vec<u8>) -> Result<()>;

    /// Takes from the front of `bytes` what [`Backend::export`] gave.
    fn import(&mut self, held: Held, bytes: &mut &[u8]) -> Result<()>;

    /// And the recurrent states.
    fn clear_pages(&mut self) -> Result<()>;

    /// What adapters' terms have taken of the time since the last call.
    fn take_adapter_time(&mut self) -> Duration;

    /// What retrieval attention has read since the last call.
    fn take_keys_read(&mut self) -> KeysRead {
        KeysRead::default()
    }

    fn scratch(&self) -> Scratch;

    /// Loads a matrix that takes the place of one of the model's.
    fn load_matrix(&mut self, tensor: &Tensor, progress: &mut Progress) -> Result<Self::Matrix>;

    /// Loads the A and B of an adapter's terms, which hold F32, F16 or BF16.
    fn load_factors(&mut self, tensors: &[&Tensor], cancel: &Cancel) -> Result<Vec<Self::Matrix>>;

    fn load_vector(&self, values: Vec<f32>) -> Result<Self::Vector>;

    /// `[rows, cols]`, dequantised.
    fn read_rows(&mut self, matrix: &Self::Matrix, rows: Range<usize>) -> Result<Vec<f32>>;

    fn footprint(matrix: &Self::Matrix) -> Footprint;
}
