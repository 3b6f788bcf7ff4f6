//! The settings: the compiled-in defaults with the user's file laid over them.

use std::path::{Path, PathBuf};

use super::{DEFAULTS, MAX_FILE_BYTES, PerModel, Server, Tuning, did_you_mean, privacy, reading};
use crate::engine::protocol::{Attending, Detail, Device, KvType, Quantize, Rules, Sampling, Saved};
use crate::error::{Error, Result};
use crate::text_file;

pub const MAX_THREADS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub theme: String,
    /// Where the theme is chosen, as `FILE, line N`.
    pub theme_place: String,
    pub mouse: bool,
    pub thumbnails: Thumbnails,
    pub save_chats: bool,
    pub system: String,
    pub model_folders: Vec<PathBuf>,
    pub adapter_folders: Vec<PathBuf>,
    pub device: Device,
    pub gpu_layers: Option<usize>,
    pub vram_budget_bytes: Option<u64>,
    pub threads: Option<usize>,
    pub context: Option<usize>,
    pub quantize: Quantize,
    pub kv: KvType,
    pub attending: Attending,
    pub kv_budget_bytes: Option<u64>,
    pub kv_disk_bytes: u64,
    pub recall: usize,
    pub detail: Detail,
    pub memory_budget_bytes: Option<u64>,
    pub read_ahead: bool,
    pub speculate: Option<String>,
    pub sampling: Sampling,
    pub max_tokens: Option<usize>,
    pub encoder: String,
    pub rules: Rules,
    pub keys: Vec<KeySetting>,
    /// The built-in ones first.
    pub presets: Vec<(String, Tuning)>,
    pub models: PerModel,
    pub servers: Vec<Server>,
}

/// How a picture is drawn in the transcript.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Thumbnails {
    #[default]
    Auto,
    Kitty,
    Iterm2,
    Sixel,
    Blocks,
}

/// A line of `[keys]`. Only the chat knows the actions and the keys, so neither is checked here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySetting {
    /// In lower case, with underscores.
    pub action: String,
    /// None unbinds the action.
    pub keys: Vec<String>,
    /// `FILE, line N`.
    pub place: String,
}

#[derive(Debug)]
pub struct Loaded {
    pub settings: Settings,
    /// Each has cost the setting that it names.
    pub mistakes: Vec<String>,
    /// Unknown keys and sections, which another version of sconce may know.
    pub warnings: Vec<String>,
}

impl Settings {
    /// What holds where nothing else has a say.
    pub fn tuning(&self) -> Tuning {
        let system = (!self.system.is_empty()).then(|| self.system.clone());
        let speculate = self.speculate.clone();
        Tuning { system, sampling: self.sampling, max_tokens: self.max_tokens, speculate, ..Tuning::default() }
    }

    /// `None` if the config keeps no caches on disk.
    pub fn saved(&self, cache_dir: &Path, name: String) -> Option<Saved> {
        (self.kv_disk_bytes > 0).then(|| Saved { cache_dir: cache_dir.into(), name, budget_bytes: self.kv_disk_bytes })
    }

    pub fn defaults() -> Result<Self> {
        let loaded = reading::lay_over(Self::default(), DEFAULTS, Path::new("built-in config"));
        let problem = loaded.mistakes.into_iter().chain(loaded.warnings).next();
        problem.map_or(Ok(loaded.settings), |problem| Err(Error::new(problem)))
    }

    /// Takes all that can be read of the file. No file is no mistake.
    pub fn load(path: &Path) -> Result<Loaded> {
        let settings = Self::defaults()?;
        if path.symlink_metadata().is_err() {
            return Ok(Loaded { settings, mistakes: Vec::new(), warnings: Vec::new() });
        }
        let mut loaded = match text_file::read(path, MAX_FILE_BYTES) {
            Ok(text) => reading::lay_over(settings, &text, path),
            Err(error) => Loaded { settings, mistakes: vec![error.to_string()], warnings: Vec::new() },
        };
        privacy::respect(&mut loaded, path);
        Ok(loaded)
    }

    /// The preset of this name, in any letter case.
    pub fn preset(&self, name: &str) -> Result<&Tuning> {
        self.find_preset(name).map(|index| &self.presets[index].1).ok_or_else(|| {
            let names: Vec<_> = self.presets.iter().map(|(name, _)| name.as_str()).collect();
            let hint = did_you_mean(name, names.iter().copied());
            Error::new(format!("there is no preset {name:?}.{hint} The presets are {}.", names.join(", ")))
        })
    }

    pub(super) fn find_preset(&self, name: &str) -> Option<usize> {
        let name = name.trim().to_lowercase();
        self.presets.iter().position(|(known, _)| known.to_lowercase() == name)
    }
}
