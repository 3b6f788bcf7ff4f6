//! The index that scans a [summary] of every key. A page gets its summaries once it is full, for all who share it.

use super::{Index, Layer, Search};
use crate::engine::backend::Batch;
use crate::engine::backend::cpu::kernels::summary::{self, Probe};
use crate::engine::backend::cpu::pool::{Disjoint, Pool};
use crate::engine::backend::cpu::simd::{Simd, vectorised};
use crate::engine::format::Arena;
use crate::engine::kv::{PAGE_TOKENS, PageId};
use crate::engine::model::Spec;
use crate::error::Result;

/// A head's summaries of this many pages lie side by side, so that a scan streams through memory.
const BLOCK_PAGES: usize = 64;

#[derive(Clone, Default)]
struct Workspace {
    probes: Vec<Probe>,
    floats: Vec<f32>,
}

pub struct Sparse {
    /// Where each layer starts in a block, and then a block's size.
    starts: Vec<usize>,
    /// `[layers, KV heads, BLOCK_PAGES]` summaries each
    blocks: Vec<Arena>,
    /// For each layer and page, the stamp that the page had when it was summarised.
    stamps: Vec<Vec<u64>>,
    workspaces: Vec<Workspace>,
    /// `[searches, the most positions of any]`
    ranks: Vec<i16>,
}

impl Sparse {
    pub fn new(spec: &Spec, threads: usize) -> Self {
        let mut starts = vec![0];
        for layer in &spec.layers {
            let own = layer.attention.filter(|shape| shape.shared_with().is_none() && shape.window.is_none());
            let bytes = own.map_or(0, |shape| {
                shape.kv_heads * summary::bytes(crate::engine::backend::layout::padded_dims(&shape))
            });
            starts.push(starts[starts.len() - 1] + BLOCK_PAGES * bytes);
        }
        let (stamps, workspaces) = (vec![Vec::new(); spec.layers.len()], vec![Workspace::default(); threads]);
        Self { starts, blocks: Vec::new(), stamps, workspaces, ranks: Vec::new() }
    }
}

/// Where a summary lies in its layer's part of its block.
fn place(kv_head: usize, page: PageId, bytes: usize) -> usize {
    (kv_head * BLOCK_PAGES + page % BLOCK_PAGES) * bytes
}

impl<S: Simd> Index<S> for Sparse {
    fn add(&mut self, s: S, pool: &mut Pool, batch: &Batch, layer: &Layer, (stamps, _): (&[u64], usize)) -> Result<()> {
        let (known, mut new) = (&mut self.stamps[layer.source], Vec::new());
        known.resize(stamps.len(), 0);
        for last in batch.runs().filter_map(|(_, rows)| rows.last()) {
            let full = batch.sequences[last.sequence][..(last.position + 1) / PAGE_TOKENS].iter();
            new.extend(full.filter(|&&page| known[page] != stamps[page]));
        }
        new.sort_unstable();
        new.dedup();
        let Some(&last): Option<&PageId> = new.last() else { return Ok(()) };
        while self.blocks.len() <= last / BLOCK_PAGES {
            self.blocks.push(Arena::huge(self.starts[self.starts.len() - 1])?);
        }
        let (start, bytes, shape) = (self.starts[layer.source], summary::bytes(layer.places.dims), layer.shape);
        let blocks: Vec<_> = self.blocks.iter_mut().map(|block| Disjoint::new(&mut block[start..])).collect();
        pool.each_with(new.len() * shape.kv_heads, &mut self.workspaces, |Workspace { floats, .. }, task| {
            let (at, kv_head) = (task / shape.kv_heads, task % shape.kv_heads);
            // SAFETY: each task has its own head of its own page.
            let own = unsafe { blocks[new[at] / BLOCK_PAGES].part(place(kv_head, new[at], bytes), bytes) };
            summary::summarise(s, &layer.keys(kv_head, &new), [at, shape.head_dim], floats, own);
        });
        new.iter().for_each(|&page| known[page] = stamps[page]);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.blocks.iter().map(|block| block.resident_bytes() as usize).sum()
    }

