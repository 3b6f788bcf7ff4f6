//! The state of the chat, and [`App::update`], which turns an event into effects. No I/O happens here.

pub mod action;
mod answering;
mod attaching;
mod chats;
mod clearing;
mod clicking;
mod colouring;
pub mod command;
pub mod comparing;
mod completion;
pub mod dashboard;
mod draft;
mod drafting;
mod dropping;
mod encoder;
mod event;
pub mod figures;
mod freeing;
mod fuzzy;
pub mod help;
mod hints;
mod history;
mod job;
mod keeping;
mod keys;
pub mod layout;
mod loading;
pub mod markdown;
pub mod mention;
mod meters;
pub mod modes;
pub mod picker;
mod placing;
mod prompt;
mod pulling;
mod recovering;
mod remembering;
mod room;
mod routing;
mod sending;
mod servers;
mod settings;
mod shelf;
mod similar;
mod specialists;
mod steering;
mod switching;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod text;
pub mod transcript;
mod unloading;
pub mod wrapped;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Instant;

use ratatui::layout::Size;

pub use attaching::File;
pub use clicking::COPY;
pub use colouring::{Code, Coloured};
pub use completion::Named;
pub use event::{Effect, Event};
pub use hints::Hint;
pub use job::{Download, Job, Offer, Progress};
pub use settings::{Settings, Start};
pub use shelf::Watch;
pub use specialists::Lookup;
pub use transcript::entry::Kind;

use crate::chat::protocol::Request;
use crate::chat::{Chat, Id};
use crate::engine::protocol::{self, ModelInfo, Prompt, Resident};
use crate::library::Roster;
use action::Action;
use attaching::Attaching;
use chats::Opening;
use comparing::Comparison;
use completion::Completion;
use dashboard::Dashboard;
use draft::{Draft, Edit};
use drafting::Drafter;
use encoder::Encoder;
use freeing::VramCheck;
use history::History;
use layout::Layout;
use meters::Meters;
use modes::Mode;
use modes::changes::Changes;
use picker::Picker;
use placing::Placing;
use pulling::Pull;
use recovering::Recovery;
use remembering::{Outlook, Places};
use room::Room;
use routing::Auto;
use sending::{Editing, Outgoing};
use shelf::Shelf;
use specialists::Specialists;
use switching::Pending;
use transcript::Transcript;

/// A line that stands in for the hints until the next key.
#[derive(Debug, PartialEq, Eq)]
pub enum Flash {
    Mistake(String),
    News(String),
    /// It also lapses. Keys carry no time, so that counts from the first sample after the key.
    ConfirmQuit {
        since: Option<Instant>,
    },
}

#[derive(Debug)]
pub struct App {
    pub settings: Settings,
    pub size: Size,
    pub model: Option<ModelInfo>,
    pub model_path: Option<PathBuf>,
    pub specialists: Specialists,
    /// All the models in memory.
    pub resident: Vec<Resident>,
    pub shelf: Shelf,
    /// What Enter starts while there is no model.
    pub offer: Option<Offer>,
    pub job: Option<Job>,
    /// The job has been told to stop, and its last event has yet to come.
    pub stopping: bool,
    pub transcript: Transcript,
    pub draft: Draft,
    /// Messages that wait for the job to end.
    pub queue: VecDeque<Outgoing>,
    /// Downloads beside the chat. The first one runs.
    pub pulls: VecDeque<Pull>,
    pub meters: Meters,
    pub dashboard: Dashboard,
    /// How far the help is scrolled, while it is open.
    pub help: Option<usize>,
    pub flash: Option<Flash>,
    pub picker: Option<Picker>,
    pub mode: Option<Mode>,
    pub completion: Completion,
    /// The latest one, until the chat goes on.
    pub comparison: Option<Comparison>,
    pub changes: Option<Changes>,
    /// The database cannot be written at present.
    pub cannot_save: bool,
    /// The chats that have been left since then.
    unsaved: Vec<crate::chat::Chat>,
    /// While the specialist is `auto`.
    auto: Option<Auto>,
    roster: Option<Roster>,
    encoder: Encoder,
    editing: Option<Editing>,
    attaching: Attaching,
    drafter: Option<Drafter>,
    history: History,
    opening: Option<Opening>,
    /// Deleted chats, the latest last; and the one that was open when it was deleted.
    trash: Vec<Chat>,
    deleted_while_open: Option<Id>,
    /// A private chat has been open, so the draft may hold words from it.
    has_secrets: bool,
    /// The code block that was last copied.
    copied: Option<(Id, usize)>,
    pending: Pending,
    placing: Placing,
    recovery: Recovery,
    room: Room,
    vram_check: Option<VramCheck>,
    /// What the engine was last given to read ahead.
    read: Option<(Prompt, Places)>,
    outlook: Outlook,
    /// What followed the `/model` that is being carried out, to hand back if it fails.
    typed_model: Option<String>,
    /// The chat that a new one replaced.
    last_chat: Option<Transcript>,
    /// Where a chat stood when it was opened without a model or specialist that it had.
    opened_short: Option<(i64, i64)>,
    explained_quantising: bool,
    effects: Vec<Effect>,
}

