//! How each IQ type unpacks from a panel. They stay as small as they are in the file, so 16 rows' entries are
//! gathered from the codebook each time. `format/quant/codebook.rs` has their layouts.

use super::activations::Block;
use super::formats::{Format, at, bits, format_of, six_bit_scale};
use crate::engine::backend::cpu::simd::Simd;
use crate::engine::format::DType;
use crate::engine::format::quant::grids;

/// The scale `d * unit * (2 * nibble + 1)`, and no minimum.
#[inline(always)]
fn odd_scale<S: Simd>(s: S, d: S::F, nibble: S::I, unit: f32) -> (S::F, S::F) {
    (s.mul(d, s.fma(s.to_f32(nibble), s.splat(2.0 * unit), s.splat(unit))), s.splat(0.0))
}

/// The seven signs at bit `shift`, and the eighth that makes their number even.
#[inline(always)]
fn even_signs<S: Simd>(s: S, word: S::I, shift: usize) -> S::I {
    const ODD: i8 = i8::MIN;
    const PARITY: [i8; 16] = [0, ODD, ODD, 0, ODD, 0, 0, ODD, ODD, 0, 0, ODD, 0, ODD, ODD, 0];
    let seven = bits(s, word, shift, 127);
    s.or(seven, s.look_up(&PARITY, bits(s, s.xor(seven, bits(s, seven, 4, 7)), 0, 15)))
}

#[inline(always)]
fn signed<S: Simd>(s: S, [a, b]: [S::I; 2], signs: S::I) -> [S::I; 2] {
    [s.negate_where(a, signs, 0), s.negate_where(b, signs, 1)]
}

#[inline(always)]
fn iq2_levels<S: Simd>(s: S, entries: S::I) -> [S::I; 2] {
    [s.look_up(&grids::IQ2_LEVELS, bits(s, entries, 0, 15)), s.look_up(&grids::IQ2_LEVELS, bits(s, entries, 4, 15))]
}

format_of! {
    Iq2Xxs: IQ2_XXS, SIGNED: bool = true;
    start(x, _) { x.less_128 }
    scale_and_min(s, panel, group) {
        odd_scale(s, s.load_f16(panel), s.shr(s.load_i(at(panel, 6 + 8 * group)), 28), 0.125)
    }
    pair(group, pair) {
        let entries = s.gather(&grids::IQ2_XXS, s.shr(s.load_i(at(panel, 2 + 8 * group)), 8 * pair));
        signed(s, iq2_levels(s, entries), even_signs(s, s.load_i(at(panel, 6 + 8 * group)), 7 * pair))
    }
}

format_of! {
    Iq2Xs: IQ2_XS, STEPS: usize = 4, SIGNED: bool = true;
    start(x, part) { x.less_32[part].wrapping_mul(4) }
    scale_and_min(s, panel, group) {
        odd_scale(s, s.load_f16(panel), bits(s, s.load_u8(at(panel, 66 + group / 2)), group % 2 * 4, 15), 0.125)
    }
    pair(group, pair) {
        let word = s.load_i(at(panel, 2 + 4 * group));
        signed(s, iq2_levels(s, s.gather(&grids::IQ2_XS, s.shr(word, 16 * pair))), even_signs(s, word, 16 * pair + 9))
    }
}

format_of! {
    Iq2S: IQ2_S, STEPS: usize = 4, SIGNED: bool = true;
    start(x, part) { x.less_32[part].wrapping_mul(4) }
    scale_and_min(s, panel, group) {
        odd_scale(s, s.load_f16(panel), bits(s, s.load_u8(at(panel, 74 + group / 2)), group % 2 * 4, 15), 0.125)
    }
    pair(group, pair) {
        let run = 2 * group + pair;
        let high = s.shl(s.shr(s.load_u8(at(panel, 66 + run / 4)), run % 4 * 2), 8);
        let entries = s.gather(&grids::IQ2_S, s.or(s.load_u8(at(panel, 2 + run)), high));
        signed(s, iq2_levels(s, entries), s.load_u8(at(panel, 34 + run)))
    }
}

format_of! {
    Iq3Xxs: IQ3_XXS, SIGNED: bool = true;
    start(x, _) { x.less_128 }
    scale_and_min(s, panel, group) {
        odd_scale(s, s.load_f16(panel), s.shr(s.load_i(at(panel, 66 + 4 * group)), 28), 0.25)
    }
    step(group, step) {
        let magnitudes = s.gather(&grids::IQ3_XXS, s.load_u8(at(panel, 2 + 8 * group + step)));
        s.negate_where(magnitudes, even_signs(s, s.load_i(at(panel, 66 + 4 * group)), step / 2 * 7), step % 2)
    }
}

format_of! {
    Iq3S: IQ3_S;
    start(x, _) { x.less_16 }
    scale_and_min(s, panel, group) {
        odd_scale(s, s.load_f16(panel), bits(s, s.load_u8(at(panel, 106 + group / 2)), group % 2 * 4, 15), 1.0)
    }
    step(group, step) {
        let high = s.shl(s.shr(s.load_u8(at(panel, 66 + group)), step), 8);
        let magnitudes = s.gather(&grids::IQ3_S, s.or(s.load_u8(at(panel, 2 + 8 * group + step)), high));
        let levels = s.negate_where(magnitudes, s.load_u8(at(panel, 74 + 4 * group + step / 2)), step % 2);
        // From -15 to 15, so this adds 16.
        bits(s, s.xor(levels, s.splat_i(0x1010_1010)), 0, 31)
    }
}

/// # Safety
/// `from` must be at a group's 32 nibbles.
#[inline(always)]
unsafe fn iq4_levels<S: Simd>(s: S, from: *const u8, step: usize) -> S::I {
    // SAFETY: the caller's promise.
    s.look_up(&grids::IQ4_LEVELS, bits(s, unsafe { s.load_i(at(from, step % 4 * 4)) }, step / 4 * 4, 15))
}

format_of! {
    Iq4Nl: IQ4_NL, SIGNED: bool = true;
    start(x, _) { x.less_128 }
    scale_and_min(s, panel, _) { (s.load_f16(panel), s.splat(0.0)) }
    step(_, step) { iq4_levels(s, at(panel, 2), step) }
}

format_of! {
    Iq4Xs: IQ4_XS, SIGNED: bool = true;
    start(x, _) { x.less_128 }
    scale_and_min(s, panel, group) {
        let low = bits(s, s.load_u8(at(panel, 4 + group / 2)), group % 2 * 4, 15);
        let high = bits(s, s.load_u8(at(panel, 2 + group / 4)), group % 4 * 2, 3);
        (s.mul(s.load_f16(panel), six_bit_scale(s, low, high)), s.splat(0.0))
    }
    step(group, step) { iq4_levels(s, at(panel, 8 + 16 * group), step) }
}
