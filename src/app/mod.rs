//! The state of the chat, and [`App::update`], which turns an event into effects. No I/O happens here.

pub mod action;
mod answering;
pub mod command;
mod draft;
pub mod entry;
mod event;
pub mod figures;
pub mod help;
mod job;
mod keys;
pub mod layout;
mod loading;
mod meters;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod text;
mod transcript;

use std::collections::VecDeque;
use std::path::PathBuf;

use ratatui::layout::Size;

pub use event::{Effect, Event};
pub use job::{Job, Offer, Progress};

use crate::engine::protocol::{self, LoadOptions, ModelInfo, Request};
use draft::Draft;
use entry::{Entry, Kind};
use layout::Layout;
use meters::Meters;
use transcript::Transcript;

/// What stays the same for as long as the chat runs.
#[derive(Debug)]
pub struct Settings {
    pub load: LoadOptions,
    pub request: Request,
    pub system: Option<String>,
    pub models_folder: PathBuf,
}

/// A line that stands in for the hints until the next key.
#[derive(Debug, PartialEq, Eq)]
pub enum Flash {
    Mistake(String),
    ConfirmQuit,
}

#[derive(Debug)]
pub struct App {
    pub settings: Settings,
    pub size: Size,
    pub model: Option<ModelInfo>,
    /// What Enter starts while there is no model.
    pub offer: Option<Offer>,
    pub job: Option<Job>,
    /// The job has been told to stop, and its last event has yet to come.
    pub stopping: bool,
    pub transcript: Transcript,
    pub draft: Draft,
    /// Messages that wait for the job to end.
    pub queue: VecDeque<String>,
    pub meters: Meters,
    /// How far the help is scrolled, while it is open.
    pub help: Option<usize>,
    pub flash: Option<Flash>,
    /// The model to look for once the job has stopped.
    next_model: Option<String>,
    /// What followed the `/model` that is being carried out, to hand back if it fails.
    typed_model: Option<String>,
    /// The chat that a new one replaced.
    last_chat: Option<Transcript>,
    explained_quantising: bool,
    effects: Vec<Effect>,
}

impl App {
    /// A chat that starts by looking for `model`, or for the default one.
    pub fn new(settings: Settings, size: Size, model: Option<String>, notices: Vec<String>) -> (Self, Vec<Effect>) {
        let mut app = Self {
            settings,
            size,
            model: None,
            offer: None,
            job: Some(Job::Finding),
            stopping: false,
            transcript: Transcript::default(),
            draft: Draft::default(),
            queue: VecDeque::new(),
            meters: Meters::default(),
            help: None,
            flash: None,
            next_model: None,
            typed_model: None,
            last_chat: None,
            explained_quantising: false,
            effects: Vec::new(),
        };
        notices.into_iter().for_each(|notice| app.note(Kind::Notice, notice));
        (app, vec![model.map_or(Effect::FindDefault, Effect::Find)])
    }

    pub fn update(&mut self, event: Event) -> Vec<Effect> {
        match event {
            Event::Key(key) => self.on_key(key),
            Event::Paste(text) => {
                (self.help, self.flash) = (None, None);
                self.draft.insert(&text);
            }
            Event::Wheel(rows) => self.scroll(rows),
            Event::Sample(sample) => self.meters.machine = sample,
            Event::DefaultFound(default) => self.on_default_found(default),
            Event::Found(found) => self.on_found(found),
            Event::Downloading { done, total, at } => self.on_downloading(Progress { done, total }, at),
            Event::Downloaded(folder) => self.on_downloaded(folder),
            Event::Engine(protocol::Event::Notice(text), _) => self.note(Kind::Notice, text),
            Event::Engine(protocol::Event::Cache(usage), _) => self.meters.cache = Some(usage),
            Event::Engine(event, at) => match self.job {
                Some(Job::Loading { .. }) => self.on_loading(event),
                Some(Job::Answering(_)) => self.on_answering(event, at),
                _ => {}
            },
        }
        self.start_next_job();
        std::mem::take(&mut self.effects)
    }

    pub fn resize(&mut self, size: Size) {
        self.size = size;
    }

    pub fn layout(&self) -> Layout {
        Layout::of(self)
    }

    fn note(&mut self, kind: Kind, text: impl Into<String>) {
        let entry = Entry::new(kind, text);
        match &self.job {
            Some(Job::Answering(turn)) if !turn.abandoned => self.transcript.insert_before_last(entry),
            _ => self.transcript.push(entry),
        }
    }
}
