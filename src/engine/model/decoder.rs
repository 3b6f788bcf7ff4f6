//! The forward pass, written once for every back end.

use std::any::Any;
use std::sync::Arc;

use super::attach::attach;
use super::patch::{Change, Stack};
use super::{Part, Slot, Weights};
use crate::engine::backend::{Backend, Batch};
use crate::engine::job::Job;
use crate::engine::kv::PageCopy;
use crate::error::{Error, Result};

/// An adapter on one model's back end. Its memory goes with the last copy.
#[derive(Clone)]
pub struct Attached {
    patches: Arc<dyn Any + Send + Sync>,
    pub bytes: u64,
}

/// A decoder on some back end.
pub trait Model {
    /// Stores each row's keys and values in its sequence's pages, and fills `logits` (`[rows that ask, vocab]`).
    fn forward(&mut self, batch: &Batch, logits: &mut [f32]) -> Result<()>;
    fn copy_page(&mut self, copy: PageCopy) -> Result<()>;
    /// The most rows in one batch.
    fn max_rows(&self) -> usize;
    fn attach(&mut self, changes: &[Change], job: &Job) -> Result<Attached>;
    /// Makes later passes apply these adapters, in order, each with its strength.
    fn activate(&mut self, stack: &[(Attached, f32)]) -> Result<()>;
}

pub struct Decoder<B: Backend> {
    backend: B,
    weights: Weights<B::Matrix, B::Vector>,
    stack: Stack<B::Matrix, B::Vector>,
}

impl<B: Backend> Decoder<B> {
    pub fn new(backend: B, weights: Weights<B::Matrix, B::Vector>) -> Self {
        Self { backend, weights, stack: Stack(Vec::new()) }
    }
}

impl<B: Backend> Model for Decoder<B> {
    fn forward(&mut self, batch: &Batch, logits: &mut [f32]) -> Result<()> {
        let Self { backend, weights, stack } = self;
        backend.embed(batch, &stack.linear(Slot::Embedding, &weights.embedding))?;
        for (index, layer) in weights.layers.iter().enumerate() {
            let norm = |part, base| stack.norm(Slot::Layer(index, part), base);
            let linear = |part, base| stack.linear(Slot::Layer(index, part), base);
            let ([q, k, v], [gate, up]) = (&layer.qkv, &layer.gate_up);
            let qkv = [linear(Part::Query, q), linear(Part::Key, k), linear(Part::Value, v)];
            backend.project_qkv(batch, norm(Part::AttentionNorm, &layer.attention_norm), &qkv)?;
            backend.attend(batch, index, &linear(Part::AttentionOut, &layer.attention_out))?;
            let (gate_up, down) = ([linear(Part::Gate, gate), linear(Part::Up, up)], linear(Part::Down, &layer.down));
            backend.feed_forward(batch, norm(Part::FfnNorm, &layer.ffn_norm), &gate_up, &down)?;
            batch.cancel.check()?;
        }
        if !logits.is_empty() {
            let head = stack.linear(Slot::Head, weights.head.as_ref().unwrap_or(&weights.embedding));
            backend.logits(batch, stack.norm(Slot::FinalNorm, &weights.final_norm), &head, logits)?;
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

    fn attach(&mut self, changes: &[Change], job: &Job) -> Result<Attached> {
        let (patches, bytes) = attach(&mut self.backend, &self.weights, changes, job)?;
        Ok(Attached { patches: Arc::new(patches), bytes })
    }

    fn activate(&mut self, stack: &[(Attached, f32)]) -> Result<()> {
        let own = |(attached, strength): &(Attached, f32)| Some((attached.patches.clone().downcast().ok()?, *strength));
        let stack = stack.iter().map(own).collect::<Option<_>>();
        self.stack = Stack(stack.ok_or_else(|| Error::new("The adapter was loaded for another back end."))?);
        Ok(())
    }
}
