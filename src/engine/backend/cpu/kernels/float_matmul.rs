//! A band of F32, F16 or BF16 weights times `f32` activations.

use super::activations::Input;
use super::float_tile::{Load, for_tiles, rows_of, tile};
use super::{PREFETCH_DISTANCE, Sums};
use crate::engine::backend::cpu::simd::{Simd, vectorised};

/// # Safety
/// `strips` must be whole strips of `input.cols` columns, and `input` and `out` must have all their rows.
pub unsafe fn multiply<S: Simd, W: Load>(s: S, strips: [*const u8; 2], input: &Input, out: &mut [Sums]) {
    let (cols, band_bytes) = (input.cols, 2 * input.cols * W::VECTOR_BYTES);
    for_tiles!(S, input.rows, |first, T| vectorised!(s, {
        let (mut sums, rows) = ([[s.splat(0.0); 2]; T], rows_of(&input.floats[first * cols..], cols));
        // One tile is bound by memory. Several share out the requests for the next band.
        let (mut ahead, step) = if T == input.rows {
            (strips.map(|strip| strip.wrapping_add(PREFETCH_DISTANCE)), W::VECTOR_BYTES)
        } else {
            let share = band_bytes + band_bytes / 2 * first / input.rows;
            (strips.map(|strip| strip.wrapping_add(share)), (W::VECTOR_BYTES * T).div_ceil(input.rows))
        };
        // SAFETY: the caller vouches for the strips and for the tile's rows.
        unsafe {
            tile::<S, W, T, 2>(
                s,
                &mut sums,
                rows,
                (strips, W::VECTOR_BYTES),
                cols,
                #[inline(always)]
                |_| {
                    for at in &mut ahead {
                        s.prefetch_far(*at);
                        *at = at.wrapping_add(step);
                    }
                },
            );
        }
        for t in 0..T {
            out[first + t] = Sums(bytemuck::cast([s.lanes(sums[t][0]), s.lanes(sums[t][1])]));
        }
    }));
}
