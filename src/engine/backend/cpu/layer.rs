//! The operations of a layer, and how their results reach the stream.

use super::kernels::rows;
use super::project::{Linear, Norm, Rows, Write, each_row};
use super::simd::Simd;
use super::{Cpu, terms};
use crate::engine::backend::{self, Attend, Batch, FeedForward, Mixture, Sink};
use crate::error::Result;

pub type Output<'a> = backend::Output<'a, Vec<f32>>;

impl<S: Simd> Cpu<S> {
    /// Fills the per-layer inputs: the mean, by variance, of the table's rows and of the projected embeddings.
    pub(super) fn per_layer_inputs(
        &mut self,
        batch: &Batch,
        [table, projection]: [&Linear; 2],
        norm: Norm,
    ) -> Result<()> {
        let (s, eps, total) = (self.projector.simd, self.spec.norm_eps, self.spec.per_layer_total());
        let x = Rows { values: self.stream.of(batch), norm: None, cancel: batch.cancel };
        self.projector.project(x, [projection], [self.per_layer.of(batch)], Write::Set)?;
        let (own, scratch) = self.per_layer_row.split_at_mut(total);
        let (size, shrink) = (norm.weight.len(), (self.spec.width as f32).sqrt().recip());
        for (index, (row, inputs)) in
            batch.rows.iter().zip(self.per_layer.of(batch).chunks_exact_mut(total)).enumerate()
        {
            table.matrix.row(row.token as usize, own);
            terms::add_to_embedding(s, table, (index, row.token), scratch, own);
            super::vectorised!(s, {
                for (input, own) in inputs.chunks_exact_mut(size).zip(own.chunks_exact(size)) {
                    rows::scale(input, shrink);
                    rows::norm_in_place(s, input, Some(norm.weight), eps);
                    for (input, own) in input.iter_mut().zip(own) {
                        *input = (*input + own * (size as f32).sqrt()) * std::f32::consts::FRAC_1_SQRT_2;
                    }
                }
            });
        }
        Ok(())
    }

    pub(super) fn attention(&mut self, batch: &Batch, block: Attend<Self>, output: Output) -> Result<()> {
        let Attend { layer, shape, norm, query, key, value, head_norms, out } = block;
        let x = Rows { values: self.stream.of(batch), norm: Some(norm), cancel: batch.cancel };
        let [queries, keys, values] = &mut self.qkv;
        let queries = queries.narrowed(batch, shape.query_width());
        let (keys, values) = (keys.narrowed(batch, shape.kv_width()), values.narrowed(batch, shape.kv_width()));
        match (&key, &value) {
            (Some(key), Some(value)) => {
                self.projector.project(x, [&query, key, value], [queries, keys, values], Write::Set)?
            }
            (Some(key), None) => {
                self.projector.project(x, [&query, key], [queries, keys], Write::Set)?;
                values.copy_from_slice(keys);
            }
            (None, _) => self.projector.project(x, [&query], [queries], Write::Set)?,
        }
        let (s, pool, layer) = (self.projector.simd, &mut self.projector.pool, (layer, &shape));
        let attended = self.inner.narrowed(batch, shape.width());
        self.attention.store(s, pool, batch, layer, head_norms, [queries, keys, values]);
        self.attention.attend(s, pool, batch, layer, queries, attended)?;
        if shape.gated {
            let (queries, dim) = (&*queries, shape.head_dim);
            each_row(
                s,
                pool,
                attended,
                shape.width(),
                #[inline(always)]
                |row: usize, heads: &mut [f32]| {
                    let pairs = queries[row * shape.query_width()..].chunks_exact(2 * dim);
                    for (head, pair) in heads.chunks_exact_mut(dim).zip(pairs) {
                        rows::times_sigmoid(s, head, &pair[dim..]);
                    }
                },
            );
        }
        self.project_out(batch, &out, output)
    }

