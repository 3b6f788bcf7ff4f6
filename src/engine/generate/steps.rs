//! Times an answer's decoding steps, and reports them a few at a time.

use std::time::{Duration, Instant};

use crate::engine::job::Job;
use crate::engine::protocol::{Drafts, Event, Profile};

const REPORT_EVERY: Duration = Duration::from_millis(100);
/// Tokens that a GPU draws in one go show together and cannot be cancelled, so they take about a frame at most.
const MOST_QUEUED: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: usize,
    pub time: Duration,
}

/// What a pass has done beside its own row.
#[derive(Clone, Copy, Default)]
pub struct Extra {
    /// The steps that it made after the first.
    pub steps: usize,
    pub drafts: Drafts,
    pub draft_bytes: u64,
}

#[derive(Default)]
pub struct Steps {
    pub all: Tally,
    /// Those whose pass had no draft.
    pub undrafted: Tally,
    pub drafts: Drafts,
    last_sampled: Option<Instant>,
    /// What each of the latest steps took; `None` until there has been one.
    gap: Option<Duration>,
    /// Of the step under way.
    sampling: Duration,
    drafting: Duration,
    unreported: Profile,
}

impl Steps {
    /// Counts `work` as sampling.
    pub fn sampling<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), work());
        self.sampling += started.elapsed();
        result
    }

    /// Counts `work` as drafting.
    pub fn drafting<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), work());
        self.drafting += started.elapsed();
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

    /// Counts those of the steps that have just been sampled whose forward pass was `pass`.
    pub fn keep(&mut self, pass: &Profile, kv_bytes: u64, extra: Extra, job: &Job) {
        let [sampling, drafting] = [&mut self.sampling, &mut self.drafting].map(std::mem::take);
        let (Some(gap), steps) = (self.gap, 1 + extra.steps) else { return };
        if self.unreported.layers.len() != pass.layers.len() {
            self.report(job);
        }
        for tally in [&mut self.all].into_iter().chain((extra.drafts.drafted == 0).then_some(&mut self.undrafted)) {
            (tally.count, tally.time) = (tally.count + steps, tally.time + gap * steps as u32);
        }
        self.drafts.add(extra.drafts);
        self.unreported.add(pass);
        self.unreported.gaps.extend(std::iter::repeat_n(gap, steps));
        if !pass.layers.is_empty() {
            self.unreported.split.sampling += sampling;
            self.unreported.split.drafting += drafting;
        }
        self.unreported.read.kv_bytes += kv_bytes;
        self.unreported.read.draft_bytes += extra.draft_bytes;
        self.unreported.drafts.add(extra.drafts);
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
