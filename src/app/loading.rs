//! From a name to a loaded model: finding, downloading and loading.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::Kind;
use super::job::Download;
use super::switching::Wanted;
use super::{App, Effect, Job, Lookup, Offer, Progress};
use crate::engine::protocol::{Command, Event, LoadOptions, ModelInfo, Stage};
use crate::error::{Error, Result};
use crate::library::{DefaultModel, Found, STARTER, STARTER_BYTES, no_longer_at};

impl App {
    /// Takes the place of a model that is on its way, but lets an answer finish.
    pub(super) fn choose_model(&mut self, wanted: Wanted) {
        self.recovery.allow();
        let is_on_its_way = match (&self.job, &wanted) {
            (Some(Job::Loading { path, .. }), Wanted::Path(next)) => Some(path == next),
            (Some(Job::Downloading(download)), Wanted::Repository(next)) => Some(download.repo == *next),
            (Some(Job::Downloading(Download { lookup: Some(_), .. })), _) => None,
            (Some(Job::Finding | Job::Downloading(_) | Job::Loading { .. }), _) => Some(false),
            _ => None,
        };
        match is_on_its_way {
            Some(true) if !self.stopping => return,
            Some(_) => self.stop_job(),
            None => {}
        }
        // A load that is told to stop may finish all the same, and an unload always does.
        let stays = is_on_its_way.is_none() && !matches!(self.job, Some(Job::Unloading(_)));
        let is_current = matches!(&wanted, Wanted::Path(path) if stays && self.model_path.as_ref() == Some(path));
        self.pending.unloads.retain(|path| !matches!(&wanted, Wanted::Path(next) if next == path));
        self.pending.model = (!is_current).then_some(wanted);
    }

    pub(super) fn start_loading(&mut self, wanted: Wanted) {
        self.typed_model = None;
        match wanted {
            Wanted::Name(name) => {
                (self.job, self.typed_model) = (Some(Job::Finding), Some(name.clone()));
                self.effects.push(Effect::Find(name));
            }
            Wanted::Path(path) => self.load(path),
            Wanted::Repository(repo) => self.download(repo, None),
        }
    }

    pub(super) fn accept_offer(&mut self) {
        match self.offer.take() {
            Some(Offer::Download { repo, .. }) => self.download(repo, None),
            Some(Offer::Load(path)) => self.load(path),
            None => {}
        }
    }

    /// A download takes an Enter of its own.
    pub(super) fn load_offered(&mut self) {
        if self.job.is_none() && matches!(self.offer, Some(Offer::Load(_))) {
            self.accept_offer();
        }
    }

    pub(super) fn on_default_found(&mut self, default: DefaultModel) {
        // A chat that is continued has said so itself.
        let told = self.transcript.last_answer().and_then(|last| last.answer.as_ref()).map(|last| &last.author.path);
        if let Some(gone) = default.gone.filter(|gone| Some(gone) != told) {
            self.note(Kind::Notice, no_longer_at(&gone));
        }
        default.notices.into_iter().for_each(|notice| self.note(Kind::Notice, notice));
        match default.path {
            Some(path) => self.on_found(Ok(Found::Local(path))),
            None => {
                self.end_job();
                let progress = Some(Progress { done: default.starter_bytes, total: STARTER_BYTES });
                self.offer = Some(Offer::Download { repo: STARTER.into(), progress });
            }
        }
    }

    pub(super) fn on_found(&mut self, found: Result<Found>) {
        let (_, stopped) = self.end_job();
        match found {
            Ok(Found::Local(path)) if stopped => self.offer_again(Offer::Load(path)),
            Ok(Found::Remote(repo)) if stopped => self.offer_again(Offer::Download { repo, progress: None }),
            Ok(Found::Local(path)) => self.load(path),
            Ok(Found::Remote(repo)) => self.download(repo, None),
            Err(error) => self.fail_to_load(error.to_string()),
        }
    }

    pub(super) fn download(&mut self, repo: String, lookup: Option<Lookup>) {
        self.effects.push(if lookup.is_some() { Effect::DownloadSpecialist } else { Effect::Download }(repo.clone()));
        self.job = Some(Job::Downloading(Download::new(repo, lookup)));
    }

