//! How each 4- to 6-bit type unpacks from a panel. Byte `b` of a stored block lies at `8 * b` in its panel.

use super::activations::{BLOCK, Block};
use crate::engine::backend::cpu::simd::{LANES, Simd};
use crate::engine::format::DType;

/// A weight is `scale * (quant - centre) + min`. Weights that share a scale are a *group*, and four of them
/// in each of a panel's eight rows are a *step*.
///
/// A group's centred products fit a 16-bit sum: at worst 16 * 127 * 16 for Q5_0, and 32 * 127 * 8 for Q6_K.
pub trait Format {
    const DTYPE: DType;
    const STEPS: usize = 8;
    const HAS_MIN: bool = false;

    const PANEL_BYTES: usize = LANES * Self::DTYPE.block_bytes();
    /// Groups in a panel.
    const GROUPS: usize = Self::DTYPE.block_len() / (4 * Self::STEPS);
    /// Groups in a block of activations.
    const PARTS: usize = BLOCK / (4 * Self::STEPS);
    /// Bytes of a strip for each block of activations.
    const BYTES_PER_BLOCK: usize = 2 * Self::PANEL_BYTES * Self::PARTS / Self::GROUPS;

    /// The sum to start from, which takes the centre off.
    fn start(x: &Block, part: usize) -> i32;

    /// # Safety
    /// `panel` must be a whole panel of this type, and `group` one of its groups.
    unsafe fn scale_and_min<S: Simd>(s: S, panel: *const u8, group: usize) -> (S::F, S::F);

    /// # Safety
    /// The same, and `step` must be one of the group's.
    unsafe fn quants<S: Simd>(s: S, panel: *const u8, group: usize, step: usize) -> S::I;
}

macro_rules! format_of {
    (
        $name:ident: $dtype:ident $(, $constant:ident: $type:ty = $value:expr)*;
        start($x:pat, $part:pat) $start:block
        scale_and_min($s:ident, $panel:ident, $group:pat) $scales:block
        quants($group2:pat, $step:ident) $quants:block
    ) => {
        pub struct $name;

        impl Format for $name {
            const DTYPE: DType = DType::$dtype;
            $(const $constant: $type = $value;)*

            #[inline(always)]
            fn start($x: &Block, $part: usize) -> i32 $start

            #[inline(always)]
            unsafe fn scale_and_min<S: Simd>($s: S, $panel: *const u8, $group: usize) -> (S::F, S::F) {
                // SAFETY: the offsets are those of this type's block, and the caller vouches for the panel.
                unsafe { $scales }
            }

            #[inline(always)]
            unsafe fn quants<S: Simd>($s: S, $panel: *const u8, $group2: usize, $step: usize) -> S::I {
                // SAFETY: as above.
                unsafe { $quants }
            }
        }
    };
}

/// The bits `mask` of each byte, after a shift down.
#[inline(always)]
fn bits<S: Simd>(s: S, x: S::I, shift: usize, mask: u8) -> S::I {
    s.and(s.shr(x, shift), s.splat_i(i32::from_ne_bytes([mask; 4])))
}

/// The eight rows' piece at byte `byte` of the block.
#[inline(always)]
fn at(panel: *const u8, byte: usize) -> *const u8 {
    panel.wrapping_add(byte * LANES)
}

format_of! {
    Q4_0: Q4_0;
    start(x, _) { x.less_8 }
    scale_and_min(s, panel, _) { (s.load_f16(panel), s.splat(0.0)) }
    quants(_, step) { bits(s, s.load_i(at(panel, 2 + step % 4 * 4)), step / 4 * 4, 15) }
}

format_of! {
    Q4_1: Q4_1, HAS_MIN: bool = true;
    start(_, _) { 0 }
    scale_and_min(s, panel, _) { (s.load_f16(panel), s.load_f16(at(panel, 2))) }
    quants(_, step) { bits(s, s.load_i(at(panel, 4 + step % 4 * 4)), step / 4 * 4, 15) }
}

format_of! {
    Q5_0: Q5_0;
    start(x, _) { x.less_16 }
    scale_and_min(s, panel, _) { (s.load_f16(panel), s.splat(0.0)) }
    quants(_, step) {
        let fifth = s.load_i(at(panel, 2));
        let fifth = if step < 4 { s.shl(fifth, 4 - step) } else { s.shr(fifth, step - 4) };
        s.or(bits(s, s.load_i(at(panel, 6 + step % 4 * 4)), step / 4 * 4, 15), bits(s, fifth, 0, 16))
    }
}

format_of! {
    Q4K: Q4_K, HAS_MIN: bool = true;
    start(_, _) { 0 }
    scale_and_min(s, panel, group) {
        let (a, b) = (s.load_u8(at(panel, 4 + group % 4)), s.load_u8(at(panel, 8 + group % 4)));
        let (scale, min) = if group < 4 {
            (bits(s, a, 0, 63), bits(s, b, 0, 63))
        } else {
            let low = s.load_u8(at(panel, 8 + group));
            (s.or(bits(s, low, 0, 15), bits(s, a, 2, 48)), s.or(s.shr(low, 4), bits(s, b, 2, 48)))
        };
        let min_scale = s.mul(s.load_f16(at(panel, 2)), s.splat(-1.0));
        (s.mul(s.load_f16(panel), s.to_f32(scale)), s.mul(min_scale, s.to_f32(min)))
    }
    quants(group, step) { bits(s, s.load_i(at(panel, 16 + group / 2 * 32 + step * 4)), group % 2 * 4, 15) }
}

format_of! {
    Q6K: Q6_K, STEPS: usize = 4;
    start(x, part) { x.less_32[part] }
    scale_and_min(s, panel, group) {
        (s.mul(s.load_f16(at(panel, 208)), s.to_f32(s.load_i8(at(panel, 192 + group)))), s.splat(0.0))
    }
    quants(group, step) {
        let (half, within) = (group / 8, group % 8);
        let low = bits(s, s.load_i(at(panel, half * 64 + within % 4 * 16 + step * 4)), within / 4 * 4, 15);
        let high = bits(s, s.load_i(at(panel, 128 + half * 32 + within % 2 * 16 + step * 4)), within / 2 * 2, 3);
        s.or(low, s.shl(high, 4))
    }
}
