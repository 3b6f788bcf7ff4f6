//! The KV pages' storage, and the division of attention among threads.

use std::ops::Range;

use super::MAX_ROWS;
use super::kernels::attention::{self, Head, PARTIAL_HEADER, Query, SEGMENT, Scores, TILE};
use super::kernels::rows::rotate;
use super::pool::{Disjoint, Pool};
use super::simd::{LANES, Simd, vectorised};
use crate::engine::backend::Batch;
use crate::engine::format::Arena;
use crate::engine::kv::{PAGE_TOKENS, PageCopy};
use crate::engine::model::Spec;
use crate::error::Result;

/// Rows whose queries go through a segment together, while its pages are in the cache.
const SPAN_ROWS: usize = 12;
/// Room for the partials of a decoding step, when its segments go to different threads.
const SPLIT_BYTES: usize = 8 << 20;

/// A page is `[layers, kv_heads]` of keys then values, in f16.
pub fn page_bytes(spec: &Spec) -> usize {
    spec.layers * spec.kv_heads * head_len(spec) * size_of::<u16>()
}

fn head_len(spec: &Spec) -> usize {
    2 * PAGE_TOKENS * spec.head_dim.next_multiple_of(LANES)
}

struct Workspace {
    scores: Scores,
    /// `[TILE]` partials
    next: Vec<f32>,
    /// `[SPAN_ROWS * queries per KV head]` partials
    totals: Vec<f32>,
}

pub struct Attention {
    spec: Spec,
    pages: Arena,
    frequencies: Vec<f32>,
    /// `[rows, head_dim]`: cosines, then sines
    turns: Vec<f32>,
    /// The batch's rows, in runs that share a sequence.
    spans: Vec<Range<usize>>,
    workspaces: Vec<Workspace>,
    pub split: Arena,
}

impl Attention {
    pub fn new(spec: &Spec, pages: usize, threads: usize) -> Result<Self> {
        let partial = PARTIAL_HEADER + spec.head_dim.next_multiple_of(LANES);
        let workspace = |_| Workspace {
            scores: Scores([[0.0; SEGMENT]; TILE]),
            next: vec![0.0; TILE * partial],
            totals: vec![0.0; SPAN_ROWS * spec.heads / spec.kv_heads * partial],
        };
        Ok(Self {
            spec: spec.clone(),
            pages: Arena::huge(pages * page_bytes(spec))?,
            frequencies: spec.rope.frequencies(spec.head_dim),
            turns: vec![0.0; MAX_ROWS * spec.head_dim],
            spans: Vec::with_capacity(MAX_ROWS),
            workspaces: (0..threads).map(workspace).collect(),
            split: Arena::new(SPLIT_BYTES)?,
        })
    }

    pub fn clear_pages(&mut self) -> Result<()> {
        self.pages = Arena::huge(self.pages.len())?;
        Ok(())
    }

    pub fn copy_page(&mut self, PageCopy { from, to }: PageCopy) {
        let bytes = page_bytes(&self.spec);
        self.pages.copy_within(from * bytes..(from + 1) * bytes, to * bytes);
    }

    /// Works out what all layers of a pass share.
    pub fn begin(&mut self, batch: &Batch) {
        for (row, turns) in batch.rows.iter().zip(self.turns.chunks_exact_mut(self.spec.head_dim)) {
            let (cos, sin) = turns.split_at_mut(self.frequencies.len());
            for ((cos, sin), frequency) in cos.iter_mut().zip(sin).zip(&self.frequencies) {
                (*sin, *cos) = (row.position as f32 * frequency).sin_cos();
            }
        }
        self.spans.clear();
        for (first, run) in batch.runs() {
            let end = first + run.len();
            self.spans.extend((first..end).step_by(SPAN_ROWS).map(|start| start..end.min(start + SPAN_ROWS)));
        }
    }

