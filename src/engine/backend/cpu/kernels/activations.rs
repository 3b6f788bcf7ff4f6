//! The input of a matrix product, and its rounding for quantised weights.
//!
//! Activations are rounded to 8 bits in blocks. One outlier coarsens its whole block, and the few blocks that have one
//! make most of the error. So what their rounding leaves over is rounded too, and multiplied as one more block.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::engine::backend::cpu::pool::Disjoint;
use crate::engine::backend::cpu::simd::{LANES, Simd};
use crate::engine::format::DType;

/// Activations that share a scale.
pub const BLOCK: usize = 2 * LANES;
/// A block has a remainder if its scale is this many times the geometric mean of its row's.
const COARSE: f32 = 3.0;

/// 32 activations in one cache line, with the sums that every weight format needs of them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Block {
    pub quants: [i8; BLOCK],
    /// Its lowest bit says whether there is a remainder.
    pub scale: f32,
    /// The sum of the rounded activations, for formats with a minimum, and that of their first half.
    pub sum: f32,
    pub first_sum: f32,
    /// Weights are multiplied as unsigned numbers, so many too high. These starting sums take that back.
    pub less_8: i32,
    pub less_16: i32,
    pub less_128: i32,
    /// For each half of the block.
    pub less_32: [i32; 2],
}

impl Block {
    #[inline(always)]
    pub fn has_remainder(&self) -> bool {
        self.scale.to_bits() & 1 == 1
    }
}

pub struct Input<'a> {
    pub rows: usize,
    pub cols: usize,
    /// `[rows, cols]`
    pub floats: &'a [f32],
    /// `[cols / BLOCK, stride]`, so that a kernel reads them in order. Empty if no weights need them.
    pub blocks: &'a [Block],
    /// Likewise, but written only for the blocks that have one.
    pub remainders: &'a [Block],
    pub stride: usize,
}

impl Input<'_> {
    pub fn group(&self, rows: Range<usize>) -> Input<'_> {
        Input {
            rows: rows.len(),
            floats: &self.floats[rows.start * self.cols..],
            blocks: self.blocks.get(rows.start..).unwrap_or_default(),
            remainders: self.remainders.get(rows.start..).unwrap_or_default(),
            ..*self
        }
    }

    /// Whether it has all its rows in the form that weights of `dtype` take.
    pub fn is_whole(&self, dtype: DType) -> bool {
        if dtype.is_float() {
            return self.floats.len() >= self.rows * self.cols;
        }
        self.blocks.len().min(self.remainders.len()) + self.stride >= self.cols / BLOCK * self.stride + self.rows
    }
}

/// Odd, or a row's blocks would all compete for the same few places in the caches.
pub fn stride(rows: usize) -> usize {
    rows | 1
}

pub fn blocks_needed(rows: usize, cols: usize) -> usize {
    stride(rows) * cols.div_ceil(BLOCK)
}

/// Rounds one row into `blocks`, and if it `refines`, its coarse blocks into `remainders` too.
///
/// # Safety
/// Nothing else may be using that row of them.
#[inline(always)]
pub unsafe fn round<S: Simd>(
    s: S,
    values: &[f32],
    refines: bool,
    [blocks, remainders]: &[Disjoint<Block>; 2],
    (row, stride): (usize, usize),
) {
    let (values, mut logarithms) = (values.as_chunks::<LANES>().0.as_chunks::<2>().0, 0);
    for (index, [a, b]) in values.iter().enumerate() {
        let block = rounded(s, [s.read(a), s.read(b)]);
        // The bits of a float are close to its logarithm.
        logarithms += u64::from(block.scale.to_bits());
        // SAFETY: the caller's promise.
        unsafe { blocks.part(index * stride + row, 1)[0] = block };
    }
    if !refines {
        return;
    }
    let coarse = COARSE * f32::from_bits((logarithms / values.len() as u64) as u32);
    for (index, [a, b]) in values.iter().enumerate() {
        // SAFETY: the caller's promise, and a block has two vectors of quants.
        unsafe {
            let block = &mut blocks.part(index * stride + row, 1)[0];
            if block.scale > coarse {
                block.scale = f32::from_bits(block.scale.to_bits() | 1);
                let (quants, less) = (block.quants.as_ptr().cast::<u8>(), s.splat(-block.scale));
                let first = s.fma(s.to_f32(s.load_i8(quants)), less, s.read(a));
                let second = s.fma(s.to_f32(s.load_i8(quants.add(LANES))), less, s.read(b));
                remainders.part(index * stride + row, 1)[0] = rounded(s, [first, second]);
            }
        }
    }
}

/// Two vectors as whole numbers from -127 to 127, and their scale.
#[inline(always)]
fn levels<S: Simd>(s: S, [a, b]: [S::F; 2]) -> ([i8; BLOCK], f32) {
    let top = s.max_lane(s.max(s.max(a, b), s.mul(s.min(a, b), s.splat(-1.0))));
    let inverse = s.splat(if top > 1e-30 { 127.0 / top } else { 0.0 });
    (s.to_bytes([s.round(s.mul(a, inverse)), s.round(s.mul(b, inverse))]), top * (1.0 / 127.0))
}

#[inline(always)]
fn rounded<S: Simd>(s: S, x: [S::F; 2]) -> Block {
    let (quants, scale) = levels(s, x);
    let ([[a, b], [c, d]], scale) = (s.pair_sums(&quants), f32::from_bits(scale.to_bits() & !1));
    Block {
        quants,
        scale,
        sum: scale * (a + b + c + d) as f32,
        first_sum: scale * (a + b) as f32,
        less_8: s.start(-8 * (a + c), -8 * (b + d)),
        less_16: s.start(-16 * (a + c), -16 * (b + d)),
        less_128: -128 * (a + b + c + d),
        less_32: [s.start(-32 * a, -32 * b), s.start(-32 * c, -32 * d)],
    }
}