    pub(super) fn dense(&mut self, batch: &Batch, block: FeedForward<Self>, output: Output) -> Result<()> {
        let FeedForward { norm, gate, up, down, weight } = block;
        let (s, activation, width) = (self.projector.simd, self.spec.activation, up.matrix.rows);
        let x = Rows { values: self.stream.of(batch), norm: Some(norm), cancel: batch.cancel };
        let hidden = self.inner.narrowed(batch, width);
        if let Some(gate) = &gate {
            self.projector.gated(x, activation, [gate, &up], hidden)?;
        } else {
            self.projector.project(x, [&up], [hidden], Write::Set)?;
            let pool = &mut self.projector.pool;
            each_row(
                s,
                pool,
                hidden,
                width,
                #[inline(always)]
                |_, row: &mut [f32]| rows::activate(s, activation, row),
            );
        }
        let Some(weight) = &weight else { return self.project_out(batch, &down, output) };
        let weights = &mut [0.0; super::MAX_ROWS][..batch.rows.len()];
        self.projector.project(x, [weight], [weights], Write::Set)?;
        let (x, results) = (Rows { values: hidden, norm: None, cancel: batch.cancel }, self.result.of(batch));
        self.projector.project(x, [&down], [results], Write::Set)?;
        for (row, weight) in results.chunks_exact_mut(self.spec.width).zip(weights) {
            rows::scale(row, (1.0 + (-*weight).exp()).recip());
        }
        self.deliver(batch, output);
        Ok(())
    }

    pub(super) fn mixture(
        &mut self,
        batch: &Batch,
        block: Mixture<Self>,
        picks: &mut [u32],
        output: Output,
    ) -> Result<()> {
        let x = Rows { values: self.stream.of(batch), norm: Some(block.router_norm), cancel: batch.cancel };
        self.experts.route(&mut self.projector, x, &block, picks)?;
        let (x, hidden) = (Rows { norm: Some(block.norm), ..x }, bytemuck::cast_slice_mut(&mut self.inner.arena));
        self.experts.run(&mut self.projector, x, self.spec.activation, block.matrices, hidden, self.result.of(batch));
        self.deliver(batch, output);
        Ok(())
    }

    pub(super) fn per_layer_block(
        &mut self,
        batch: &Batch,
        layer: usize,
        [gate, down]: [&Linear; 2],
        output: Output,
    ) -> Result<()> {
        let (s, activation, size) = (self.projector.simd, self.spec.activation, gate.matrix.rows);
        let x = Rows { values: self.stream.of(batch), norm: None, cancel: batch.cancel };
        let (hidden, total) = (self.inner.narrowed(batch, size), self.per_layer.width);
        self.projector.project(x, [gate], [hidden], Write::Set)?;
        let inputs = &self.per_layer.of(batch)[layer * size..];
        each_row(
            s,
            &mut self.projector.pool,
            hidden,
            size,
            #[inline(always)]
            |row: usize, hidden: &mut [f32]| {
                rows::activate(s, activation, hidden);
                hidden.iter_mut().zip(&inputs[row * total..]).for_each(|(hidden, input)| *hidden *= input);
            },
        );
        self.project_out(batch, down, output)
    }

    /// Projects `inner` to the stream's width.
    pub(super) fn project_out(&mut self, batch: &Batch, linear: &Linear, output: Output) -> Result<()> {
        let x = Rows { values: self.inner.narrowed(batch, linear.matrix.cols), norm: None, cancel: batch.cancel };
        if output.norm.is_none() && output.to == Sink::Stream {
            return self.projector.project(x, [linear], [self.stream.of(batch)], Write::Add);
        }
        self.projector.project(x, [linear], [self.result.of(batch)], Write::Set)?;
        self.deliver(batch, output);
        Ok(())
    }

    /// Sends `result` where it is to go.
    pub(super) fn deliver(&mut self, batch: &Batch, Output { norm, to }: Output) {
        let (s, eps, width) = (self.projector.simd, self.spec.norm_eps, self.spec.width);
        let sink = if to == Sink::Stream { &mut self.stream } else { &mut self.aside }.of(batch);
        let results = &*self.result.of(batch);
        each_row(
            s,
            &mut self.projector.pool,
            sink,
            width,
            #[inline(always)]
            |row: usize, sink: &mut [f32]| {
                let result = &results[row * width..][..width];
                if to == Sink::Aside {
                    sink.fill(0.0);
                }
                match norm {
                    Some(norm) => rows::add_normed(s, result, norm.weight, eps, sink),
                    None => Write::Add.apply(sink, result),
                }
            },
        );
    }
}
