//! Downloads that run one after another beside the chat.

use std::path::PathBuf;
use std::time::Instant;

use super::action::Action;
use super::job::Download;
use super::switching::Wanted;
use super::{App, Effect, Job, Kind, Progress};
use crate::error::{Error, Result};

#[derive(Debug)]
pub struct Pull {
    pub download: Download,
    cargo: Cargo,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cargo {
    Model,
    Specialist,
    Encoder,
}

impl App {
    pub(super) fn pull(&mut self, spec: String, is_specialist: bool) {
        if self.pulls.iter().all(|pull| pull.download.repo != spec) {
            self.add_pull(self.pulls.len(), spec, if is_specialist { Cargo::Specialist } else { Cargo::Model });
        }
    }

    /// Before those that wait, since a message may be waiting for it.
    pub(super) fn pull_encoder(&mut self, repo: String) {
        self.add_pull(self.pulls.len().min(1), repo, Cargo::Encoder);
    }

    fn add_pull(&mut self, index: usize, spec: String, cargo: Cargo) {
        self.pulls.insert(index, Pull { download: Download::new(spec, None), cargo });
        if self.pulls.len() == 1 {
            self.start_pulling();
        }
    }

    /// The one that runs stays listed until it has ended.
    pub(super) fn stop_pulling(&mut self, index: usize) {
        if index == 0 {
            self.effects.push(Effect::CancelPull);
        } else if self.pulls.remove(index).is_some_and(|pull| pull.cargo == Cargo::Encoder) {
            self.on_encoder_got(Err(Error::Cancelled));
        }
    }

    /// Those that have begun.
    pub fn unfinished_downloads(&self) -> impl Iterator<Item = &str> {
        let awaited = if let Some(Job::Downloading(download)) = &self.job { Some(download) } else { None };
        let all = awaited.into_iter().chain(self.pulls.iter().map(|pull| &pull.download));
        all.filter(|download| download.progress.is_some()).map(|download| download.repo.as_str())
    }

    fn start_pulling(&mut self) {
        let effect = |next: &Pull| match (next.download.repo.clone(), next.cargo) {
            (spec, Cargo::Encoder) => Effect::PullEncoder(spec),
            (spec, cargo) => Effect::Pull { spec, is_specialist: cargo == Cargo::Specialist },
        };
        self.effects.extend(self.pulls.front().map(effect));
    }

    pub(super) fn on_pulling(&mut self, progress: Progress, at: Instant) {
        self.pulls.front_mut().into_iter().for_each(|pull| pull.download.advance(progress, at));
    }

    /// A model is loaded unasked only into a chat that has none.
    pub(super) fn on_pulled(&mut self, pulled: Result<PathBuf>) {
        let Some(Pull { download: Download { repo, .. }, cargo }) = self.pulls.pop_front() else { return };
        match pulled {
            _ if cargo == Cargo::Encoder => self.on_encoder_got(pulled),
            Ok(path) if cargo == Cargo::Model && self.model.is_none() && self.job.is_none() => {
                self.choose_model(Wanted::Path(path))
            }
            Ok(_) => self.note(Kind::Notice, format!("Downloaded {repo}. {} lists it.", self.key(Action::Picker))),
            Err(Error::Cancelled) => self.note(Kind::Notice, format!("Stopped downloading. /pull {repo} resumes it.")),
            Err(error) => self.note(Kind::Error, error.to_string()),
        }
        self.start_pulling();
    }
}
