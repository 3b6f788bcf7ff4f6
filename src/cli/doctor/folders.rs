//! Finds out whether sconce can write to its folders and its database, and leaves nothing behind in them.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::chat::Store;
use crate::config::Folders;
use crate::library;

#[derive(Serialize)]
pub struct Folder {
    pub name: &'static str,
    pub path: String,
    pub exists: bool,
    /// For a missing folder, whether it could be made.
    pub writable: bool,
    #[serde(skip)]
    problem: Option<String>,
}

/// A folder that models are looked for in.
#[derive(Serialize)]
pub struct Searched {
    pub source: &'static str,
    pub path: String,
}

/// With a problem for each that cannot be read, and for each in the config that is missing.
pub fn searched(folders: &Folders, problems: &mut Vec<String>) -> Vec<Searched> {
    let stores = library::stores(folders);
    let found = stores.iter().map(|store| &store.path).filter(|path| **path != folders.models && **path != folders.hub);
    let paths: BTreeSet<_> = folders.more_models.iter().chain(&folders.more_adapters).chain(found).collect();
    let problem = |path: &PathBuf| match path.read_dir().err()?.kind() {
        io::ErrorKind::NotFound => Some(format!("{} cannot be searched: there is no such folder.", path.display())),
        cause => Some(format!("{} cannot be searched: {cause}.", path.display())),
    };
    problems.extend(paths.into_iter().filter_map(problem));
    stores
        .iter()
        .map(|store| Searched { source: store.place.title(), path: store.path.display().to_string() })
        .collect()
}

pub fn check(folders: &Folders) -> Vec<Folder> {
    let Folders { config_file, models, adapters, themes, chats, cache, state, hub, .. } = folders;
    let named: [(_, &Path); 7] = [
        ("config", config_file.parent().unwrap_or(config_file)),
        ("models", models),
        ("adapters", adapters),
        ("themes", themes),
        ("cache", cache),
        ("state", state),
        ("downloads", hub),
    ];
    let check = |(name, path): (_, &Path)| {
        let problem = problem(path, if name == "downloads" { "HF_HUB_CACHE" } else { "SCONCE_HOME" });
        Folder { name, path: path.display().to_string(), exists: path.is_dir(), writable: problem.is_none(), problem }
    };
    named.map(check).into_iter().chain([database(chats)]).collect()
}

fn database(path: &Path) -> Folder {
    let damage = Store::new(path.into()).examine().err().map(|error| error.to_string());
    let problem = problem(path.parent().unwrap_or(path), "SCONCE_HOME").or(damage);
    Folder {
        name: "chats",
        path: path.display().to_string(),
        exists: path.exists(),
        writable: problem.is_none(),
        problem,
    }
}

/// One for each cause, however many folders it affects.
pub fn problems(folders: &[Folder]) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    folders.iter().filter_map(|folder| folder.problem.clone()).filter(|problem| seen.insert(problem.clone())).collect()
}

/// `variable` is the one that moves the folder.
fn problem(path: &Path, variable: &str) -> Option<String> {
    let nearest = path.ancestors().find(|folder| folder.symlink_metadata().is_ok()).unwrap_or(path);
    // Permissions do not tell of a read-only mount or a full disk, so a file is really written.
    let write = || io::Write::write_all(&mut tempfile::tempfile_in(nearest)?, &[1; 64 << 10]);
    let made = if nearest.is_dir() { write() } else { Err(io::ErrorKind::NotADirectory.into()) };
    let (nearest, cause) = (nearest.display(), made.err()?.kind());
    if cause == io::ErrorKind::StorageFull {
        return Some(format!("{nearest} is on a full disk. Free some space."));
    }
    Some(format!("{nearest} cannot be written to: {cause}. Repair it, or set {variable} to another folder."))
}
