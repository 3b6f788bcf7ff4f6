//! All that can happen to the chat, and all that it can ask for.

use std::path::PathBuf;
use std::time::Instant;

use crossterm::event::KeyEvent;

use crate::engine::protocol;
use crate::error::Result;
use crate::library::{DefaultModel, Found};
use crate::monitor::Sample;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Key(KeyEvent),
    Paste(String),
    /// Rows to scroll; negative is up.
    Wheel(isize),
    /// With the time at which the engine gave it.
    Engine(protocol::Event, Instant),
    DefaultFound(DefaultModel),
    Found(Result<Found>),
    Downloading {
        done: u64,
        total: u64,
        at: Instant,
    },
    Downloaded(Result<PathBuf>),
    Sample(Sample),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Engine(protocol::Command),
    /// Ends in [`Event::DefaultFound`].
    FindDefault,
    /// Ends in [`Event::Found`].
    Find(String),
    /// Ends in [`Event::Downloaded`], also when it is cancelled.
    Download(String),
    CancelDownload,
    Remember(PathBuf),
    Redraw,
    Suspend,
    Quit,
}
