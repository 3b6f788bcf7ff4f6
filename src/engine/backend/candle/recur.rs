//! Recurrent states on a candle device, and the layer that changes them.

use std::ops::Range;
use std::sync::Arc;

use candle_core::DType;

use super::gpu::Gpu;
use super::kernels::Recurring;
use super::rows::Rows;
use super::{Candle, Output};
use crate::engine::backend::{Batch, Recur};
use crate::engine::kv::{StateCopy, StateId};
use crate::engine::model::Spec;
use crate::error::Result;

pub struct States {
    gpu: Arc<Gpu>,
    first_layer: usize,
    /// In floats.
    len: usize,
    /// Each is made when it is first needed.
    states: Vec<Rows>,
}

impl States {
    pub fn new(gpu: &Arc<Gpu>, spec: &Spec, layers: Range<usize>) -> Self {
        Self { gpu: gpu.clone(), first_layer: layers.start, len: spec.state_len(layers), states: Vec::new() }
    }

    /// A split may leave no recurrent layer here.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn commit(&mut self, id: StateId) -> Result<&Rows> {
        while self.states.len() <= id {
            self.states.push(Rows::lasting(&self.gpu, 1, self.len, DType::F32)?);
        }
        Ok(&self.states[id])
    }

    pub fn copy(&mut self, StateCopy { from, to }: StateCopy) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.commit(from.max(to))?;
        self.gpu.transfer(&self.states[from], &self.states[to])
    }

    pub fn clear(&mut self) {
        self.states.clear();
    }
}

impl Candle {
    pub(super) fn delta_net(&mut self, batch: &Batch, block: Recur<Self>, output: Output) -> Result<()> {
        let Recur { layer, shape, norm, inputs, taps, rates, biases, head_norm, out } = block;
        let x = self.normed(batch.rows.len(), norm, &inputs)?;
        let (inputs, results) =
            (self.project(&x, &inputs, None, batch)?, self.room(x.rows.count, shape.value_width())?);
        let start = self.spec.state_len(self.states.first_layer..layer);
        for (first, run) in batch.runs() {
            let recurring = Recurring {
                inputs: std::array::from_fn(|at| inputs[at].rows(first..first + run.len())),
                weights: [taps, rates, biases, head_norm],
                state: self.states.commit(run[0].sequence)?.cols(start..start + shape.state_len()),
                is_fresh: run[0].position == 0,
                norm_eps: self.spec.norm_eps,
            };
            self.gpu.recur(&shape, &recurring, &results.rows(first..first + run.len()))?;
        }
        self.project_out(results, &out, output, batch)
    }
}
