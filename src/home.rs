//! The user's home folder in a path.

use std::path::{Path, PathBuf};

/// Expands a leading `~`, for paths that no shell has seen.
pub fn expand_home(path: &Path) -> PathBuf {
    let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(etcetera::home_dir().ok()?.join(rest)));
    expanded.unwrap_or_else(|| path.to_owned())
}
