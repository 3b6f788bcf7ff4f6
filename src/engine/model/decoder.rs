//! A back end with its weights and its active adapters.

use std::any::Any;
use std::sync::Arc;

use super::attach::attach;
use super::pass::{Embedded, Pass};
use super::patch::{Applied, Change, Stack};
use super::{Part, Slot, Spec, Weights};
use crate::engine::backend::{Backend, Batch, Ring, Row};
use crate::engine::job::Job;
use crate::engine::kv::{Held, PageCopy, StateCopy, is_picture, joins_the_next};
use crate::engine::protocol::{ExpertUse, Profile, Scratch, Traffic};
use crate::engine::vision::Shown;
use crate::error::{Error, Result};

/// An adapter on one model's back end. Its memory goes with the last copy.
#[derive(Clone)]
pub struct Attached {
    pub(super) patches: Arc<dyn Any + Send + Sync>,
    pub bytes: u64,
    /// The part of `bytes` that is on a GPU.
    pub vram_bytes: u64,
    /// It has weights that take the place of the model's, so it cannot be for one row alone.
    pub replaces: bool,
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
    /// Gives later passes the rows that their picture tokens stand for.
    fn show(&mut self, shown: Shown);
    /// What the head would take as its input (`[rows, width]`), after a pass in which every row asked for logits and
    /// there was no room for any.
    fn final_states(&mut self, batch: &Batch) -> Result<Vec<f32>>;
    fn copy_page(&mut self, copy: PageCopy) -> Result<()>;
    fn copy_state(&mut self, copy: StateCopy) -> Result<()>;
    /// Appends its bytes to `out`.
    fn export(&mut self, held: Held, out: &mut Vec<u8>) -> Result<()>;
    /// Takes from the front of `bytes` what [`Model::export`] gave.
    fn import(&mut self, held: Held, bytes: &mut &[u8]) -> Result<()>;
    /// Gives back the memory of every page and every recurrent state.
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
    /// Makes later passes apply these adapters, in order.
    fn activate(&mut self, stack: &[Applied<Attached>]) -> Result<()>;
}

pub struct Decoder<B: Backend> {
    pub(super) backend: B,
    spec: Spec,
    weights: Weights<B::Matrix, B::Vector>,
    stack: Stack<B::Matrix, B::Vector>,
    last_pass: Profile,
    /// What a pass of one row reads of the weights.
    row_bytes: u64,
    shown: Shown,
}

impl<B: Backend> Decoder<B> {
    pub fn new(backend: B, spec: &Spec, weights: Weights<B::Matrix, B::Vector>) -> Self {
        let per_layer = spec.experts().map_or(0, |experts| experts.count);
        let experts = ExpertUse { per_layer, picks: vec![0; per_layer * spec.layers.len()] };
        let last_pass = Profile { layers: Vec::with_capacity(weights.layers.len()), experts, ..Profile::default() };
        let mut decoder = Self {
            backend,
            spec: spec.clone(),
            weights,
            stack: Stack(Vec::new()),
            last_pass,
            row_bytes: 0,
            shown: Shown::new(),
        };
        decoder.count_traffic();
        decoder
    }

    fn count_traffic(&mut self) {
        let (mut read, bytes) = (Traffic::default(), |matrix| B::footprint(matrix).bytes as u64);
        let active = self.spec.experts().map_or(0, |experts| experts.active);
        for slot in self.weights.slots().filter(|slot| !slot.is_table()) {
            read.weight_bytes += self.weights.experts(slot).iter().take(active).map(bytes).sum::<u64>();
            let Some(linear) = self.weights.linear(slot).map(|base| self.stack.linear(slot, base)) else { continue };
            read.weight_bytes += bytes(linear.matrix);
            read.adapter_bytes += linear.terms().map(|added| bytes(&added.term.a) + bytes(&added.term.b)).sum::<u64>();
        }
        (self.last_pass.read, self.row_bytes) = (read, read.weight_bytes);
    }

