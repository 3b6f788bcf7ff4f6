//! How each plain quantised type unpacks from a panel. Byte `b` of a stored block lies at `16 * b` in its panel.

use super::activations::{BLOCK, Block};
use crate::engine::backend::cpu::simd::{LANES, Simd};
use crate::engine::format::DType;

/// A weight is `scale * (quant - centre) + min`. Weights that share a scale are a *group*, and four of them
/// in each of a panel's rows are a *step*.
///
/// A group's centred products fit a 16-bit sum: at worst 16 * 127 * 16 for Q5_0, and 32 * 127 * 8 for Q6_K.
pub trait Format {
    const DTYPE: DType;
    const STEPS: usize = 8;
    const HAS_MIN: bool = false;
    /// The quants are signed, with no centre, and too large for 16-bit sums.
    const SIGNED: bool = false;
    /// The weights are fine enough for the activations' remainders to matter.
    const TAKES_REMAINDERS: bool = false;

    const PANEL_BYTES: usize = LANES * Self::DTYPE.block_bytes();
    /// Groups in a panel.
    const GROUPS: usize = Self::DTYPE.block_len() / (4 * Self::STEPS);
    /// Groups in a block of activations.
    const PARTS: usize = BLOCK / (4 * Self::STEPS);
    /// Bytes of a strip for each block of activations.
    const BYTES_PER_BLOCK: usize = Self::PANEL_BYTES * Self::PARTS / Self::GROUPS;

    /// The sum to start from, which takes the centre off. Signed quants may be lifted, so theirs is 128.
    fn start(x: &Block, part: usize) -> i32;

    /// # Safety
    /// `panel` must be a whole panel of this type, and `group` one of its groups.
    unsafe fn scale_and_min<S: Simd>(s: S, panel: *const u8, group: usize) -> (S::F, S::F);

    /// Two steps, since some types store them as one.
    ///
    /// # Safety
    /// The same, and `pair` must be one of the group's.
    unsafe fn quants<S: Simd>(s: S, panel: *const u8, group: usize, pair: usize) -> [S::I; 2];
}

/// Implements [`Format`], with the quants given for one `step` or for a `pair` of them.
macro_rules! format_of {
    (
        $name:ident: $dtype:ident $(, $constant:ident: $type:ty = $value:expr)*;
        start($x:pat, $part:pat) $start:block
        scale_and_min($s:ident, $panel:ident, $group:pat) $scales:block
        step($group2:pat, $step:ident) $quants:block
    ) => {
        format_of! {
            $name: $dtype $(, $constant: $type = $value)*;
            start($x, $part) $start
            scale_and_min($s, $panel, $group) $scales
            pair($group2, pair) { [{ let $step = 2 * pair; $quants }, { let $step = 2 * pair + 1; $quants }] }
        }
    };
    (
        $name:ident: $dtype:ident $(, $constant:ident: $type:ty = $value:expr)*;
        start($x:pat, $part:pat) $start:block
        scale_and_min($s:ident, $panel:ident, $group:pat) $scales:block
        pair($group2:pat, $pair:ident) $quants:block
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
            unsafe fn quants<S: Simd>($s: S, $panel: *const u8, $group2: usize, $pair: usize) -> [S::I; 2] {
                // SAFETY: as above.
                unsafe { $quants }
            }
        }
    };
}
pub(super) use format_of;

/// The bits `mask` of each byte, after a shift down.
#[inline(always)]
pub fn bits<S: Simd>(s: S, x: S::I, shift: usize, mask: u8) -> S::I {
    s.and(s.shr(x, shift), s.splat_i(i32::from_ne_bytes([mask; 4])))
}

/// The rows' piece at byte `byte` of the block.
#[inline(always)]
pub fn at(panel: *const u8, byte: usize) -> *const u8 {
    panel.wrapping_add(byte * LANES)
}

format_of! {
    Q4_0: Q4_0;
    start(x, _) { x.less_8 }
    scale_and_min(s, panel, _) { (s.load_f16(panel), s.splat(0.0)) }
    step(_, step) { bits(s, s.load_i(at(panel, 2 + step % 4 * 4)), step / 4 * 4, 15) }
}

format_of! {
    Q8_0: Q8_0, SIGNED: bool = true, TAKES_REMAINDERS: bool = true;
    start(x, _) { x.less_128 }
    scale_and_min(s, panel, _) { (s.load_f16(panel), s.splat(0.0)) }
    step(_, step) { s.load_i(at(panel, 2 + step * 4)) }
}

format_of! {
    Q4_1: Q4_1, HAS_MIN: bool = true;
    start(_, _) { 0 }
    scale_and_min(s, panel, _) { (s.load_f16(panel), s.load_f16(at(panel, 2))) }
    step(_, step) { bits(s, s.load_i(at(panel, 4 + step % 4 * 4)), step / 4 * 4, 15) }
}

/// # Safety
/// `from` must be at a panel's fifth bits, which its nibbles follow.
#[inline(always)]
unsafe fn five_bits<S: Simd>(s: S, from: *const u8, step: usize) -> S::I {
    // SAFETY: the caller's promise.
    let (fifth, nibbles) = unsafe { (s.load_i(from), s.load_i(at(from, 4 + step % 4 * 4))) };
    let fifth = if step < 4 { s.shl(fifth, 4 - step) } else { s.shr(fifth, step - 4) };
    s.or(bits(s, nibbles, step / 4 * 4, 15), bits(s, fifth, 0, 16))
}

