//! The KV pages' storage, and the division of attention among threads.

use std::ops::Range;

use super::MAX_ROWS;
use super::kernels::attention::{self, Heads, OVERREACH, Part, Query, SEGMENT, Scratch, partial_len};
use super::kernels::cache::{self, Places};
use super::kernels::rows::{norm_in_place, rotate};
use super::pool::{Disjoint, Pool};
use super::simd::{Simd, vectorised};
use crate::engine::backend::layout::padded_dims;
use crate::engine::backend::{Batch, PageLayout};
use crate::engine::format::Arena;
use crate::engine::kv::{PAGE_TOKENS, PageCopy};
use crate::engine::model::{self, Rope, Spec};
use crate::engine::protocol::KvType;
use crate::error::Result;

/// Rows whose queries go through a segment together, while its pages are in the cache.
const SPAN_ROWS: usize = 32;
/// As many as a draft has.
const FEW_ROWS: usize = 16;
/// Room for the partials of a decoding step, when its segments go to different threads.
const SPLIT_BYTES: usize = 8 << 20;

/// The model's number for a layer, and the shape of its attention.
type Layer<'a> = (usize, &'a model::Attention);

struct Workspace {
    scratch: Scratch,
    /// `[SPAN_ROWS * queries per KV head]` partials
    totals: Vec<f32>,
}

pub struct Attention {
    layout: PageLayout,
    kv: KvType,
    pages: Arena,
    norm_eps: f32,
    /// Each with its `[rows, dimensions that turn]`: cosines, then sines
    ropes: Vec<(Rope, Vec<f32>)>,
    /// The batch's rows, in runs that share a sequence.
    spans: Vec<Range<usize>>,
    workspaces: Vec<Workspace>,
    pub split: Arena,
}

