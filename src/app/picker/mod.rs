//! The picker: models and specialists side by side, under one filter.

mod keys;
mod strength;
mod view;

use std::path::PathBuf;

pub use view::{Item, View};

use super::App;
use super::Kind;
use super::draft::Draft;
use crate::engine::protocol::AdapterSource;

/// What going without a specialist means.
pub const BASE: &str = "The base model as it is";
pub const AUTOMATIC: &str = "The right specialist for each message";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Models,
    Specialists,
}

/// Names a row whatever its place, because the lists change under the highlight.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Id {
    Model(PathBuf),
    Starter,
    Suggested(&'static str),
    Repository,
    Auto,
    Base,
    Specialist(AdapterSource),
}

#[derive(Debug, Default)]
pub struct Picker {
    pub filter: Draft,
    /// The latest notice or error, since the picker may cover the chat. It stays until the next key.
    pub message: Option<(Kind, String)>,
    /// The column that the user went to. The highlight stays there while it has a row.
    column: Option<Column>,
    /// The highlight of each column, once a key has settled it.
    marks: [Option<Id>; 2],
    /// Scales set for specialists that are not on.
    scales: Vec<(AdapterSource, f32)>,
    /// A load was started from here, so Esc cancels it.
    has_loaded: bool,
    /// Of each specialist that has been highlighted, by layer; `None` while it is being worked out.
    strengths: Vec<(AdapterSource, Option<Vec<f32>>)>,
}

impl App {
    pub(super) fn open_picker(&mut self, column: Option<Column>) {
        (self.picker, self.mode) = (Some(Picker { column, ..Picker::default() }), None);
    }
}
