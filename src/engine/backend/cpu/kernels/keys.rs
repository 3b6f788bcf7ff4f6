//! Reads keys that lie in rows, one at a time.

use super::attention::OVERREACH;
use super::cache::Places;
use super::float_tile::{F16, I8, Load};
use super::rows::put;
use crate::engine::backend::cpu::simd::{LANES, Simd};
use crate::engine::kv::{PAGE_TOKENS, PageId};

/// How many tokens ahead of its use one is requested from memory.
pub const AHEAD: usize = 16;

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
    pub fn row_bytes(&self) -> usize {
        self.places.values / PAGE_TOKENS
    }

    /// From the key's first byte to the end of its head.
    #[inline(always)]
    pub fn row(&self, position: usize) -> &'a [u8] {
        &self.page(position / PAGE_TOKENS)[position % PAGE_TOKENS * 2 * self.row_bytes()..]
    }

    /// Of the key (0) or of the value (1).
    #[inline(always)]
    pub fn scale(&self, position: usize, which: usize) -> f32 {
        let Some(scales) = self.places.scales.map(|scales| scales[which]) else { return 1.0 };
        let bytes = &self.page(position / PAGE_TOKENS)[scales + 2 * (position % PAGE_TOKENS)..];
        half::f16::from_ne_bytes([bytes[0], bytes[1]]).to_f32_const()
    }

    /// Its last vector may run on into the value.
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

    /// Its key and its value.
    #[inline(always)]
    pub fn prefetch_token<S: Simd>(&self, s: S, position: usize) {
        let row = self.row(position).as_ptr();
        for line in (0..2 * self.row_bytes()).step_by(64) {
            s.prefetch(row.wrapping_add(line));
        }
    }

    /// `query` is padded with zeros to whole vectors.
    #[inline(always)]
    pub fn dot<S: Simd>(&self, s: S, position: usize, query: &[f32]) -> f32 {
        let (row, mut sum) = (self.row(position), s.splat(0.0));
        for (at, part) in query.as_chunks::<LANES>().0.iter().enumerate() {
            sum = s.fma(s.read(part), self.vector(s, row, at), sum);
        }
        s.sum_lanes(sum) * self.scale(position, 0)
    }

    /// Fills the first `dims` of `out`.
    #[inline(always)]
    pub fn read<S: Simd>(&self, s: S, position: usize, out: &mut [f32]) {
        let (row, scale) = (self.row(position), s.splat(self.scale(position, 0)));
        for (at, out) in out[..self.places.dims].chunks_mut(LANES).enumerate() {
            put(s, s.mul(self.vector(s, row, at), scale), out);
        }
    }
}
