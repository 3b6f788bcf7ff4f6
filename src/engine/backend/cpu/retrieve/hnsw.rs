//! The index that searches a [graph](super::graph). A link may lead to a later page, so graphs cannot lie in pages that
//! sequences share. Each running sequence has its own, which are cut back to where it parts from the one before.

use super::graph::{Graph, NODE_BYTES, Walk};
use super::{FIRST, Index, Layer, Search};
use crate::engine::backend::Batch;
use crate::engine::backend::cpu::pool::{Disjoint, Pool};
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};
use crate::engine::kv::PAGE_TOKENS;
use crate::engine::model::Spec;
use crate::error::Result;

struct Graphs {
    /// `[layers, the most KV heads]`
    all: Vec<Graph>,
    /// Of the full pages that they are over.
    stamps: Vec<u64>,
    /// Whose they are in this pass.
    sequence: Option<usize>,
}

pub struct Hnsw {
    layers: usize,
    heads: usize,
    sets: Vec<Graphs>,
    workspaces: Vec<(Walk, Vec<f32>)>,
}

impl Hnsw {
    pub fn new(spec: &Spec, threads: usize) -> Self {
        let (layers, heads) = (spec.layers.len(), spec.widest(|shape| shape.kv_heads));
        let workspaces = vec![Default::default(); threads];
        Self { layers, heads, sets: Vec::new(), workspaces }
    }
}

impl<S: Simd> Index<S> for Hnsw {
    fn begin(&mut self, batch: &Batch, stamps: &[u64]) {
        self.sets.iter_mut().for_each(|set| set.sequence = None);
        for last in batch.runs().filter_map(|(_, rows)| rows.last()) {
            let pages = &batch.sequences[last.sequence][..(last.position + 1) / PAGE_TOKENS];
            let stamps: Vec<_> = pages.iter().map(|&page| stamps[page]).collect();
            let common = |set: &Graphs| set.stamps.iter().zip(&stamps).take_while(|(a, b)| a == b).count();
            if self.sets.iter().all(|set| set.sequence.is_some()) {
                let all = vec![Graph::default(); self.layers * self.heads];
                self.sets.push(Graphs { all, stamps: Vec::new(), sequence: None });
            }
            if let Some(set) = self.sets.iter_mut().filter(|set| set.sequence.is_none()).max_by_key(|set| common(set)) {
                let len = (common(set) * PAGE_TOKENS).saturating_sub(FIRST);
                set.all.iter_mut().for_each(|graph| graph.truncate(len));
                (set.stamps, set.sequence) = (stamps, Some(last.sequence));
            }
        }
    }

    fn add(&mut self, s: S, pool: &mut Pool, batch: &Batch, layer: &Layer, (_, recent): (&[u64], usize)) -> Result<()> {
        for last in batch.runs().filter_map(|(_, rows)| rows.last()) {
            let Some(set) = self.sets.iter_mut().find(|set| set.sequence == Some(last.sequence)) else { continue };
            let graphs = Disjoint::new(&mut set.all[layer.source * self.heads..]);
            let len = (last.position + 1).saturating_sub(recent + FIRST);
            pool.each_with(layer.shape.kv_heads, &mut self.workspaces, |(walk, floats), kv_head| {
                // SAFETY: each task has its own head's graph.
                let graph = &mut unsafe { graphs.part(kv_head, 1) }[0];
                let keys = layer.keys(kv_head, batch.sequences[last.sequence]);
                while graph.len() < len && !batch.cancel.is_set() {
                    vectorised!(s, graph.grow(s, &keys, walk, floats));
                }
            });
        }
        Ok(())
    }

    fn pick(
        &mut self,
        s: S,
        pool: &mut Pool,
        source: usize,
        searches: &[Search],
        picks: &mut [Vec<u32>],
    ) -> [usize; 2] {
        self.workspaces.iter_mut().for_each(|(walk, _)| walk.cost = [0; 2]);
        let (sets, first, picks) = (&self.sets, source * self.heads, Disjoint::new(picks));
        pool.each_with(searches.len(), &mut self.workspaces, |(walk, queries), at| {
            let search @ Search { keys, among, floors, .. } = &searches[at];
            // SAFETY: each task has its own search's picks.
            let picks = &mut unsafe { picks.part(at, 1) }[0];
            picks.clear();
            let Some(set) = sets.iter().find(|set| set.sequence == Some(search.sequence)) else { return };
            let (graph, dims) = (&set.all[first + search.kv_head], keys.places.dims.next_multiple_of(LANES));
            search.pad_queries(dims, queries);
            vectorised!(s, {
                graph.search(
                    (s, keys),
                    walk,
                    [among.len().min(graph.len()), search.count, 0],
                    #[inline(always)]
                    |node| {
                        let mut best = f32::MIN;
                        for (query, floor) in queries.chunks_exact(dims).zip(*floors) {
                            best = best.max(keys.dot(s, FIRST + node, query) - floor);
                        }
                        best
                    },
                )
            });
            picks.extend(walk.found().map(|node| FIRST as u32 + node));
            picks.sort_unstable();
        });
        let [keys, nodes] = [0, 1].map(|which| self.workspaces.iter().map(|(walk, _)| walk.cost[which]).sum::<usize>());
        [keys, nodes * NODE_BYTES]
    }

    fn bytes(&self) -> usize {
        self.sets.iter().flat_map(|set| &set.all).map(Graph::bytes).sum()
    }

    fn clear(&mut self) {
        self.sets.clear();
    }
}