impl App {
    pub fn new(settings: Settings, size: Size, start: Start) -> (Self, Vec<Effect>) {
        let Start { model, adapters, continues, left, notices, pictures } = start;
        let mut app = Self {
            transcript: settings.blank_chat(),
            shelf: Shelf::with_servers(&settings.servers),
            settings,
            size,
            model: None,
            model_path: None,
            specialists: Specialists::default(),
            resident: Vec::new(),
            offer: None,
            job: Some(Job::Finding),
            stopping: false,
            draft: Draft::default(),
            queue: VecDeque::new(),
            pulls: VecDeque::new(),
            meters: Meters::default(),
            dashboard: Dashboard::default(),
            help: None,
            flash: None,
            picker: None,
            mode: None,
            completion: Completion::default(),
            comparison: None,
            changes: None,
            cannot_save: false,
            unsaved: Vec::new(),
            auto: None,
            roster: None,
            encoder: Encoder::default(),
            editing: None,
            attaching: Attaching::default(),
            drafter: None,
            history: History::default(),
            opening: None,
            trash: Vec::new(),
            deleted_while_open: None,
            has_secrets: false,
            copied: None,
            pending: Pending::default(),
            placing: Placing::default(),
            recovery: Recovery::default(),
            room: Room::default(),
            vram_check: None,
            read: None,
            outlook: Outlook::Fits,
            typed_model: model.clone().filter(|name| protocol::Served::of(name).is_some()),
            last_chat: None,
            opened_short: None,
            explained_quantising: false,
            effects: Vec::new(),
        };
        if continues {
            app.open_chat(None, Opening { found: None, at_start: Some((model.is_some(), !adapters.is_empty())), left });
        }
        // The chat that is continued may know its model.
        app.effects.extend(model.map(Effect::Find).or((!continues).then_some(Effect::FindDefault)));
        app.effects.push(Effect::Keep(Request::History));
        notices.into_iter().for_each(|notice| app.note(Kind::Error, notice));
        app.draft.insert(&pictures.iter().map(|path| mention::written(path)).collect::<String>());
        if !adapters.is_empty() {
            app.look_up(Lookup { names: adapters, ..Lookup::default() });
        }
        let effects = std::mem::take(&mut app.effects);
        (app, effects)
    }

