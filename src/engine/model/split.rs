//! A model that is too large for the GPU: its first layers run on the CPU, and a pass crosses over once.

use std::sync::Arc;

use super::patch::{Applied, Change};
use super::{Attached, Decoder, Model};
use crate::engine::backend::candle::Candle;
use crate::engine::backend::cpu::Cpu;
use crate::engine::backend::cpu::simd::Simd;
use crate::engine::backend::{Batch, Ring};
use crate::engine::job::Job;
use crate::engine::kv::{Held, PageCopy, StateCopy};
use crate::engine::protocol::{Profile, Scratch, Split};
use crate::engine::vision::Shown;
use crate::error::Result;

pub struct SplitModel<S: Simd> {
    front: Decoder<Cpu<S>>,
    back: Decoder<Candle>,
    last_pass: Profile,
}

impl<S: Simd> SplitModel<S> {
    pub fn new(front: Decoder<Cpu<S>>, back: Decoder<Candle>) -> Self {
        Self { front, back, last_pass: Profile::default() }
    }
}

impl<S: Simd> Model for SplitModel<S> {
    fn forward(&mut self, batch: &Batch, logits: &mut [f32]) -> Result<()> {
        self.front.forward(batch, &mut [])?;
        self.back.backend.take_over(batch, self.front.backend.hand_over(batch))?;
        self.back.forward(batch, logits)?;
        let (front, back) = (self.front.last_pass(), self.back.last_pass());
        self.last_pass.clone_from(front);
        self.last_pass.add(back);
        self.last_pass.layers.clear();
        if batch.timed {
            self.last_pass.layers.extend(front.layers.iter().chain(&back.layers));
        } else {
            self.last_pass.split = Split::default();
        }
        Ok(())
    }

    fn show(&mut self, shown: Shown) {
        self.front.show(shown.clone());
        self.back.show(shown);
    }

    fn final_states(&mut self, batch: &Batch) -> Result<Vec<f32>> {
        self.back.final_states(batch)
    }

    fn copy_page(&mut self, copy: PageCopy) -> Result<()> {
        self.front.copy_page(copy).and_then(|()| self.back.copy_page(copy))
    }

    fn copy_state(&mut self, copy: StateCopy) -> Result<()> {
        self.front.copy_state(copy).and_then(|()| self.back.copy_state(copy))
    }

    fn export(&mut self, held: Held, out: &mut Vec<u8>) -> Result<()> {
        self.front.export(held, out).and_then(|()| self.back.export(held, out))
    }

    fn import(&mut self, held: Held, bytes: &mut &[u8]) -> Result<()> {
        self.front.import(held, bytes).and_then(|()| self.back.import(held, bytes))
    }

    fn clear_pages(&mut self) -> Result<()> {
        self.front.clear_pages().and_then(|()| self.back.clear_pages())
    }

    fn last_pass(&self) -> &Profile {
        &self.last_pass
    }

    fn scratch(&self) -> (Scratch, u64) {
        let ((front, _), (back, vram_bytes)) = (self.front.scratch(), self.back.scratch());
        (Scratch { bytes: front.bytes + back.bytes, buffers: front.buffers + back.buffers, ..front }, vram_bytes)
    }

    fn ring(&mut self) -> Option<&mut dyn Ring> {
        self.back.ring()
    }

    fn max_rows(&self) -> usize {
        self.front.max_rows().min(self.back.max_rows())
    }

    fn attach(&mut self, changes: &[Change], job: &Job) -> Result<Attached> {
        let parts = [self.front.attach(changes, job)?, self.back.attach(changes, job)?];
        Ok(Attached {
            bytes: parts[0].bytes + parts[1].bytes,
            vram_bytes: parts[1].vram_bytes,
            replaces: parts[0].replaces,
            patches: Arc::new(parts),
        })
    }

    fn activate(&mut self, stack: &[Applied<Attached>]) -> Result<()> {
        let part = |index: usize| -> Result<Vec<_>> {
            let own = |both: &Applied<Attached>| Ok(both.with(both.patches.patches::<[Attached; 2]>()?[index].clone()));
            stack.iter().map(own).collect()
        };
        self.front.activate(&part(0)?).and_then(|()| self.back.activate(&part(1)?))
    }
}
