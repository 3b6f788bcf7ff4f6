use crate::config::Folders;
use crate::engine::protocol::Quantize;
use crate::error::Result;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

pub const STARTER: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
/// The published size of the starter's files, for the offer that is shown before any request is made.
pub const STARTER_BYTES: u64 = 725_784_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Local(PathBuf),
    /// A repository that has to be downloaded first.
    Remote(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefaultModel {
    /// `None` when there is no usable model at all.
    pub path: Option<PathBuf>,
    /// Why the last model used, or files in the models folder, were passed over.
    pub notices: Vec<String>,
}

/// Resolves a path, a repository id, or a whole or partial name. Makes no request.
pub fn find(name: &str, folders: &Folders) -> Result<Found> {
    todo!()
}
/// The last model used, else the largest in the models folder that fits, else the starter if it is downloaded.
pub fn default_model(folders: &Folders, quantize: Quantize) -> DefaultModel {
    todo!()
}
/// Records `path` as the last model used. Best effort.
pub fn remember(folders: &Folders, path: &Path) {
    todo!()
}
/// Downloads `repo` and returns its folder. Blocks; reports `(done, total)` bytes; returns `Error::Cancelled` within 100 ms of `cancel`.
pub fn download(
    repo: &str,
    folders: &Folders,
    cancel: &AtomicBool,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf> {
    todo!()
}
