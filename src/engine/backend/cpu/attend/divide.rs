//! Divides attention among threads.

use std::ops::Range;

use super::{Attention, Layer, Workspace};
use crate::engine::backend::Batch;
use crate::engine::backend::cpu::kernels::attention::{self, Heads, Part, Query, SEGMENT, Scratch, partial_len};
use crate::engine::backend::cpu::kernels::cache::Places;
use crate::engine::backend::cpu::kernels::gather::Gathered;
use crate::engine::backend::cpu::kernels::keys::Keys;
use crate::engine::backend::cpu::pool::{Disjoint, Pool};
use crate::engine::backend::cpu::retrieve;
use crate::engine::backend::cpu::simd::{Simd, vectorised};
use crate::engine::model;
use crate::error::Result;

/// As many as a draft has.
const FEW_ROWS: usize = 16;

impl<S: Simd> Attention<S> {
    /// Fills `out` (`[rows, heads, head_dim]`).
    pub fn attend(
        &mut self,
        s: S,
        pool: &mut Pool,
        batch: &Batch,
        layer: Layer,
        queries: &[f32],
        out: &mut [f32],
    ) -> Result<()> {
        let (places, (number, shape)) = (self.places(layer), layer);
        if !places.keys_in_rows || !self.near_spans.is_empty() {
            self.attend_to_all(s, pool, batch, layer, queries, out);
        }
        let Some(retrieval) = &mut self.retrieval else { return Ok(()) };
        retrieval.count(batch, shape, places.keys_in_rows);
        if places.keys_in_rows {
            let (storage, page_bytes) = (&self.pages[self.layout.start_byte(number)..], self.layout.bytes());
            let layer =
                retrieve::Layer { source: shape.shared_with().unwrap_or(number), shape, storage, page_bytes, places };
            retrieval.attend(s, pool, batch, &layer, queries, out)?;
        }
        Ok(())
    }

    /// In a layer with an index, this gives results only to the rows of `near_spans`.
    fn attend_to_all(&mut self, s: S, pool: &mut Pool, batch: &Batch, layer: Layer, queries: &[f32], out: &mut [f32]) {
        let (places, (layer, shape)) = (self.places(layer), layer);
        let Self { layout, workspaces, .. } = self;
        let spans = if places.keys_in_rows { &self.near_spans } else { &self.spans };
        let pages = &self.pages[layout.start_byte(layer)..];
        let step = Step { shape, batch, queries, pages, page_bytes: layout.bytes(), places };
        let (group, partial, dim) = (step.group(), partial_len(shape.head_dim), shape.head_dim);
        let segments = |rows: &Range<usize>| {
            shape.first_seen(batch.rows[rows.start].position) / SEGMENT
                ..batch.rows[rows.end - 1].last_seen() / SEGMENT + 1
        };
        let longest = spans.iter().map(|rows| segments(rows).len()).max().unwrap_or(1);
        let split: &mut [f32] = bytemuck::cast_slice_mut(&mut self.split);
        let units = spans.len() * shape.kv_heads;

        // Too few heads to keep the threads level, or so few rows that memory is the limit: share out the segments as
        // well. A thread then goes through all heads of a segment, which lie side by side in its pages.
        if longest > 1
            && (units < 8 * pool.threads() || batch.rows.len() <= FEW_ROWS)
            && longest * batch.rows.len() * shape.heads * partial <= split.len()
        {
            let place =
                |segment: usize, row: usize, head: usize| ((row * shape.heads + head) * longest + segment) * partial;
            let partials = Disjoint::new(split);
            pool.each_with(units * longest, workspaces, |Workspace { scratch, gathered, .. }, task| {
                let (unit, segment) = (task % units, task / units);
                let (rows, kv_head) = (&spans[unit / shape.kv_heads], unit % shape.kv_heads);
                let part = Part { kv_head, segment: segments(rows).start + segment };
                let next = Part {
                    kv_head: (kv_head + 1) % shape.kv_heads,
                    segment: part.segment + (kv_head + 1) / shape.kv_heads,
                };
                step.segment(
                    s,
                    rows,
                    [part, next],
                    (scratch, gathered),
                    #[inline(always)]
                    |query, found| {
                        let at = place(segment, rows.start + query / group, kv_head * group + query % group);
                        // SAFETY: each task has its own queries' places for its own segment.
                        unsafe { partials.part(at, partial) }.copy_from_slice(found);
                    },
                );
            });
            let heads = split.chunks_exact_mut(longest * partial).zip(out.chunks_exact_mut(dim));
            return vectorised!(s, {
                for (partials, out) in heads.take(batch.rows.len() * shape.heads) {
                    let (total, rest) = partials.split_at_mut(partial);
                    rest.chunks_exact(partial).for_each(|next| attention::merge(total, next));
                    attention::finish(total, out);
                }
            });
        }

        let out = Disjoint::new(out);
        pool.each_with(units, workspaces, |Workspace { scratch, gathered, totals }, unit| {
            let (rows, kv_head) = (&spans[unit % spans.len()], unit / spans.len());
            for (done, segment) in segments(rows).enumerate().take_while(|_| !batch.cancel.is_set()) {
                let next = match segment + 1 {
                    segment if segment < segments(rows).end => Part { kv_head, segment },
                    _ => Part { kv_head: (kv_head + 1) % shape.kv_heads, segment: segments(rows).start },
                };
                step.segment(
                    s,
                    rows,
                    [Part { kv_head, segment }, next],
                    (scratch, gathered),
                    #[inline(always)]
                    |query, found| {
                        let total = &mut totals[query * partial..][..partial];
                        if done == 0 { total.copy_from_slice(found) } else { attention::merge(total, found) }
                    },
                );
            }
            for (query, total) in totals.chunks_exact(partial).take(rows.len() * group).enumerate() {
                // SAFETY: each task has its own heads of its own rows.
                attention::finish(total, unsafe { out.part(step.place(rows, kv_head, query) * dim, dim) });
            }
        });
    }
}

