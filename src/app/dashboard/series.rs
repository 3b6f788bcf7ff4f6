//! One figure over time, kept ready for each time span, so that a frame reads a few hundred buckets and no more.

use std::time::Duration;

const BUCKETS: i64 = 240;
const SPAN_SECONDS: [u32; 5] = [60, 5 * 60, 15 * 60, 60 * 60, 20];

/// How far back the charts reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span(usize);

impl Span {
    pub fn seconds(self) -> u32 {
        SPAN_SECONDS[self.0]
    }

    pub fn next(self) -> Self {
        Self((self.0 + 1) % SPAN_SECONDS.len())
    }

    /// `time` in buckets.
    fn place(self, time: Duration) -> f64 {
        time.as_secs_f64() * BUCKETS as f64 / f64::from(self.seconds())
    }

    fn slot(self, index: i64) -> usize {
        self.0 * BUCKETS as usize + index.rem_euclid(BUCKETS) as usize
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Bucket {
    /// Counted from the start of the history. It tells a bucket from the older one whose slot it takes.
    index: i64,
    sum: f64,
    weight: f64,
}

/// A ring of buckets for each span.
#[derive(Clone, Debug)]
pub struct Series(Vec<Bucket>);

impl Default for Series {
    fn default() -> Self {
        Self(vec![Bucket::default(); SPAN_SECONDS.len() * BUCKETS as usize])
    }
}

impl Series {
    /// `value` held for the `length` before `end`. Means are weighted by time, which is right for a rate.
    pub fn add(&mut self, end: Duration, length: Duration, value: f64) {
        for span in (0..SPAN_SECONDS.len()).map(Span) {
            let (from, to) = (span.place(end.saturating_sub(length)), span.place(end));
            let after = to.ceil() as i64;
            for index in (from as i64).max(after - BUCKETS)..after {
                let bucket = &mut self.0[span.slot(index)];
                if bucket.index < index {
                    *bucket = Bucket { index, ..Bucket::default() };
                }
                if bucket.index == index {
                    let weight = to.min(index as f64 + 1.0) - from.max(index as f64);
                    (bucket.sum, bucket.weight) = (bucket.sum + value * weight, bucket.weight + weight);
                }
            }
        }
    }

    /// `count` means over the span that ends at `end`, oldest first; `None` where nothing was measured.
    /// A point keeps its buckets as time passes, so a chart scrolls without changing shape.
    pub fn points(&self, span: Span, end: Duration, count: usize) -> Vec<Option<f64>> {
        let count = count as i64;
        let last = (span.place(end).ceil() as i64 * count - 1).div_euclid(BUCKETS);
        let mean = |point: i64| {
            let [first, after] = [point, point + 1].map(|point| (point * BUCKETS).div_euclid(count));
            let buckets = (first..after.max(first + 1)).map(|index| (index, self.0[span.slot(index)]));
            let (sum, weight) = buckets
                .filter(|(index, bucket)| bucket.index == *index)
                .fold((0.0, 0.0), |(sum, weight), (_, bucket)| (sum + bucket.sum, weight + bucket.weight));
            (weight > 0.0).then(|| sum / weight)
        };
        (last + 1 - count..=last).map(mean).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_point_is_the_mean_over_the_time_that_was_measured() {
        let mut series = Series::default();
        series.add(3 * SECOND, 3 * SECOND, 10.0);
        series.add(10 * SECOND, SECOND, 50.0);
        series.add(60 * SECOND, SECOND, 7.0);
        assert_eq!(series.points(Span::default(), 60 * SECOND, 3), [Some(20.0), None, Some(7.0)]);
        assert_eq!(series.points(Span::default(), 60 * SECOND, 480)[471..474], [None, Some(7.0), Some(7.0)]);
        assert_eq!(series.points(Span::default(), 60 * SECOND, 0), []);
    }

    #[test]
    fn what_leaves_a_short_span_stays_in_a_longer_one() {
        let mut series = Series::default();
        series.add(SECOND, SECOND, 8.0);
        assert_eq!(series.points(Span::default(), 120 * SECOND, 2), [None, None]);
        assert_eq!(series.points(Span::default().next(), 300 * SECOND, 2), [Some(8.0), None]);
    }
}