/// Moves a minimum to the middle of five bits, whose products fit the sums only if they are centred.
#[inline(always)]
fn centred<S: Simd>(s: S, (scale, min): (S::F, S::F)) -> (S::F, S::F) {
    (scale, s.fma(scale, s.splat(16.0), min))
}

format_of! {
    Q5_0: Q5_0;
    start(x, _) { x.less_16 }
    scale_and_min(s, panel, _) { (s.load_f16(panel), s.splat(0.0)) }
    step(_, step) { five_bits(s, at(panel, 2), step) }
}

format_of! {
    Q5_1: Q5_1, HAS_MIN: bool = true;
    start(x, _) { x.less_16 }
    scale_and_min(s, panel, _) { centred(s, (s.load_f16(panel), s.load_f16(at(panel, 2)))) }
    step(_, step) { five_bits(s, at(panel, 4), step) }
}

/// # Safety
/// `from` must be at a panel's 256 pairs of bits, in groups of 16.
#[inline(always)]
unsafe fn two_bits<S: Simd>(s: S, from: *const u8, group: usize, step: usize) -> S::I {
    // SAFETY: the caller's promise.
    bits(s, unsafe { s.load_i(at(from, group / 8 * 32 + group % 2 * 16 + step * 4)) }, group % 8 / 2 * 2, 3)
}

format_of! {
    Q2K: Q2_K, STEPS: usize = 4, HAS_MIN: bool = true;
    start(_, _) { 0 }
    scale_and_min(s, panel, group) {
        let (both, min_scale) = (s.load_u8(at(panel, group)), s.mul(s.load_f16(at(panel, 82)), s.splat(-1.0)));
        (s.mul(s.load_f16(at(panel, 80)), s.to_f32(bits(s, both, 0, 15))), s.mul(min_scale, s.to_f32(s.shr(both, 4))))
    }
    step(group, step) { two_bits(s, at(panel, 16), group, step) }
}

format_of! {
    Q3K: Q3_K, STEPS: usize = 4;
    start(x, part) { x.less_32[part] }
    scale_and_min(s, panel, group) {
        let low = bits(s, s.load_u8(at(panel, 96 + group % 8)), group / 8 * 4, 15);
        let high = bits(s, s.load_u8(at(panel, 104 + group % 4)), group / 4 * 2, 3);
        (s.mul(s.mul(s.load_f16(at(panel, 108)), s.splat(0.125)), six_bit_scale(s, low, high)), s.splat(0.0))
    }
    step(group, step) {
        // Eight times the quant, whose centre is then that of Q6_K.
        let third = bits(s, s.load_i(at(panel, group % 2 * 16 + step * 4)), group / 2, 1);
        s.or(s.shl(two_bits(s, at(panel, 32), group, step), 3), s.shl(third, 5))
    }
}

/// From -32 to 31.
#[inline(always)]
pub fn six_bit_scale<S: Simd>(s: S, low: S::I, high: S::I) -> S::F {
    s.to_f32(s.add_i(s.or(low, s.shl(high, 4)), s.splat_i(-32)))
}

/// # Safety
/// `panel` must be one of Q4_K or Q5_K, and `group` one of its groups.
#[inline(always)]
unsafe fn packed_scale_and_min<S: Simd>(s: S, panel: *const u8, group: usize) -> (S::F, S::F) {
    // SAFETY: the caller's promise.
    unsafe {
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
}

format_of! {
    Q4K: Q4_K, HAS_MIN: bool = true;
    start(_, _) { 0 }
    scale_and_min(s, panel, group) { packed_scale_and_min(s, panel, group) }
    step(group, step) { bits(s, s.load_i(at(panel, 16 + group / 2 * 32 + step * 4)), group % 2 * 4, 15) }
}

format_of! {
    Q5K: Q5_K, HAS_MIN: bool = true;
    start(x, _) { x.less_16 }
    scale_and_min(s, panel, group) { centred(s, packed_scale_and_min(s, panel, group)) }
    step(group, step) {
        let low = bits(s, s.load_i(at(panel, 48 + group / 2 * 32 + step * 4)), group % 2 * 4, 15);
        s.or(low, s.shl(bits(s, s.load_i(at(panel, 16 + step * 4)), group, 1), 4))
    }
}

format_of! {
    Q6K: Q6_K, STEPS: usize = 4;
    start(x, part) { x.less_32[part] }
    scale_and_min(s, panel, group) {
        (s.mul(s.load_f16(at(panel, 208)), s.to_f32(s.load_i8(at(panel, 192 + group)))), s.splat(0.0))
    }
    step(group, step) {
        let (half, within) = (group / 8, group % 8);
        let low = bits(s, s.load_i(at(panel, half * 64 + within % 4 * 16 + step * 4)), within / 4 * 4, 15);
        s.or(low, s.shl(two_bits(s, at(panel, 128), group, step), 4))
    }
}
