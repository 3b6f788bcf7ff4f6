//! Turns the rows of a block of 8 by 8 into its columns.

use bytemuck::Pod;

/// The elements of `a` and `b` by turns.
#[inline(always)]
fn zip<T: Pod>(a: [T; 8], b: [T; 8]) -> [[T; 8]; 2] {
    #[cfg(target_arch = "x86_64")]
    if let (Ok(a), Ok(b)) = (bytemuck::try_cast(a), bytemuck::try_cast(b)) {
        use std::arch::x86_64::{_mm_unpackhi_epi16, _mm_unpacklo_epi16};
        // SAFETY: every x86-64 has SSE2.
        return unsafe { [bytemuck::cast(_mm_unpacklo_epi16(a, b)), bytemuck::cast(_mm_unpackhi_epi16(a, b))] };
    }
    let mut zipped = [a; 2];
    for at in 0..8 {
        (zipped[at / 4][at % 4 * 2], zipped[at / 4][at % 4 * 2 + 1]) = (a[at], b[at]);
    }
    zipped
}

/// Three perfect shuffles.
#[inline(always)]
pub fn transposed<T: Pod>(mut rows: [[T; 8]; 8]) -> [[T; 8]; 8] {
    for _ in 0..3 {
        let before = rows;
        for at in 0..4 {
            [rows[2 * at], rows[2 * at + 1]] = zip(before[at], before[at + 4]);
        }
    }
    rows
}
