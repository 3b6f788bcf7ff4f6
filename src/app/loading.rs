//! From a name to a loaded model: finding, downloading and loading.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::entry::Kind;
use super::job::Download;
use super::{App, Effect, Job, Offer, Progress};
use crate::engine::protocol::{Command, Event, LoadOptions, ModelInfo, Stage};
use crate::error::{Error, Result};
use crate::library::{DefaultModel, Found, STARTER};

/// A step larger than this did not come over the network: it was on disk from an earlier try.
const LEAP_BYTES: u64 = 8 << 20;

impl App {
    pub(super) fn change_model(&mut self, name: &str) {
        self.stop_job();
        self.next_model = Some(name.into());
    }

    pub(super) fn accept_offer(&mut self) {
        match self.offer.take() {
            Some(Offer::Download { repo, .. }) => self.download(repo),
            Some(Offer::Load(path)) => self.load(path),
            None => {}
        }
    }

    pub(super) fn on_default_found(&mut self, default: DefaultModel) {
        default.notices.into_iter().for_each(|notice| self.note(Kind::Notice, notice));
        match default.path {
            Some(path) => self.on_found(Ok(Found::Local(path))),
            None => {
                self.end_job();
                self.offer = Some(Offer::Download { repo: STARTER.into(), progress: None });
            }
        }
    }

    pub(super) fn on_found(&mut self, found: Result<Found>) {
        let (_, stopped) = self.end_job();
        match found {
            Ok(Found::Local(path)) if stopped => self.offer_again(Offer::Load(path)),
            Ok(Found::Remote(repo)) if stopped => self.offer_again(Offer::Download { repo, progress: None }),
            Ok(Found::Local(path)) => self.load(path),
            Ok(Found::Remote(repo)) => self.download(repo),
            Err(error) => self.fail_to_load(error.to_string()),
        }
    }

    fn download(&mut self, repo: String) {
        self.effects.push(Effect::Download(repo.clone()));
        self.job = Some(Job::Downloading(Download { repo, progress: None, bytes_per_s: None, mark: None }));
    }

    pub(super) fn on_downloading(&mut self, progress: Progress, at: Instant) {
        let Some(Job::Downloading(download)) = &mut self.job else { return };
        if download.progress.replace(progress).is_some_and(|last| progress.done.abs_diff(last.done) > LEAP_BYTES) {
            download.mark = None;
        }
        let (bytes, since) = *download.mark.get_or_insert((progress.done, at));
        if at - since >= Duration::from_secs(1) {
            download.bytes_per_s = Some(progress.done.saturating_sub(bytes) as f64 / (at - since).as_secs_f64());
            download.mark = Some((progress.done, at));
        }
    }

    pub(super) fn on_downloaded(&mut self, folder: Result<PathBuf>) {
        let (Some(Job::Downloading(Download { repo, progress, .. })), stopped) = self.end_job() else { return };
        match folder {
            Ok(folder) if stopped => self.offer_again(Offer::Load(folder)),
            Ok(folder) => self.load(folder),
            Err(error) => {
                if let Error::Message(cause) = error {
                    self.fail_to_load(cause);
                }
                self.offer_again(Offer::Download { repo, progress });
            }
        }
    }

    fn load(&mut self, path: PathBuf) {
        let options = LoadOptions { path: path.clone(), ..self.settings.load.clone() };
        self.effects.push(Effect::Engine(Command::Load(options)));
        self.job = Some(Job::Loading { path, stage: Stage::Loading, progress: None });
    }

    pub(super) fn on_loading(&mut self, event: Event) {
        let Some(Job::Loading { path, stage, progress }) = &mut self.job else { return };
        match event {
            Event::Progress { stage: now, done, total } => (*stage, *progress) = (now, Some(Progress { done, total })),
            Event::Loaded(model) => {
                self.effects.push(Effect::Remember(path.clone()));
                self.end_job();
                self.on_loaded(model);
            }
            Event::Failed(cause) => {
                self.end_job();
                self.fail_to_load(cause);
            }
            Event::Cancelled => {
                let offer = Offer::Load(path.clone());
                self.end_job();
                self.offer_again(offer);
            }
            _ => {}
        }
    }

    fn on_loaded(&mut self, model: ModelInfo) {
        if let Some(original) = model.quantised_from.as_ref().filter(|_| !self.explained_quantising) {
            self.explained_quantising = true;
            let what = format!("Quantised from {original} to {} on load, for speed and memory.", model.format);
            self.note(Kind::Notice, format!("{what} Start with --quantize none to run the weights as they are."));
        }
        if self.model.is_some() {
            self.meters.change_model();
        }
        (self.model, self.offer, self.typed_model) = (Some(model), None, None);
    }

    /// What was queued was meant for the model that failed, so it does not go to the one before it.
    fn fail_to_load(&mut self, mut cause: String) {
        // Not put in the input itself, where it would swallow the next message.
        if let Some(name) = self.typed_model.take() {
            self.draft.keep(format!("/model {name}"));
            cause.push_str("\nCtrl+Y brings the command back.");
        }
        self.note(Kind::Error, cause);
        self.transcript.follow();
        if self.next_model.is_none() {
            self.give_back_queue();
        }
    }

    fn offer_again(&mut self, offer: Offer) {
        if self.model.is_none() {
            self.offer = Some(offer);
        }
    }
}
