//! The record of how fast each model last decoded, on each device.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Folders;
use crate::engine::protocol::Placement;
use crate::text_file;

const FILE: &str = "speeds.json";
const VERSION: u32 = 1;
const MAX_MODELS: usize = 200;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The latest first.
    models: Vec<Speed>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Speed {
    pub path: PathBuf,
    pub decode_tok_s: f64,
    /// Absent for the CPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<OnGpu>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OnGpu {
    /// Cards of one name are equally fast, and their numbers can change.
    name: String,
    layers: usize,
}

impl OnGpu {
    pub fn of(placement: &Placement) -> Option<Self> {
        placement.gpu.as_ref().map(|gpu| Self { name: gpu.name.clone(), layers: placement.gpu_layers })
    }
}

/// Best effort.
pub fn record_speed(folders: &Folders, model: &Path, placement: &Placement, decode_tok_s: f64) {
    let Ok(path) = std::path::absolute(model) else { return };
    if !(decode_tok_s.is_finite() && decode_tok_s > 0.0) {
        return;
    }
    let (mut models, gpu) = (recall(folders), OnGpu::of(placement));
    models.retain(|speed| speed.path != path || speed.gpu != gpu);
    models.insert(0, Speed { path, decode_tok_s, gpu });
    models.truncate(MAX_MODELS);
    if let Ok(json) = serde_json::to_vec(&Record { version: VERSION, models }) {
        let _ = crate::new_file::write_atomically(&folders.state.join(FILE), &json);
    }
}

/// A record that is damaged or of another version counts as empty.
pub fn recall(folders: &Folders) -> Vec<Speed> {
    let text = text_file::read(&folders.state.join(FILE), 1 << 20).unwrap_or_default();
    let record = serde_json::from_str::<Record>(&text).ok().filter(|record| record.version == VERSION);
    record.map(|record| record.models).unwrap_or_default()
}
