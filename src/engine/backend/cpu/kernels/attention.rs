//! Attention of a few queries over one KV head's pages.
//!
//! Positions are taken in fixed segments. Each gives a partial softmax, and partials are merged in order, so
//! segments can go to different threads without changing the result.

use super::cache::Places;
use super::float_tile::{F16, I8, Load, MOST_ROWS, for_tiles, tile};
use super::rows::{self, put};
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};
use crate::engine::kv::{PAGE_TOKENS, PageId};

const SEGMENT_PAGES: usize = 8;
pub const SEGMENT: usize = SEGMENT_PAGES * PAGE_TOKENS;
/// A partial is the highest score and the sum of the weights, padded to a vector, then the weighted values.
pub const PARTIAL_HEADER: usize = LANES;
/// The last vector of a value may reach past its end, and so past the last page's.
pub const OVERREACH: usize = 2 * F16::VECTOR_BYTES;

pub fn partial_len(head_dim: usize) -> usize {
    PARTIAL_HEADER + head_dim.next_multiple_of(2 * LANES)
}

/// The KV heads of one layer, across a sequence's pages.
pub struct Heads<'a> {
    /// All pages, from this layer's place in the first.
    pub storage: &'a [u8],
    pub page_bytes: usize,
    pub pages: &'a [PageId],
    pub places: Places,
    pub score_cap: Option<f32>,
}

/// One segment of one KV head.
#[derive(Clone, Copy)]
pub struct Part {
    pub kv_head: usize,
    pub segment: usize,
}

impl Heads<'_> {
    /// Where the head starts in each page of a segment. The sequence's last page stands in for any past it.
    fn pages_of(&self, Part { kv_head, segment }: Part) -> Pages {
        std::array::from_fn(|index| {
            let page = self.pages[(segment * SEGMENT_PAGES + index).min(self.pages.len() - 1)];
            self.storage[page * self.page_bytes + kv_head * self.places.end..][..self.places.end + OVERREACH].as_ptr()
        })
    }
}

type Pages = [*const u8; SEGMENT_PAGES];

#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    /// Rotated and scaled.
    pub values: &'a [f32],
    /// It attends to the positions from `first` to below `visible`.
    pub first: usize,
    pub visible: usize,
}

#[repr(align(64))]
pub struct Scratch {
    scores: [[f32; SEGMENT]; MOST_ROWS],
    /// `[MOST_ROWS]`
    partials: Vec<f32>,
}

impl Scratch {
    pub fn new(head_dim: usize) -> Self {
        Self { scores: [[0.0; SEGMENT]; MOST_ROWS], partials: vec![0.0; MOST_ROWS * partial_len(head_dim)] }
    }
}

/// Hands `found` the partial over one segment of each of `count` queries. One that sees none of it gets an empty one.
/// The thread is likely to read `next` after `part`. `found` must be `#[inline(always)]` to be vectorised.
pub fn partials<'a, S: Simd>(
    s: S,
    heads: &Heads,
    [part, next]: [Part; 2],
    (count, query): (usize, impl Fn(usize) -> Query<'a>),
    scratch: &mut Scratch,
    mut found: impl FnMut(usize, &[f32]),
) {
    let (pages, later) = (heads.pages_of(part), heads.pages_of(next));
    // Translating an address misses the caches too. One request for each 4 KiB starts them all in good time.
    for at in (0..heads.places.end).step_by(4096) {
        later.iter().for_each(|page| s.prefetch_far(page.wrapping_add(at)));
    }
    let mut segment = Segment { heads, pages, later, from: part.segment * SEGMENT, seen: 0..0 };
    for_tiles!(S, count, |first, Q| {
        let queries: [Query; Q] = std::array::from_fn(|q| query(first + q));
        match heads.places.scales {
            None => segment.attend::<S, F16, Q>(s, &queries, scratch),
            Some(_) => segment.attend::<S, I8, Q>(s, &queries, scratch),
        }
        let len = partial_len(heads.places.dims);
        vectorised!(s, {
            for (q, partial) in scratch.partials.chunks_exact(len).take(Q).enumerate() {
                found(first + q, partial);
            }
        });
    });
}