    /// Rotates the queries and keys in place, and writes keys and values to their pages.
    pub fn store<S: Simd>(&mut self, s: S, pool: &mut Pool, batch: &Batch, layer: usize, qkv: [&mut [f32]; 3]) {
        let (spec, turns) = (&self.spec, &self.turns);
        let (dim, page_len, head_len) = (spec.head_dim, page_bytes(spec) / 2, head_len(spec));
        let (query_width, kv_width, dims) = (spec.query_width(), spec.kv_width(), dim.next_multiple_of(LANES));
        let [queries, keys, values] = qkv.map(Disjoint::new);
        let (kv_heads, pages) = (spec.kv_heads, Disjoint::new(bytemuck::cast_slice_mut::<u8, u16>(&mut self.pages)));
        pool.each(batch.rows.len().div_ceil(PAGE_TOKENS), |task| {
            // SAFETY: each task has its own rows, and each row its own slot in a page.
            vectorised!(s, unsafe {
                for (index, row) in batch.rows.iter().enumerate().skip(task * PAGE_TOKENS).take(PAGE_TOKENS) {
                    let turns = &turns[index * dim..][..dim];
                    for query in queries.part(index * query_width, query_width).chunks_exact_mut(dim) {
                        rotate(query, turns, (dim as f32).sqrt().recip());
                    }
                    let page = batch.sequences[row.sequence][row.position / PAGE_TOKENS];
                    let slot = row.position % PAGE_TOKENS;
                    for head in 0..kv_heads {
                        let from = index * kv_width + head * dim;
                        let (key, value) = (keys.part(from, dim), values.part(from, dim));
                        rotate(key, turns, 1.0);
                        let to = page * page_len + (layer * kv_heads + head) * head_len;
                        for at in (0..dim).step_by(LANES) {
                            for (lane, half) in halves(s, &key[at..]).into_iter().enumerate() {
                                pages.part(to + (at + lane) * PAGE_TOKENS + slot, 1)[0] = half;
                            }
                            let place = pages.part(to + (PAGE_TOKENS + slot) * dims + at, LANES);
                            place.copy_from_slice(&halves(s, &value[at..]));
                        }
                    }
                }
            });
        });
    }

    /// Fills `out` (`[rows, query_width]`).
    pub fn attend<S: Simd>(
        &mut self,
        s: S,
        pool: &mut Pool,
        batch: &Batch,
        layer: usize,
        queries: &[f32],
        out: &mut [f32],
    ) {
        let Self { spec, spans, workspaces, .. } = self;
        let step = Step { spec, batch, layer, queries, pages: bytemuck::cast_slice(&self.pages) };
        let (group, partial, dim) = (step.group(), step.partial_len(), spec.head_dim);
        let segments = |rows: &Range<usize>| batch.rows[rows.end - 1].position / SEGMENT + 1;
        let longest = spans.iter().map(segments).max().unwrap_or(1);
        let split: &mut [f32] = bytemuck::cast_slice_mut(&mut self.split);
        let units = spans.len() * spec.kv_heads;

        // Too few heads to keep the threads level: share out the segments as well.
        if longest > 1 && units < 8 * pool.threads() && longest * batch.rows.len() * spec.heads * partial <= split.len()
        {
            let place =
                |segment: usize, row: usize, head: usize| ((row * spec.heads + head) * longest + segment) * partial;
            let partials = Disjoint::new(split);
            pool.each_with(units * longest, workspaces, |Workspace { scores, next, .. }, task| {
                let (unit, segment) = (task / longest, task % longest);
                let (rows, kv_head) = (&spans[unit / spec.kv_heads], unit % spec.kv_heads);
                step.segment(s, rows, kv_head, segment, (scores, next), |query, found| {
                    let at = place(segment, rows.start + query / group, kv_head * group + query % group);
                    // SAFETY: each task has its own queries' places for its own segment.
                    unsafe { partials.part(at, partial) }.copy_from_slice(found);
                });
            });
            let heads = split.chunks_exact_mut(longest * partial).zip(out.chunks_exact_mut(dim));
            return vectorised!(s, {
                for (partials, out) in heads.take(batch.rows.len() * spec.heads) {
                    let (total, rest) = partials.split_at_mut(partial);
                    rest.chunks_exact(partial).for_each(|next| attention::merge(total, next));
                    attention::finish(total, out);
                }
            });
        }

        let out = Disjoint::new(out);
        pool.each_with(units, workspaces, |Workspace { scores, next, totals }, unit| {
            let (rows, kv_head) = (&spans[unit % spans.len()], unit / spans.len());
            for segment in (0..segments(rows)).take_while(|_| !batch.cancel.is_set()) {
                step.segment(s, rows, kv_head, segment, (scores, next), |query, found| {
                    let total = &mut totals[query * partial..][..partial];
                    if segment == 0 { total.copy_from_slice(found) } else { attention::merge(total, found) }
                });
            }
            for (query, total) in totals.chunks_exact(partial).take(rows.len() * group).enumerate() {
                // SAFETY: each task has its own heads of its own rows.
                attention::finish(total, unsafe { out.part(step.place(rows, kv_head, query), dim) });
            }
        });
    }
}

