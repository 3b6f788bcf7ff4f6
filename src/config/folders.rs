//! Chooses the folders from the environment. Nothing here touches the disk.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::{Server, Settings, Stores};
use crate::error::{Error, Result};
use crate::home::expand_home;

/// Where sconce keeps things.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folders {
    pub config_file: PathBuf,
    pub models: PathBuf,
    pub adapters: PathBuf,
    pub themes: PathBuf,
    /// The database.
    pub chats: PathBuf,
    /// Can be deleted at any time.
    pub cache: PathBuf,
    /// Holds what is remembered between starts, and the log.
    pub state: PathBuf,
    /// The Hugging Face cache, shared with other tools.
    pub hub: PathBuf,
    /// Those that the config names.
    pub more_models: Vec<PathBuf>,
    pub more_adapters: Vec<PathBuf>,
    pub stores: Stores,
    /// Those that the config names, and that of `--server`.
    pub servers: Vec<Server>,
}

impl Folders {
    pub fn from_environment() -> Result<Self> {
        let [config, data, cache, state] = match folder("SCONCE_HOME") {
            Some(home) => [home.clone(), home.clone(), home.join("cache"), home],
            None => {
                let base = etcetera::choose_base_strategy()
                    .map_err(|_| Error::new("This user has no home folder. Set SCONCE_HOME to a folder for sconce."))?;
                let state = base.state_dir().unwrap_or_else(|| base.data_dir());
                [base.config_dir(), base.data_dir(), base.cache_dir(), state].map(|path| path.join("sconce"))
            }
        };
        let hub = folder("HF_HUB_CACHE")
            .or_else(|| folder("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| Some(hugging_face_home()?.join("hub")))
            .unwrap_or_else(|| cache.join("hub"));
        Ok(Self {
            config_file: config.join("config.toml"),
            models: data.join("models"),
            adapters: data.join("adapters"),
            themes: config.join("themes"),
            chats: data.join("chats.db"),
            cache,
            state,
            hub,
            more_models: Vec::new(),
            more_adapters: Vec::new(),
            servers: Vec::new(),
            stores: Stores::new(etcetera::home_dir().ok().as_deref(), folder),
        })
    }

    pub fn with(self, settings: &Settings) -> Self {
        Self {
            more_models: settings.model_folders.clone(),
            more_adapters: settings.adapter_folders.clone(),
            servers: settings.servers.clone(),
            ..self
        }
    }
}

/// Where `huggingface_hub` keeps its cache and token, which is under `~/.cache` on every platform.
pub fn hugging_face_home() -> Option<PathBuf> {
    folder("HF_HOME").or_else(|| {
        let cache = folder("XDG_CACHE_HOME").or_else(|| Some(etcetera::home_dir().ok()?.join(".cache")))?;
        Some(cache.join("huggingface"))
    })
}

/// An environment variable; one that is empty counts as not set.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn folder(name: &str) -> Option<PathBuf> {
    let path = expand_home(Path::new(&variable(name)?));
    Some(std::path::absolute(&path).unwrap_or(path))
}