    /// `rows` with a plain token for each of a picture, and the embeddings of those runs with their first rows. Nothing
    /// if there are none.
    fn without_pictures(&self, rows: &[Row]) -> Result<(Vec<Row>, Vec<Embedded>)> {
        let (mut plain, mut runs, width) = (Vec::new(), Vec::<Embedded>::new(), self.spec.width);
        for (index, row) in rows.iter().enumerate().filter(|(_, row)| is_picture(row.token)) {
            let (tile, own) =
                self.shown.get(&row.token).ok_or_else(|| Error::new("A picture has not been encoded."))?;
            if runs.last().is_none_or(|(first, values)| first + values.len() / width != index) {
                runs.push((index, Vec::new()));
            }
            runs.last_mut().into_iter().for_each(|(_, values)| values.extend(&tile[own * width..][..width]));
            if plain.is_empty() {
                plain.extend(rows);
            }
            let later = rows[index..].iter().take_while(|row| joins_the_next(row.token)).count();
            let is_joined = later > 0 || index > 0 && joins_the_next(rows[index - 1].token);
            plain[index] = Row { token: 0, together: if is_joined { row.position + later + 1 } else { 0 }, ..*row };
        }
        Ok((plain, runs))
    }

    /// Several rows read every expert that one of them has chosen.
    fn count_experts(&mut self) {
        let Some(active) = self.spec.experts().map(|experts| experts.active) else { return };
        self.last_pass.read.weight_bytes = self.row_bytes;
        for layer in self.weights.layers.clone() {
            let chosen = self.last_pass.experts.of_layer(layer).iter().filter(|&&picks| picks > 0).count();
            let parts = [Part::ExpertGate, Part::ExpertUp, Part::ExpertDown];
            let one = parts.into_iter().filter_map(|part| self.weights.experts(Slot::Layer(layer, part)).first());
            let bytes: usize = one.map(|matrix| B::footprint(matrix).bytes).sum();
            self.last_pass.read.weight_bytes += (chosen.saturating_sub(active) * bytes) as u64;
        }
    }
}

impl<B: Backend> Model for Decoder<B> {
    fn forward(&mut self, batch: &Batch, logits: &mut [f32]) -> Result<()> {
        let (rows, pictures) = self.without_pictures(batch.rows)?;
        let batch = &Batch { rows: if pictures.is_empty() { batch.rows } else { &rows }, ..*batch };
        let Self { backend, spec, weights, stack, last_pass, .. } = self;
        let passed = Pass { spec, weights, stack, batch }.run(backend, &pictures, logits, last_pass);
        last_pass.keys = backend.take_keys_read();
        passed.map(|()| self.count_experts())
    }

    fn show(&mut self, shown: Shown) {
        self.shown = shown;
    }

    fn final_states(&mut self, batch: &Batch) -> Result<Vec<f32>> {
        let Self { backend, spec, weights, stack, .. } = self;
        Pass { spec, weights, stack, batch }.final_states(backend)
    }

    fn copy_page(&mut self, copy: PageCopy) -> Result<()> {
        self.backend.copy_page(copy)
    }

    fn copy_state(&mut self, copy: StateCopy) -> Result<()> {
        self.backend.copy_state(copy)
    }

    fn export(&mut self, held: Held, out: &mut Vec<u8>) -> Result<()> {
        self.backend.export(held, out)
    }

    fn import(&mut self, held: Held, bytes: &mut &[u8]) -> Result<()> {
        self.backend.import(held, bytes)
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
        let replaces = changes.iter().any(|change| change.matrix.is_some() || change.vector.is_some());
        Ok(Attached { patches: Arc::new(patches), bytes, vram_bytes: if B::ON_GPU { bytes } else { 0 }, replaces })
    }

    fn activate(&mut self, stack: &[Applied<Attached>]) -> Result<()> {
        let own = |applied: &Applied<Attached>| Ok(applied.with(applied.patches.patches()?));
        self.stack = Stack(stack.iter().map(own).collect::<Result<_>>()?);
        self.count_traffic();
        Ok(())
    }
}
