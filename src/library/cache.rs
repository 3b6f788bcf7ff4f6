//! The Hugging Face cache, laid out as `huggingface_hub` does so that tools share their downloads.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::scan::{self, Candidate};
use super::{quantisation, specialist};
use crate::engine::is_whole_safetensors;
use crate::error::{InFile, Result};

/// A way to store a folder's weights: in one file, or in shards that an index lists.
pub struct Weights {
    pub name: &'static str,
    pub whole: &'static str,
    pub index: &'static str,
}

/// The better first.
pub const WEIGHTS: [Weights; 2] = [
    Weights { name: "safetensors", whole: "model.safetensors", index: "model.safetensors.index.json" },
    Weights { name: "pytorch", whole: "pytorch_model.bin", index: "pytorch_model.bin.index.json" },
];

/// The files that each make a tokenizer, the better first.
pub const TOKENIZERS: [&[&str]; 3] = [&["tokenizer.json"], &["tokenizer.model"], &["vocab.json", "merges.txt"]];

/// The ending of a blob that is being downloaded.
pub const PARTIAL: &str = "incomplete";

/// Each repository that has one, with its bytes so far.
pub fn unfinished_downloads(hub: &Path) -> Vec<(String, u64)> {
    repos(hub).map(|(id, repo)| (id, repo.unfinished_bytes())).filter(|(_, bytes)| *bytes > 0).collect()
}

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

    /// What downloads that were cut off have left.
    pub fn unfinished_bytes(&self) -> u64 {
        let blobs = scan::children(&self.folder.join("blobs"));
        let parts = blobs.iter().filter(|blob| scan::has_extension(blob, PARTIAL));
        parts.filter_map(|part| part.metadata().ok()).map(|part| part.len()).sum()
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

    /// What is here in full of the quantisation `wanted`, or with none, of whatever the repository holds.
    pub fn downloaded(&self, wanted: Option<&str>) -> Option<PathBuf> {
        let is_folder = wanted.is_none_or(|wanted| WEIGHTS.iter().any(|way| way.name.eq_ignore_ascii_case(wanted)));
        self.snapshots().into_iter().find_map(|snapshot| {
            if is_folder && (is_complete(&snapshot) || is_complete_adapter(&snapshot)) {
                return Some(snapshot);
            }
            let mut names = Vec::new();
            scan::walk(&snapshot, &|_| true, |folder| {
                names.extend(folder.children.iter().filter(|path| path.is_file()).map(|path| folder.name_of(path)));
            });
            let all = quantisation::group(names.iter().map(String::as_str));
            match wanted.map_or_else(|| all.iter().collect(), |wanted| quantisation::matching(wanted, &all))[..] {
                [only] if !only.lacks_parts => Some(snapshot.join(&only.files[0])),
                _ => None,
            }
        })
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
        let (path, blob) = (self.snapshot(commit).join(name), self.blob(hash));
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder).in_file(folder)?;
        let size = |path: &Path| path.metadata().map(|metadata| metadata.len()).ok();
        if size(&path) == size(&blob) {
            return Ok(());
        }
        let make = |link: &Path| {
            #[cfg(unix)]
            if std::os::unix::fs::symlink(format!("{}blobs/{hash}", "../".repeat(1 + name.split('/').count())), link)
                .is_ok()
            {
                return Ok(());
            }
            // Windows and FAT drives may have no symbolic links.
            fs::hard_link(&blob, link).or_else(|_| fs::copy(&blob, link).map(drop))
        };
        tempfile::Builder::new().make_in(folder, make).in_file(&path)?.persist(&path).in_file(&path)
    }

    pub fn set_main(&self, commit: &str) -> Result<()> {
        let path = self.folder.join("refs/main");
        crate::new_file::write_atomically(&path, commit.as_bytes()).in_file(&path)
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
        found.extend(complete.map(|path| Candidate::new(id.clone(), path)));
        let mut seen = HashSet::new();
        for Candidate { name, path, files, .. } in snapshots.iter().flat_map(|snapshot| scan::candidates(snapshot)) {
            if path.is_file() && seen.insert(name.clone()) {
                found.push(Candidate::of_files(format!("{id}/{name}"), path, files));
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
    let has_whole =
        |name: &str| if name.ends_with(".bin") { has(name) } else { is_whole_safetensors(&snapshot.join(name)) };
    let has_shards = |index: &str| {
        let index = fs::read(snapshot.join(index)).ok().and_then(|json| serde_json::from_slice::<Index>(&json).ok());
        index
            .is_some_and(|index| index.weight_map.values().collect::<HashSet<_>>().iter().all(|shard| has_whole(shard)))
    };
    has("config.json")
        && TOKENIZERS.iter().any(|files| files.iter().all(|name| has(name)))
        && WEIGHTS.iter().any(|way| has_whole(way.whole) || has_shards(way.index))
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
