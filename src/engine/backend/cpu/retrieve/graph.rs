//! A hierarchical navigable small world (HNSW) over one KV head's keys.
//!
//! It differs from the usual one so that its first nodes are always the graph that they alone would make, which lets a
//! sequence be rewound, and a row be searched in any batch. Links are only ever added, until a node is full. Every 16th
//! node is on the next level too. On each level a node also leads to the one before and after it, so none is cut off.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::FIRST;
use crate::engine::backend::cpu::kernels::keys::Keys;
use crate::engine::backend::cpu::simd::{LANES, Simd};

const LEVELS: usize = 4;
const LEVEL_BITS: usize = 4;
/// A new node links to this many, from a search this wide. The rest of its room is for later nodes.
const OWN_LINKS: usize = 8;
const BUILD_BEAM: usize = 24;
const LINKS: usize = 24;
const NONE: u32 = u32::MAX;
pub const NODE_BYTES: usize = size_of::<[u32; LINKS]>();

/// A score as an integer of the same order, and its node.
type Scored = (i32, u32);

fn ordered(score: f32) -> i32 {
    let bits = score.to_bits() as i32;
    bits ^ ((bits >> 31) as u32 >> 1) as i32
}

/// Node `n` is the key at position `FIRST + n`.
#[derive(Clone, Default)]
pub struct Graph {
    levels: [Vec<[u32; LINKS]>; LEVELS],
    /// Half of each key's squared length.
    halves: Vec<f32>,
}

/// The scratch of a search.
#[derive(Clone, Default)]
pub struct Walk {
    /// For each node, the latest `turn` that has scored it.
    seen: Vec<u32>,
    turn: u32,
    open: BinaryHeap<Scored>,
    best: BinaryHeap<Reverse<Scored>>,
    /// The nodes that have been scored, and those whose links have been read.
    pub cost: [usize; 2],
}

impl Walk {
    pub fn found(&self) -> impl Iterator<Item = u32> {
        self.best.iter().map(|scored| scored.0.1)
    }
}

impl Graph {
    pub fn len(&self) -> usize {
        self.halves.len()
    }

    pub fn bytes(&self) -> usize {
        self.levels.iter().map(|nodes| nodes.len() * NODE_BYTES).sum::<usize>() + size_of_val(&self.halves[..])
    }

    pub fn truncate(&mut self, len: usize) {
        if len < self.len() {
            self.halves.truncate(len);
            for (level, nodes) in self.levels.iter_mut().enumerate() {
                nodes.truncate(len.div_ceil(1 << (LEVEL_BITS * level)));
                nodes
                    .as_flattened_mut()
                    .iter_mut()
                    .for_each(|link| *link = if *link < len as u32 { *link } else { NONE });
            }
        }
    }

    /// Leaves in `walk` the `beam` best of the first `limit` nodes that it finds on the level `bottom`.
    #[inline(always)]
    pub fn search<S: Simd>(
        &self,
        (s, keys): (S, &Keys),
        walk: &mut Walk,
        [limit, beam, bottom]: [usize; 3],
        score: impl Fn(usize) -> f32,
    ) {
        walk.best.clear();
        if limit == 0 {
            return;
        }
        walk.seen.resize(walk.seen.len().max(limit), 0);
        walk.turn = walk.turn.checked_add(1).unwrap_or_else(|| (walk.seen.fill(0), 1).1);
        walk.best.push(Reverse((ordered(score(0)), 0)));
        walk.seen[0] = walk.turn;
        for level in (bottom..LEVELS).rev() {
            let (width, stride) = (if level == bottom { beam } else { beam.div_ceil(8) }, 1 << (LEVEL_BITS * level));
            walk.open.clear();
            walk.open.extend(walk.best.iter().map(|scored| scored.0));
            while let Some(next @ (_, node)) = walk.open.pop()
                && walk.best.peek().is_some_and(|worst| walk.best.len() < width || worst.0 <= next)
            {
                let (mut fresh, mut count) = ([0; LINKS + 2], 0);
                let links = self.levels[level][(node / stride) as usize].iter().copied();
                for link in links.chain([node.wrapping_sub(stride), node + stride]).map(|link| link as usize) {
                    if link < limit && std::mem::replace(&mut walk.seen[link], walk.turn) != walk.turn {
                        keys.prefetch(s, FIRST + link);
                        (fresh[count], count) = (link, count + 1);
                    }
                }
                walk.cost = [walk.cost[0] + count, walk.cost[1] + 1];
                for &link in &fresh[..count] {
                    let scored = (ordered(score(link)), link as u32);
                    if walk.best.len() < width {
                        walk.best.push(Reverse(scored));
                    } else if let Some(mut worst) = walk.best.peek_mut().filter(|worst| worst.0 < scored) {
                        *worst = Reverse(scored);
                    } else {
                        continue;
                    }
                    walk.open.push(scored);
                }
            }
        }
    }

    /// Adds the next key, with links to near ones in different directions. `floats` is scratch.
    #[inline(always)]
    pub fn grow<S: Simd>(&mut self, s: S, keys: &Keys, walk: &mut Walk, floats: &mut Vec<f32>) {
        let (node, dims) = (self.len(), keys.places.dims.next_multiple_of(LANES));
        floats.clear();
        floats.resize((1 + OWN_LINKS) * dims, 0.0);
        let (key, linked) = floats.split_at_mut(dims);
        keys.read(s, FIRST + node, key);
        self.halves.push(keys.dot(s, FIRST + node, key) / 2.0);
        for level in (0..LEVELS).filter(|level| node.is_multiple_of(1 << (LEVEL_BITS * level))) {
            let halves = &self.halves;
            self.search(
                (s, keys),
                walk,
                [node, BUILD_BEAM, level],
                #[inline(always)]
                |other| nearness(s, keys, key, other, halves),
            );
            let (mut links, mut count) = ([NONE; LINKS], 0);
            walk.open.clear();
            walk.open.extend(walk.best.drain().map(|scored| scored.0));
            'candidates: while let Some((_, other)) = walk.open.pop().filter(|_| count < OWN_LINKS) {
                let direct = nearness(s, keys, key, other as usize, halves) - halves[node];
                for (&link, its_key) in links[..count].iter().zip(linked.chunks_exact(dims)) {
                    if nearness(s, keys, its_key, other as usize, halves) - halves[link as usize] > direct {
                        continue 'candidates;
                    }
                }
                keys.read(s, FIRST + other as usize, &mut linked[count * dims..]);
                (links[count], count) = (other, count + 1);
            }
            let nodes = &mut self.levels[level];
            for &link in &links[..count] {
                let theirs = &mut nodes[link as usize >> (LEVEL_BITS * level)];
                theirs.iter_mut().filter(|free| **free == NONE).take(1).for_each(|free| *free = node as u32);
            }
            nodes.push(links);
        }
    }
}

/// Less the half of `key`, this is minus half its squared distance from the node `other`.
#[inline(always)]
fn nearness<S: Simd>(s: S, keys: &Keys, key: &[f32], other: usize, halves: &[f32]) -> f32 {
    keys.dot(s, FIRST + other, key) - halves[other]
}
