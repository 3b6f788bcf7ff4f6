//! The forward pass, written once for every back end.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attach::attach;
use super::patch::{Change, Stack};
use super::{Part, Slot, Weights};
use crate::engine::backend::{Backend, Batch, Ring};
use crate::engine::job::Job;
use crate::engine::kv::PageCopy;
use crate::engine::protocol::{Profile, Scratch, Split, Traffic};
use crate::error::{Error, Result};

/// An adapter on one model's back end. Its memory goes with the last copy.
#[derive(Clone)]
pub struct Attached {
    pub(super) patches: Arc<dyn Any + Send + Sync>,
    pub bytes: u64,
    /// The part of `bytes` that is on a GPU.
    pub vram_bytes: u64,
}

impl Attached {
    pub(super) fn patches<T: Any + Send + Sync>(&self) -> Result<Arc<T>> {
        self.patches.clone().downcast().map_err(|_| Error::new("The adapter was loaded for another back end."))
    }
}

/// A decoder on some back end.
pub trait Model {
    /// Stores each row's keys and values in its sequence's pages, and fills `logits` (`[rows that ask, vocab]`).
    fn forward(&mut self, batch: &Batch, logits: &mut [f32]) -> Result<()>;
    fn copy_page(&mut self, copy: PageCopy) -> Result<()>;
    /// Gives back the memory of every page.
    fn clear_pages(&mut self) -> Result<()>;
    /// Where the time of the latest pass went, and the weights that it read.
    fn last_pass(&self) -> &Profile;
    /// With the bytes of it that are on a GPU.
    fn scratch(&self) -> (Scratch, u64);
    /// `None` if the logits are on the host anyway.
    fn ring(&mut self) -> Option<&mut dyn Ring>;
    /// The most rows in one batch.
    fn max_rows(&self) -> usize;
    fn attach(&mut self, changes: &[Change], job: &Job) -> Result<Attached>;
    /// Makes later passes apply these adapters, in order, each with its strength.
    fn activate(&mut self, stack: &[(Attached, f32)]) -> Result<()>;
}

pub struct Decoder<B: Backend> {
    pub(super) backend: B,
    weights: Weights<B::Matrix, B::Vector>,
    stack: Stack<B::Matrix, B::Vector>,
    last_pass: Profile,
}

impl<B: Backend> Decoder<B> {
    pub fn new(backend: B, weights: Weights<B::Matrix, B::Vector>) -> Self {
        let last_pass = Profile { layers: Vec::with_capacity(weights.layers.len()), ..Profile::default() };
        let mut decoder = Self { backend, weights, stack: Stack(Vec::new()), last_pass };
        decoder.count_traffic();
        decoder
    }

    fn count_traffic(&mut self) {
        let (mut read, bytes) = (Traffic::default(), |matrix| B::footprint(matrix).bytes as u64);
        for slot in Slot::products(self.weights.layer_numbers()) {
            let Some(linear) = self.weights.linear(slot).map(|base| self.stack.linear(slot, base)) else { continue };
            read.weight_bytes += bytes(linear.matrix);
            read.adapter_bytes += linear.terms().map(|added| bytes(&added.term.a) + bytes(&added.term.b)).sum::<u64>();
        }
        self.last_pass.read = read;
    }
}

/// Deals out a pass's time to its parts.
struct Laps {
    /// `None` if the pass is not timed.
    last: Option<Instant>,
    adapter: Duration,
}

impl Laps {
    /// Adds the time since the last lap to `part`, less the adapters' share, and returns the whole of it.
    fn end(&mut self, backend: &mut impl Backend, part: &mut Duration) -> Result<Option<Duration>> {
        let Some(last) = &mut self.last else { return Ok(None) };
        backend.wait()?;
        let now = Instant::now();
        let lap = now - std::mem::replace(last, now);
        let adapter = backend.take_adapter_time().min(lap);
        self.adapter += adapter;
        *part += lap - adapter;
        Ok(Some(lap))
    }
}

