//! Passes over a whole vocabulary's logits, each of which leaves one number for every block of them.

use super::kernels;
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

/// The largest of a block's logits. A NaN may be passed over.
pub fn peak(block: &[f32]) -> f32 {
    with_best!(s => vectorised!(s, kernels::rows::max(s, block)))
}

/// Finds the [`peak`] of each block, and returns `ln(sum(exp(logits)))`, which is NaN if a logit is.
pub fn survey(logits: &[f32], peaks: &mut [f32]) -> f32 {
    with_best!(s => vectorised!(s, survey_with(s, logits, peaks)))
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

/// Other cores have just written many of the logits. In one pass, the arithmetic hides the wait for them.
#[inline(always)]
fn survey_with<S: Simd>(s: S, logits: &[f32], peaks: &mut [f32]) -> f32 {
    const AHEAD: usize = 4 * BLOCK;
    let (whole, last) = blocks(logits);
    let (mut so_far, mut total) = (Weighing { top: f32::MIN, scale: 1.0, least: f32::NEG_INFINITY }, 0.0);
    for (index, peak) in peaks.iter_mut().enumerate() {
        let (block, mut top) = (whole.get(index).unwrap_or(&last), s.splat(f32::NEG_INFINITY));
        for vector in block.as_chunks::<LANES>().0 {
            s.prefetch(vector.as_ptr().wrapping_add(AHEAD).cast());
            top = s.max(s.read(vector), top);
        }
        *peak = s.max_lane(top);
        if *peak > so_far.top {
            total *= f64::from(so_far.top - *peak).exp();
            so_far.top = *peak;
        }
        total += f64::from(weigh_block::<S, false>(s, block, so_far));
    }
    so_far.top + total.ln() as f32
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
            let x = s.mul(s.add(s.read(&kept), s.splat(-top)), s.splat(scale));
            *sum = s.add(*sum, s.power_of_two(x, SERIES));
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
            let plain = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
            assert!((f64::from(vectorised!(s, survey_with(s, &logits, &mut peaks))) - plain).abs() < 1e-5);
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
        assert!(survey(&[1.0, f32::NAN], &mut [0.0]).is_nan());
    }
}
