//! The KV pages' storage, and the division of attention among threads.

use std::ops::Range;

use super::MAX_ROWS;
use super::kernels::attention::{self, Heads, OVERREACH, Part, Query, SEGMENT, Scratch, partial_len};
use super::kernels::cache::{self, Places};
use super::kernels::gather::Gathered;
use super::kernels::keys::Keys;
use super::kernels::rows::{norm_in_place, rotate};
use super::pool::{Disjoint, Pool};
use super::retrieve::{self, Retrieval};
use super::simd::{Simd, vectorised};
use crate::engine::backend::layout::padded_dims;
use crate::engine::backend::{Batch, PageLayout, Paging, Row};
use crate::engine::format::Arena;
use crate::engine::kv::{PAGE_TOKENS, PageCopy, PageId, take_bytes};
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
    gathered: Gathered,
    /// `[SPAN_ROWS * queries per KV head]` partials
    totals: Vec<f32>,
}

pub struct Attention<S> {
    layout: PageLayout,
    /// For each of the model's layers.
    is_indexed: Vec<bool>,
    pub retrieval: Option<Retrieval<S>>,
    kv: KvType,
    pages: Arena,
    norm_eps: f32,
    /// Each with its `[rows, dimensions that turn]`: cosines, then sines
    ropes: Vec<(Rope, Vec<f32>)>,
    /// The batch's rows, in runs that share a sequence.
    spans: Vec<Range<usize>>,
    /// The same, without those whose keys an index picks.
    near_spans: Vec<Range<usize>>,
    workspaces: Vec<Workspace>,
    pub split: Arena,
}

impl<S: Simd> Attention<S> {
    pub fn new(spec: &Spec, layers: Range<usize>, (pages, paging): (usize, Paging), threads: usize) -> Result<Self> {
        let head_dim = spec.widest(|shape| shape.head_dim);
        let workspace = |_| {
            let totals =
                vec![0.0; SPAN_ROWS * spec.widest(|shape| shape.heads / shape.kv_heads) * partial_len(head_dim)];
            Ok(Workspace {
                scratch: Scratch::new(head_dim),
                gathered: Gathered::new(spec.widest(padded_dims))?,
                totals,
            })
        };
        let (layout, turns) =
            (PageLayout::new(spec, layers, paging.kv), |rope: &Rope| vec![0.0; MAX_ROWS * 2 * rope.frequencies.len()]);
        Ok(Self {
            pages: Arena::huge(pages * layout.bytes() + OVERREACH)?,
            layout,
            is_indexed: (0..spec.layers.len()).map(|layer| paging.is_indexed(spec, layer)).collect(),
            retrieval: Retrieval::new(spec, paging.attending, threads),
            kv: paging.kv,
            norm_eps: spec.norm_eps,
            ropes: spec.ropes.iter().map(|rope| (rope.clone(), turns(rope))).collect(),
            spans: Vec::with_capacity(MAX_ROWS),
            near_spans: Vec::new(),
            workspaces: (0..threads).map(workspace).collect::<Result<_>>()?,
            split: Arena::new(SPLIT_BYTES)?,
        })
    }

    pub fn clear_pages(&mut self) -> Result<()> {
        self.pages = Arena::huge(self.pages.len())?;
        self.retrieval.iter_mut().for_each(|retrieval| retrieval.index.clear());
        Ok(())
    }

    pub fn copy_page(&mut self, PageCopy { from, to }: PageCopy) {
        let bytes = self.layout.bytes();
        self.pages.copy_within(from * bytes..(from + 1) * bytes, to * bytes);
        self.retrieval.iter_mut().for_each(|retrieval| retrieval.stamp(to));
    }

    pub fn page(&self, id: PageId) -> &[u8] {
        &self.pages[id * self.layout.bytes()..][..self.layout.bytes()]
    }

    /// From the front of `bytes`.
    pub fn fill_page(&mut self, id: PageId, bytes: &mut &[u8]) -> Result<()> {
        let len = self.layout.bytes();
        self.pages[id * len..][..len].copy_from_slice(take_bytes(bytes, len)?);
        self.retrieval.iter_mut().for_each(|retrieval| retrieval.stamp(id));
        Ok(())
    }

    fn places(&self, (layer, shape): Layer) -> Places {
        Places::new(padded_dims(shape), self.kv == KvType::Q8, self.is_indexed[layer])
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
        if let Some(retrieval) = &mut self.retrieval {
            retrieval.begin(batch);
            let is_near = |row: &Row| row.last_seen() < retrieval.first_far(batch);
            let near = self
                .spans
                .iter()
                .map(|rows| rows.start..rows.start + batch.rows[rows.clone()].partition_point(is_near));
            self.near_spans.clear();
            self.near_spans.extend(near.filter(|rows| !rows.is_empty()));
        }
    }

    /// Normalises and rotates the queries and keys in place, and writes keys and values to their pages.
    pub fn store(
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
        let (query_width, kv_width, places) = (shape.query_width(), shape.kv_width(), self.places((layer, shape)));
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