/// Up to eight values in f16, padded with zeros and kept finite.
#[inline(always)]
fn halves<S: Simd>(s: S, values: &[f32]) -> [u16; LANES] {
    let padded =
        values.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|i| *values.get(i).unwrap_or(&0.0)));
    s.to_f16(s.min(s.splat(65504.0), s.max(s.splat(-65504.0), s.read(&padded))))
}

/// What every task of one layer's attention reads.
struct Step<'a> {
    spec: &'a Spec,
    batch: &'a Batch<'a>,
    layer: usize,
    queries: &'a [f32],
    pages: &'a [u16],
}

impl Step<'_> {
    /// Query heads that share a KV head.
    fn group(&self) -> usize {
        self.spec.heads / self.spec.kv_heads
    }

    fn partial_len(&self) -> usize {
        PARTIAL_HEADER + self.spec.head_dim.next_multiple_of(LANES)
    }

    /// Where query number `query` of `rows` and `kv_head` lies in a `[rows, query_width]` buffer.
    fn place(&self, rows: &Range<usize>, kv_head: usize, query: usize) -> usize {
        let (row, head) = (rows.start + query / self.group(), kv_head * self.group() + query % self.group());
        (row * self.spec.heads + head) * self.spec.head_dim
    }

    /// Hands `found` the partial of each query of `rows` and `kv_head` over one segment.
    fn segment<S: Simd>(
        &self,
        s: S,
        rows: &Range<usize>,
        kv_head: usize,
        segment: usize,
        (scores, next): (&mut Scores, &mut [f32]),
        mut found: impl FnMut(usize, &[f32]),
    ) {
        let Self { spec, batch, .. } = self;
        let head = Head {
            storage: &self.pages[(self.layer * spec.kv_heads + kv_head) * head_len(spec)..],
            page_len: page_bytes(spec) / 2,
            pages: batch.sequences[batch.rows[rows.start].sequence],
            dims: spec.head_dim.next_multiple_of(LANES),
        };
        let (count, from) = (rows.len() * self.group(), segment * SEGMENT);
        for first in (0..count).step_by(TILE) {
            let (mut tile, len) = ([Query::default(); TILE], TILE.min(count - first));
            for (query, slot) in (first..count).zip(&mut tile) {
                let values = &self.queries[self.place(rows, kv_head, query)..][..spec.head_dim];
                *slot = Query { values, visible: batch.rows[rows.start + query / self.group()].position + 1 };
            }
            match len {
                1 => vectorised!(s, attention::partials::<S, 1>(s, &head, &tile, from, scores, next)),
                2 => vectorised!(s, attention::partials::<S, 2>(s, &head, &tile, from, scores, next)),
                _ => vectorised!(s, attention::partials::<S, TILE>(s, &head, &tile, from, scores, next)),
            }
            for (query, partial) in (first..count).zip(next.chunks_exact(self.partial_len())) {
                found(query, partial);
            }
        }
    }
}
