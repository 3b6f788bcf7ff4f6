//! The record of what was chosen when the chat was last quit, which need not be what wrote its last answer.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::Folders;
use crate::engine::protocol::Served;
use crate::text_file;

const FILE: &str = "last-chat.json";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Left {
    /// The ids of the chat and of its last message. Once the chat has gone on, the rest no longer holds.
    pub chat: i64,
    pub leaf: i64,
    pub model: PathBuf,
    /// As they would be typed.
    pub specialists: Vec<String>,
    /// The model has left the disk since.
    #[serde(skip)]
    pub is_gone: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    #[serde(flatten)]
    left: Left,
}

impl Left {
    /// Best effort.
    pub fn record(self, folders: &Folders) {
        if let Ok(json) = serde_json::to_vec(&Record { version: VERSION, left: self }) {
            let _ = crate::new_file::write_atomically(&folders.state.join(FILE), &json);
        }
    }

    /// A record counts as none if it is damaged or of another version, or if its model is a server's.
    pub fn recall(folders: &Folders) -> Option<Self> {
        let record: Record = serde_json::from_str(&text_file::read(&folders.state.join(FILE), 1 << 20).ok()?).ok()?;
        let left = Self { is_gone: !record.left.model.exists(), ..record.left };
        (record.version == VERSION && Served::of(&left.model).is_none()).then_some(left)
    }
}
