//! What is known of the models and specialists on disk, and what the thread that scans them is to look at.

use std::path::{Path, PathBuf};

use super::Kind;
use super::action::Action;
use super::modes::Mode;
use super::servers::{self, Server};
use super::{App, Effect, Job};
use crate::engine::model_name;
use crate::engine::protocol::Served;
use crate::library::{Catalog, Choice, ModelEntry, SpecialistEntry};

#[derive(Debug, Default)]
pub struct Shelf {
    pub catalog: Catalog,
    /// The machine's memory that was free at the last scan of the models.
    pub available_bytes: Option<u64>,
    pub has_models: bool,
    pub servers: Vec<Server>,
    are_in_view: bool,
    has_specialists: bool,
    /// Each model that has been loaded or tried, since some lie outside the folders that are scanned.
    tried: Vec<PathBuf>,
    watch: Watch,
}

/// Specialists are always watched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    /// The models too, with these ones from outside the folders.
    pub models: Option<Vec<PathBuf>>,
    /// What the active specialists were found by.
    pub follow: Vec<String>,
    /// What messages can be routed to, too.
    pub routes: bool,
}

/// The catalog names a model from outside the folders by its whole path.
pub fn short_name(entry: &ModelEntry) -> String {
    if entry.path == Path::new(&entry.name) { model_name(&entry.path) } else { entry.name.clone() }
}

impl Shelf {
    pub(super) fn with_servers(names: &[String]) -> Self {
        Self { servers: names.iter().map(|name| Server::new(name)).collect(), ..Self::default() }
    }

    pub(super) fn note_tried(&mut self, path: &Path) {
        if self.tried.iter().all(|other| other != path) && Served::of(path).is_none() {
            self.tried.push(path.into());
        }
    }

    pub fn model(&self, path: &Path) -> Option<&ModelEntry> {
        self.catalog.models.iter().find(|entry| entry.is_at(path))
    }

    /// Whether a model of that name can be run from disk, in any format.
    pub fn has_one_called(&self, name: &str) -> bool {
        let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let usable = self.catalog.models.iter().filter(|entry| entry.fault().is_none());
        let mut names = usable.map(|entry| entry.outline.as_ref().map_or(&entry.name, |outline| &outline.name));
        names.any(|known| letters(known).contains(&letters(name)))
    }

    pub fn name_of(&self, path: &Path) -> String {
        self.model(path).map_or_else(|| model_name(path), short_name)
    }

    /// Why a specialist cannot run on the model at `path`. If that has not been scanned, only the engine can tell.
    pub fn obstacle(&self, specialist: &SpecialistEntry, path: Option<&Path>) -> Option<String> {
        let model = path.and_then(|path| self.model(path)?.outline.as_ref().ok());
        let fit = specialist.outline.as_ref().map_err(Clone::clone).and_then(|outline| match model {
            Some(model) => outline.fits(model),
            None => Ok(()),
        });
        servers::apart(&specialist.specialist, path).or(fit.err().map(|error| error.to_string()))
    }
}

impl App {
    pub(super) fn on_models_scanned(&mut self, models: Vec<ModelEntry>, available_bytes: Option<u64>) {
        (self.shelf.catalog.models, self.shelf.available_bytes, self.shelf.has_models) =
            (models, available_bytes, true);
    }

    pub(super) fn on_specialists_scanned(&mut self, entries: Vec<SpecialistEntry>, mut followed: Vec<Choice>) {
        let before = std::mem::replace(&mut self.shelf.catalog.specialists, entries);
        // When a specialist's files go, as they may while it is retrained, a namesake that it hid must not take over.
        followed.retain(|found| {
            let was_hidden =
                before.iter().any(|old| old.outline.is_ok() && old.specialist.source == found.specialist.source);
            let has_gone =
                |chosen: &&Choice| chosen.typed == found.typed && self.entry_of(&chosen.specialist).is_none();
            !(was_hidden && self.next_specialists().iter().any(has_gone))
        });
        self.specialists.today = Some(followed);
        if !std::mem::replace(&mut self.shelf.has_specialists, true) {
            return;
        }
        let usable = |entry: &&SpecialistEntry| entry.outline.is_ok();
        // Those that are on, or about to be, are no news.
        let followed = self.specialists.today.iter().flatten();
        let chosen = self.next_specialists().into_iter().chain(followed).map(|choice| &choice.specialist);
        let known: Vec<_> = before.iter().filter(usable).map(|entry| &entry.specialist).chain(chosen).collect();
        let now = self.shelf.catalog.specialists.iter().filter(usable).map(|entry| &entry.specialist);
        let new: Vec<_> = now.filter(|new| known.iter().all(|old| old.source != new.source)).collect();
        let text = match new.as_slice() {
            [] => return,
            [only] => format!("Found a new specialist, {}.", only.name),
            several => format!("Found {} new specialists.", several.len()),
        };
        if self.picker.is_none() {
            self.note(Kind::Notice, format!("{text} {} opens the list.", self.key(Action::Picker)));
        }
    }

    /// The first scan of the models waits for the first load, which needs the disk and the cores more.
    pub(super) fn update_watch(&mut self) {
        let is_loading = matches!(self.job, Some(Job::Finding | Job::Loading { .. }));
        let are_in_view =
            self.picker.is_some() || self.completes_a_name() || matches!(self.mode, Some(Mode::Getting(_)));
        if !std::mem::replace(&mut self.shelf.are_in_view, are_in_view) && are_in_view {
            self.ask_servers();
        }
        let typed = self.named_specialists().into_iter().map(|choice| choice.typed);
        let watch = Watch {
            models: (are_in_view || !self.shelf.has_models && !is_loading).then(|| self.shelf.tried.clone()),
            follow: typed.filter(|typed| Served::of(typed).is_none()).collect(),
            routes: self.is_routing(),
        };
        if watch != self.shelf.watch {
            self.shelf.watch = watch.clone();
            self.effects.push(Effect::Watch(watch));
        }
    }
}
