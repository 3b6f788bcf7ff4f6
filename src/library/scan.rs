//! Lists what looks like a model in a folder, from names alone.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

/// How many folders below the top one are searched.
const MAX_DEPTH: usize = 6;

#[derive(Clone, PartialEq, Eq)]
pub struct Candidate {
    /// The path below the folder that was searched, with `/` between its parts.
    pub name: String,
    pub path: PathBuf,
}

/// A folder met on a [`walk`].
pub struct Visit {
    pub path: PathBuf,
    pub children: Vec<PathBuf>,
    /// Empty for the top folder; else its path below that, ending in `/`.
    prefix: String,
}

impl Visit {
    pub fn name(&self) -> String {
        self.prefix.strip_suffix('/').map_or_else(|| file_name(&self.path), str::to_owned)
    }

    pub fn name_of(&self, child: &Path) -> String {
        format!("{}{}", self.prefix, file_name(child))
    }
}

/// GGUF files, Hugging Face folders and dangling links.
pub fn candidates(top: &Path) -> Vec<Candidate> {
    let mut found = Vec::new();
    walk(top, &|_| true, |folder| {
        if is_model_folder(&folder.children) {
            found.push(Candidate { name: folder.name(), path: folder.path.clone() });
        }
        let files =
            folder.children.iter().filter(|path| (has_extension(path, "gguf") && path.is_file()) || !path.exists());
        found.extend(files.map(|path| Candidate { name: folder.name_of(path), path: path.clone() }));
    });
    found
}

/// Visits `top` and the folders below it whose names are `wanted`, each once however many links lead to it.
pub fn walk(top: &Path, wanted: &dyn Fn(&str) -> bool, mut visit: impl FnMut(&Visit)) {
    let Ok(real_top) = top.canonicalize() else { return };
    let mut seen = HashSet::from([real_top]);
    // Breadth first, so that a folder reached twice is known by its shorter name.
    let mut waiting = VecDeque::from([(top.to_owned(), String::new(), 0)]);
    while let Some((path, prefix, depth)) = waiting.pop_front() {
        let folder = Visit { children: children(&path), path, prefix };
        visit(&folder);
        for path in folder.children.iter().filter(|_| depth < MAX_DEPTH) {
            let name = folder.name_of(path);
            if wanted(&name) && path.is_dir() && path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                waiting.push_back((path.clone(), name + "/", depth + 1));
            }
        }
    }
}

/// What is in `folder` and not hidden, in order, with links last so that the real name is met first.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut entries: Vec<_> = shown.collect();
    entries.sort_by_cached_key(|entry| (entry.file_type().is_ok_and(|kind| kind.is_symlink()), entry.file_name()));
    entries.iter().map(std::fs::DirEntry::path).collect()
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
