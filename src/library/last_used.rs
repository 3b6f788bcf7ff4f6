//! The record of the last model used.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Folders;
use crate::engine::protocol::Served;
use crate::text_file;

const FILE: &str = "last-model.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    path: PathBuf,
}

/// Records `path` as the last model used. Best effort.
pub fn remember(folders: &Folders, path: &Path) {
    // A start with no options never sends anything to a server.
    if Served::of(path).is_some() {
        return;
    }
    // Links are not followed: in the hub cache they lead to files named by a hash.
    let Ok(path) = std::path::absolute(path) else { return };
    if recall(folders).as_ref() != Some(&path)
        && let Ok(json) = serde_json::to_vec(&Record { version: VERSION, path })
    {
        let _ = crate::new_file::write_atomically(&folders.state.join(FILE), &json);
    }
}

/// A record that is damaged or of another version counts as none.
pub fn recall(folders: &Folders) -> Option<PathBuf> {
    let record: Record = serde_json::from_str(&text_file::read(&folders.state.join(FILE), 1 << 16).ok()?).ok()?;
    (record.version == VERSION).then_some(record.path)
}
