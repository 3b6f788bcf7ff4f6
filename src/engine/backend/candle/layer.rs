//! The operations of a layer.

use std::f32::consts::FRAC_1_SQRT_2;
use std::slice::from_ref;

use super::kernels::{Addend, Curve, FEW_ROWS, Mixing, Paged};
use super::matrix::Matrix;
use super::project::Input;
use super::rows::Rows;
use super::{Candle, Linear, Norm, Output, only_mixed};
use crate::engine::backend::{Attend, Batch, FeedForward, Mixture};
use crate::error::{Error, Result};

impl Candle {
    pub(super) fn per_layer_inputs(
        &mut self,
        batch: &Batch,
        [table, projection]: [&Linear; 2],
        norm: Norm,
    ) -> Result<()> {
        let (rows, size) = (batch.rows.len(), norm.weight.len());
        let (inputs, x) = (self.per_layer(rows)?, Input::of(self.settled_stream(rows)?));
        let projected = self.project(&x, from_ref(projection), None, batch)?.remove(0);
        self.embeddings(batch, table, inputs.clone(), (size as f32).sqrt())?;
        let each = rows * self.spec.layers.len();
        let addend = Addend { rows: projected.in_rows(each), norm: Some(norm.weight.clone()) };
        // Dividing a norm's input by the root of the width comes to the same as this epsilon.
        let eps = self.spec.norm_eps * self.spec.width as f32;
        self.gpu.add_and_norm(&inputs.in_rows(each), Some(&addend), None, eps)?;
        self.gpu.bend(Curve::times(FRAC_1_SQRT_2), &inputs)
    }

    pub(super) fn attention(&mut self, batch: &Batch, block: Attend<Self>, output: Output) -> Result<()> {
        let Attend { layer, shape, norm, query, key, value, head_norms, out } = block;
        let linears: Vec<_> = [query].into_iter().chain(key).chain(value).collect();
        let x = self.normed(batch.rows.len(), norm, &linears)?;
        let (qkv, attended) = (self.project(&x, &linears, None, batch)?, self.room(batch.rows.len(), shape.width())?);
        let parts = batch.runs().flat_map(|(_, run)| run.chunk_by(|a, b| a.together == b.together));
        for (first, run) in parts.scan(0, |next, run| Some((std::mem::replace(next, *next + run.len()), run))) {
            let rows = first..first + run.len();
            let paged = Paged {
                queries: qkv[0].rows(rows.clone()),
                keys_values: (qkv.len() > 1).then(|| [1, qkv.len() - 1].map(|part| qkv[part].rows(rows.clone()))),
                position: run[0].position,
                are_together: run[0].together > 0,
                start: self.layout.starts[layer],
                table: self.pages.table_of(batch, run[0].sequence),
                head_norms,
                eps: self.spec.norm_eps,
                frequencies: &self.frequencies[shape.rope][usize::from(batch.long_rope)],
                amplitude: self.spec.ropes[shape.rope].amplitude,
                partial: &self.partial,
            };
            // SAFETY: `begin` has put this batch's pages in the table, and they have this layout.
            unsafe { self.gpu.attend(&shape, &paged, &attended.rows(rows)) }?;
        }
        self.project_out(attended, &out, output, batch)
    }

    pub(super) fn dense(&mut self, batch: &Batch, block: FeedForward<Self>, output: Output) -> Result<()> {
        let FeedForward { norm, gate, up, down, weight } = block;
        let (gated, rows) = (usize::from(gate.is_some()), batch.rows.len());
        let linears: Vec<_> = gate.into_iter().chain([up]).chain(weight).collect();
        let x = self.normed(rows, norm, &linears)?;
        let hidden = self.activated(&x, &linears[..=gated], batch)?;
        if let Some(weight) = linears.get(gated + 1) {
            let weights = self.project(&x, from_ref(weight), None, batch)?.remove(0);
            let result = self.project(&Input::of(hidden), from_ref(&down), None, batch)?.remove(0);
            self.gpu.gate(Curve::SIGMOID, &weights, Some(&result), &result)?;
            self.deliver(result, output)?;
        } else {
            self.project_out(hidden, &down, output, batch)?;
        }
        self.keep_pace(rows)
    }

    pub(super) fn mixture(
        &mut self,
        batch: &Batch,
        block: Mixture<Self>,
        picks: &mut [u32],
        output: Output,
    ) -> Result<()> {
        let Mixture { shape, router_norm, router, scales, norm, matrices } = block;
        let [[Matrix::Expert(gates), ..], [Matrix::Expert(ups), ..], [Matrix::Expert(downs), ..]] = matrices else {
            return only_mixed();
        };
        let (rows, width) = (batch.rows.len(), self.spec.width);
        let x = Input::of(self.normalise(rows, router_norm)?);
        self.recycle();
        let scores = self.project(&x, from_ref(&router), None, batch)?.remove(0);
        let x = if std::ptr::eq(norm.weight, router_norm.weight) { x.rows } else { self.normalise(rows, norm)? };
        let (work, result) = (self.room(1, Mixing::work_words(shape, rows, width))?, self.room(rows, width)?);
        let (activation, stacks) = (self.spec.activation.into(), [gates, ups, downs].map(|stack| &**stack));
        self.gpu.mix(&Mixing { shape, activation, x: &x, scores: &scores, scales, stacks, work: &work }, &result)?;
        if batch.timed {
            let chosen = work.cols(0..rows * shape.active).read::<u32>(&self.gpu)?;
            chosen.into_iter().for_each(|expert| picks[expert as usize] += 1);
        }
        self.deliver(result, output)?;
        self.keep_pace(rows)
    }

    pub(super) fn per_layer_block(
        &mut self,
        batch: &Batch,
        layer: usize,
        [gate, down]: [&Linear; 2],
        output: Output,
    ) -> Result<()> {
        let x = Input::of(self.settled_stream(batch.rows.len())?);
        self.recycle();
        let hidden = self.project(&x, from_ref(gate), None, batch)?.remove(0);
        let inputs = self.per_layer(hidden.count)?.cols(layer * hidden.width..(layer + 1) * hidden.width);
        self.gpu.gate(self.spec.activation.into(), &hidden, Some(&inputs), &hidden)?;
        self.project_out(hidden, down, output, batch)
    }

    pub(super) fn per_layer(&self, rows: usize) -> Result<Rows> {
        let all = self.per_layer.as_ref().ok_or_else(|| Error::new("The model has no inputs for its layers."))?;
        Ok(all.rows(0..rows))
    }

    fn keep_pace(&mut self, rows: usize) -> Result<()> {
        if rows > FEW_ROWS { self.pace.end_layer(rows, &self.gpu) } else { Ok(()) }
    }
}
