//! Downloads the files of a repository that a model or a specialist needs, and no others.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use super::cache::{self, Repo};
use super::hub::{self, Entry, Hub};
use super::transfer::Fault;
use super::{blob, scan, specialist};
use crate::config::Folders;
use crate::error::{Error, InFile, Result, bail};
use crate::{engine, text_file};

const CONFIG: &str = "config.json";
const SMALL_FILES: [&str; 7] = [
    CONFIG,
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    cache::INDEX,
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Model,
    Specialist,
}

/// [`download`] or [`download_specialist`].
pub type Fetch = fn(&str, &Folders, &AtomicBool, &mut dyn FnMut(u64, u64)) -> Result<PathBuf>;

/// Downloads the model in `repo` and returns its folder. Blocks; reports `(done, total)` bytes; returns
/// `Error::Cancelled` within 100 ms of `cancel`.
pub fn download(
    repo: &str,
    folders: &Folders,
    cancel: &AtomicBool,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf> {
    fetch(Kind::Model, repo, folders, cancel, progress)
}

/// As [`download`], for the PEFT folder in `repo`.
pub fn download_specialist(
    repo: &str,
    folders: &Folders,
    cancel: &AtomicBool,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf> {
    fetch(Kind::Specialist, repo, folders, cancel, progress)
}

fn fetch(
    kind: Kind,
    repo: &str,
    folders: &Folders,
    cancel: &AtomicBool,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf> {
    if !cache::is_repo_id(repo) {
        bail!("\"{repo}\" is not the name of a Hugging Face repository, which looks like owner/name.");
    }
    let (noun, option, command, folder) = match kind {
        Kind::Model => ("model", "-m", "/model", &folders.models),
        Kind::Specialist => ("specialist", "-a", "/adapter", &folders.adapters),
    };
    let local = format!(
        "To use a {noun} that is already on this machine, run `sconce {option} PATH` (in the chat, {command} PATH), \
         or put it in {}.",
        folder.display()
    );
    if hub::is_offline() {
        bail!("{repo} is not downloaded, and HF_HUB_OFFLINE is set. {local}");
    }
    let hub = Hub::new(repo, cancel);
    snapshot(kind, &hub, &Repo::new(&folders.hub, repo), progress).map_err(|fault| match fault {
        Fault::Fatal(error) => error,
        Fault::Unreachable(cause) => Error::new(format!(
            "Could not reach {} to download {repo}: {cause}. Check the network. {local}",
            hub.endpoint
        )),
        Fault::Dropped(cause) => {
            Error::new(format!("Could not finish downloading {repo}: {cause}. Try again to resume it. {local}"))
        }
    })
}

fn snapshot(kind: Kind, hub: &Hub, repo: &Repo, progress: &mut dyn FnMut(u64, u64)) -> Result<PathBuf, Fault> {
    let name = Path::new(hub.repo);
    let unsafe_name =
        |text: &str| Error::new(format!("{}: the server sent {text:?}, which is no valid name.", hub.repo));
    let commit = hub.latest_commit()?;
    if !cache::is_hash(&commit) {
        return Err(unsafe_name(&commit).into());
    }
    let mut entries = hub.entries(&commit)?;
    entries.retain(|entry| entry.kind == "file");
    let files = if kind == Kind::Model { model_files(entries) } else { specialist_files(entries) }.in_file(name)?;
    let total = files.iter().map(Entry::bytes).fold(0, u64::saturating_add);
    let mut done = 0;
    for file in &files {
        // Checked file by file: a gated repository masks its hashes, and its refusal is the better message.
        if !cache::is_plain_name(&file.path) {
            return Err(unsafe_name(&file.path).into());
        }
        if !cache::is_hash(file.hash()) {
            return Err(unsafe_name(file.hash()).into());
        }
        blob::fetch(hub, repo, &commit, file, &mut |bytes| progress(done + bytes, total))?;
        done += file.bytes();
        progress(done, total);
        if file.path == CONFIG {
            engine::check_config(&text_file::read(&repo.blob(file.hash()), 16 << 20)?).in_file(name)?;
        }
    }
    // The config is linked last, so the snapshot is no model until everything else is in place.
    for file in files.iter().rev() {
        repo.link(&commit, &file.path, file.hash())?;
    }
    let snapshot = repo.snapshot(&commit);
    if kind == Kind::Model && !cache::is_complete(&snapshot) {
        return Err(Error::new(format!("{}: the repository lacks some of its weight files.", hub.repo)).into());
    }
    repo.set_main(&commit)?;
    Ok(snapshot)
}

fn is_weights(entry: &Entry) -> bool {
    entry.path.starts_with("model") && entry.path.ends_with(".safetensors")
}

fn has(entries: &[Entry], name: &str) -> bool {
    entries.iter().any(|entry| entry.path == name)
}

/// The config first.
fn specialist_files(mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
    use specialist::{CARD, CONFIG, WEIGHTS};
    if !has(&entries, CONFIG) {
        if entries.iter().any(is_weights) {
            bail!("{}", specialist::IS_A_MODEL);
        }
        bail!("has no {CONFIG}. If it holds an adapter in one file, download that, and run `sconce -a FILE`.");
    }
    if !has(&entries, WEIGHTS) {
        bail!("has no {WEIGHTS}, the only kind of adapter weights that sconce downloads.");
    }
    entries.retain(|entry| [CONFIG, CARD, WEIGHTS].contains(&entry.path.as_str()));
    entries.sort_by_key(|entry| entry.path != CONFIG);
    Ok(entries)
}

/// The config first and the weights last, so that a model that cannot run costs one small file.
fn model_files(mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
    if !entries.iter().any(is_weights) {
        if has(&entries, specialist::CONFIG) {
            bail!("is a LoRA adapter, not a model. Give it with -a (in the chat, /adapter).");
        }
        if entries.iter().any(|entry| scan::has_extension(entry.path.as_ref(), "gguf")) {
            bail!("has GGUF files and no safetensors weights. Download one of them, and run `sconce -m FILE`.");
        }
        bail!("has no safetensors weights (model*.safetensors), the only kind that sconce downloads.");
    }
    for required in [CONFIG, "tokenizer.json"] {
        if !has(&entries, required) {
            bail!("has no {required}, which sconce needs.");
        }
    }
    entries.retain(|entry| is_weights(entry) || SMALL_FILES.contains(&entry.path.as_str()));
    entries.sort_by_key(|entry| (entry.path != CONFIG, is_weights(entry)));
    Ok(entries)
}