    fn clear(&mut self) {
        self.blocks.clear();
        self.stamps.iter_mut().for_each(Vec::clear);
    }

    fn pick(
        &mut self,
        s: S,
        pool: &mut Pool,
        source: usize,
        searches: &[Search],
        picks: &mut [Vec<u32>],
    ) -> [usize; 2] {
        let longest = searches.iter().map(|search| search.among.len()).max().unwrap_or(0);
        self.ranks.resize(self.ranks.len().max(searches.len() * longest), 0);
        let shares = if searches.len() < 4 * pool.threads() { pool.threads() } else { 1 };
        let (dims, start, blocks) = (searches[0].keys.places.dims, self.starts[source], &self.blocks);
        let (bytes, ranks) = (summary::bytes(dims), Disjoint::new(&mut self.ranks));
        pool.each_with(searches.len() * shares, &mut self.workspaces, |Workspace { probes, .. }, task| {
            let (at, share) = (task % searches.len(), task / searches.len());
            let search @ Search { keys, among, floors, .. } = &searches[at];
            probes.resize(floors.len(), Probe::default());
            vectorised!(s, {
                for (query, probe) in probes.iter_mut().enumerate() {
                    probe.set(s, keys, search.query(query), floors[query]);
                }
            });
            let [from, to] = [share, share + 1].map(|edge| among.len() / PAGE_TOKENS * edge / shares * PAGE_TOKENS);
            // SAFETY: each task has its own share of its own search's ranks.
            let ranks = unsafe { ranks.part(at * longest + from, to - from) };
            let pages = keys.pages[(among.start + from) / PAGE_TOKENS..(among.start + to) / PAGE_TOKENS].iter();
            let summary =
                |&page: &PageId| &blocks[page / BLOCK_PAGES][start + place(search.kv_head, page, bytes)..][..bytes];
            summary::rank(s, &pages.map(summary).collect::<Vec<_>>(), dims, probes, ranks);
        });
        let (ranks, picks) = (&self.ranks, Disjoint::new(picks));
        pool.each(searches.len(), |at| {
            let (search, ranks) = (&searches[at], &ranks[at * longest..][..searches[at].among.len()]);
            // SAFETY: each task has its own search's picks.
            let picks = &mut unsafe { picks.part(at, 1) }[0];
            vectorised!(s, highest(ranks, search.count, search.among.start as u32, picks));
        });
        let pages: usize = searches.iter().map(|search| search.among.len() / PAGE_TOKENS).sum();
        [searches.iter().map(|search| search.count).sum(), pages * bytes]
    }
}

#[inline(always)]
fn count_above(ranks: &[i16], bar: i16) -> usize {
    let mut count = 0;
    for run in ranks.chunks(1 << 15) {
        let mut sum = 0_u16;
        for &rank in run {
            sum = sum.wrapping_add(u16::from(rank > bar));
        }
        count += usize::from(sum);
    }
    count
}

/// The positions of the `count` highest, in order, of which the first rank's is `first`. Of equals, the latest win.
#[inline(always)]
pub(super) fn highest(ranks: &[i16], count: usize, first: u32, picks: &mut Vec<u32>) {
    // The highest bar that enough of them are above.
    let (mut bar, mut above) = (i16::MIN, ranks.len());
    for step in (0..16).rev().map(|bit| 1_u16 << bit) {
        let higher = bar.wrapping_add_unsigned(step);
        let still = count_above(ranks, higher);
        if still >= count {
            (bar, above) = (higher, still);
        }
        if above == count {
            break;
        }
    }
    let mut surplus = above.saturating_sub(count);
    picks.clear();
    for (start, page) in (first..).step_by(PAGE_TOKENS).zip(ranks.as_chunks::<PAGE_TOKENS>().0) {
        let mut chosen = 0_u32;
        for (slot, &rank) in page.iter().enumerate() {
            chosen |= u32::from(rank > bar) << slot;
        }
        while chosen != 0 {
            let slot = chosen.trailing_zeros();
            chosen &= chosen - 1;
            match surplus > 0 && page[slot as usize] == bar + 1 {
                true => surplus -= 1,
                false => picks.push(start + slot),
            }
        }
    }
}
