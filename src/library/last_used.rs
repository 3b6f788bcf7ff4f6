//! The record of the last models used.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Folders;
use crate::engine::protocol::Served;
use crate::text_file;

const FILE: &str = "last-model.json";
const VERSION: u32 = 1;
const MOST_EARLIER: usize = 15;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    path: PathBuf,
    /// The latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<PathBuf>,
}

/// Records `path` as the last model used. Best effort.
pub fn remember(folders: &Folders, path: &Path) {
    // A start with no options never sends anything to a server.
    if Served::of(path).is_some() {
        return;
    }
    // Links are not followed: in the hub cache they lead to files named by a hash.
    let Ok(path) = std::path::absolute(path) else { return };
    let mut earlier = recent_models(folders);
    if earlier.first() == Some(&path) {
        return;
    }
    earlier.retain(|other| *other != path);
    earlier.truncate(MOST_EARLIER);
    if let Ok(json) = serde_json::to_vec(&Record { version: VERSION, path, earlier }) {
        let _ = crate::new_file::write_atomically(&folders.state.join(FILE), &json);
    }
}

/// The latest first, whether or not they are still there. A record that is damaged or of another version has none.
pub fn recent_models(folders: &Folders) -> Vec<PathBuf> {
    let text = text_file::read(&folders.state.join(FILE), 1 << 20).unwrap_or_default();
    let record = serde_json::from_str::<Record>(&text).ok().filter(|record| record.version == VERSION);
    record.into_iter().flat_map(|record| [record.path].into_iter().chain(record.earlier)).collect()
}

/// Those that are still there. Some lie outside every folder that is searched.
pub fn recent_on_disk(folders: &Folders) -> Vec<PathBuf> {
    recent_models(folders).into_iter().filter(|path| path.exists()).collect()
}
