//! Retrieval attention: exact over the first tokens, the recent ones, and those between that an index picks.
//!
//! The queries of a KV head share their picks. A key ranks by the most that it would add to any of them, against the
//! weight of the first and recent tokens. What a row picks depends only on the keys before it, so here too a result is
//! the same in any batch.

mod audit;
mod graph;
mod hnsw;
mod sparse;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::time::Instant;

use super::kernels::attention::{self, SEGMENT, partial_len};
use super::kernels::cache::Places;
use super::kernels::keys::Keys;
use super::kernels::scattered::{self, Scratch};
use super::pool::{Disjoint, Pool};
use super::simd::{LANES, Simd, vectorised};
use crate::engine::backend::{Batch, Row};
use crate::engine::kv::{PAGE_TOKENS, PageId};
use crate::engine::model::{Attention, Spec};
use crate::engine::protocol::{Attending, KeysRead, LEAST_ATTENTION_BUDGET, Method};
use crate::error::Result;

/// Always attended to, since most heads rest their spare weight there.
const FIRST: usize = PAGE_TOKENS;
/// The searches that go through their phases together.
const ROUND: usize = 32;

/// One layer's part of all pages.
pub struct Layer<'a> {
    /// The number of the layer that wrote it.
    pub source: usize,
    pub shape: &'a Attention,
    pub storage: &'a [u8],
    pub page_bytes: usize,
    pub places: Places,
}

impl Layer<'_> {
    fn keys<'a>(&'a self, kv_head: usize, pages: &'a [PageId]) -> Keys<'a> {
        let Self { page_bytes, places, .. } = *self;
        Keys { storage: &self.storage[kv_head * places.end..], page_bytes, pages, places }
    }
}

/// For one row and KV head.
pub struct Search<'a> {
    keys: Keys<'a>,
    sequence: usize,
    kv_head: usize,
    position: usize,
    /// The positions to choose from, which are whole pages, and how many to choose.
    among: Range<usize>,
    count: usize,
    /// From the first of the group's queries on, and the distance to the next.
    queries: (&'a [f32], usize),
    shape: &'a Attention,
    /// For each query, the logarithm of the weight that it has already.
    floors: &'a [f32],
}

impl<'a> Search<'a> {
    fn group(&self) -> usize {
        self.shape.heads / self.shape.kv_heads
    }

    fn query(&self, index: usize) -> &'a [f32] {
        &self.queries.0[index * self.queries.1..][..self.shape.head_dim]
    }

    /// Makes `out` all of them, each with zeros up to `dims`.
    fn pad_queries(&self, dims: usize, out: &mut Vec<f32>) {
        out.clear();
        for index in 0..self.group() {
            out.extend(self.query(index));
            out.resize((index + 1) * dims, 0.0);
        }
    }

    /// Fills `partials` with one for each query.
    fn attend<S: Simd>(&self, s: S, positions: &[u32], scratch: &mut Scratch, partials: &mut [f32]) {
        scratch.positions.clear();
        scratch.positions.extend(positions);
        self.pad_queries(self.keys.places.dims.next_multiple_of(LANES), &mut scratch.queries);
        scattered::partials(s, &self.keys, self.shape.score_cap, scratch, partials);
    }
}

/// Finds the keys that matter to a query.
pub trait Index<S>: Send {
    /// Before a pass. A page's stamp changes whenever it is filled.
    fn begin(&mut self, _batch: &Batch, _stamps: &[u64]) {}

    /// Takes in the keys that it lacks of the batch's sequences. It comes with the stamps, and the number of recent keys
    /// that it will not be asked for.
    fn add(&mut self, s: S, pool: &mut Pool, batch: &Batch, layer: &Layer, pages: (&[u64], usize)) -> Result<()>;

    /// Fills each of `picks` with positions, in order. Returns the keys and the bytes of its own that it has read.
    fn pick(&mut self, s: S, pool: &mut Pool, source: usize, searches: &[Search], picks: &mut [Vec<u32>])
    -> [usize; 2];

    /// The memory that it takes.
    fn bytes(&self) -> usize;

