//! What the chat is started with.

use std::path::PathBuf;

use super::action::Keymap;
use super::transcript::Transcript;
use crate::chat::Chat;
use crate::config::{PerModel, Thumbnails, Tuning};
use crate::engine::protocol::{Detail, LoadOptions, Rules};
use crate::library::Left;
use crate::theme::{Depth, Theme};

/// What the command line and the config have settled.
#[derive(Debug)]
pub struct Settings {
    /// How to load any model; `path` is filled in for each.
    pub load: LoadOptions,
    /// The command line's, which a new chat starts with.
    pub given: Tuning,
    pub models: PerModel,
    /// Their names.
    pub servers: Vec<String>,
    /// The config's.
    pub defaults: Tuning,
    pub presets: Vec<(String, Tuning)>,
    pub stop: Vec<String>,
    /// There is no chat template.
    pub is_raw: bool,
    pub saves: bool,
    pub keymap: Keymap,
    pub theme: Theme,
    pub theme_name: String,
    pub mouse: bool,
    pub read_ahead: bool,
    pub recall: usize,
    pub detail: Detail,
    pub depth: Depth,
    pub thumbnails: Thumbnails,
    pub kv_disk_bytes: u64,
    /// As it was typed.
    pub encoder: String,
    pub rules: Rules,
    pub models_folder: PathBuf,
    pub adapters_folder: PathBuf,
    /// The models of earlier starts. What is said of them at every load has been read.
    pub familiar: Vec<PathBuf>,
}

/// What the chat starts with.
#[derive(Debug, Default)]
pub struct Start {
    /// The `-m` and `-a` arguments, not yet resolved.
    pub model: Option<String>,
    pub adapters: Vec<String>,
    /// The last chat is reopened.
    pub continues: bool,
    pub left: Option<Left>,
    /// Problems with the config, to show in the transcript.
    pub notices: Vec<String>,
    /// The paths that the draft starts with.
    pub pictures: Vec<String>,
}

impl Settings {
    pub(super) fn blank_chat(&self) -> Transcript {
        Transcript::new(Chat::new(self.given.clone()), !self.saves)
    }
}
