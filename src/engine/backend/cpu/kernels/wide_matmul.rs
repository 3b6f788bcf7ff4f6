//! A strip of Q8_0 weights times 16-bit activations.
//!
//! Products of 8-bit weights overflow the narrow sums that make the byte multiply fast, so the 16-bit multiply
//! costs no more here. It also removes the rounding of activations, which would otherwise be the larger error.

use std::mem::MaybeUninit;

use super::activations::{BLOCK, CHUNK, Input, WideBlock, chunk_start};
use super::{FEW_ROWS, PREFETCH_DISTANCE, Sums, for_steps, for_tiles, prefetch_share};
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};
use crate::engine::format::DType;

/// A step is two weights in each of a panel's eight rows.
const STEPS: usize = BLOCK / 2;
const PANEL_BYTES: usize = LANES * DType::Q8_0.block_bytes();
/// Both panels of one block.
const BLOCK_BYTES: usize = 2 * PANEL_BYTES;

/// # Safety
/// `strip` must be a whole strip of `input.cols` columns, and `input` and `out` must have all their rows.
pub unsafe fn multiply<S: Simd>(s: S, strip: *const u8, input: &Input, out: &mut [Sums]) {
    let (rows, blocks) = (input.rows, input.cols / BLOCK);
    let mut unpacked = MaybeUninit::<[Unpacked<S>; CHUNK]>::uninit();
    let unpacked = unpacked.as_mut_ptr().cast::<Unpacked<S>>();
    out.fill(Sums::default());
    // SAFETY: each chunk's `len` blocks are in the row, and the tiles read only what has been unpacked.
    vectorised!(s, unsafe {
        for chunk in 0..blocks.div_ceil(CHUNK) {
            let (len, packed) = (CHUNK.min(blocks - chunk * CHUNK), strip.add(chunk * CHUNK * BLOCK_BYTES));
            let x = input.wide_blocks.as_ptr().add(chunk_start(rows, 0, chunk));
            if rows <= FEW_ROWS {
                for_tiles!(rows, |_first, T| tile::<S, T>(s, Packed(packed), len, x, out.as_mut_ptr()));
                continue;
            }
            for index in 0..len {
                let block = Packed(packed).block(s, index);
                (*unpacked.add(index)).scales = block.scales(s);
                for step in 0..STEPS {
                    (*unpacked.add(index)).steps[step] = block.step(s, step);
                }
            }
            for_tiles!(rows, |first, T| {
                prefetch_share(s, packed.wrapping_add(len * BLOCK_BYTES), CHUNK * BLOCK_BYTES, first, rows);
                tile::<S, T>(s, unpacked.cast_const(), len, x.add(first * CHUNK), out.as_mut_ptr().add(first));
            });
        }
    });
}

/// A run of blocks of a strip. Each method gives a vector for each of the two panels.
trait Blocks<S: Simd>: Copy {
    fn block(self, s: S, index: usize) -> Self;
    unsafe fn scales(self, s: S) -> [S::F; 2];
    unsafe fn step(self, s: S, step: usize) -> [S::I; 2];
}

/// As they stream from memory.
#[derive(Clone, Copy)]
struct Packed(*const u8);

impl<S: Simd> Blocks<S> for Packed {
    #[inline(always)]
    fn block(self, s: S, index: usize) -> Self {
        let block = self.0.wrapping_add(index * BLOCK_BYTES);
        for line in 0..BLOCK_BYTES.div_ceil(64) {
            s.prefetch(block.wrapping_add(PREFETCH_DISTANCE + 64 * line));
        }
        Self(block)
    }

    #[inline(always)]
    unsafe fn scales(self, s: S) -> [S::F; 2] {
        // SAFETY: the caller vouches for the block.
        unsafe { [s.load_f16(self.0), s.load_f16(self.0.add(PANEL_BYTES))] }
    }

    #[inline(always)]
    unsafe fn step(self, s: S, step: usize) -> [S::I; 2] {
        let at = self.0.wrapping_add((2 + 2 * step) * LANES);
        // SAFETY: the caller vouches for the block.
        unsafe { [s.load_i8_pairs(at), s.load_i8_pairs(at.add(PANEL_BYTES))] }
    }
}

/// Widened once for many rows.
struct Unpacked<S: Simd> {
    steps: [[S::I; 2]; STEPS],
    scales: [S::F; 2],
}

impl<S: Simd> Blocks<S> for *const Unpacked<S> {
    #[inline(always)]
    fn block(self, _: S, index: usize) -> Self {
        self.wrapping_add(index)
    }

    #[inline(always)]
    unsafe fn scales(self, _: S) -> [S::F; 2] {
        // SAFETY: the caller vouches for the block.
        unsafe { (*self).scales }
    }

    #[inline(always)]
    unsafe fn step(self, _: S, step: usize) -> [S::I; 2] {
        // SAFETY: the caller vouches for the block.
        unsafe { (*self).steps[step] }
    }
}

/// Adds `len` blocks to `T` rows of `sums`.
#[inline(always)]
unsafe fn tile<S: Simd, const T: usize>(s: S, w: impl Blocks<S>, len: usize, x: *const WideBlock, sums: *mut Sums) {
    for index in 0..len {
        // SAFETY: the caller vouches for `len` blocks of weights, and for as many in each of `T` rows.
        unsafe {
            let (w, x) = (w.block(s, index), x.add(index));
            let mut dots = [[s.splat_i(0); 2]; T];
            for_steps!(STEPS, |step| {
                let [a, b] = w.step(s, step);
                for t in 0..T {
                    let x = s.splat_i((*x.add(t * CHUNK)).pairs[step]);
                    dots[t] = [s.dot_pairs(dots[t][0], a, x), s.dot_pairs(dots[t][1], b, x)];
                }
            });
            let scales = w.scales(s);
            for t in 0..T {
                s.prefetch(x.wrapping_add((T + t) * CHUNK).cast());
                for side in 0..2 {
                    let at = sums.add(t).cast::<f32>().add(side * LANES);
                    let scale = s.mul(scales[side], s.splat((*x.add(t * CHUNK)).scale));
                    s.store(at, s.fma(s.to_f32(dots[t][side]), scale, s.load(at)));
                }
            }
        }
    }
}
