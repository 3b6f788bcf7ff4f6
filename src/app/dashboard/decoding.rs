//! The sums over one answer's decoding steps.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::protocol::Profile;
use crate::monitor::Gpu;

/// Gaps are counted in classes this far apart, so a quantile is within a quarter of a percent and needs no sorting.
const CLASS_RATIO: f64 = 1.005;

#[derive(Clone, Debug, Default)]
pub struct Decoding {
    pub steps: usize,
    pub time: Duration,
    /// Without its gaps.
    pub sum: Profile,
    gaps: BTreeMap<i32, usize>,
    /// For each GPU, the first and the latest reading of its energy total, each with its time.
    energy: Vec<Option<[(Duration, f64); 2]>>,
}

impl Decoding {
    /// Timing its layers slows a GPU, so the sums begin again when that is turned on or off.
    pub fn add(&mut self, profile: &Profile) {
        if !profile.gaps.is_empty() && self.is_timed() == profile.layers.is_empty() {
            *self = Self::default();
        }
        (self.steps, self.time) = (self.steps + profile.gaps.len(), self.time + profile.time());
        self.sum.add(profile);
        for gap in self.sum.gaps.drain(..) {
            *self.gaps.entry(milliseconds(gap).max(1e-6).log(CLASS_RATIO).round() as i32).or_default() += 1;
        }
    }

    /// Whether the parts of its steps were timed.
    pub fn is_timed(&self) -> bool {
        !self.sum.layers.is_empty()
    }

    pub fn read_energy(&mut self, now: Duration, gpus: &[Gpu]) {
        self.energy.resize(gpus.len(), None);
        for (readings, gpu) in self.energy.iter_mut().zip(gpus) {
            if let Some(joules) = gpu.energy_j {
                *readings = Some([readings.map_or((now, joules), |[first, _]| first), (now, joules)]);
            }
        }
    }

    /// The gap that `share` of the gaps do not exceed.
    pub fn gap_ms(&self, share: f64) -> Option<f64> {
        let (rank, mut seen) = ((share * self.steps as f64).ceil() as usize, 0);
        let class = self.gaps.iter().find(|&(_, count)| {
            seen += count;
            seen >= rank
        });
        class.map(|(&class, _)| CLASS_RATIO.powi(class))
    }

    pub fn per_token(&self, total: f64) -> Option<f64> {
        (self.steps > 0).then(|| total / self.steps as f64)
    }

    pub fn ms_per_token(&self, total: Duration) -> Option<f64> {
        self.per_token(milliseconds(total))
    }

    pub fn tok_s(&self) -> Option<f64> {
        self.per_second(self.steps as f64)
    }

    pub fn gb_s(&self) -> Option<f64> {
        self.per_second(self.sum.read.bytes() as f64 / 1e9).filter(|&rate| rate > 0.0)
    }

    /// Of the whole GPU, whoever uses it. It takes two readings that both fall within the decoding.
    pub fn joules_per_token(&self, gpu: usize) -> Option<f64> {
        let [(start, first), (end, last)] = (*self.energy.get(gpu)?)?;
        let watts = (end > start && last > first).then(|| (last - first) / (end - start).as_secs_f64())?;
        self.per_token(watts * self.time.as_secs_f64())
    }

    /// Attention, feed-forward, adapter, output head, sampling and drafting.
    pub fn split(&self) -> [Duration; 6] {
        let split = self.sum.split;
        [split.attention, split.feed_forward, split.adapter, split.head, split.sampling, split.drafting]
    }

    fn per_second(&self, total: f64) -> Option<f64> {
        (!self.time.is_zero()).then(|| total / self.time.as_secs_f64())
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_gaps(ms: impl Iterator<Item = u64>) -> Decoding {
        let mut decoding = Decoding::default();
        decoding.add(&Profile { gaps: ms.map(Duration::from_millis).collect(), ..Profile::default() });
        decoding
    }

    #[test]
    fn the_quantiles_are_those_of_the_sorted_gaps() {
        let decoding = of_gaps((1..=200).rev());
        for (share, exact) in [(0.5, 100.0), (0.99, 198.0)] {
            assert!((decoding.gap_ms(share).unwrap() / exact - 1.0).abs() < 0.003);
        }
        assert_eq!(Decoding::default().gap_ms(0.5), None);
    }

    #[test]
    fn joules_per_token_need_two_readings_of_a_total_that_rose() {
        let mut decoding = of_gaps([250; 8].into_iter());
        let gpus = |totals: [Option<f64>; 3]| totals.map(|energy_j| Gpu { energy_j, ..Gpu::default() });
        decoding.read_energy(Duration::from_secs(5), &gpus([Some(900.0), None, Some(900.0)]));
        assert_eq!(decoding.joules_per_token(0), None);
        decoding.read_energy(Duration::from_secs(6), &gpus([Some(1100.0), None, Some(3.0)]));
        assert_eq!([0, 1, 2, 3].map(|gpu| decoding.joules_per_token(gpu)), [Some(50.0), None, None, None]);
    }
}
