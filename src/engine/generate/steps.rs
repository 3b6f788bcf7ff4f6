//! Times an answer's decoding steps, and reports them a few at a time.

use std::time::{Duration, Instant};

use crate::engine::job::Job;
use crate::engine::protocol::{Event, Profile};

const REPORT_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Steps {
    pub count: usize,
    pub time: Duration,
    last_sampled: Option<Instant>,
    /// Of the step under way.
    sampling: Duration,
    unreported: Profile,
}

impl Steps {
    /// Counts `work` as sampling.
    pub fn sampling<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), work());
        self.sampling += started.elapsed();
        result
    }

    /// Ends a step, whose forward pass was `pass`. The first token of an answer only starts one.
    pub fn sampled(&mut self, pass: &Profile, kv_bytes: u64, job: &Job) {
        let (now, sampling) = (Instant::now(), std::mem::take(&mut self.sampling));
        let Some(gap) = self.last_sampled.replace(now).map(|last| now - last) else { return };
        (self.count, self.time) = (self.count + 1, self.time + gap);
        self.unreported.add(pass);
        self.unreported.gaps.push(gap);
        self.unreported.split.sampling += sampling;
        self.unreported.read.kv_bytes += kv_bytes;
        if self.unreported.time() >= REPORT_EVERY {
            self.report(job);
        }
    }

    pub fn report(&mut self, job: &Job) {
        if !self.unreported.gaps.is_empty() {
            (job.emit)(Event::Profile(std::mem::take(&mut self.unreported)));
        }
    }
}