impl<B: Backend> Model for Decoder<B> {
    fn forward(&mut self, batch: &Batch, logits: &mut [f32]) -> Result<()> {
        let Self { backend, weights, stack, last_pass } = self;
        let mut laps = Laps { last: (batch.timed || !B::ON_GPU).then(Instant::now), adapter: Duration::ZERO };
        let mut split = Split::default();
        last_pass.layers.clear();
        if let Some(table) = &weights.embedding {
            backend.embed(batch, &stack.linear(Slot::Embedding, table))?;
        }
        laps.end(backend, &mut split.head)?;
        for (index, layer) in weights.layers.iter().enumerate() {
            let slot = |part| Slot::Layer(weights.first_layer + index, part);
            let (norm, linear) =
                (|part, base| stack.norm(slot(part), base), |part, base| stack.linear(slot(part), base));
            let ([q, k, v], [gate, up]) = (&layer.qkv, &layer.gate_up);
            let qkv = [linear(Part::Query, q), linear(Part::Key, k), linear(Part::Value, v)];
            backend.project_qkv(batch, norm(Part::AttentionNorm, &layer.attention_norm), &qkv)?;
            backend.attend(batch, index, &linear(Part::AttentionOut, &layer.attention_out))?;
            let attention = laps.end(backend, &mut split.attention)?;
            let (gate_up, down) = ([linear(Part::Gate, gate), linear(Part::Up, up)], linear(Part::Down, &layer.down));
            backend.feed_forward(batch, norm(Part::FfnNorm, &layer.ffn_norm), &gate_up, &down)?;
            let feed_forward = laps.end(backend, &mut split.feed_forward)?;
            last_pass.layers.extend(attention.zip(feed_forward).map(|(first, second)| first + second));
            batch.cancel.check()?;
        }
        if let (Some(norm), Some(head)) = (&weights.final_norm, weights.linear(Slot::Head))
            && (batch.draw.is_some() || !logits.is_empty())
        {
            backend.logits(batch, stack.norm(Slot::FinalNorm, norm), &stack.linear(Slot::Head, head), logits)?;
            laps.end(backend, &mut split.head)?;
        }
        match batch.draw.zip(backend.ring()) {
            Some((draw, ring)) => {
                ring.queue(draw)?;
                laps.end(backend, &mut split.sampling)?;
            }
            None => backend.wait()?,
        }
        last_pass.split = Split { adapter: laps.adapter, ..split };
        // A back end drops work once the flag is set, so only a pass that ends with it clear is whole.
        batch.cancel.check()
    }

    fn copy_page(&mut self, copy: PageCopy) -> Result<()> {
        self.backend.copy_page(copy)
    }

    fn clear_pages(&mut self) -> Result<()> {
        self.backend.clear_pages()
    }

    fn last_pass(&self) -> &Profile {
        &self.last_pass
    }

    fn scratch(&self) -> (Scratch, u64) {
        let scratch = self.backend.scratch();
        (scratch, if B::ON_GPU { scratch.bytes } else { 0 })
    }

    fn ring(&mut self) -> Option<&mut dyn Ring> {
        self.backend.ring()
    }

    fn max_rows(&self) -> usize {
        self.backend.max_rows()
    }

    fn attach(&mut self, changes: &[Change], job: &Job) -> Result<Attached> {
        let (patches, bytes) = attach(&mut self.backend, &self.weights, changes, job)?;
        Ok(Attached { patches: Arc::new(patches), bytes, vram_bytes: if B::ON_GPU { bytes } else { 0 } })
    }

    fn activate(&mut self, stack: &[(Attached, f32)]) -> Result<()> {
        let own = |(attached, strength): &(Attached, f32)| Ok((attached.patches()?, *strength));
        self.stack = Stack(stack.iter().map(own).collect::<Result<_>>()?);
        self.count_traffic();
        Ok(())
    }
}
