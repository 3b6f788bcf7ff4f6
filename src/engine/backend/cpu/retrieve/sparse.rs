//! The index that scans a summary of every key. Summaries lie in the pages, so they are shared and saved with them.

use super::{Index, Layer, Search};
use crate::engine::backend::Batch;
use crate::engine::backend::cpu::kernels::attention::OVERREACH;
use crate::engine::backend::cpu::kernels::keys::Keys;
use crate::engine::backend::cpu::kernels::summary::{self, Probe};
use crate::engine::backend::cpu::pool::{Disjoint, Pool};
use crate::engine::backend::cpu::simd::{Simd, vectorised};
use crate::engine::kv::PAGE_TOKENS;

#[derive(Clone, Default)]
struct Workspace {
    probes: Vec<Probe>,
    floats: Vec<f32>,
    head: Vec<u8>,
}

pub struct Sparse {
    workspaces: Vec<Workspace>,
    /// `[searches, the most positions of any]`
    ranks: Vec<i16>,
}

impl Sparse {
    pub fn new(threads: usize) -> Self {
        Self { workspaces: vec![Workspace::default(); threads], ranks: Vec::new() }
    }
}

impl<S: Simd> Index<S> for Sparse {
    fn add(&mut self, s: S, pool: &mut Pool, batch: &Batch, layer: &mut Layer, _: usize) {
        let last = batch.rows.iter().filter(|row| (row.position + 1).is_multiple_of(PAGE_TOKENS));
        let filled: Vec<_> = last.map(|row| batch.sequences[row.sequence][row.position / PAGE_TOKENS]).collect();
        let Layer { shape, page_bytes, places, .. } = *layer;
        let storage = Disjoint::new(layer.storage);
        pool.each_with(filled.len() * shape.kv_heads, &mut self.workspaces, |Workspace { floats, head, .. }, task| {
            let start = filled[task / shape.kv_heads] * page_bytes + task % shape.kv_heads * places.end;
            // SAFETY: each task has its own head of its own page.
            let own = unsafe { storage.part(start, places.end) };
            // A copy, since reading keys reaches past them.
            head.resize(places.end + OVERREACH, 0);
            head[..places.summary].copy_from_slice(&own[..places.summary]);
            let keys = Keys { storage: head, page_bytes, pages: &[0], places };
            summary::summarise(s, &keys, shape.head_dim, floats, &mut own[places.summary..]);
        });
    }

    fn pick(&mut self, s: S, pool: &mut Pool, _: usize, searches: &[Search], picks: &mut [Vec<u32>]) -> [usize; 2] {
        let longest = searches.iter().map(|search| search.among.len()).max().unwrap_or(0);
        self.ranks.resize(self.ranks.len().max(searches.len() * longest), 0);
        let shares = if searches.len() < 4 * pool.threads() { pool.threads() } else { 1 };
        let ranks = Disjoint::new(&mut self.ranks);
        pool.each_with(searches.len() * shares, &mut self.workspaces, |Workspace { probes, .. }, task| {
            let (at, share) = (task % searches.len(), task / searches.len());
            let search @ Search { keys, among, floors, .. } = &searches[at];
            probes.resize(floors.len(), Probe::default());
            (0..floors.len()).for_each(|query| probes[query].set(keys, search.query(query), floors[query]));
            let [from, to] = [share, share + 1].map(|edge| among.len() / PAGE_TOKENS * edge / shares * PAGE_TOKENS);
            // SAFETY: each task has its own share of its own search's ranks.
            let ranks = unsafe { ranks.part(at * longest + from, to - from) };
            summary::rank(s, keys, probes, (among.start + from) / PAGE_TOKENS, ranks);
        });
        let (ranks, picks) = (&self.ranks, Disjoint::new(picks));
        pool.each(searches.len(), |at| {
            let (search, ranks) = (&searches[at], &ranks[at * longest..][..searches[at].among.len()]);
            // SAFETY: each task has its own search's picks.
            let picks = &mut unsafe { picks.part(at, 1) }[0];
            vectorised!(s, highest(ranks, search.count, search.among.start as u32, picks));
        });
        let bytes =
            |Search { keys, among, .. }: &Search| among.len() / PAGE_TOKENS * (keys.places.end - keys.places.summary);
        [searches.iter().map(|search| search.count).sum(), searches.iter().map(bytes).sum()]
    }
}

#[inline(always)]
fn count_above(ranks: &[i16], bar: i16) -> usize {
    let mut count = 0;
    for run in ranks.chunks(1 << 15) {
        count += usize::from(run.iter().fold(0_u16, |sum, &rank| sum.wrapping_add(u16::from(rank > bar))));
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
        let mut chosen = (0..PAGE_TOKENS).fold(0_u32, |bits, slot| bits | u32::from(page[slot] > bar) << slot);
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
