//! Finds, chooses and downloads models and specialists.

mod address;
mod cache;
mod catalog;
mod choose;
mod columns;
mod find;
mod headers;
mod last_used;
mod left;
mod memo;
mod names;
mod ollama;
mod pull;
mod quantisation;
mod relevance;
mod scan;
mod scanner;
pub mod served;
mod specialist;
mod speeds;
mod stores;
mod twins;

use std::path::PathBuf;

pub use address::{Address, repository};
pub use cache::unfinished_downloads;
pub use catalog::{Catalog, ModelEntry, SpecialistEntry};
pub use choose::{default_model, no_longer_at};
pub use columns::{ColumnChoice, FoundColumns, find_columns};
pub use find::{Found, find, find_drafter, find_encoder};
pub use last_used::{recent_models, recent_on_disk, remember};
pub use left::Left;
pub use ollama::ollama_adapter;
pub use pull::{
    Fetch, Offering, Suggestion, Variant, download, download_either, download_encoder, download_specialist, is_offline,
    offering, suggestions,
};
pub use scan::stored_bytes;
pub use scanner::Scanner;
pub use specialist::{
    AUTO, Choice, FoundSpecialists, MAX_SCALE, Roster, Specialist, find_specialists, ignored_keys, save_example,
    stacked, system_prompt, without_auto,
};
#[cfg(test)]
pub use speeds::Speed;
pub use speeds::record_speed;
pub use stores::all as stores;

pub const STARTER: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
/// The published size of the starter's files, for the offer that is shown before any request is made.
pub const STARTER_BYTES: u64 = 725_784_865;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DefaultModel {
    /// `None` when there is no usable model at all.
    pub path: Option<PathBuf>,
    /// The last model used, if nothing is there now.
    pub gone: Option<PathBuf>,
    /// With no model, what an earlier download of the starter has left.
    pub starter_bytes: u64,
    /// Why the last model used, or files in the models folder, were passed over.
    pub notices: Vec<String>,
}