impl Attention {
    pub fn new(spec: &Spec, layers: Range<usize>, (pages, kv): (usize, KvType), threads: usize) -> Result<Self> {
        let head_dim = spec.widest(|shape| shape.head_dim);
        let workspace = |_| Workspace {
            scratch: Scratch::new(head_dim),
            totals: vec![0.0; SPAN_ROWS * spec.widest(|shape| shape.heads / shape.kv_heads) * partial_len(head_dim)],
        };
        let (layout, turns) =
            (PageLayout::new(spec, layers, kv), |rope: &Rope| vec![0.0; MAX_ROWS * 2 * rope.frequencies.len()]);
        Ok(Self {
            pages: Arena::huge(pages * layout.bytes() + OVERREACH)?,
            layout,
            kv,
            norm_eps: spec.norm_eps,
            ropes: spec.ropes.iter().map(|rope| (rope.clone(), turns(rope))).collect(),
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
        let bytes = self.layout.bytes();
        self.pages.copy_within(from * bytes..(from + 1) * bytes, to * bytes);
    }

    /// Works out what all layers of a pass share.
    pub fn begin(&mut self, batch: &Batch) {
        for (rope, turns) in &mut self.ropes {
            let frequencies = rope.frequencies(batch.long_rope);
            for (row, turns) in batch.rows.iter().zip(turns.chunks_exact_mut(2 * frequencies.len())) {
                let (cosines, sines) = turns.split_at_mut(frequencies.len());
                for ((cosine, sine), frequency) in cosines.iter_mut().zip(sines).zip(frequencies) {
                    let (sin, cos) = (row.position as f32 * frequency).sin_cos();
                    (*sine, *cosine) = (sin * rope.amplitude, cos * rope.amplitude);
                }
            }
        }
        self.spans.clear();
        for (first, run) in batch.runs() {
            let end = first + run.len();
            self.spans.extend((first..end).step_by(SPAN_ROWS).map(|start| start..end.min(start + SPAN_ROWS)));
        }
    }

    /// Normalises and rotates the queries and keys in place, and writes keys and values to their pages.
    pub fn store<S: Simd>(
        &mut self,
        s: S,
        pool: &mut Pool,
        batch: &Batch,
        (layer, shape): Layer,
        [query_norm, key_norm]: [Option<&Vec<f32>>; 2],
        qkv: [&mut [f32]; 3],
    ) {
        let ((rope, turns), eps, start) = (&self.ropes[shape.rope], self.norm_eps, self.layout.start_byte(layer));
        let (dim, turning, page_bytes) = (shape.head_dim, 2 * rope.frequencies.len(), self.layout.bytes());
        let (query_width, kv_width, places) = (shape.query_width(), shape.kv_width(), places(shape, self.kv));
        let spreads = self.kv == KvType::Q8;
        let query_scale = shape.scale() / if spreads { cache::spread_len(dim) as f32 } else { 1.0 };
        let kv_heads = if shape.shared_with().is_some() { 0 } else { shape.kv_heads };
        let [queries, keys, values] = qkv.map(Disjoint::new);
        let pages = Disjoint::new(&mut self.pages);
        pool.each(batch.rows.len().div_ceil(PAGE_TOKENS), |task| {
            // SAFETY: each task has its own rows, and each row its own slot in a page.
            vectorised!(s, unsafe {
                for (index, row) in batch.rows.iter().enumerate().skip(task * PAGE_TOKENS).take(PAGE_TOKENS) {
                    let turns = &turns[index * turning..][..turning];
                    for query in
                        queries.part(index * query_width, query_width).chunks_exact_mut(query_width / shape.heads)
                    {
                        if let Some(weight) = query_norm {
                            norm_in_place(s, &mut query[..dim], Some(weight), eps);
                        }
                        rotate(&mut query[..dim], turns, query_scale);
                        if spreads {
                            cache::spread(&mut query[..dim]);
                        }
                    }
                    let page = batch.sequences[row.sequence][row.position / PAGE_TOKENS];
                    let slot = row.position % PAGE_TOKENS;
                    for head in 0..kv_heads {
                        let from = index * kv_width + head * dim;
                        let (key, value) = (keys.part(from, dim), values.part(from, dim));
                        if let Some(weight) = key_norm {
                            norm_in_place(s, key, Some(weight), eps);
                        }
                        if shape.norms_values {
                            norm_in_place(s, value, None, eps);
                        }
                        rotate(key, turns, 1.0);
                        if spreads {
                            cache::spread(key);
                        }
                        places.write(s, &pages, (page * page_bytes + start + head * places.end, slot), [key, value]);
                    }
                }
            });
        });
    }

    /// Fills `out` (`[rows, heads, head_dim]`).
    pub fn attend<S: Simd>(
        &mut self,
        s: S,
        pool: &mut Pool,
        batch: &Batch,
        (layer, shape): Layer,
        queries: &[f32],
        out: &mut [f32],
    ) {
        let Self { layout, spans, workspaces, .. } = self;
        let (pages, places) = (&self.pages[layout.start_byte(layer)..], places(shape, self.kv));
        let step = Step { shape, batch, queries, pages, page_bytes: layout.bytes(), places };
        let (group, partial, dim) = (step.group(), partial_len(shape.head_dim), shape.head_dim);
        let segments = |rows: &Range<usize>| {
            shape.first_seen(batch.rows[rows.start].position) / SEGMENT..batch.rows[rows.end - 1].position / SEGMENT + 1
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
            pool.each_with(units * longest, workspaces, |Workspace { scratch, .. }, task| {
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
                    scratch,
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
        pool.each_with(units, workspaces, |Workspace { scratch, totals }, unit| {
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
                    scratch,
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

fn places(shape: &model::Attention, kv: KvType) -> Places {
    Places::new(padded_dims(shape), kv == KvType::Q8)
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
        scratch: &mut Scratch,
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
        let stride = shape.query_width() / shape.heads;
        let query = |query: usize| {
            let values = &self.queries[self.place(rows, parts[0].kv_head, query) * stride..][..shape.head_dim];
            let position = batch.rows[rows.start + query / self.group()].position;
            Query { values, first: shape.first_seen(position), visible: position + 1 }
        };
        attention::partials(s, &heads, parts, (rows.len() * self.group(), query), scratch, found);
    }
}
