//! The one long job that runs at a time, and the queue behind it.

use std::path::PathBuf;
use std::time::Instant;

use super::entry::Entry;
use super::{App, Effect};
use crate::engine::protocol::{Command, Stage};

#[derive(Debug)]
pub enum Job {
    Finding,
    Downloading(Download),
    Loading { path: PathBuf, stage: Stage, progress: Option<Progress> },
    Answering(Turn),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

#[derive(Debug)]
pub struct Download {
    pub repo: String,
    pub progress: Option<Progress>,
    /// Over the last second or so.
    pub bytes_per_s: Option<f64>,
    /// The count of bytes from which the next speed is measured, and its time.
    pub mark: Option<(u64, Instant)>,
}

#[derive(Debug, Default)]
pub struct Turn {
    /// How much of the prompt has been read, until the first token.
    pub reading: Option<Progress>,
    pub tokens: usize,
    /// The answer that a retry replaces. It comes back if the retry fails or is stopped.
    pub replaced: Option<Entry>,
    /// Its chat has been cleared, so the rest of its events are dropped.
    pub abandoned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    /// With how far an earlier try came.
    Download { repo: String, progress: Option<Progress> },
    /// A model whose loading was cancelled.
    Load(PathBuf),
}

impl App {
    pub(super) fn start_next_job(&mut self) {
        if self.job.is_some() {
            return;
        }
        if let Some(name) = self.next_model.take() {
            self.job = Some(Job::Finding);
            self.typed_model = Some(name.clone());
            self.effects.push(Effect::Find(name));
        } else if self.model.is_none() {
            self.give_back_queue();
        } else if let Some(message) = self.queue.pop_front() {
            self.ask(message);
        }
    }

    pub(super) fn stop_job(&mut self) {
        let Some(job) = self.job.as_ref().filter(|_| !self.stopping) else { return };
        self.effects.extend(match job {
            Job::Finding => None,
            Job::Downloading(_) => Some(Effect::CancelDownload),
            Job::Loading { .. } | Job::Answering(_) => Some(Effect::Engine(Command::Cancel)),
        });
        self.stopping = true;
    }

    /// Returns the job, and whether it had been told to stop.
    pub(super) fn end_job(&mut self) -> (Option<Job>, bool) {
        (self.job.take(), std::mem::take(&mut self.stopping))
    }

    pub(super) fn give_back_queue(&mut self) {
        while let Some(message) = self.queue.pop_back() {
            self.draft.give_back(&message);
        }
    }
}
