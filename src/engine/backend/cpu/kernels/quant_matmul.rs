//! A strip of quantised weights times 8-bit activations.
//!
//! A few rows are bound by memory: they unpack in registers as the weights stream past. Many rows are bound
//! by arithmetic: they unpack each chunk once. Both take a group's exact integer sum and then call
//! [`accumulate`], so they agree to the last bit.

use std::mem::MaybeUninit;

use super::activations::{BLOCK, Block, CHUNK, Input, chunk_start};
use super::formats::{Format, bits};
use super::{PREFETCH_DISTANCE, Sums, for_tiles};
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};

/// The most rows that unpack in registers.
const FEW: usize = 4;

/// # Safety
/// `strip` must be a whole strip of `input.cols` columns, and `input` and `out` must have all their rows.
pub unsafe fn multiply<S: Simd, W: Format>(s: S, strip: *const u8, input: &Input, out: &mut [Sums]) {
    // SAFETY: the caller's promise is passed on.
    unsafe {
        if input.rows <= FEW {
            for_tiles!(input.rows, |first, T| vectorised!(s, few::<S, W, T>(s, strip, input, first, out)));
        } else {
            many::<S, W>(s, strip, input, out);
        }
    }
}

/// Whether each weight is multiplied as two nibbles.
const fn split<S: Simd, W: Format>() -> bool {
    W::EIGHT_BITS && S::NARROW
}

#[inline(always)]
fn start<S: Simd, W: Format>(s: S, x: &Block, part: usize) -> S::I {
    s.splat_i(if W::EIGHT_BITS && !S::NARROW { 16 * W::start(x, part) } else { W::start(x, part) })
}

/// Four activations in every lane.
#[inline(always)]
fn step_of<S: Simd, W: Format>(s: S, x: &Block, part: usize, step: usize) -> S::I {
    s.splat_i(bytemuck::cast_ref::<Block, [i32; 16]>(x)[part * W::STEPS + step])
}

#[inline(always)]
fn join_nibbles<S: Simd>(s: S, high: S::I, low: S::I) -> S::I {
    s.add_i(s.total(high, 16), s.total(low, 1))
}

#[inline(always)]
fn accumulate<S: Simd, W: Format>(s: S, sum: S::F, total: S::I, (scale, min): (S::F, S::F), x: &Block) -> S::F {
    let sum = if W::HAS_MIN { s.fma(min, s.splat(x.sum), sum) } else { sum };
    s.fma(s.to_f32(total), s.mul(scale, s.splat(x.scale)), sum)
}

#[inline(always)]
unsafe fn few<S: Simd, W: Format, const T: usize>(
    s: S,
    strip: *const u8,
    input: &Input,
    first: usize,
    out: &mut [Sums],
) {
    let blocks_per_panel = W::GROUPS / W::PARTS;
    let block_bytes = 2 * W::PANEL_BYTES / blocks_per_panel;
    let mut sums = [[s.splat(0.0); 2]; T];
    for index in 0..input.cols / BLOCK {
        for line in 0..block_bytes.div_ceil(64) {
            s.prefetch(strip.wrapping_add(index * block_bytes + PREFETCH_DISTANCE + 64 * line));
        }
        // SAFETY: `index` is a block of the row, and the tile's rows are the input's.
        unsafe {
            let x = input.blocks.as_ptr().add(chunk_start(input.rows, first, index / CHUNK) + index % CHUNK);
            for side in 0..2 {
                let panel = strip.add((index / blocks_per_panel * 2 + side) * W::PANEL_BYTES);
                for part in 0..W::PARTS {
                    let group = index % blocks_per_panel * W::PARTS + part;
                    let mut dots = [[s.splat_i(0); 2]; T];
                    for t in 0..T {
                        dots[t][0] = start::<S, W>(s, &*x.add(t * CHUNK), part);
                    }
                    for step in 0..W::STEPS {
                        let w = W::quants(s, panel, group, step);
                        for t in 0..T {
                            let x = step_of::<S, W>(s, &*x.add(t * CHUNK), part, step);
                            if split::<S, W>() {
                                dots[t] =
                                    [s.dot(dots[t][0], bits(s, w, 4, 15), x), s.dot(dots[t][1], bits(s, w, 0, 15), x)];
                            } else {
                                dots[t][0] = s.dot(dots[t][0], w, x);
                            }
                        }
                    }
                    let scales = W::scale_and_min(s, panel, group);
                    for t in 0..T {
                        let [a, b] = dots[t];
                        let total = if split::<S, W>() { join_nibbles(s, a, b) } else { s.total(a, 1) };
                        sums[t][side] = accumulate::<S, W>(s, sums[t][side], total, scales, &*x.add(t * CHUNK));
                    }
                }
            }
        }
    }
    for t in 0..T {
        out[first + t] = Sums(bytemuck::cast([s.lanes(sums[t][0]), s.lanes(sums[t][1])]));
    }
}

