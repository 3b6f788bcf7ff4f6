//! The forward pass, written once for every back end.

use super::Weights;
use crate::engine::backend::{Backend, Batch};
use crate::engine::kv::PageCopy;
use crate::error::Result;

/// A decoder on some back end.
pub trait Model {
    /// Stores each row's keys and values in its sequence's pages, and fills `logits` (`[rows that ask, vocab]`).
    fn forward(&mut self, batch: &Batch, logits: &mut [f32]) -> Result<()>;
    fn copy_page(&mut self, copy: PageCopy) -> Result<()>;
    /// The most rows in one batch.
    fn max_rows(&self) -> usize;
}

pub struct Decoder<B: Backend> {
    pub backend: B,
    pub weights: Weights<B::Matrix, B::Vector>,
}

impl<B: Backend> Model for Decoder<B> {
    fn forward(&mut self, batch: &Batch, logits: &mut [f32]) -> Result<()> {
        let Self { backend, weights } = self;
        backend.embed(batch, &weights.embedding.matrix)?;
        for (index, layer) in weights.layers.iter().enumerate() {
            backend.project_qkv(batch, &layer.attention_norm, &layer.qkv)?;
            backend.attend(batch, index, &layer.attention_out)?;
            backend.feed_forward(batch, &layer.ffn_norm, &layer.gate_up, &layer.down)?;
            batch.cancel.check()?;
        }
        if !logits.is_empty() {
            backend.logits(batch, &weights.final_norm, weights.head.as_ref().unwrap_or(&weights.embedding), logits)?;
        }
        // A back end drops work once the flag is set, so only a pass that ends with it clear is whole.
        batch.cancel.check()
    }

    fn copy_page(&mut self, copy: PageCopy) -> Result<()> {
        self.backend.copy_page(copy)
    }

    fn max_rows(&self) -> usize {
        B::MAX_ROWS
    }
}
