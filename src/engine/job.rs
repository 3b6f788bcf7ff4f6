//! What a running command needs from its caller: a way to report, and a way to be stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::protocol::{Event, Stage};
use crate::error::{Error, Result};

/// Counts cancels. A command is cancelled once the count differs from what it was when the command was sent.
#[derive(Clone, Default)]
pub struct Canceller(Arc<AtomicU64>);

impl Canceller {
    pub fn cancel_all(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn watch(&self) -> Cancel {
        Cancel { count: self.0.clone(), start: self.0.load(Ordering::Relaxed) }
    }
}

#[derive(Clone, Default)]
pub struct Cancel {
    count: Arc<AtomicU64>,
    start: u64,
}

impl Cancel {
    pub fn is_set(&self) -> bool {
        self.count.load(Ordering::Relaxed) != self.start
    }

    pub fn check(&self) -> Result<()> {
        if self.is_set() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

pub struct Job<'a> {
    pub cancel: Cancel,
    pub emit: &'a dyn Fn(Event),
    /// What the latest `TimeLayers` said.
    pub time_layers: Arc<AtomicBool>,
}

impl Job<'_> {
    /// Nobody hears it, and nobody cancels it.
    pub fn unwatched() -> Self {
        Self { cancel: Cancel::default(), emit: &|_| {}, time_layers: Arc::default() }
    }

    /// The same job, with its events going through `emit`.
    pub fn through<'a>(&self, emit: &'a dyn Fn(Event)) -> Job<'a> {
        Job { cancel: self.cancel.clone(), emit, time_layers: self.time_layers.clone() }
    }

    pub fn times_layers(&self) -> bool {
        self.time_layers.load(Ordering::Relaxed)
    }

    pub fn notice(&self, text: String) {
        (self.emit)(Event::Notice(text));
    }

    pub fn progress(&self, stage: Stage, total: usize) -> Progress<'_> {
        (self.emit)(Event::Progress { stage, done: 0, total: total as u64 });
        Progress { job: self, stage, done: 0, total: total as u64 }
    }
}

/// One stage of a long job.
pub struct Progress<'a> {
    job: &'a Job<'a>,
    stage: Stage,
    done: u64,
    total: u64,
}

impl Progress<'_> {
    pub fn cancel(&self) -> Cancel {
        self.job.cancel.clone()
    }

    /// Counts `amount` as done, reports each new 200th of the total, and fails if the job is cancelled.
    pub fn advance(&mut self, amount: usize) -> Result<()> {
        let step = |done: u64| done * 200 / self.total.max(1);
        let done = (self.done + amount as u64).min(self.total);
        if step(done) != step(self.done) {
            (self.job.emit)(Event::Progress { stage: self.stage, done, total: self.total });
        }
        self.done = done;
        self.job.cancel.check()
    }
}
