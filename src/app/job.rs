//! The one long job that runs at a time, and the queue behind it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::remembering::Places;
use super::specialists::Purpose;
use super::{App, Effect, Lookup};
use crate::chat::Id;
use crate::engine::protocol::{Command, Stage};
use crate::library::Choice;

/// A step larger than this did not come over the network: it was on disk from an earlier try.
const LEAP_BYTES: u64 = 8 << 20;

#[derive(Debug)]
pub enum Job {
    Finding,
    Downloading(Download),
    Loading {
        path: PathBuf,
        stage: Stage,
        progress: Option<Progress>,
    },
    Adapting {
        choices: Vec<Choice>,
        purpose: Purpose,
    },
    Unloading(PathBuf),
    Clearing,
    Answering(Turn),
    Comparing(Turn),
    /// With no message, it only prepares.
    Routing {
        message: String,
        progress: Option<Progress>,
    },
    /// For `/similar`.
    Likening([String; 2]),
    Contrasting {
        message: Id,
        label: String,
        progress: Option<Progress>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

#[derive(Debug)]
pub struct Download {
    pub repo: String,
    /// What to look up again afterwards, if this is a specialist.
    pub lookup: Option<Lookup>,
    pub progress: Option<Progress>,
    /// Over the last second or so.
    pub bytes_per_s: Option<f64>,
    /// The count of bytes from which the next speed is measured, and its time.
    mark: Option<(u64, Instant)>,
}

impl Download {
    pub(super) fn new(repo: String, lookup: Option<Lookup>) -> Self {
        Self { repo, lookup, progress: None, bytes_per_s: None, mark: None }
    }

    /// Without its owner.
    pub fn name(&self) -> &str {
        self.repo.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn advance(&mut self, progress: Progress, at: Instant) {
        if self.progress.replace(progress).is_some_and(|last| progress.done.abs_diff(last.done) > LEAP_BYTES) {
            self.mark = None;
        }
        let (bytes, since) = *self.mark.get_or_insert((progress.done, at));
        if at - since >= Duration::from_secs(1) {
            self.bytes_per_s = Some(progress.done.saturating_sub(bytes) as f64 / (at - since).as_secs_f64());
            self.mark = Some((progress.done, at));
        }
    }
}

#[derive(Debug, Default)]
pub struct Turn {
    /// Of what the next token waits for: reading the prompt, and before that loading the model if it has to move.
    pub progress: Option<(Stage, Progress)>,
    pub tokens: usize,
    /// By a move, or by timing the layers on a GPU, so that its speed is not the model's.
    pub is_slowed: bool,
    /// `None` once its chat has been left, so that the rest of its events are dropped.
    pub answer: Option<Id>,
    /// The message that was sent for it, unless it is a retry; and the one that this is an edit of.
    pub question: Option<Id>,
    pub replaces: Option<Id>,
    /// The answer that it goes on from, until it has taken that one's place; and that one's tokens.
    pub continues: Option<Id>,
    pub earlier_tokens: usize,
    /// The branch to go back to if it comes to nothing.
    pub leaf_before: Option<Id>,
    pub limit: Option<usize>,
    pub places: Places,
    /// The template has opened the reasoning, and the message has yet to say so.
    pub starts_in_reasoning: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    /// With how far an earlier try came.
    Download { repo: String, progress: Option<Progress> },
    /// A model that was unloaded, or whose loading was cancelled.
    Load(PathBuf),
}

impl App {
    pub(super) fn start_next_job(&mut self) {
        if self.job.is_some() || self.start_clearing() || self.start_unloading() || self.start_likening() {
            return;
        }
        self.find_queued_columns();
        if let Some(wanted) = self.pending.model.take() {
            self.start_loading(wanted);
        } else if self.model.is_none() {
            if !self.start_recovering() {
                self.give_up_waiting();
            }
        } else if let Some((repo, lookup)) = self.pending.download.take() {
            self.download(repo, Some(lookup));
        } else if self.pending.lookup.is_none()
            && !self.start_adapting()
            && self.opening.is_none()
            && !self.is_finding_a_drafter()
            && !self.is_finding_columns()
            && !self.start_contrasting()
            && !self.start_routing()
        {
            self.start_answering();
        }
    }

    /// Whether Esc has something to stop.
    pub(super) fn is_busy(&self) -> bool {
        let is_running = !matches!(self.job, None | Some(Job::Unloading(_) | Job::Clearing)) && !self.stopping;
        let drops_a_switch = self.pending.model.is_some() || self.model.is_some() && self.is_switching();
        let waits = !self.queue.is_empty() || self.pending.again.is_some() || self.will_compare();
        is_running || waits || drops_a_switch && !self.is_answering()
    }

    pub fn is_answering(&self) -> bool {
        matches!(self.job, Some(Job::Answering(_) | Job::Comparing(_)))
    }

    /// A switch outlives the answer that it waited for, and specialists wait for a first model.
    pub(super) fn stop(&mut self) {
        if !self.is_answering() {
            self.pending.model = None;
            if self.model.is_some() {
                self.pending.drop_specialists();
            }
        }
        self.stop_job();
        self.give_up_waiting();
    }

    pub(super) fn stop_job(&mut self) {
        let Some(job) = self.job.as_ref().filter(|_| !self.stopping) else { return };
        self.effects.extend(match job {
            Job::Finding | Job::Unloading(_) | Job::Clearing => None,
            Job::Downloading(_) => Some(Effect::CancelDownload),
            _ => Some(Effect::Engine(Command::Cancel)),
        });
        self.stopping = true;
    }

    /// Returns the job, and whether it had been told to stop.
    pub(super) fn end_job(&mut self) -> (Option<Job>, bool) {
        (self.job.take(), std::mem::take(&mut self.stopping))
    }
}