    pub(super) fn on_downloading(&mut self, progress: Progress, at: Instant) {
        if let Some(Job::Downloading(download)) = &mut self.job {
            download.advance(progress, at);
        }
    }

    pub(super) fn on_downloaded(&mut self, folder: Result<PathBuf>) {
        let (Some(Job::Downloading(Download { repo, lookup, progress, .. })), stopped) = self.end_job() else { return };
        if let Some(mut lookup) = lookup {
            lookup.downloaded.push(repo);
            return match folder {
                Ok(_) if !stopped => self.look_up(lookup),
                Err(Error::Message(cause)) if !stopped => self.fail_to_find(&lookup, cause),
                _ => {}
            };
        }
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

    pub(super) fn load_options(&self, path: &Path) -> LoadOptions {
        self.settings.models.load_options(&self.settings.load, path)
    }

    fn load(&mut self, path: PathBuf) {
        self.shelf.note_tried(&path);
        let options = self.load_options(&path);
        self.effects.push(Effect::Engine(Command::Load(options)));
        self.job = Some(Job::Loading { path, stage: Stage::Loading, progress: None });
    }

    pub(super) fn on_loading(&mut self, event: Event) {
        if event.is_last() {
            self.room.forget();
        }
        let Some(Job::Loading { path, stage, progress }) = &mut self.job else { return };
        match event {
            Event::Progress { stage: now, done, total } => (*stage, *progress) = (now, Some(Progress { done, total })),
            Event::Loaded(model) => {
                self.effects.push(Effect::Remember(path.clone()));
                if let Some(left) = self.model_path.replace(path.clone()) {
                    self.meters.leave_model(left);
                }
                self.meters.enter_model(path, &self.resident);
                self.end_job();
                self.on_loaded(model);
            }
            Event::Failed(cause) => {
                self.end_job();
                self.fail_to_load(cause);
            }
            Event::Cancelled => {
                let path = path.clone();
                self.end_job();
                if self.model.is_some() && self.pending.model.is_none() {
                    self.note(Kind::Notice, format!("Stopped loading {}.", self.shelf.name_of(&path)));
                }
                self.offer_again(Offer::Load(path));
            }
            _ => {}
        }
    }

    /// Whether the current model was used in an earlier start.
    pub(super) fn is_familiar(&self) -> bool {
        let path = self.model_path.as_ref().and_then(|path| std::path::absolute(path).ok());
        path.is_some_and(|path| self.settings.familiar.contains(&path))
    }

    fn on_loaded(&mut self, model: ModelInfo) {
        if let Some(original) =
            model.quantised_from.as_ref().filter(|_| !self.explained_quantising && !self.is_familiar())
        {
            self.explained_quantising = true;
            let what =
                format!("Quantised {} from {original} to {} on load, for speed and memory.", model.name, model.format);
            self.note(Kind::Notice, format!("{what} Start with --quantize none to run the weights as they are."));
        }
        if model.host.is_some() {
            (self.meters.cache, self.meters.pages) = (None, None);
        }
        if self.transcript.has_pictures() && !model.sees && self.model.as_ref().is_none_or(|before| before.sees) {
            self.note(Kind::Notice, format!("{} cannot see, so this chat's pictures are kept from it.", model.name));
        }
        self.carry_specialists();
        (self.offer, self.typed_model) = (None, None);
        self.recovery.end();
        self.place(model);
        self.explain_placement();
    }

    fn fail_to_load(&mut self, cause: String) {
        let command = self.typed_model.take().map(|name| format!("/model {name}"));
        self.fail(cause, command);
        if self.pending.model.is_none() {
            self.give_up_waiting();
            // Specialists chosen since then were meant for that model too.
            if self.model.is_some() {
                self.pending.drop_specialists();
            }
        }
    }

    fn offer_again(&mut self, offer: Offer) {
        if self.model.is_none() {
            self.offer = Some(offer);
        }
    }
}