/// One block's weights, ready to multiply: of both panels or, if they are split, both nibbles of one panel.
struct Unpacked<S: Simd> {
    /// `[step][panel or nibble]`
    quants: [[S::I; 2]; 8],
    /// `[part][panel]`
    scales: [[(S::F, S::F); 2]; 2],
}

unsafe fn many<S: Simd, W: Format>(s: S, strip: *const u8, input: &Input, out: &mut [Sums]) {
    let (rows, blocks) = (input.rows, input.cols / BLOCK);
    let chunk_bytes = CHUNK * 2 * W::PANEL_BYTES * W::PARTS / W::GROUPS;
    let lines_per_tile = chunk_bytes.div_ceil(64).div_ceil(rows.div_ceil(4));
    let mut unpacked = MaybeUninit::<[Unpacked<S>; CHUNK]>::uninit();
    let unpacked = unpacked.as_mut_ptr().cast::<Unpacked<S>>();
    out.fill(Sums::default());
    for chunk in 0..blocks.div_ceil(CHUNK) {
        let len = CHUNK.min(blocks - chunk * CHUNK);
        let next_chunk = strip.wrapping_add(chunk * chunk_bytes + len * chunk_bytes / CHUNK);
        for side in 0..if split::<S, W>() { 2 } else { 1 } {
            // SAFETY: the chunk's `len` blocks are in the row, and the tiles read only what `unpack` wrote.
            unsafe {
                vectorised!(s, unpack::<S, W>(s, strip.add(chunk * chunk_bytes), len, side, unpacked));
                vectorised!(s, {
                    for_tiles!(rows, |first, T| {
                        for line in 0..lines_per_tile {
                            s.prefetch(next_chunk.wrapping_add((first / 4 * lines_per_tile + line) * 64));
                        }
                        let x = input.blocks.as_ptr().add(chunk_start(rows, first, chunk));
                        let sums = out.as_mut_ptr().add(first).cast::<f32>().add(side * LANES);
                        tile::<S, W, T>(s, unpacked, len, x, sums);
                    });
                });
            }
        }
    }
}

#[inline(always)]
unsafe fn unpack<S: Simd, W: Format>(s: S, chunk: *const u8, len: usize, only_side: usize, out: *mut Unpacked<S>) {
    let blocks_per_panel = W::GROUPS / W::PARTS;
    for index in 0..len {
        for part in 0..W::PARTS {
            let group = index % blocks_per_panel * W::PARTS + part;
            for slot in 0..2 {
                let side = if split::<S, W>() { only_side } else { slot };
                // SAFETY: the caller vouches for `len` blocks in `chunk` and in `out`.
                unsafe {
                    let panel = chunk.add((index / blocks_per_panel * 2 + side) * W::PANEL_BYTES);
                    (*out.add(index)).scales[part][slot] = W::scale_and_min(s, panel, group);
                    for step in 0..W::STEPS {
                        let w = W::quants(s, panel, group, step);
                        let w = if split::<S, W>() { bits(s, w, 4 - 4 * slot, 15) } else { w };
                        (*out.add(index)).quants[part * W::STEPS + step][slot] = w;
                    }
                }
            }
        }
    }
}

/// The integer sums fill the registers, so the float ones stay in `sums` (`[T]` of [`Sums`]).
#[inline(always)]
unsafe fn tile<S: Simd, W: Format, const T: usize>(
    s: S,
    w: *const Unpacked<S>,
    len: usize,
    x: *const Block,
    sums: *mut f32,
) {
    for index in 0..len {
        // SAFETY: the caller vouches for `len` blocks of weights, and for as many in each of `T` rows.
        unsafe {
            let (w, x) = (w.add(index), x.add(index));
            for t in 0..T {
                s.prefetch(x.wrapping_add((T + t) * CHUNK).cast());
            }
            for part in 0..W::PARTS {
                let mut dots = [[s.splat_i(0); 2]; T];
                for t in 0..T {
                    let start = start::<S, W>(s, &*x.add(t * CHUNK), part);
                    dots[t] = [start, if split::<S, W>() { s.splat_i(0) } else { start }];
                }
                for step in 0..W::STEPS {
                    let [a, b] = (*w).quants[part * W::STEPS + step];
                    for t in 0..T {
                        let x = step_of::<S, W>(s, &*x.add(t * CHUNK), part, step);
                        dots[t] = [s.dot(dots[t][0], a, x), s.dot(dots[t][1], b, x)];
                    }
                }
                for t in 0..T {
                    for slot in 0..if split::<S, W>() { 1 } else { 2 } {
                        let [a, b] = dots[t];
                        let total = if split::<S, W>() { join_nibbles(s, a, b) } else { s.total(dots[t][slot], 1) };
                        let at = sums.add((2 * t + slot) * LANES);
                        s.store(
                            at,
                            accumulate::<S, W>(s, s.load(at), total, (*w).scales[part][slot], &*x.add(t * CHUNK)),
                        );
                    }
                }
            }
        }
    }
}
