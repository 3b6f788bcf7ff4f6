//! The tile that all products in floating point are made of: a few rows of `f32` times a few vectors of columns.

use crate::engine::backend::cpu::simd::{LANES, Simd};

/// The most rows in a tile, on any instruction set.
pub const MOST_ROWS: usize = 8;

/// A type of number that a matrix holds.
pub trait Load {
    const BYTES: usize;
    const VECTOR_BYTES: usize = Self::BYTES * LANES;

    /// # Safety
    /// `from` must hold a vector of them.
    unsafe fn load<S: Simd>(s: S, from: *const u8) -> S::F;
}

macro_rules! loads {
    ($($name:ident: $bytes:literal, |$s:ident, $from:ident| $load:expr;)*) => {$(
        #[allow(clippy::upper_case_acronyms)]
        pub struct $name;

        impl Load for $name {
            const BYTES: usize = $bytes;

            #[inline(always)]
            unsafe fn load<S: Simd>($s: S, $from: *const u8) -> S::F {
                // SAFETY: the caller's promise.
                unsafe { $load }
            }
        }
    )*};
}

loads! {
    F32: 4, |s, from| s.load(from.cast());
    F16: 2, |s, from| s.load_f16(from);
    BF16: 2, |s, from| s.load_bf16(from);
    I8: 1, |s, from| s.to_f32(s.load_i8(from));
}

/// Runs `$body` for tiles that cover `$rows` rows, with each one's first row, and its size as a constant. Two vectors
/// of sums for each row fit the registers of `$simd`.
macro_rules! for_tiles {
    ($simd:ty, $rows:expr, |$first:ident, $size:ident| $body:expr) => {{
        let (rows, mut $first) = ($rows, 0);
        while $first < rows {
            $first += match rows - $first {
                1 => for_tiles!(@ $size = 1, $body),
                2 => for_tiles!(@ $size = 2, $body),
                left => {
                    if const { <$simd>::ROOMY } {
                        match left {
                            3 | 5 | 6 => for_tiles!(@ $size = 3, $body),
                            4 | 7 => for_tiles!(@ $size = 4, $body),
                            _ => for_tiles!(@ $size = 8, $body),
                        }
                    } else {
                        for_tiles!(@ $size = 3, $body)
                    }
                }
            };
        }
    }};
    (@ $size:ident = $value:literal, $body:expr) => {{
        const $size: usize = $value;
        $body;
        $size
    }};
}
pub(super) use for_tiles;

/// `sums[t][v] += rows[t][k] * columns[v][k]` for each `k` below `len`, in order. The vectors of a column lie
/// `stride` bytes apart. `fetch` is called with each `k`, to request what comes later.
///
/// # Safety
/// Each of `rows` and `columns` must be that long.
#[inline(always)]
pub unsafe fn tile<S: Simd, L: Load, const T: usize, const V: usize>(
    s: S,
    sums: &mut [[S::F; V]; T],
    rows: [*const f32; T],
    (columns, stride): ([*const u8; V], usize),
    len: usize,
    mut fetch: impl FnMut(usize),
) {
    for k in 0..len {
        fetch(k);
        for v in 0..V {
            // SAFETY: the caller's promise.
            unsafe {
                let column = L::load(s, columns[v].add(k * stride));
                for t in 0..T {
                    sums[t][v] = s.fma_pinned(s.splat(*rows[t].add(k)), column, sums[t][v]);
                }
            }
        }
    }
}

/// `T` rows of `values`, which lie `stride` apart.
#[inline(always)]
pub fn rows_of<const T: usize>(values: &[f32], stride: usize) -> [*const f32; T] {
    let mut rows = [values.as_ptr(); T];
    for t in 0..T {
        rows[t] = rows[t].wrapping_add(t * stride);
    }
    // Knowing that they are evenly spaced, LLVM would work each out again for every column.
    if T > 2 { std::hint::black_box(rows) } else { rows }
}
