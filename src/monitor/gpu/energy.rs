//! A total of joules that never falls, whether the driver counts them, fails to, or starts again.

use std::time::Instant;

#[derive(Default)]
pub struct Energy {
    total_j: Option<f64>,
    counter_j: Option<f64>,
    power_w: Option<(f32, Instant)>,
}

impl Energy {
    pub fn total_j(&mut self, counter_j: Option<f64>, power_w: Option<f32>, now: Instant) -> Option<f64> {
        let counted = self.counter_j.zip(counter_j).map(|(before, after)| after - before).filter(|&j| j >= 0.0);
        let summed = self
            .power_w
            .zip(power_w)
            .map(|((before, then), after)| f64::from(before + after) / 2.0 * (now - then).as_secs_f64());
        let total_j = match self.total_j {
            Some(total) => Some(total + counted.or(summed).unwrap_or(0.0)),
            None => counter_j.or(power_w.map(|_| 0.0)),
        };
        *self = Self { total_j, counter_j, power_w: power_w.map(|watts| (watts, now)) };
        total_j
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The totals after readings that are two seconds apart.
    fn totals<const N: usize>(readings: [(Option<f64>, Option<f32>); N]) -> [Option<f64>; N] {
        let (mut energy, mut now) = (Energy::default(), Instant::now());
        readings.map(|(counter_j, power_w)| {
            now += Duration::from_secs(2);
            energy.total_j(counter_j, power_w, now)
        })
    }

    #[test]
    fn without_a_counter_power_is_summed_over_time() {
        let readings = [None, Some(100.0), Some(200.0), None].map(|power_w| (None, power_w));
        assert_eq!(totals(readings), [None, Some(0.0), Some(300.0), Some(300.0)]);
    }

    #[test]
    fn the_counter_wins_and_neither_a_gap_nor_a_restart_makes_the_total_jump() {
        let readings = [Some(500.0), Some(507.0), None, Some(900.0), Some(1.0), Some(4.0)].map(|j| (j, Some(10.0)));
        assert_eq!(totals(readings), [500.0, 507.0, 527.0, 547.0, 567.0, 570.0].map(Some));
    }
}
