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
        // The tiles share out the requests for the next band.
        let share = strips[0].wrapping_add(band_bytes + band_bytes * first / input.rows);
        let step = (2 * W::VECTOR_BYTES * T).div_ceil(input.rows);
        // SAFETY: the caller vouches for the strips and for the tile's rows.
        unsafe {
            tile::<S, W, T, 2>(
                s,
                &mut sums,
                rows,
                (strips, W::VECTOR_BYTES),
                cols,
                #[inline(always)]
                |col| {
                    if T == input.rows {
                        s.prefetch(strips[0].wrapping_add(col * W::VECTOR_BYTES + PREFETCH_DISTANCE));
                        s.prefetch(strips[1].wrapping_add(col * W::VECTOR_BYTES + PREFETCH_DISTANCE));
                    } else {
                        s.prefetch_far(share.wrapping_add(col * step));
                    }
                },
            );
        }
        for t in 0..T {
            out[first + t] = Sums(bytemuck::cast([s.lanes(sums[t][0]), s.lanes(sums[t][1])]));
        }
    }));
}