/// Pages lie far apart, which the processor's own prefetching cannot guess. So the values are requested while the keys
/// are read, and the `later` keys while the values are, and memory is never idle.
struct Segment<'a> {
    heads: &'a Heads<'a>,
    pages: Pages,
    later: Pages,
    /// Its first position.
    from: usize,
    /// The part that a tile's queries see, from the start of a page. The rest would only add zeros, so leaving it out
    /// changes no bit.
    seen: std::ops::Range<usize>,
}

impl Segment<'_> {
    fn attend<S: Simd, L: Load, const Q: usize>(&mut self, s: S, queries: &[Query; Q], scratch: &mut Scratch) {
        let within = |position: usize| position.saturating_sub(self.from).min(SEGMENT);
        let end = queries.iter().map(|query| within(query.visible)).fold(0, usize::max);
        let start = queries.iter().map(|query| within(query.first)).fold(end, usize::min);
        self.seen = start / PAGE_TOKENS * PAGE_TOKENS..end;
        vectorised!(s, self.score::<S, L, Q>(s, queries, scratch));
        self.softmax(s, queries, scratch);
        vectorised!(s, self.weigh::<S, L, Q>(s, scratch));
    }

    /// The pages that are seen.
    #[inline(always)]
    fn range(&self) -> std::ops::Range<usize> {
        self.seen.start / PAGE_TOKENS..self.seen.end.div_ceil(PAGE_TOKENS)
    }

    #[inline(always)]
    fn score<S: Simd, L: Load, const Q: usize>(&self, s: S, queries: &[Query; Q], scratch: &mut Scratch) {
        let (head_dim, stride) = (queries[0].values.len().min(self.heads.places.dims), 2 * L::VECTOR_BYTES);
        let mut inputs = [std::ptr::null(); Q];
        for q in 0..Q {
            inputs[q] = queries[q].values[..head_dim].as_ptr();
        }
        for page in self.range() {
            let (keys, next) = (self.pages[page], self.pages[(page + 1) % SEGMENT_PAGES]);
            let (values, mut sums) = (keys.wrapping_add(self.heads.places.values), [[s.splat(0.0); 2]; Q]);
            if let Some([scales, _]) = self.heads.places.scales {
                s.prefetch(keys.wrapping_add(scales));
                s.prefetch(keys.wrapping_add(scales + 64));
            }
            // SAFETY: a page has a row of 32 keys for each of the queries' dimensions.
            unsafe {
                tile::<S, L, Q, 2>(
                    s,
                    &mut sums,
                    inputs,
                    ([keys, keys.add(L::VECTOR_BYTES)], stride),
                    head_dim,
                    #[inline(always)]
                    |dim| {
                        s.prefetch(next.wrapping_add(dim * stride));
                        s.prefetch_far(values.wrapping_add(dim * stride));
                    },
                );
            }
            for q in 0..Q {
                put_pair(s, sums[q], &mut scratch.scores[q][page * PAGE_TOKENS..]);
            }
        }
    }

    /// Turns scores into the weights of the stored values, and writes each partial's header.
    fn softmax<S: Simd>(&self, s: S, queries: &[Query], Scratch { scores, partials }: &mut Scratch) {
        let (start, end) = (self.seen.start, self.seen.end.next_multiple_of(PAGE_TOKENS));
        let partials = partials.chunks_exact_mut(partial_len(self.heads.places.dims));
        vectorised!(s, {
            // Each step goes over all queries, so that one's sum across lanes overlaps the next one's work.
            let mut tops = [0.0; MOST_ROWS];
            for ((query, scores), top) in queries.iter().zip(scores.iter_mut()).zip(&mut tops) {
                let (scores, within) = (&mut scores[start..end], |at: usize| at.saturating_sub(self.from + start));
                self.unround(s, 0, scores);
                if let Some(cap) = self.heads.score_cap {
                    rows::cap(s, scores, cap);
                }
                let visible = within(query.visible).min(scores.len());
                scores[visible..].fill(f32::NEG_INFINITY);
                scores[..within(query.first).min(visible)].fill(f32::NEG_INFINITY);
                let mut highest = [s.splat(f32::MIN); 2];
                for [a, b] in scores.as_chunks::<LANES>().0.as_chunks().0 {
                    highest = [s.max(s.read(a), highest[0]), s.max(s.read(b), highest[1])];
                }
                *top = s.max_lane(s.max(highest[0], highest[1]));
            }
            for ((scores, partial), &top) in scores.iter_mut().zip(partials).zip(&tops[..queries.len()]) {
                let (scores, mut sum) = (&mut scores[start..end], s.splat(0.0));
                for [a, b] in scores.as_chunks_mut::<LANES>().0.as_chunks_mut().0 {
                    let first = s.exp_below_one(s.add(s.read(a), s.splat(-top)));
                    let second = s.exp_below_one(s.add(s.read(b), s.splat(-top)));
                    (*a, *b, sum) = (s.lanes(first), s.lanes(second), s.add(sum, s.add(first, second)));
                }
                (partial[0], partial[1]) = (top, s.sum_lanes(sum));
                self.unround(s, 1, scores);
            }
        });
    }

    /// Multiplies `scores` with the scales of the keys (0) or of the values (1), if they have any.
    #[inline(always)]
    fn unround<S: Simd>(&self, s: S, which: usize, scores: &mut [f32]) {
        let Some(scales) = self.heads.places.scales else { return };
        for (page, scores) in self.range().zip(scores.chunks_exact_mut(PAGE_TOKENS)) {
            for (at, vector) in (scales[which]..).step_by(F16::VECTOR_BYTES).zip(scores.as_chunks_mut::<LANES>().0) {
                // SAFETY: a page has a scale for each of its positions.
                *vector = s.lanes(s.mul(s.read(vector), unsafe { s.load_f16(self.pages[page].add(at)) }));
            }
        }
    }

    #[inline(always)]
    fn weigh<S: Simd, L: Load, const Q: usize>(&self, s: S, Scratch { scores, partials }: &mut Scratch) {
        let Places { dims, values, .. } = self.heads.places;
        for dim in (0..dims).step_by(2 * LANES) {
            let mut sums = [[s.splat(0.0); 2]; Q];
            for page in self.range() {
                let (at, mut weights) = (page * PAGE_TOKENS, [std::ptr::null(); Q]);
                for q in 0..Q {
                    weights[q] = scores[q][at..at + PAGE_TOKENS].as_ptr();
                }
                let later = self.later[page].wrapping_add(dim * PAGE_TOKENS * L::BYTES);
                let next = self.pages[(page + 1) % SEGMENT_PAGES].wrapping_add(values + dim * L::BYTES);
                // SAFETY: the page has a value for each weight, and at most `OVERREACH` bytes past the last are read.
                unsafe {
                    let first = self.pages[page].add(values + dim * L::BYTES);
                    tile::<S, L, Q, 2>(
                        s,
                        &mut sums,
                        weights,
                        ([first, first.add(L::VECTOR_BYTES)], dims * L::BYTES),
                        PAGE_TOKENS.min(self.seen.end - at),
                        #[inline(always)]
                        |position| {
                            s.prefetch(next.wrapping_add(position * dims * L::BYTES));
                            s.prefetch_far(later.wrapping_add(position * 2 * L::VECTOR_BYTES));
                        },
                    );
                }
            }
            for q in 0..Q {
                put_pair(s, sums[q], &mut partials[q * partial_len(dims) + PARTIAL_HEADER + dim..]);
            }
        }
    }
}

#[inline(always)]
fn put_pair<S: Simd>(s: S, [a, b]: [S::F; 2], out: &mut [f32]) {
    let (first, second) = out[..2 * LANES].split_at_mut(LANES);
    put(s, a, first);
    put(s, b, second);
}

/// Adds the partial of the next segment to `total`.
#[inline(always)]
pub fn merge(total: &mut [f32], next: &[f32]) {
    if next[1] == 0.0 {
        return;
    }
    let lower = (-(total[0] - next[0]).abs()).exp();
    let (keep, add) = if total[0] >= next[0] { (1.0, lower) } else { (lower, 1.0) };
    let top = total[0].max(next[0]);
    for (total, next) in total.iter_mut().zip(next) {
        *total = *total * keep + next * add;
    }
    total[0] = top;
}

/// The attention's result, from the partial of all segments.
#[inline(always)]
pub fn finish(total: &[f32], out: &mut [f32]) {
    let scale = total[1].recip();
    for (out, value) in out.iter_mut().zip(&total[PARTIAL_HEADER..]) {
        *out = value * scale;
    }
}

/// The logarithm of the sum of a partial's weights.
pub fn log_weight(partial: &[f32]) -> f32 {
    partial[0] + partial[1].ln()
}
