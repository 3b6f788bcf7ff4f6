//! How one KV head lies in a page, and how a token is written there.
//!
//! Keys are `[dims, PAGE_TOKENS]` and values `[PAGE_TOKENS, dims]`. Both of attention's products are then the same tile
//! of broadcasts and multiply-adds, with no sums across lanes. In 8 bits, a scale in f16 for each key follows, and
//! then one for each value.
//!
//! A layer with an index reads single keys, so there each token's key lies in a row, with its value right after it.

use half::f16;

use super::for_steps;
use super::rows::padded;
use crate::engine::backend::cpu::pool::Disjoint;
use crate::engine::backend::cpu::simd::{LANES, Simd};
use crate::engine::kv::PAGE_TOKENS;

/// Where the parts of a head start, in bytes.
#[derive(Clone, Copy)]
pub struct Places {
    /// The head's size, with its padding.
    pub dims: usize,
    pub values: usize,
    /// Those of the keys and of the values.
    pub scales: Option<[usize; 2]>,
    pub keys_in_rows: bool,
    pub end: usize,
}

impl Places {
    pub fn new(dims: usize, is_rounded: bool, keys_in_rows: bool) -> Self {
        let (halves, count) = (PAGE_TOKENS * size_of::<f16>(), dims * PAGE_TOKENS);
        let (values, scales, end) = match is_rounded {
            true => (count, Some([2 * count, 2 * count + halves]), 2 * (count + halves)),
            false => (2 * count, None, 4 * count),
        };
        Self { dims, values, scales, keys_in_rows, end }
    }

    /// Writes a token to `slot` of the head that starts at byte `head`.
    ///
    /// # Safety
    /// Nothing else may be using that slot.
    #[inline(always)]
    pub unsafe fn write<S: Simd>(self, s: S, pages: &Disjoint<u8>, (head, slot): (usize, usize), token: [&[f32]; 2]) {
        let [key, value] = token;
        // SAFETY: these are the slot's own bytes.
        let put = |at: usize, bytes: &[u8]| unsafe { pages.part(head + at, bytes.len()) }.copy_from_slice(bytes);
        // In numbers: the key's first, the distance to its next, and the value's first.
        let (first, stride, row) = match self.keys_in_rows {
            true => (2 * slot * self.dims, 1, (2 * slot + 1) * self.dims),
            false => (slot, PAGE_TOKENS, (PAGE_TOKENS + slot) * self.dims),
        };
        let Some(scales) = self.scales else {
            for at in (0..key.len()).step_by(LANES) {
                let len = LANES.min(key.len() - at);
                for (dim, half) in (at..).zip(&halves(s, &key[at..])[..len]) {
                    put(2 * (first + dim * stride), &half.to_ne_bytes());
                }
                put(2 * (row + at), bytemuck::cast_slice(&halves(s, &value[at..])[..len]));
            }
            return;
        };
        let (key_scale, value_scale) = (scale(s, key), scale(s, value));
        put(scales[0] + 2 * slot, &key_scale.to_ne_bytes());
        put(scales[1] + 2 * slot, &value_scale.to_ne_bytes());
        for at in (0..key.len()).step_by(LANES) {
            let len = LANES.min(key.len() - at);
            let bytes = s.to_bytes([levels(s, &key[at..], key_scale), levels(s, &value[at..], value_scale)]);
            for (dim, byte) in (at..).zip(&bytes[..len]) {
                put(first + dim * stride, &byte.to_ne_bytes());
            }
            put(row + at, bytemuck::cast_slice(&bytes[LANES..][..len]));
        }
    }
}

#[inline(always)]
fn within<S: Simd>(s: S, x: S::F, most: f32) -> S::F {
    s.min(s.splat(most), s.max(s.splat(-most), x))
}

#[inline(always)]
fn halves<S: Simd>(s: S, values: &[f32]) -> [u16; LANES] {
    s.to_f16(within(s, padded(s, values), f16::MAX.to_f32_const()))
}

#[inline(always)]
fn scale<S: Simd>(s: S, values: &[f32]) -> f16 {
    let mut top = s.splat(0.0);
    for vector in values.chunks(LANES) {
        top = s.max(s.max(top, s.mul(padded(s, vector), s.splat(-1.0))), padded(s, vector));
    }
    let least = f16::MIN_POSITIVE_SUBNORMAL.to_f32_const();
    f16::from_f32((s.max_lane(top) / 127.0).clamp(least, f16::MAX.to_f32_const()))
}

#[inline(always)]
fn levels<S: Simd>(s: S, values: &[f32], scale: f16) -> S::I {
    s.round(within(s, s.mul(padded(s, values), s.splat(scale.to_f32().recip())), 127.0))
}

/// The size of the runs that [`spread`] mixes, which is also how many times larger it makes a product of two heads.
pub fn spread_len(head_dim: usize) -> usize {
    1 << head_dim.trailing_zeros()
}

/// A Hadamard transform. Keys have a few dimensions far larger than the rest, which would leave those only a bit or
/// two of eight. This evens them out, and changes no score if the query goes through it too.
#[inline(always)]
pub fn spread(head: &mut [f32]) {
    let len = spread_len(head.len());
    // Constant distances become shuffles.
    for_steps!(8, |stage| {
        if 1 << stage < len {
            butterflies(head, 1 << stage);
        }
    });
    for stage in 8..len.ilog2() {
        butterflies(head, 1 << stage);
    }
}

#[inline(always)]
fn butterflies(head: &mut [f32], distance: usize) {
    for run in head.chunks_exact_mut(2 * distance) {
        let (low, high) = run.split_at_mut(distance);
        low.iter_mut().zip(high).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
    }
}