    fn clear(&mut self);
}

pub struct Retrieval<S> {
    pub index: Box<dyn Index<S>>,
    budget: usize,
    is_audited: bool,
    /// For each page, the time at which it was last filled.
    stamps: Vec<u64>,
    clock: u64,
    workspaces: Vec<Scratch>,
    /// For each search, its first and recent tokens, and then its picks.
    positions: Vec<Vec<u32>>,
    /// `[searches, queries]` partials, and `[searches, pieces, queries]` on their way there
    totals: Vec<f32>,
    pieces: Vec<f32>,
    pub read: KeysRead,
}

impl<S: Simd> Retrieval<S> {
    /// `None` for exact attention.
    pub fn new(spec: &Spec, attending: Attending, threads: usize) -> Option<Self> {
        let index: Box<dyn Index<S>> = match attending.method {
            Method::Exact => return None,
            Method::Sparse => Box::new(sparse::Sparse::new(spec, threads)),
            Method::Hnsw => Box::new(hnsw::Hnsw::new(spec, threads)),
        };
        Some(Self {
            index,
            budget: attending.budget.max(LEAST_ATTENTION_BUDGET),
            is_audited: attending.is_audited,
            stamps: Vec::new(),
            clock: 0,
            workspaces: vec![Scratch::default(); threads],
            positions: vec![Vec::new(); ROUND],
            totals: Vec::new(),
            pieces: Vec::new(),
            read: KeysRead::default(),
        })
    }

    /// The page has been filled, or is about to be.
    pub fn stamp(&mut self, page: PageId) {
        self.stamps.resize(self.stamps.len().max(page + 1), 0);
        self.clock += 1;
        self.stamps[page] = self.clock;
    }

    pub fn begin(&mut self, batch: &Batch) {
        for row in batch.rows.iter().filter(|row| (row.position + 1).is_multiple_of(PAGE_TOKENS)) {
            self.stamp(batch.sequences[row.sequence][row.position / PAGE_TOKENS]);
        }
        self.index.begin(batch, &self.stamps);
    }

    /// The fewest recent tokens. The rest of their page comes with them.
    fn recent(&self) -> usize {
        (self.budget / 4).min(SEGMENT - 2 * PAGE_TOKENS)
    }

    /// The first position whose keys the index picks.
    pub fn first_far(&self, batch: &Batch) -> usize {
        if batch.selects { self.budget } else { usize::MAX }
    }

    /// Counts the rows of any layer, and what those read that need no search.
    pub fn count(&mut self, batch: &Batch, shape: &Attention, is_indexed: bool) {
        for position in batch.rows.iter().map(Row::last_seen) {
            let held = ((position + 1 - shape.first_seen(position)) * shape.kv_heads) as u64;
            self.read.held += held;
            self.read.read += if is_indexed && position >= self.first_far(batch) { 0 } else { held };
        }
    }

    /// Fills `out` (`[rows, heads, head_dim]`) for the rows from [`Retrieval::first_far`] on.
    pub fn attend(
        &mut self,
        s: S,
        pool: &mut Pool,
        batch: &Batch,
        layer: &Layer,
        queries: &[f32],
        out: &mut [f32],
    ) -> Result<()> {
        let (shape, budget, recent) = (layer.shape, self.budget, self.recent());
        if shape.shared_with().is_none() {
            let started = Instant::now();
            self.index.add(s, pool, batch, layer, (&self.stamps, recent))?;
            self.read.building += started.elapsed();
        }
        let (group, stride) = (shape.heads / shape.kv_heads, shape.query_width() / shape.heads);
        let first_far = self.first_far(batch);
        let far = || (0..batch.rows.len()).filter(|&row| batch.rows[row].last_seen() >= first_far);
        // One head after another, so that its index stays in the cache.
        let units: Vec<_> = (0..shape.kv_heads).flat_map(|kv_head| far().map(move |row| (row, kv_head))).collect();
        for units in units.chunks(ROUND).take_while(|_| !batch.cancel.is_set()) {
            let search = |&(row, kv_head): &(usize, usize)| {
                let (position, sequence) = (batch.rows[row].last_seen(), batch.rows[row].sequence);
                let among = FIRST..(position + 1 - recent) / PAGE_TOKENS * PAGE_TOKENS;
                let (keys, count) =
                    (layer.keys(kv_head, batch.sequences[sequence]), budget + among.len() - position - 1);
                let queries = (&queries[(row * shape.heads + kv_head * group) * stride..], stride);
                Search { keys, sequence, kv_head, position, among, count, queries, shape, floors: &[] }
            };
            self.round(s, pool, layer.source, units.iter().map(search).collect());
            let partial = partial_len(shape.head_dim);
            for (&(row, kv_head), totals) in units.iter().zip(self.totals.chunks_exact(group * partial)) {
                let heads =
                    out[(row * shape.heads + kv_head * group) * shape.head_dim..].chunks_exact_mut(shape.head_dim);
                totals.chunks_exact(partial).zip(heads).for_each(|(total, out)| attention::finish(total, out));
            }
        }
        Ok(())
    }

