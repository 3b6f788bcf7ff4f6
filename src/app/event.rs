//! All that can happen to the chat, and all that it can ask for.

use std::path::PathBuf;
use std::time::Instant;

use crossterm::event::KeyEvent;
use ratatui::layout::Position;

use super::dashboard::Record;
use super::{Coloured, File, Lookup, Named, Watch};
use crate::chat::Chat;
use crate::chat::protocol::{Report, Request};
use crate::engine::protocol;
use crate::error::Result;
use crate::library::{
    Choice, DefaultModel, Found, FoundColumns, FoundSpecialists, ModelEntry, Offering, Roster, Specialist,
    SpecialistEntry,
};
use crate::monitor::{Gpus, Sample};
use crate::remote::Listing;
use crate::theme::Listed;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Key(KeyEvent),
    Paste(String),
    /// Rows to scroll; negative is up.
    Wheel(isize),
    Click(Position),
    /// With the time at which the engine gave it.
    Engine(protocol::Event, Instant),
    DefaultFound(DefaultModel),
    Found(Result<Found>),
    DrafterFound(String, Result<Found>),
    SpecialistsFound(Lookup, Result<FoundSpecialists>),
    /// `None` is the chat model's hidden states.
    EncoderFound(Result<Option<Found>>),
    ColumnsFound(Vec<String>, Result<FoundColumns>),
    /// By layer; none if its files cannot be read.
    Strength(protocol::AdapterSource, Vec<f32>),
    RosterScanned(Roster),
    ModelsScanned {
        models: Vec<ModelEntry>,
        available_bytes: Option<u64>,
    },
    SpecialistsScanned {
        entries: Vec<SpecialistEntry>,
        /// What each name of [`Watch::follow`] finds now, if anything.
        followed: Vec<Choice>,
    },
    Listed(String, Result<Listing>),
    Downloading {
        done: u64,
        total: u64,
        at: Instant,
    },
    Downloaded(Result<PathBuf>),
    Offered(String, Result<Offering>),
    Pulling {
        done: u64,
        total: u64,
        at: Instant,
    },
    Pulled(Result<PathBuf>),
    Sample(Sample, Instant),
    GpusRead(Gpus),
    Room(Result<protocol::Offer>),
    /// In GB/s.
    Bandwidth(Result<f64>),
    Exported(Result<PathBuf>),
    Kept(Report),
    /// In the place of [`Report::Opened`], if the model of the chat's last answer is still on disk.
    OpenedWithItsModel(Box<Chat>),
    FilesRead(Vec<(String, File)>),
    FolderListed(String, Vec<Named>),
    ThemesListed(Vec<Listed>),
    Coloured(Coloured),
    /// What the editor was given, and what it left.
    Edited(String, Result<String>),
    /// A sentence that claims no more than is known.
    Copied(String),
    /// The clipboard's text, or the quoted path of a file with its picture.
    Pasted(Result<String>),
    /// The terminal has said so, when it was asked.
    #[cfg_attr(not(unix), allow(dead_code))]
    HasGraphics(crate::config::Thumbnails),
    Notice(String),
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "an effect is carried out as soon as it is made")]
pub enum Effect {
    Engine(protocol::Command),
    /// Ends in [`Event::DefaultFound`].
    FindDefault,
    /// Ends in [`Event::Found`].
    Find(String),
    /// Ends in [`Event::DrafterFound`].
    FindDrafter(String),
    /// Ends in [`Event::SpecialistsFound`].
    FindSpecialists(Lookup),
    /// Ends in [`Event::EncoderFound`].
    FindEncoder(String),
    /// With the model that they are for. Ends in [`Event::ColumnsFound`].
    FindColumns(Vec<String>, Option<PathBuf>),
    /// By its name. Ends in [`Event::Listed`].
    AskServer(String),
    /// Ends in [`Event::Strength`].
    MeasureStrength(protocol::AdapterSource),
    /// For a specialist, or else the base model. Ends in [`Event::Notice`].
    SaveExample(Option<Specialist>, String),
    /// Gives [`Event::ModelsScanned`], [`Event::SpecialistsScanned`] and [`Event::RosterScanned`] whenever something has changed.
    Watch(Watch),
    /// Ends in [`Event::Downloaded`], also when it is cancelled.
    Download(String),
    /// As [`Effect::Download`].
    DownloadSpecialist(String),
    CancelDownload,
    /// Ends in [`Event::Offered`].
    AskForOffering(String),
    /// A download beside the chat. Ends in [`Event::Pulled`], also when it is cancelled.
    Pull {
        spec: String,
        is_specialist: bool,
    },
    /// As [`Effect::Pull`].
    PullEncoder(String),
    CancelPull,
    Remember(PathBuf),
    RecordSpeed {
        model: PathBuf,
        placement: protocol::Placement,
        decode_tok_s: f64,
    },
    /// Whether the machine is to be sampled at the dashboard's pace.
    WatchMachine(bool),
    /// Ends in [`Event::GpusRead`], with a reading that began after this.
    ReadGpus,
    /// Ends in [`Event::Room`], with what a new model would be offered.
    AskForRoom,
    /// Ends in [`Event::Bandwidth`]. Any command to the engine cancels it.
    MeasureBandwidth {
        threads: Option<usize>,
    },
    /// Ends in [`Event::Exported`]. `to` is as the user typed it.
    Export {
        record: Box<Record>,
        to: String,
    },
    /// Its reports come as [`Event::Kept`].
    Keep(Request),
    /// Deletes the KV pages and embeddings that were saved under this name.
    ForgetCache(String),
    /// Ends in [`Event::FilesRead`].
    ReadFiles(Vec<String>),
    /// Ends in [`Event::FolderListed`].
    ListFolder(String),
    /// Ends in [`Event::ThemesListed`].
    ListThemes,
    SaveTheme(String),
    /// Ends in [`Event::Edited`].
    Editor(String),
    /// Ends in [`Event::Copied`], which calls the text `what`.
    Copy {
        text: String,
        what: String,
    },
    /// Ends in [`Event::Pasted`].
    Paste,
    Mouse(bool),
    Redraw,
    Suspend,
    Quit,
}
