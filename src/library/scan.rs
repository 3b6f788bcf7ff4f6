//! Lists what looks like a model in a folder, from names alone.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

/// How many folders below the top one are searched.
const MAX_DEPTH: usize = 6;

pub struct Candidate {
    /// The path below the folder that was searched, with `/` between its parts.
    pub name: String,
    pub path: PathBuf,
}

/// GGUF files, Hugging Face folders and dangling links. A folder is searched once however many links lead to it.
pub fn candidates(top: &Path) -> Vec<Candidate> {
    let mut found = Vec::new();
    let mut seen: HashSet<_> = top.canonicalize().into_iter().collect();
    // Breadth first, so that a folder reached twice is known by its shorter name.
    let mut waiting = VecDeque::from([(top.to_owned(), String::new(), 0)]);
    while let Some((folder, prefix, depth)) = waiting.pop_front() {
        let children = children(&folder);
        if is_model_folder(&children) {
            let name = prefix.strip_suffix('/').map_or_else(|| file_name(&folder), str::to_owned);
            found.push(Candidate { name, path: folder });
        }
        for path in children {
            let name = format!("{prefix}{}", file_name(&path));
            if !path.is_dir() {
                if (has_extension(&path, "gguf") && path.is_file()) || !path.exists() {
                    found.push(Candidate { name, path });
                }
            } else if depth < MAX_DEPTH && path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                waiting.push_back((path, name + "/", depth + 1));
            }
        }
    }
    found
}

/// What is in `folder` and not hidden, in order, with links last so that the real name is met first.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        entries.map(|entry| entry.path()).filter(|path| !file_name(path).starts_with('.')).collect();
    paths.sort_by_cached_key(|path| (path.is_symlink(), path.clone()));
    paths
}

/// A lone `config.json` beside GGUF files, as in many GGUF repositories, is no second model.
fn is_model_folder(children: &[PathBuf]) -> bool {
    let any = |extension| children.iter().any(|path| has_extension(path, extension));
    any("safetensors") || (children.iter().any(|path| path.ends_with("config.json")) && !any("gguf"))
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
