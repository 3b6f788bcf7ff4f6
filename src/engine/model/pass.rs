//! The forward pass, written once for every back end.

use std::time::{Duration, Instant};

use super::patch::Stack;
use super::{Part, Slot, Spec, Weights, Wiring};
use crate::engine::backend::{Attend, Backend, Batch, FeedForward, LinearOf, Mixture, Norm, Output, Recur, Sink};
use crate::engine::protocol::{Profile, Split};
use crate::error::{Error, Result};

/// The weights of one back end, as the active adapters make them.
pub struct Pass<'a, B: Backend> {
    pub spec: &'a Spec,
    pub weights: &'a Weights<B::Matrix, B::Vector>,
    pub stack: &'a Stack<B::Matrix, B::Vector>,
    pub batch: &'a Batch<'a>,
}

/// Rows that come with their embeddings: the first, and the values of all.
pub type Embedded = (usize, Vec<f32>);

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

fn need<T>(weights: Option<T>) -> Result<T> {
    weights.ok_or_else(|| Error::new("A layer lacks weights that its spec calls for."))
}

impl<'a, B: Backend> Pass<'a, B> {
    pub fn run(&self, backend: &mut B, pictures: &[Embedded], logits: &mut [f32], profile: &mut Profile) -> Result<()> {
        let batch = self.batch;
        let mut laps = Laps { last: (batch.timed || !B::ON_GPU).then(Instant::now), adapter: Duration::ZERO };
        let (mut split, asks) = (Split::default(), batch.rows.iter().any(|row| row.wants_logits));
        profile.layers.clear();
        profile.experts.picks.fill(0);
        self.embed(backend, pictures)?;
        laps.end(backend, &mut split.head)?;
        let mut ending = Batch { ..*batch };
        for layer in self.weights.layers.clone() {
            // From here on nothing is stored, so the rest matters only to the logits.
            if !asks && self.spec.layers[layer].attention.is_some_and(|attention| attention.shared_with().is_some()) {
                break;
            }
            let time = if self.spec.wiring == Wiring::Parallel {
                self.feed_forward(backend, layer, Part::AttentionNorm, Output { norm: None, to: Sink::Aside })?;
                let first = laps.end(backend, &mut split.feed_forward)?;
                self.attend(backend, layer)?;
                backend.rejoin(batch, None)?;
                first.zip(laps.end(backend, &mut split.attention)?)
            } else {
                self.attend(backend, layer)?;
                let first = laps.end(backend, &mut split.attention)?;
                // Nothing more is stored, so the rows that ask for no logits are done.
                let done = batch.rows.iter().take_while(|row| !row.wants_logits).count();
                if layer + 1 == self.spec.layers.len() && done > 0 && backend.drop_rows(batch, done) {
                    ending.rows = &batch.rows[done..];
                }
                if !ending.rows.is_empty() {
                    Pass { batch: &ending, ..*self }.after_attention(
                        backend,
                        layer,
                        profile.experts.of_layer(layer),
                    )?;
                }
                first.zip(laps.end(backend, &mut split.feed_forward)?)
            };
            profile.layers.extend(time.map(|(first, second)| first + second));
            batch.cancel.check()?;
        }
        if let (Some(norm), Some(head)) = (self.norm(Slot::FinalNorm), self.linear(Slot::Head))
            && (batch.draw.is_some() || !logits.is_empty())
        {
            backend.logits(&ending, norm, &head, logits)?;
            laps.end(backend, &mut split.head)?;
        }
        match batch.draw.zip(backend.ring()) {
            Some((draw, ring)) => {
                ring.queue(draw)?;
                laps.end(backend, &mut split.sampling)?;
            }
            None => backend.wait()?,
        }
        profile.split = Split { adapter: laps.adapter, ..split };
        // A back end drops work once the flag is set, so only a pass that ends with it clear is whole.
        batch.cancel.check()
    }

    pub fn final_states(&self, backend: &mut B) -> Result<Vec<f32>> {
        backend.read_stream(self.batch, need(self.norm(Slot::FinalNorm))?)
    }

    fn embed(&self, backend: &mut B, pictures: &[Embedded]) -> Result<()> {
        if let Some(table) = self.linear(Slot::Embedding) {
            backend.embed(self.batch, &table)?;
            pictures.iter().try_for_each(|(first, rows)| backend.overwrite(self.batch, *first, rows))?;
        }
        if let Some(table) = self.linear(Slot::PerLayerEmbedding) {
            let (projection, norm) = (self.linear(Slot::PerLayerProjection), self.norm(Slot::PerLayerNorm));
            backend.embed_per_layer(self.batch, &table, &need(projection)?, need(norm)?)?;
        }
        Ok(())
    }

