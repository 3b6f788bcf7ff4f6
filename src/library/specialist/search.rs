//! Lists what may be a specialist, from file names alone.

use std::path::{Path, PathBuf};

use super::{bundled, names};
use crate::config::Folders;
use crate::engine::protocol::AdapterSource;
use crate::library::cache;
use crate::library::scan::{self, file_name, has_extension};

pub const CONFIG: &str = "adapter_config.json";
pub const WEIGHTS: &str = "adapter_model.safetensors";
/// Any of these marks a PEFT folder, so that one with a part missing is refused with the reason.
pub const PEFT_FILES: [&str; 3] = [CONFIG, WEIGHTS, "adapter_model.bin"];

/// Where two have one name, the earlier place wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Adapters,
    Bundled,
    Models,
    Hub,
}

impl Place {
    pub fn title(self) -> &'static str {
        match self {
            Self::Adapters => "adapters folder",
            Self::Bundled => "bundled",
            Self::Models => "models folder",
            Self::Hub => "Hugging Face cache",
        }
    }

    /// Put before a name, it reaches a specialist that another one hides.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Adapters => "adapters/",
            Self::Bundled => "bundled/",
            Self::Models => "models/",
            Self::Hub => "hub/",
        }
    }
}

#[derive(Clone, Debug)]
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
        self.is_file && self.place != Place::Adapters
    }
}

/// Includes the [doubtful](Located::is_doubtful).
pub fn everywhere(folders: &Folders) -> Vec<Located> {
    let mut found = below(&folders.adapters, Place::Adapters, &|_| true);
    found.extend(bundled());
    found.extend(below(&folders.models, Place::Models, &|_| true));
    for (id, repo) in cache::repos(&folders.hub) {
        let snapshots = repo.snapshots();
        found.extend(downloaded(&id, &snapshots));
        for file in snapshots.iter().flat_map(|snapshot| below(snapshot, Place::Hub, &|_| true)) {
            let name = format!("{id}/{}", file.name);
            let is_top = file.source.path().is_some_and(|path| snapshots.iter().any(|snapshot| snapshot == path));
            if !is_top && found.iter().all(|other| other.name != name) {
                found.push(Located { name, ..file });
            }
        }
    }
    found
}

/// All in the adapters folder or bundled that `typed` can be the whole name of. No other folder is opened.
pub fn near(typed: &str, folders: &Folders) -> Vec<Located> {
    let typed = typed.to_lowercase();
    let spellings = ["", Place::Adapters.prefix(), Place::Bundled.prefix()].map(|prefix| typed.strip_prefix(prefix));
    let leads_there = |name: &str| {
        let name = name.to_lowercase();
        spellings.iter().flatten().any(|typed| {
            typed.strip_prefix(&name).is_some_and(|rest| rest.starts_with('/'))
                || names::family(&name) == names::family(typed)
        })
    };
    let mut found = below(&folders.adapters, Place::Adapters, &leads_there);
    found.extend(bundled());
    found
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
        let holds_parts = (is_peft || has("config.json")) && !(place == Place::Adapters && folder.path == top);
        for path in &folder.children {
            let name = folder.name_of(path);
            let is_lone = has_extension(path, "safetensors") && !holds_parts && file_name(path) != WEIGHTS;
            let is_file = || (is_lone || has_extension(path, "gguf")) && path.is_file();
            let is_dangling = || place == Place::Adapters && !is_peft && !has_extension(path, "toml") && !path.exists();
            if wanted(&name) && (is_file() || is_dangling()) {
                add(name, path, true);
            }
        }
    });
    found
}
