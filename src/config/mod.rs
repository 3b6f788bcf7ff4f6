//! The user's settings, and where sconce keeps things.

pub mod document;
mod first_start;
mod folders;
mod nearest;
mod pattern;
mod per_model;
mod privacy;
mod reading;
mod save;
mod servers;
mod settings;
mod stores;
#[cfg(test)]
mod tests;
mod tuning;
mod unknown;

pub use first_start::prepare;
pub use folders::{Folders, hugging_face_home, variable};
pub use nearest::{did_you_mean, nearest};
pub use pattern::is_path;
pub use per_model::{ModelLoading, PerModel};
pub use save::{replace, save, save_flag};
pub use servers::Server;
pub use settings::{KeySetting, Loaded, MAX_THREADS, Settings, Thumbnails};
pub use stores::Stores;
pub use tuning::Tuning;

pub use crate::home::expand_home;

/// The commented defaults: the only place where they are written down.
const DEFAULTS: &str = include_str!("../../config.toml");
const SECTIONS: [&str; 7] = ["engine", "sampling", "routing", "keys", "presets", "models", "servers"];
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_COUNT: usize = u32::MAX as usize;
