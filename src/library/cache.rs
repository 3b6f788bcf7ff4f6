//! The Hugging Face cache, laid out as `huggingface_hub` does so that tools share their downloads.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::scan::{self, Candidate};
use super::specialist;
use crate::error::{InFile, Result};

pub const INDEX: &str = "model.safetensors.index.json";

/// One repository's part of the cache.
pub struct Repo {
    folder: PathBuf,
    locks: PathBuf,
}

impl Repo {
    /// `id` must have passed [`is_repo_id`].
    pub fn new(hub: &Path, id: &str) -> Self {
        let name = format!("models--{}", id.replace('/', "--"));
        Self { folder: hub.join(&name), locks: hub.join(".locks").join(name) }
    }

    pub fn blob(&self, hash: &str) -> PathBuf {
        self.folder.join("blobs").join(hash)
    }

    pub fn lock(&self, hash: &str) -> PathBuf {
        self.locks.join(format!("{hash}.lock"))
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// The snapshot to load, if one has all its files.
    pub fn complete_snapshot(&self) -> Option<PathBuf> {
        self.snapshots().into_iter().find(|snapshot| is_complete(snapshot))
    }

    /// The snapshot of `main` first, then the newest.
    pub fn snapshots(&self) -> Vec<PathBuf> {
        let main = fs::read_to_string(self.folder.join("refs/main")).unwrap_or_default();
        let mut snapshots = scan::children(&self.folder.join("snapshots"));
        snapshots.sort_by_cached_key(|path| {
            std::cmp::Reverse((scan::file_name(path) == main.trim(), path.metadata().and_then(|m| m.modified()).ok()))
        });
        snapshots
    }

    /// Makes the blob appear in the snapshot as `name`.
    pub fn link(&self, commit: &str, name: &str, hash: &str) -> Result<()> {
        let (snapshot, blob) = (self.snapshot(commit), self.blob(hash));
        fs::create_dir_all(&snapshot).in_file(&snapshot)?;
        let path = snapshot.join(name);
        let size = |path: &Path| path.metadata().map(|metadata| metadata.len()).ok();
        if size(&path) == size(&blob) {
            return Ok(());
        }
        let make = |link: &Path| {
            #[cfg(unix)]
            if std::os::unix::fs::symlink(Path::new("../../blobs").join(hash), link).is_ok() {
                return Ok(());
            }
            // Windows and FAT drives may have no symbolic links.
            fs::hard_link(&blob, link).or_else(|_| fs::copy(&blob, link).map(drop))
        };
        tempfile::Builder::new().make_in(&snapshot, make).in_file(&path)?.persist(&path).in_file(&path)
    }

    pub fn set_main(&self, commit: &str) -> Result<()> {
        let path = self.folder.join("refs/main");
        super::write_atomically(&path, commit.as_bytes()).in_file(&path)
    }
}

/// Each model repository in the cache, with its id.
pub fn repos(hub: &Path) -> impl Iterator<Item = (String, Repo)> {
    scan::children(hub).into_iter().filter_map(move |folder| {
        let id = scan::file_name(&folder).strip_prefix("models--")?.replace("--", "/");
        let repo = Repo::new(hub, &id);
        Some((id, repo))
    })
}

/// Complete snapshots as `owner/name`, and the GGUF files that other tools fetched as `owner/name/file`.
pub fn candidates(hub: &Path, is_complete: &mut dyn FnMut(&Path) -> bool) -> Vec<Candidate> {
    let mut found: Vec<Candidate> = Vec::new();
    for (id, repo) in repos(hub) {
        let snapshots = repo.snapshots();
        let complete = snapshots.iter().find(|snapshot| is_complete(snapshot));
        found.extend(complete.map(|path| Candidate { name: id.clone(), path: path.clone() }));
        for file in snapshots.iter().flat_map(|snapshot| scan::candidates(snapshot)) {
            let name = format!("{id}/{}", file.name);
            if file.path.is_file() && found.iter().all(|other| other.name != name) {
                found.push(Candidate { name, path: file.path });
            }
        }
    }
    found
}

pub fn is_complete(snapshot: &Path) -> bool {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, String>,
    }
    let has = |name: &str| snapshot.join(name).is_file();
    let has_whole = |name: &str| crate::engine::is_whole_safetensors(&snapshot.join(name));
    let has_shards = || {
        let index = fs::read(snapshot.join(INDEX)).ok().and_then(|json| serde_json::from_slice::<Index>(&json).ok());
        index.is_some_and(|index| index.weight_map.values().all(|shard| has_whole(shard)))
    };
    has("config.json") && has("tokenizer.json") && (has_whole("model.safetensors") || has_shards())
}

pub fn is_complete_adapter(snapshot: &Path) -> bool {
    [specialist::CONFIG, specialist::WEIGHTS].iter().all(|name| snapshot.join(name).is_file())
}

/// Whether `id` is an `owner/name` that the hub allows, which also makes it safe in a path and a URL.
pub fn is_repo_id(id: &str) -> bool {
    let is_part = |part: &str| is_plain_name(part) && !part.contains("--");
    id.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

pub fn is_plain_name(name: &str) -> bool {
    (1..=96).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !name.starts_with(['.', '-'])
        && !name.contains("..")
}

/// Whether `text` is a SHA-1 or SHA-256 in hexadecimal.
pub fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
