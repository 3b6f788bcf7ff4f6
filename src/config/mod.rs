use std::path::{Path, PathBuf};

/// Where sconce keeps things.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folders {
    pub config_file: PathBuf,
    pub models: PathBuf,
    pub themes: PathBuf,
    /// Can be deleted at any time.
    pub cache: PathBuf,
    /// Holds what is remembered between starts, and the log.
    pub state: PathBuf,
    /// The Hugging Face cache, shared with other tools.
    pub hub: PathBuf,
}