    fn attend(&self, backend: &mut B, layer: usize) -> Result<()> {
        let (linear, norm) = (|part| self.linear(Slot::Layer(layer, part)), |part| self.norm(Slot::Layer(layer, part)));
        if let Some(shape) = self.spec.layers[layer].recurrence {
            let (linear, vector) = (|part| need(linear(part)), |part| need(norm(part)).map(|norm| norm.weight));
            let block = Recur {
                layer,
                shape,
                norm: need(norm(Part::AttentionNorm))?,
                inputs: [
                    linear(Part::DeltaQkv)?,
                    linear(Part::DeltaGate)?,
                    linear(Part::DeltaDecay)?,
                    linear(Part::DeltaStrength)?,
                ],
                taps: vector(Part::DeltaTaps)?,
                rates: vector(Part::DecayRate)?,
                biases: vector(Part::DecayBias)?,
                head_norm: vector(Part::DeltaNorm)?,
                out: linear(Part::DeltaOut)?,
            };
            return backend.recur(self.batch, block, Output { norm: None, to: Sink::Stream });
        }
        let block = Attend {
            layer,
            shape: need(self.spec.layers[layer].attention)?,
            norm: need(norm(Part::AttentionNorm))?,
            query: need(linear(Part::Query))?,
            key: linear(Part::Key),
            value: linear(Part::Value),
            head_norms: [Part::QueryNorm, Part::KeyNorm].map(|part| norm(part).map(|norm| norm.weight)),
            out: need(linear(Part::AttentionOut))?,
        };
        backend.attend(self.batch, block, Output { norm: norm(Part::AttentionOutNorm), to: Sink::Stream })
    }

    fn after_attention(&self, backend: &mut B, layer: usize, picks: &mut [u32]) -> Result<()> {
        let (linear, norm) = (|part| self.linear(Slot::Layer(layer, part)), |part| self.norm(Slot::Layer(layer, part)));
        let (output, shape) = (|part, to| Output { norm: norm(part), to }, &self.spec.layers[layer]);
        match (shape.ffn_width, shape.experts) {
            (_, None) => self.feed_forward(backend, layer, Part::FfnNorm, output(Part::FfnOutNorm, Sink::Stream))?,
            (None, Some(_)) => self.mix(backend, layer, picks, output(Part::FfnOutNorm, Sink::Stream))?,
            (Some(_), Some(_)) => {
                self.feed_forward(backend, layer, Part::FfnNorm, output(Part::DownNorm, Sink::Aside))?;
                self.mix(backend, layer, picks, output(Part::ExpertsOutNorm, Sink::AlsoAside))?;
                backend.rejoin(self.batch, norm(Part::FfnOutNorm))?;
            }
        }
        if let (Some(gate), Some(down)) = (linear(Part::PerLayerGate), linear(Part::PerLayerDown)) {
            backend.add_per_layer(self.batch, layer, [&gate, &down], output(Part::PerLayerOutNorm, Sink::Stream))?;
        }
        norm(Part::Scale).map_or(Ok(()), |scale| backend.scale_stream(self.batch, scale.weight))
    }

    fn feed_forward(&self, backend: &mut B, layer: usize, norm: Part, output: Output<B::Vector>) -> Result<()> {
        let linear = |part| self.linear(Slot::Layer(layer, part));
        let block = FeedForward {
            norm: need(self.norm(Slot::Layer(layer, norm)))?,
            gate: linear(Part::Gate),
            up: need(linear(Part::Up))?,
            down: need(linear(Part::Down))?,
            weight: linear(Part::FfnWeight),
        };
        backend.feed_forward(self.batch, block, output)
    }

    fn mix(&self, backend: &mut B, layer: usize, picks: &mut [u32], output: Output<B::Vector>) -> Result<()> {
        let slot = |part| Slot::Layer(layer, part);
        let norm = |part| need(self.norm(slot(part)).or(self.norm(slot(Part::FfnNorm))));
        let block = Mixture {
            shape: need(self.spec.layers[layer].experts)?,
            router_norm: norm(Part::RouterNorm)?,
            router: need(self.linear(slot(Part::Router)))?,
            scales: self.norm(slot(Part::ExpertScales)).map(|scales| scales.weight),
            norm: norm(Part::ExpertsNorm)?,
            matrices: [Part::ExpertGate, Part::ExpertUp, Part::ExpertDown].map(|part| self.weights.experts(slot(part))),
        };
        backend.mix(self.batch, block, picks, output)
    }

    fn linear(&self, slot: Slot) -> Option<LinearOf<'a, B>> {
        Some(self.stack.linear(slot, self.weights.linear(slot)?))
    }

    /// Or any other vector.
    fn norm(&self, slot: Slot) -> Option<Norm<'a, B::Vector>> {
        let (weight, bias) = self.weights.vector(slot)?;
        Some(Norm { weight: self.stack.norm(slot, weight), bias })
    }
}
