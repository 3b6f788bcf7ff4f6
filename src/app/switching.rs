//! Switches that wait for the running job, and what the next answer will therefore be written by.

use std::path::{Path, PathBuf};

use super::answering::Again;
use super::comparing::Wish;
use super::specialists::{Lookup, Purpose};
use super::{App, Job, Offer, figures};
use crate::chat::{Author, Id, Specialist};
use crate::config::is_path;
use crate::engine::model_name;
use crate::engine::protocol::Route;
use crate::library::Choice;

/// Carried out in the order of the fields, and before any queued message.
#[derive(Debug, Default)]
pub struct Pending {
    pub clear_cache: bool,
    pub unloads: Vec<PathBuf>,
    /// The texts of a `/similar`.
    pub similar: Option<[String; 2]>,
    pub model: Option<Wanted>,
    /// Runs beside the job, so that a wrong name is told at once.
    pub lookup: Option<Lookup>,
    /// A repository that a lookup needs.
    pub download: Option<(String, Lookup)>,
    pub specialists: Option<(Vec<Choice>, Purpose)>,
    /// The answer to hold against the base model.
    pub changes: Option<Id>,
    /// The user's choice for the message with this text, in the place of the router's.
    pub overriding: Option<(String, Route)>,
    pub columns: Option<Wish>,
    pub again: Option<Again>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// As typed after `/model`.
    Name(String),
    Path(PathBuf),
    Repository(String),
}

impl Pending {
    pub(super) fn drop_specialists(&mut self) {
        (self.lookup, self.download, self.specialists) = (None, None, None);
    }
}

impl App {
    /// The model that the next answer comes from, as far as its path is known.
    pub fn next_model(&self) -> Option<&Path> {
        match (&self.pending.model, &self.job, &self.offer) {
            (Some(Wanted::Path(path)), ..) => Some(path),
            (_, Some(Job::Loading { path, .. }), _) if !self.stopping => Some(path),
            (.., Some(Offer::Load(path))) => Some(path),
            _ => self.model_path.as_deref(),
        }
    }

    /// The specialists that the next answer comes from, if every switch works.
    pub fn next_specialists(&self) -> Vec<&Choice> {
        match &self.pending.specialists {
            Some((choices, _)) => choices.iter().collect(),
            None => self.specialists_after_job(),
        }
    }

    pub(super) fn specialists_after_job(&self) -> Vec<&Choice> {
        let carried = self.specialists.carried.iter();
        match &self.job {
            Some(Job::Adapting { choices, purpose: Purpose::Carry }) => choices.iter().chain(carried).collect(),
            Some(Job::Adapting { choices, .. }) if !self.stopping => choices.iter().collect(),
            _ => self.specialists.active.iter().chain(carried).collect(),
        }
    }

    /// Whether the next answer will be written by something other than what is active.
    pub(super) fn is_switching(&self) -> bool {
        let Pending { model, lookup, download, specialists, .. } = &self.pending;
        let is_running = !self.stopping
            && matches!(
                self.job,
                Some(Job::Finding | Job::Downloading(_) | Job::Loading { .. } | Job::Adapting { .. } | Job::Clearing)
            );
        is_running || model.is_some() || lookup.is_some() || download.is_some() || specialists.is_some()
    }

    pub fn will_compare(&self) -> bool {
        self.pending.columns.is_some()
    }

    /// The switches that wait, in words.
    pub fn pending_words(&self) -> Option<String> {
        let pending = &self.pending;
        let unloads = pending.unloads.iter().map(|path| format!("unload {}", model_name(path)));
        let model = pending.model.as_ref().map(|wanted| match wanted {
            Wanted::Name(name) | Wanted::Repository(name) => name.clone(),
            Wanted::Path(path) => model_name(path),
        });
        let lookup = pending.lookup.as_ref().or(pending.download.as_ref().map(|(_, lookup)| lookup));
        let credit = |choice: &Choice| figures::credit(&choice.specialist.name, choice.scale);
        let specialists = match (lookup, &pending.specialists) {
            (Some(lookup), _) => Some(lookup.names.join(" + ")),
            (_, Some((choices, _))) if choices.is_empty() => Some("no specialist".into()),
            (_, Some((choices, _))) => Some(choices.iter().map(credit).collect::<Vec<_>>().join(" + ")),
            (None, None) => None,
        };
        // A queued message shows its own.
        let columns = pending.columns.as_ref().filter(|_| self.queue.front().is_none_or(|next| next.columns.is_none()));
        let columns = columns.map(|wish| format!("compare {}", wish.typed.join(" ")));
        let words: Vec<_> = unloads.chain(model).chain(specialists).chain(columns).collect();
        (!words.is_empty()).then(|| words.join(", "))
    }

    /// The current model with its active specialists.
    pub fn author(&self) -> Option<Author> {
        Some(Author {
            path: self.model_path.clone()?,
            model: self.model.as_ref()?.name.clone(),
            specialists: self.specialists.active.iter().map(remembered).collect(),
            route: None,
        })
    }

    /// What waited for a switch that failed was meant for it, so it does not go to what was there before.
    pub(super) fn give_up_waiting(&mut self) {
        (self.pending.again, self.pending.overriding, self.pending.columns, self.pending.changes) = Default::default();
        self.take_route();
        self.give_back_queue();
    }
}

/// A specialist as a chat keeps it. One that was named by a path has to be found from any folder.
pub(super) fn remembered(choice: &Choice) -> Specialist {
    let path = choice.specialist.source.path().filter(|_| is_path(&choice.typed)).and_then(Path::to_str);
    Specialist {
        name: choice.specialist.name.clone(),
        typed: path.unwrap_or(&choice.typed).into(),
        scale: choice.scale,
    }
}
