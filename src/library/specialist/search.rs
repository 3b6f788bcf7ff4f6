//! Lists what may be a specialist, from file names alone.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{bundled, names};
use crate::config::Folders;
use crate::engine::protocol::AdapterSource;
use crate::library::scan::{self, file_name, has_extension};
use crate::library::stores::{self, Place};
use crate::library::{cache, ollama};

pub const CONFIG: &str = "adapter_config.json";
pub const WEIGHTS: &str = "adapter_model.safetensors";
/// Any of these marks a PEFT folder, so that one with a part missing is refused with the reason.
pub const PEFT_FILES: [&str; 3] = [CONFIG, WEIGHTS, "adapter_model.bin"];

#[derive(Clone, Debug, PartialEq)]
pub struct Located {
    /// The path below the folder that was searched, with a file's extension.
    pub name: String,
    pub source: AdapterSource,
    pub place: Place,
    pub is_file: bool,
}

impl Located {
    /// Whether it lies among models, where only its header can tell what it is.
    pub fn is_doubtful(&self) -> bool {
        self.is_file && !self.place.is_for_adapters()
    }
}

/// Includes the [doubtful](Located::is_doubtful).
pub fn everywhere(folders: &Folders) -> Vec<Located> {
    let mut found = own(folders, &|_| true);
    for store in stores::all(folders) {
        if store.has_loose_files() {
            found.extend(below(&store.path, store.place, &scan::is_loose));
        }
        for (id, repo) in cache::repos(&store.path) {
            let (snapshots, mut seen) = (repo.snapshots(), HashSet::new());
            found.extend(downloaded(&id, &snapshots));
            for file in snapshots.iter().flat_map(|snapshot| below(snapshot, Place::Hub, &|_| true)) {
                let is_top = file.source.path().is_some_and(|path| snapshots.iter().any(|snapshot| snapshot == path));
                if !is_top && seen.insert(file.name.clone()) {
                    found.push(Located { name: format!("{id}/{}", file.name), ..file });
                }
            }
        }
        found.extend(layers(&store.path));
    }
    found
}

/// The adapters in Ollama's manifests.
pub fn layers(store: &Path) -> impl Iterator<Item = Located> {
    let located =
        |(name, blob)| Located { name, source: AdapterSource::Path(blob), place: Place::Ollama, is_file: true };
    ollama::adapters(store).map(located)
}

/// In the folders for adapters, and bundled.
fn own(folders: &Folders, wanted: &dyn Fn(&str) -> bool) -> Vec<Located> {
    let mut found = below(&folders.adapters, Place::Adapters, wanted);
    let mut seen = HashSet::new();
    for folder in folders.more_adapters.iter().filter(|folder| seen.insert(folder.canonicalize().ok())) {
        found.extend(below(folder, Place::AdapterFolders, wanted));
    }
    found.extend(bundled());
    found
}

/// All in the folders for adapters or bundled that `typed` can be the whole name of. No other folder is opened.
pub fn near(typed: &str, folders: &Folders) -> Vec<Located> {
    let typed = typed.to_lowercase();
    let spellings = ["", Place::Adapters.prefix(), Place::AdapterFolders.prefix(), Place::Bundled.prefix()]
        .map(|prefix| typed.strip_prefix(prefix));
    let leads_there = |name: &str| {
        let name = name.to_lowercase();
        spellings.iter().flatten().any(|typed| {
            typed.strip_prefix(&name).is_some_and(|rest| rest.starts_with('/'))
                || names::family(&name) == names::family(typed)
        })
    };
    own(folders, &leads_there)
}

/// The PEFT folder that a repository is, if it has been downloaded.
pub fn downloaded(id: &str, snapshots: &[PathBuf]) -> Option<Located> {
    let snapshot = snapshots.iter().find(|snapshot| cache::is_complete_adapter(snapshot))?.clone();
    Some(Located { name: id.to_owned(), source: AdapterSource::Path(snapshot), place: Place::Hub, is_file: false })
}

fn bundled() -> impl Iterator<Item = Located> {
    bundled::ALL.iter().map(|bundled| Located {
        name: bundled.adapter.name.to_owned(),
        source: AdapterSource::Bundled(&bundled.adapter),
        place: Place::Bundled,
        is_file: false,
    })
}

/// PEFT folders and lone files at or below `top`, by way of the names that `wanted` accepts.
pub fn below(top: &Path, place: Place, wanted: &dyn Fn(&str) -> bool) -> Vec<Located> {
    let mut found = Vec::new();
    scan::walk(top, wanted, |folder| {
        let mut add = |name, path: &PathBuf, is_file| {
            found.push(Located { name, source: AdapterSource::Path(path.clone()), place, is_file });
        };
        let has = |name: &str| folder.children.iter().any(|path| path.ends_with(name));
        let is_peft = PEFT_FILES.into_iter().any(has);
        if is_peft {
            add(folder.name(), &folder.path, false);
        }
        // Beside a config, safetensors files are parts of a whole, such as shards or an optimiser's state.
        let holds_parts = (is_peft || has("config.json")) && !(place.is_for_adapters() && folder.path == top);
        for path in &folder.children {
            let name = folder.name_of(path);
            let is_lone = has_extension(path, "safetensors") && !holds_parts && file_name(path) != WEIGHTS;
            let is_file = || (is_lone || has_extension(path, "gguf")) && path.is_file();
            let is_dangling = || place.is_for_adapters() && !is_peft && !has_extension(path, "toml") && !path.exists();
            if wanted(&name) && (is_file() || is_dangling()) {
                add(name, path, true);
            }
        }
    });
    found
}
