//! The KV pages: their storage, and what a pass writes to them.

mod divide;

use std::ops::Range;

use super::MAX_ROWS;
use super::kernels::attention::{OVERREACH, Scratch, partial_len};
use super::kernels::cache::{self, Places};
use super::kernels::gather::Gathered;
use super::kernels::rows::{norm_in_place, rotate};
use super::pool::{Disjoint, Pool};
use super::retrieve::Retrieval;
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
}
