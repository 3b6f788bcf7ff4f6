//! Passes over a whole vocabulary's logits, each of which leaves one number for every block of them.

use super::simd::{LANES, Simd, vectorised, with_best};

/// Long enough to hide the step across a vector's lanes, and short enough to search in scalar code.
pub const BLOCK: usize = 256;

/// A logit's weight is `exp((logit - top) * scale)`, or 0 if the logit is below `least`.
#[derive(Clone, Copy)]
pub struct Weighing {
    pub top: f32,
    pub scale: f32,
    pub least: f32,
}

impl Weighing {
    pub fn of(self, logit: f32) -> f32 {
        if logit < self.least { 0.0 } else { ((logit - self.top) * self.scale).exp() }
    }
}

/// The largest logit of each block. A NaN may be passed over.
pub fn find_peaks(logits: &[f32], peaks: &mut [f32]) {
    with_best!(s => vectorised!(s, find_peaks_with(s, logits, peaks)))
}

/// The sum of each block's weights. It is NaN if a logit is, unless the block's peak is below the least.
pub fn weigh(logits: &[f32], peaks: &[f32], weighing: Weighing, sums: &mut [f32]) {
    with_best!(s => vectorised!(s, weigh_with(s, logits, peaks, weighing, sums)))
}

/// The whole blocks, and the rest filled up with logits that weigh nothing.
#[inline(always)]
fn blocks(logits: &[f32]) -> (&[[f32; BLOCK]], [f32; BLOCK]) {
    let ((whole, rest), mut last) = (logits.as_chunks(), [f32::NEG_INFINITY; BLOCK]);
    last[..rest.len()].copy_from_slice(rest);
    (whole, last)
}

#[inline(always)]
fn find_peaks_with<S: Simd>(s: S, logits: &[f32], peaks: &mut [f32]) {
    let (whole, last) = blocks(logits);
    for (index, peak) in peaks.iter_mut().enumerate() {
        // Two chains, so that a step need not wait for the one before.
        let mut tops = [s.splat(f32::NEG_INFINITY); 2];
        for [a, b] in whole.get(index).unwrap_or(&last).as_chunks::<LANES>().0.as_chunks().0 {
            tops = [s.max(s.read(a), tops[0]), s.max(s.read(b), tops[1])];
        }
        *peak = s.max_lane(s.max(tops[0], tops[1]));
    }
}

#[inline(always)]
fn weigh_with<S: Simd>(s: S, logits: &[f32], peaks: &[f32], weighing: Weighing, sums: &mut [f32]) {
    let (whole, last) = blocks(logits);
    for (index, (sum, &peak)) in sums.iter_mut().zip(peaks).enumerate() {
        let block = whole.get(index).unwrap_or(&last);
        *sum = match weighing.least {
            f32::NEG_INFINITY => weigh_block::<S, false>(s, block, weighing),
            least if peak < least => 0.0,
            _ => weigh_block::<S, true>(s, block, weighing),
        };
    }
}

/// [`Simd::exp`] takes half as long again, for a range and a precision that a weight has no use for.
#[inline(always)]
fn weigh_block<S: Simd, const HAS_LEAST: bool>(s: S, block: &[f32; BLOCK], weighing: Weighing) -> f32 {
    /// `2^x` from -1/2 to 1/2, within four millionths, and exactly 1 at 0.
    const SERIES: [f32; 5] = [0.009_582_838, 0.055_906_463, 0.240_240_99, 0.693_124_2, 1.0];
    let (Weighing { top, scale, least }, mut sums) = (weighing, [s.splat(0.0); 2]);
    let scale = (scale * std::f32::consts::LOG2_E).min(f32::MAX);
    for pair in block.as_chunks::<LANES>().0.as_chunks::<2>().0 {
        for (sum, vector) in sums.iter_mut().zip(pair) {
            let mut kept = *vector;
            for logit in &mut kept {
                *logit = if HAS_LEAST && *logit < least { f32::NEG_INFINITY } else { *logit };
            }
            // At -127 the exponent's bits are all clear, which is a weight of exactly 0.
            let x = s.max(s.splat(-127.0), s.mul(s.add(s.read(&kept), s.splat(-top)), s.splat(scale)));
            let whole = s.round(x);
            let (rest, mut series) = (s.fma(s.to_f32(whole), s.splat(-1.0), x), s.splat(SERIES[0]));
            for coefficient in &SERIES[1..] {
                series = s.fma(series, rest, s.splat(*coefficient));
            }
            *sum = s.fma(series, s.cast_f32(s.shl(s.add_i(whole, s.splat_i(127)), 23)), *sum);
        }
    }
    s.sum_lanes(s.add(sums[0], sums[1]))
}

#[cfg(test)]
mod tests {
    use super::super::simd::Portable;
    use super::*;

    fn check(s: impl Simd) {
        for len in [1, LANES + 1, BLOCK, 3 * BLOCK + 5] {
            let logits: Vec<_> = (0..len).map(|i| (i * 37 % 101) as f32 / 9.0 - (i / BLOCK * 4) as f32).collect();
            let [mut peaks, mut sums] = [0; 2].map(|_| vec![f32::NAN; len.div_ceil(BLOCK)]);
            vectorised!(s, find_peaks_with(s, &logits, &mut peaks));
            for least in [f32::NEG_INFINITY, 5.0] {
                let weighing = Weighing { top: 12.0, scale: 0.7, least };
                vectorised!(s, weigh_with(s, &logits, &peaks, weighing, &mut sums));
                for ((block, peak), sum) in logits.chunks(BLOCK).zip(&peaks).zip(&sums) {
                    assert_eq!(*peak, block.iter().copied().fold(f32::MIN, f32::max));
                    let plain: f32 = block.iter().map(|&logit| weighing.of(logit)).sum();
                    assert!((sum - plain).abs() <= 1e-5 * plain, "{len} {least}: {sum} {plain}");
                }
            }
        }
    }

    #[test]
    fn peaks_and_sums_are_those_of_plain_arithmetic() {
        check(Portable);
        with_best!(s => check(s));
    }
}
