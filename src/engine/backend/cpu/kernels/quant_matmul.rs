//! A band of quantised weights times 8-bit activations.
//!
//! One row is bound by memory, and keeps its sums in registers while the weights stream past. More rows unpack one
//! block of weights, which stays in the registers where there is room, and all go through it. Both take a group's
//! exact integer sum and then call [`accumulate`], so they agree to the last bit.

use super::activations::{BLOCK, Block, Input};
use super::formats::Format;
use super::{PREFETCH_DISTANCE, Sums, for_steps};
use crate::engine::backend::cpu::matrix::BAND;
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};

/// The most rows that go through a band together. Their sums stay in the L1 cache.
const RUN: usize = 128;
/// Rows whose products are interleaved, to cover the time that each takes.
const TILE: usize = 4;

/// # Safety
/// `strips` must be whole strips of `input.cols` columns, and `input` and `out` must have all their rows.
pub unsafe fn multiply<S: Simd, W: Format>(s: S, strips: [*const u8; 2], input: &Input, out: &mut [Sums]) {
    if let [Sums(out)] = out {
        for (strip, out) in strips.into_iter().zip(out.as_chunks_mut().0) {
            // SAFETY: the caller's promise is passed on.
            vectorised!(s, *out = s.lanes(unsafe { one::<S, W>(s, strip, input) }));
        }
        return;
    }
    let run = input.rows.div_ceil(input.rows.div_ceil(RUN)).next_multiple_of(TILE);
    for (first, out) in (0..).step_by(run).zip(out.chunks_mut(run)) {
        let (input, sums) = (&input.group(first..first + out.len()), out.as_mut_ptr().cast::<f32>());
        // SAFETY: the same.
        unsafe {
            if const { S::ROOMY } {
                vectorised!(s, many::<S, W, 2>(s, strips, input, sums));
            } else {
                for side in 0..2 {
                    vectorised!(s, many::<S, W, 1>(s, [strips[side]], input, sums.add(side * LANES)));
                }
            }
        }
    }
}

/// The weights of one strip that meet one block of activations.
#[derive(Clone, Copy)]
struct Unpacked<S: Simd> {
    steps: [S::I; 8],
    /// The scale and the minimum of each part.
    scales: [(S::F, S::F); 2],
}

/// Also requests the bytes that lie `ahead` of the block's own.
#[inline(always)]
unsafe fn unpack<S: Simd, W: Format>(s: S, strip: *const u8, index: usize, ahead: usize) -> Unpacked<S> {
    for line in 0..W::BYTES_PER_BLOCK.div_ceil(64) {
        s.prefetch(strip.wrapping_add(index * W::BYTES_PER_BLOCK + ahead + 64 * line));
    }
    let blocks = W::GROUPS / W::PARTS;
    let (panel, group) = (strip.wrapping_add(index / blocks * W::PANEL_BYTES), index % blocks * W::PARTS);
    let mut w = Unpacked { steps: [s.splat_i(0); 8], scales: [(s.splat(0.0), s.splat(0.0)); 2] };
    // SAFETY: the caller vouches for the block.
    unsafe {
        for_steps!(W::PARTS, |part| {
            w.scales[part % 2] = W::scale_and_min(s, panel, group + part);
        });
        for_steps!(4, |pair| {
            let mut steps = W::quants(s, panel, group + 2 * pair / W::STEPS, pair % (W::STEPS / 2));
            if const { W::SIGNED && S::LIFTS_SIGNED } {
                let lift = s.splat_i(i32::from_ne_bytes([128; 4]));
                steps = [s.xor(steps[0], lift), s.xor(steps[1], lift)];
            }
            [w.steps[2 * pair % 8], w.steps[(2 * pair + 1) % 8]] = steps;
        });
    }
    w
}

/// Panels are not read in order, and those of the K types are large, so the requests run a panel further ahead.
#[inline(always)]
fn distance<W: Format>() -> usize {
    PREFETCH_DISTANCE + W::PANEL_BYTES
}

#[inline(always)]
unsafe fn one<S: Simd, W: Format>(s: S, strip: *const u8, input: &Input) -> S::F {
    let mut sum = s.splat(0.0);
    for index in 0..input.cols / BLOCK {
        // SAFETY: `index` is a block of the strip and of the row.
        unsafe {
            let w = [unpack::<S, W>(s, strip, index, distance::<W>())];
            let x = input.blocks.get_unchecked(index * input.stride);
            sum = added::<S, W>(s, sum, &w, x);
            if W::TAKES_REMAINDERS && x.has_remainder() {
                sum = added::<S, W>(s, sum, &w, input.remainders.get_unchecked(index * input.stride));
            }
        }
    }
    sum
}

#[inline(always)]
fn added<S: Simd, W: Format>(s: S, mut sum: S::F, w: &[Unpacked<S>; 1], x: &Block) -> S::F {
    for_steps!(W::PARTS, |part| {
        sum = accumulate::<S, W>(s, sum, dots::<S, W, 1, 1>(s, w, std::array::from_ref(x), part)[0][0], &w[0], x, part);
    });
    sum
}

