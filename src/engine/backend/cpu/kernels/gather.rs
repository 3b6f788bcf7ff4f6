//! Lays keys that lie in rows out as exact attention takes them, so that it gives the same bits for them.

use std::ops::Range;

use bytemuck::Pod;

use super::attention::{self, Heads, OVERREACH, Part, Query, SEGMENT, Scratch};
use super::cache::Places;
use super::keys::{AHEAD, Keys};
use super::transpose::transposed;
use crate::engine::backend::cpu::simd::{Simd, vectorised};
use crate::engine::format::Arena;
use crate::engine::kv::{PAGE_TOKENS, PageId};
use crate::error::Result;

/// Room for a segment.
pub struct Gathered {
    pages: Arena,
}

impl Gathered {
    const PAGES: [PageId; SEGMENT / PAGE_TOKENS] = [0, 1, 2, 3, 4, 5, 6, 7];

    pub fn new(dims: usize) -> Result<Self> {
        Ok(Self { pages: Arena::new(Self::PAGES.len() * Places::new(dims, false, false).end + OVERREACH)? })
    }

    /// As [`attention::partials`] over the tokens at `positions`, which the queries count from its start.
    pub fn partials<'a, S: Simd>(
        &mut self,
        s: S,
        (keys, score_cap): (&Keys, Option<f32>),
        positions: Range<usize>,
        queries: (usize, impl Fn(usize) -> Query<'a>),
        scratch: &mut Scratch,
        found: impl FnMut(usize, &[f32]),
    ) {
        let places = self.gather(s, keys, positions);
        let heads = Heads { storage: &self.pages, page_bytes: places.end, pages: &Self::PAGES, places, score_cap };
        attention::partials(s, &heads, [Part { kv_head: 0, segment: 0 }; 2], queries, scratch, found);
    }

    fn gather<S: Simd>(&mut self, s: S, keys: &Keys, positions: Range<usize>) -> Places {
        let places = Places::new(keys.places.dims, keys.places.scales.is_some(), false);
        match places.scales {
            None => vectorised!(s, self.copy::<S, u16>(s, keys, positions, places)),
            Some(_) => vectorised!(s, self.copy::<S, u8>(s, keys, positions, places)),
        }
        places
    }

    #[inline(always)]
    fn copy<S: Simd, T: Pod>(&mut self, s: S, keys: &Keys, positions: Range<usize>, places: Places) {
        let blocks = places.dims / 8;
        for from in positions.clone().step_by(8) {
            let first = from - positions.start;
            let (page, slot) = (&mut self.pages[first / PAGE_TOKENS * places.end..][..places.end], first % PAGE_TOKENS);
            let (numbers, scales) = page.split_at_mut(2 * places.values);
            let (to_keys, to_values) =
                bytemuck::cast_slice_mut::<u8, [T; 8]>(numbers).split_at_mut(PAGE_TOKENS * blocks);
            let mut rows: [&[[T; 8]]; 8] = [&[]; 8];
            for at in 0..8 {
                let position = (from + at).min(positions.end - 1);
                keys.prefetch_token(s, (position + AHEAD).min(positions.end - 1));
                let row: &[[T; 8]] = bytemuck::cast_slice(&keys.row(position)[..2 * keys.row_bytes()]);
                rows[at] = &row[..blocks];
                copy_blocks(&row[blocks..], &mut to_values[(slot + at) * blocks..][..blocks]);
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

/// Without a call, for heads of the usual size.
#[inline(always)]
fn copy_blocks<T: Pod>(from: &[[T; 8]], to: &mut [[T; 8]]) {
    match (<&[_; 8]>::try_from(from), to.first_chunk_mut()) {
        (Ok(from), Some(to)) => *to = *from,
        _ => to.copy_from_slice(from),
    }
}