    /// Leaves the searches' partials in `totals`.
    fn round(&mut self, s: S, pool: &mut Pool, source: usize, searches: Vec<Search>) {
        let (group, partial) = (searches[0].group(), partial_len(searches[0].shape.head_dim));
        self.totals.clear();
        self.totals.resize(searches.len() * group * partial, 0.0);
        self.totals.iter_mut().step_by(partial).for_each(|top| *top = f32::MIN);
        let mut lists = std::mem::take(&mut self.positions);
        for (Search { among, position, .. }, local) in searches.iter().zip(&mut lists) {
            local.clear();
            local.extend((0..among.start as u32).chain(among.end as u32..*position as u32 + 1));
        }
        self.add_to_totals(s, pool, &searches, &lists);

        let floors: Vec<_> = self.totals.chunks_exact(partial).map(attention::log_weight).collect();
        let with_floors = |(search, floors)| Search { floors, ..search };
        let searches: Vec<_> = searches.into_iter().zip(floors.chunks_exact(group)).map(with_floors).collect();
        let picks = &mut lists[..searches.len()];
        let [read, index_bytes] = self.index.pick(s, pool, source, &searches, picks);
        let local: usize = searches.iter().map(|search| self.budget - search.count).sum();
        self.read.add(&KeysRead {
            read: (read + local) as u64,
            index_bytes: index_bytes as u64,
            ..KeysRead::default()
        });
        if self.is_audited {
            searches
                .iter()
                .zip(&*picks)
                .for_each(|(search, picks)| audit::check(s, search, picks, &mut self.read.audit));
        }

        self.add_to_totals(s, pool, &searches, &lists);
        self.positions = lists;
    }

    /// Attends to each search's `positions`.
    fn add_to_totals(&mut self, s: S, pool: &mut Pool, searches: &[Search], positions: &[Vec<u32>]) {
        let (group, partial) = (searches[0].group(), partial_len(searches[0].shape.head_dim));
        // At least two pieces, so that a model with few KV heads keeps the threads level.
        let (len, count) = (group * partial, (self.budget - self.recent() - FIRST).div_ceil(SEGMENT).max(2));
        self.pieces.resize(searches.len() * count * len, 0.0);
        let pieces = Disjoint::new(&mut self.pieces);
        pool.each_with(searches.len() * count, &mut self.workspaces, |workspace, task| {
            let (search, all) = (&searches[task / count], &positions[task / count]);
            let own = all.chunks(all.len().div_ceil(count).max(1)).nth(task % count).unwrap_or_default();
            // SAFETY: each task has its own piece's partials.
            search.attend(s, own, workspace, unsafe { pieces.part(task * len, len) });
        });
        vectorised!(s, {
            for (totals, pieces) in self.totals.chunks_exact_mut(len).zip(self.pieces.chunks_exact(count * len)) {
                for (at, next) in pieces.chunks_exact(partial).enumerate() {
                    attention::merge(&mut totals[at % group * partial..][..partial], next);
                }
            }
        });
    }
}