    pub fn update(&mut self, event: Event) -> Vec<Effect> {
        if let Event::Engine(event, at) = &event {
            self.record(event, *at);
        }
        match event {
            Event::Key(key) => self.on_key(key),
            Event::HasGraphics(_) => {}
            Event::Pasted(Err(error)) => self.flash = Some(Flash::Mistake(error.to_string())),
            Event::Paste(text) | Event::Pasted(Ok(text)) => {
                self.flash = None;
                self.type_text(&text, true);
            }
            Event::Wheel(rows) => self.scroll(rows),
            Event::Click(at) => self.on_click(at),
            Event::Sample(sample, at) => {
                self.let_quitting_lapse(at);
                self.on_sample(sample, at);
                self.advise_a_gpu_build();
                self.list_themes();
            }
            Event::GpusRead(gpus) => self.on_gpus_read(&gpus),
            Event::Room(offer) => self.room.answer(offer),
            Event::Bandwidth(measured) => self.on_bandwidth(measured),
            Event::Exported(written) => self.on_exported(written),
            Event::DefaultFound(default) => self.on_default_found(default),
            Event::Found(found) => self.on_found(found),
            Event::DrafterFound(name, found) => self.on_drafter_found(&name, found),
            Event::SpecialistsFound(lookup, found) => self.on_specialists_found(lookup, found),
            Event::EncoderFound(found) => self.on_encoder_found(found),
            Event::ColumnsFound(typed, found) => self.on_columns_found(&typed, found),
            Event::Strength(source, layers) => self.on_strength(&source, layers),
            Event::RosterScanned(roster) => self.on_roster_scanned(roster),
            Event::ModelsScanned { models, available_bytes } => self.on_models_scanned(models, available_bytes),
            Event::SpecialistsScanned { entries, followed } => self.on_specialists_scanned(entries, followed),
            Event::Listed(server, listing) => self.on_listed(&server, listing),
            Event::Downloading { done, total, at } => self.on_downloading(Progress { done, total }, at),
            Event::Downloaded(folder) => self.on_downloaded(folder),
            Event::Offered(typed, offering) => self.on_offered(&typed, offering),
            Event::Pulling { done, total, at } => self.on_pulling(Progress { done, total }, at),
            Event::Pulled(path) => self.on_pulled(path),
            Event::Kept(report) => self.on_report(report),
            Event::OpenedWithItsModel(chat) => self.on_opened(Ok(Some(chat)), true),
            Event::FilesRead(files) => self.on_files_read(files),
            Event::FolderListed(folder, entries) => self.on_folder_listed(&folder, entries),
            Event::ThemesListed(themes) => self.on_themes_listed(themes),
            Event::Coloured(coloured) => self.on_coloured(coloured),
            Event::Edited(given, edited) => self.on_edited(&given, edited),
            Event::Copied(news) => self.flash = Some(Flash::News(news)),
            Event::Notice(text) | Event::Engine(protocol::Event::Notice(text), _) => self.note(Kind::Notice, text),
            Event::Engine(protocol::Event::Foreseen(foreseen), _) => self.on_foreseen(foreseen),
            Event::Engine(protocol::Event::Cache(usage), _) => self.meters.cache = Some(usage),
            Event::Engine(protocol::Event::Server(figures), _) => self.meters.server = figures,
            Event::Engine(protocol::Event::Pages(pages), _) => self.meters.pages = Some(pages),
            Event::Engine(protocol::Event::Resident(models), _) => self.on_resident(models),
            Event::Engine(protocol::Event::Moved(model), _) => self.on_moved(model),
            Event::Engine(event, at) => match self.job {
                Some(Job::Loading { .. }) => self.on_loading(event),
                Some(Job::Adapting { .. }) => {
                    self.on_adapting(event);
                    self.meters.history.meet(&self.stack());
                }
                Some(Job::Unloading(_) | Job::Clearing) => self.on_freeing(event),
                Some(Job::Answering(_)) => self.on_answering(event, at),
                Some(Job::Comparing(_)) => self.on_comparing(event, at),
                Some(Job::Routing { .. }) => self.on_routing(event),
                Some(Job::Likening(_)) => self.on_likening(event),
                Some(Job::Contrasting { .. }) => self.on_contrasting(event),
                _ => {}
            },
        }
        self.notice_a_lost_model();
        self.follow_specialists();
        self.follow_drafter();
        self.start_next_job();
        self.check_mode();
        self.follow_mentions();
        self.follow_folder();
        self.follow_strength();
        self.keep();
        self.read_ahead();
        self.update_watch();
        self.update_room();
        std::mem::take(&mut self.effects)
    }

    pub fn resize(&mut self, size: Size) {
        self.size = size;
    }

    pub fn layout(&self) -> Layout {
        Layout::of(self)
    }

    /// `command` is what the user typed to ask for the thing that failed.
    fn fail(&mut self, mut cause: String, command: Option<String>) {
        // Not put in the input itself, where it would swallow the next message.
        if let Some(command) = command {
            self.draft.keep(command);
            cause.push_str(&format!("\n{} brings the command back.", self.key(Action::Edit(Edit::PasteCut))));
        }
        self.note(Kind::Error, cause);
        self.transcript.follow();
    }

    fn note(&mut self, kind: Kind, text: impl Into<String>) {
        let text = text.into();
        self.tell_picker(kind, &text);
        self.transcript.note(kind, &text, self.being_written());
    }
}