/// What every task of one layer's attention reads.
struct Step<'a> {
    shape: &'a model::Attention,
    batch: &'a Batch<'a>,
    queries: &'a [f32],
    /// From the layer's place in the first.
    pages: &'a [u8],
    page_bytes: usize,
    places: Places,
}

impl Step<'_> {
    /// Query heads that share a KV head.
    fn group(&self) -> usize {
        self.shape.heads / self.shape.kv_heads
    }

    /// Where query number `query` of `rows` and `kv_head` lies among `[rows, heads]`.
    fn place(&self, rows: &Range<usize>, kv_head: usize, query: usize) -> usize {
        let (row, head) = (rows.start + query / self.group(), kv_head * self.group() + query % self.group());
        row * self.shape.heads + head
    }

    /// Hands `found` the partial of each query of `rows` over the first of `parts`.
    fn segment<S: Simd>(
        &self,
        s: S,
        rows: &Range<usize>,
        parts: [Part; 2],
        (scratch, gathered): (&mut Scratch, &mut Gathered),
        found: impl FnMut(usize, &[f32]),
    ) {
        let Self { shape, batch, page_bytes, places, .. } = *self;
        let heads = Heads {
            storage: self.pages,
            page_bytes,
            score_cap: shape.score_cap,
            pages: batch.sequences[batch.rows[rows.start].sequence],
            places,
        };
        let (stride, Part { kv_head, segment }) = (shape.query_width() / shape.heads, parts[0]);
        // Gathered keys count from the start of their segment.
        let origin = if places.keys_in_rows { segment * SEGMENT } else { 0 };
        let query = |query: usize| {
            let values = &self.queries[self.place(rows, kv_head, query) * stride..][..shape.head_dim];
            let row = &batch.rows[rows.start + query / self.group()];
            Query {
                values,
                first: shape.first_seen(row.position),
                visible: (row.last_seen() + 1).saturating_sub(origin),
            }
        };
        let queries = (rows.len() * self.group(), query);
        if !places.keys_in_rows {
            return attention::partials(s, &heads, parts, queries, scratch, found);
        }
        let keys = Keys { storage: &self.pages[kv_head * places.end..], page_bytes, pages: heads.pages, places };
        let positions = origin..(batch.rows[rows.end - 1].last_seen() + 1).min(origin + SEGMENT);
        gathered.partials(s, (&keys, shape.score_cap), positions, queries, scratch, found);
    }
}
