//! Times an answer's decoding steps, and reports them a few at a time.

use std::time::{Duration, Instant};

use crate::engine::job::Job;
use crate::engine::protocol::{Event, Profile};

const REPORT_EVERY: Duration = Duration::from_millis(100);
/// Tokens that a GPU draws in one go show together and cannot be cancelled, so they take about a frame at most.
const MOST_QUEUED: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Steps {
    pub count: usize,
    pub time: Duration,
    last_sampled: Option<Instant>,
    /// What each of the latest steps took; `None` until there has been one.
    gap: Option<Duration>,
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

    /// How many steps to queue at once.
    pub fn worth_queueing(&self) -> usize {
        self.gap.map_or(1, |gap| (MOST_QUEUED.div_duration_f32(gap) as usize).max(1))
    }

    /// The token after a prompt has been sampled, which starts a step and ends none.
    pub fn start(&mut self) {
        (self.last_sampled, self.gap, self.sampling) = (Some(Instant::now()), None, Duration::ZERO);
    }

    /// `count` more tokens have been sampled.
    pub fn sampled(&mut self, count: usize) {
        let now = Instant::now();
        self.gap = self.last_sampled.replace(now).map(|last| (now - last) / count as u32);
    }

    /// Counts one of the steps that have just been sampled, whose forward pass was `pass`.
    pub fn keep(&mut self, pass: &Profile, kv_bytes: u64, job: &Job) {
        let (Some(gap), sampling) = (self.gap, std::mem::take(&mut self.sampling)) else { return };
        if self.unreported.layers.len() != pass.layers.len() {
            self.report(job);
        }
        (self.count, self.time) = (self.count + 1, self.time + gap);
        self.unreported.add(pass);
        self.unreported.gaps.push(gap);
        self.unreported.split.sampling += if pass.layers.is_empty() { Duration::ZERO } else { sampling };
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