/// Fills `SIDES` vectors of each row of `sums`, which are a band apart.
#[inline(always)]
unsafe fn many<S: Simd, W: Format, const SIDES: usize>(
    s: S,
    strips: [*const u8; SIDES],
    input: &Input,
    sums: *mut f32,
) {
    let (rows, blocks, mut coarse) = (input.rows.min(RUN), input.cols / BLOCK, [0_u8; RUN]);
    // SAFETY: the caller vouches for the strips, and for `rows` rows of the input and of `sums`.
    unsafe {
        for row in 0..rows {
            for side in 0..SIDES {
                s.store(sums.add(row * BAND + side * LANES), s.splat(0.0));
            }
        }
        for index in 0..blocks {
            // At its end, each strip is followed by the one on the same side of the next band.
            let is_ending = (blocks - index) * W::BYTES_PER_BLOCK <= distance::<W>();
            let ahead = distance::<W>() + if is_ending { (SIDES - 1) * blocks * W::BYTES_PER_BLOCK } else { 0 };
            let mut w = [unpack::<S, W>(s, strips[0], index, ahead); SIDES];
            for side in 1..SIDES {
                w[side] = unpack::<S, W>(s, strips[side], index, ahead);
            }
            let (x, mut row, mut count) = (input.blocks.as_ptr().add(index * input.stride), 0, 0);
            macro_rules! tiles_of {
                ($size:expr) => {
                    for _ in 0..(rows - row) / $size {
                        tile::<S, W, SIDES, $size>(s, &w, &*x.add(row).cast(), sums.add(row * BAND));
                        for _ in 0..$size {
                            s.prefetch(x.wrapping_add(input.stride + row).cast());
                            if const { W::TAKES_REMAINDERS } {
                                // Listed without a branch, which could not be predicted.
                                coarse[count % RUN] = row as u8;
                                count += usize::from((*x.add(row)).has_remainder());
                            }
                            row += 1;
                        }
                    }
                };
            }
            tiles_of!(TILE);
            tiles_of!(1);
            if const { W::TAKES_REMAINDERS } {
                for row in coarse[..count].iter().map(|&row| usize::from(row)) {
                    let x = input.remainders.as_ptr().add(index * input.stride + row);
                    tile::<S, W, SIDES, 1>(s, &w, &*x.cast(), sums.add(row * BAND));
                }
            }
        }
    }
}

/// Adds one block of `T` rows to their `sums`.
#[inline(always)]
unsafe fn tile<S: Simd, W: Format, const SIDES: usize, const T: usize>(
    s: S,
    w: &[Unpacked<S>; SIDES],
    x: &[Block; T],
    sums: *mut f32,
) {
    for_steps!(W::PARTS, |part| {
        let dots = dots::<S, W, SIDES, T>(s, w, x, part);
        for t in 0..T {
            for side in 0..SIDES {
                // SAFETY: the caller vouches for the rows.
                unsafe {
                    let at = sums.add(t * BAND + side * LANES);
                    s.store(at, accumulate::<S, W>(s, s.load(at), dots[t][side], &w[side], &x[t], part));
                }
            }
        }
    });
}

/// The integer sums of one group.
#[inline(always)]
fn dots<S: Simd, W: Format, const SIDES: usize, const T: usize>(
    s: S,
    w: &[Unpacked<S>; SIDES],
    x: &[Block; T],
    part: usize,
) -> [[S::I; SIDES]; T] {
    let mut dots = [[s.splat_i(0); SIDES]; T];
    if const { !W::SIGNED || S::LIFTS_SIGNED } {
        for t in 0..T {
            dots[t] = [s.splat_i(W::start(&x[t], part)); SIDES];
        }
    }
    for_steps!(W::STEPS, |step| {
        let step = (part * W::STEPS + step) % 8;
        for t in 0..T {
            let x = s.splat_i(bytemuck::cast_ref::<Block, [i32; 16]>(&x[t])[step]);
            for side in 0..SIDES {
                let (sums, w) = (dots[t][side], w[side].steps[step]);
                dots[t][side] =
                    if const { W::SIGNED && !S::LIFTS_SIGNED } { s.dot_signed(sums, w, x) } else { s.dot(sums, w, x) };
            }
        }
    });
    dots
}

#[inline(always)]
fn accumulate<S: Simd, W: Format>(s: S, sum: S::F, dots: S::I, w: &Unpacked<S>, x: &Block, part: usize) -> S::F {
    let (scale, min) = w.scales[part % 2];
    let x_sum = if W::PARTS == 1 { x.sum } else { [x.first_sum, x.sum - x.first_sum][part % 2] };
    let sum = if const { W::HAS_MIN } { s.fma(min, s.splat(x_sum), sum) } else { sum };
    let dots = if const { W::SIGNED } { dots } else { s.total(dots) };
    s.fma(s.to_f32(dots), s.mul(scale, s.splat(x.scale)), sum)
}
