//! Reads keys that lie in rows: one at a time, or gathered into pages that exact attention takes.

use bytemuck::Pod;

use super::attention::{self, Heads, OVERREACH, Part, Query, SEGMENT, Scratch};
use super::cache::Places;
use super::float_tile::{F16, I8, Load};
use super::rows::put;
use super::transpose::transposed;
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};
use crate::engine::format::Arena;
use crate::engine::kv::{PAGE_TOKENS, PageId};
use crate::engine::protocol::Method;
use crate::error::Result;

/// How many tokens ahead a gather requests its memory.
const AHEAD: usize = 16;

/// One KV head of one layer, across a sequence's pages.
#[derive(Clone, Copy)]
pub struct Keys<'a> {
    /// All pages, from this head's place in the first.
    pub storage: &'a [u8],
    pub page_bytes: usize,
    pub pages: &'a [PageId],
    pub places: Places,
}

impl<'a> Keys<'a> {
    #[inline(always)]
    pub fn page(&self, index: usize) -> &'a [u8] {
        &self.storage[self.pages[index] * self.page_bytes..][..self.places.end + OVERREACH]
    }

    #[inline(always)]
    fn row_bytes(&self) -> usize {
        self.places.values / PAGE_TOKENS
    }

    /// From the key's first byte to the end of its head.
    #[inline(always)]
    fn row(&self, position: usize) -> &'a [u8] {
        &self.page(position / PAGE_TOKENS)[position % PAGE_TOKENS * self.row_bytes()..]
    }

    #[inline(always)]
    fn scale(&self, position: usize) -> f32 {
        let Some([scales, _]) = self.places.scales else { return 1.0 };
        let bytes = &self.page(position / PAGE_TOKENS)[scales + 2 * (position % PAGE_TOKENS)..];
        half::f16::from_ne_bytes([bytes[0], bytes[1]]).to_f32_const()
    }

    /// Its last vector may run on into the next row.
    #[inline(always)]
    fn vector<S: Simd>(&self, s: S, row: &[u8], at: usize) -> S::F {
        // SAFETY: each slice is a whole vector.
        unsafe {
            match self.places.scales {
                None => F16::load(s, row[at * F16::VECTOR_BYTES..][..F16::VECTOR_BYTES].as_ptr()),
                Some(_) => I8::load(s, row[at * I8::VECTOR_BYTES..][..I8::VECTOR_BYTES].as_ptr()),
            }
        }
    }

    #[inline(always)]
    pub fn prefetch<S: Simd>(&self, s: S, position: usize) {
        self.row(position)[..self.row_bytes()].chunks(64).for_each(|line| s.prefetch(line.as_ptr()));
    }

    /// `query` is padded with zeros to whole vectors.
    #[inline(always)]
    pub fn dot<S: Simd>(&self, s: S, position: usize, query: &[f32]) -> f32 {
        let (row, mut sum) = (self.row(position), s.splat(0.0));
        for (at, part) in query.as_chunks::<LANES>().0.iter().enumerate() {
            sum = s.fma(s.read(part), self.vector(s, row, at), sum);
        }
        s.sum_lanes(sum) * self.scale(position)
    }

    /// Fills the first `dims` of `out`.
    #[inline(always)]
    pub fn read<S: Simd>(&self, s: S, position: usize, out: &mut [f32]) {
        let (row, scale) = (self.row(position), s.splat(self.scale(position)));
        for (at, out) in out[..self.places.dims].chunks_mut(LANES).enumerate() {
            put(s, s.mul(self.vector(s, row, at), scale), out);
        }
    }
}

/// Room for a segment of tokens from anywhere in a sequence.
pub struct Gathered {
    pages: Arena,
}

impl Gathered {
    const PAGES: [PageId; SEGMENT / PAGE_TOKENS] = [0, 1, 2, 3, 4, 5, 6, 7];

    pub fn new(dims: usize) -> Result<Self> {
        Ok(Self { pages: Arena::new(Self::PAGES.len() * Places::new(dims, false, Method::Exact).end + OVERREACH)? })
    }

    /// As [`attention::partials`] over the tokens at `positions`, which the queries know by their index there.
    pub fn partials<'a, S: Simd>(
        &mut self,
        s: S,
        (keys, score_cap): (&Keys, Option<f32>),
        positions: &[u32],
        queries: (usize, impl Fn(usize) -> Query<'a>),
        scratch: &mut Scratch,
        found: impl FnMut(usize, &[f32]),
    ) {
        let places = self.gather(s, keys, positions);
        let heads = Heads { storage: &self.pages, page_bytes: places.end, pages: &Self::PAGES, places, score_cap };
        attention::partials(s, &heads, [Part { kv_head: 0, segment: 0 }; 2], queries, scratch, found);
    }

    fn gather<S: Simd>(&mut self, s: S, keys: &Keys, positions: &[u32]) -> Places {
        let places = Places::new(keys.places.dims, keys.places.scales.is_some(), Method::Exact);
        match places.scales {
            None => vectorised!(s, self.copy::<S, u16>(s, keys, positions, places)),
            Some(_) => vectorised!(s, self.copy::<S, u8>(s, keys, positions, places)),
        }
        places
    }

    #[inline(always)]
    fn copy<S: Simd, T: Pod>(&mut self, s: S, keys: &Keys, positions: &[u32], places: Places) {
        let blocks = places.dims / 8;
        let fetch = |position: &u32| {
            let row = keys.row(*position as usize).as_ptr();
            for line in (0..keys.row_bytes()).step_by(64) {
                s.prefetch(row.wrapping_add(line));
                s.prefetch(row.wrapping_add(places.values + line));
            }
        };
        positions.iter().take(AHEAD).for_each(fetch);
        for (first, eight) in (0..).step_by(8).zip(positions.chunks(8)) {
            let (page, slot) = (&mut self.pages[first / PAGE_TOKENS * places.end..][..places.end], first % PAGE_TOKENS);
            let (numbers, scales) = page.split_at_mut(2 * places.values);
            let (to_keys, to_values) =
                bytemuck::cast_slice_mut::<u8, [T; 8]>(numbers).split_at_mut(PAGE_TOKENS * blocks);
            let mut rows: [&[[T; 8]]; 8] = [&[]; 8];
            for at in 0..8 {
                positions.get(first + at + AHEAD).into_iter().for_each(fetch);
                let position = eight[at.min(eight.len() - 1)] as usize;
                let row: &[[T; 8]] = bytemuck::cast_slice(&keys.row(position)[..places.values + keys.row_bytes()]);
                rows[at] = &row[..blocks];
                to_values[(slot + at) * blocks..][..blocks].copy_from_slice(&row[PAGE_TOKENS * blocks..]);
                for (which, from) in keys.places.scales.into_iter().flatten().enumerate() {
                    let scale = &keys.page(position / PAGE_TOKENS)[from + 2 * (position % PAGE_TOKENS)..][..2];
                    scales[2 * (which * PAGE_TOKENS + slot + at)..][..2].copy_from_slice(scale);
                }
            }
            for (block, to) in to_keys.as_chunks_mut::<PAGE_TOKENS>().0.iter_mut().enumerate().take(blocks) {
                let mut square = [[T::zeroed(); 8]; 8];
                for at in 0..8 {
                    square[at] = rows[at][block];
                }
                for (dim, column) in transposed(square).into_iter().enumerate() {
                    to[(dim * PAGE_TOKENS + slot) / 8] = column;
                }
            }
        }
    }
}
