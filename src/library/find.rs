//! Turns what the user typed for a model into a path or a repository.

use std::path::{Path, PathBuf};

use super::address::{Address, without_site};
use super::cache::{self, Repo};
use super::scan::{self, Candidate, has_extension};
use super::{names, ollama, quantisation, repository, served, stores, twins};
use crate::config::{Folders, did_you_mean, expand_home};
use crate::engine::protocol::{Quantize, Speculate};
use crate::engine::{self, SplitName};
use crate::error::{Error, InFile, Result, bail};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// Ready to be loaded, from the disk or a server.
    Local(PathBuf),
    /// A repository, with or without a `:QUANT`, that has to be downloaded first.
    Remote(String),
}

/// Resolves a path, a repository id, or a whole or partial name. Makes no request, but to a server that it names.
pub fn find(name: &str, folders: &Folders) -> Result<Found> {
    if name.trim().is_empty() {
        bail!("The model's name is empty. Give a file, a folder, a name or a Hugging Face repository.");
    }
    if let Some(served) = served::named(name) {
        return served::model(served, folders).map(Found::Local);
    }
    let path = expand_home(Path::new(name));
    if path.symlink_metadata().is_ok() {
        return local(&path);
    }
    let address = repository(name).and_then(|spec| Address::parse(&spec));
    if let Some(Address { repo, wanted: Some(wanted) }) = &address
        && let Some(path) = Repo::new(&folders.hub, repo).downloaded(Some(wanted))
    {
        return local(&path);
    }
    let (is_page, spec) = (without_site(name).is_some(), address.as_ref().map(Address::to_string));
    let (typed, name) = (name, spec.as_deref().unwrap_or(name));
    // Ollama's names may look like addresses, and its tag `latest` is then a part of the name.
    let known = stores::candidates(&stores::all(folders), &mut cache::is_complete);
    let exact: Vec<_> = known.iter().filter(|one| name != typed && one.name == typed).take(1).collect();
    match if exact.is_empty() { matching(name, &known) } else { exact }.as_slice() {
        [only] => local(&only.path),
        [] if is_page || spec.is_some() && name.contains(':') => {
            Ok(Found::Remote(Address::required(name)?.to_string()))
        }
        [] if looks_like_a_path(name) => Err(no_such_path(&path)),
        [] if spec.is_some() => Ok(Found::Remote(name.to_owned())),
        [] if let [only] = matching(name, &recent(folders))[..] => local(&only.path),
        [] => bail!(
            "No model matches \"{name}\" in {} or the other folders that `sconce doctor` lists. Give a file, a \
             folder or a repository such as {}.",
            folders.models.display(),
            super::STARTER
        ),
        several => {
            let list: String = several.iter().map(|c| format!("\n  {} ({})", c.name, c.path.display())).collect();
            bail!("\"{name}\" matches {} models. Give more of the name, or the path:{list}", several.len())
        }
    }
}

fn recent(folders: &Folders) -> Vec<Candidate> {
    super::recent_on_disk(folders).iter().map(|path| Candidate::at(path)).collect()
}

/// The same for the model that `speculate` names, whose errors must not be taken for the main model's.
pub fn find_drafter(name: &str, folders: &Folders) -> Result<Found> {
    let [auto, off, ngram] = Speculate::WORDS;
    if served::named(name).is_some() {
        bail!("A model that drafts must be on this machine.");
    }
    let hint = did_you_mean(name, Speculate::WORDS);
    let lead = if looks_like_a_path(name) {
        "The draft model was not found.".into()
    } else {
        format!("speculate takes {auto}, {off}, {ngram} or a smaller model.{hint}")
    };
    find(name, folders).map_err(|cause| Error::new(format!("{lead} {cause}")))
}

/// The same for the encoder. `None` is the word for the chat model's own hidden states.
pub fn find_encoder(name: &str, folders: &Folders) -> Result<Option<Found>> {
    let find = || find(name, folders).map_err(|cause| Error::new(format!("The encoder was not found. {cause}")));
    (!name.trim().eq_ignore_ascii_case("model")).then(find).transpose()
}

pub fn no_such_path(path: &Path) -> Error {
    Error::new(match path.metadata() {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => format!("{}: {cause}", path.display()),
        _ => format!("{}: no such file or folder.", path.display()),
    })
}

/// Fails, with the reason, if nothing is at the end of `path`.
pub fn check_exists(path: &Path) -> Result<()> {
    match (path.metadata(), path.read_link()) {
        (Ok(_), _) => Ok(()),
        (Err(_), Ok(target)) => bail!("{}: a dangling link to {}, which is missing.", path.display(), target.display()),
        (Err(_), Err(_)) => Err(no_such_path(path)),
    }
}

fn local(path: &Path) -> Result<Found> {
    check_exists(path)?;
    let path = std::path::absolute(path).in_file(path)?;
    let is_named = |way: &cache::Weights| path.ends_with(way.whole) || path.ends_with(way.index);
    let is_part =
        has_extension(&path, "safetensors") || path.ends_with("config.json") || cache::WEIGHTS.iter().any(is_named);
    let folder = path.parent().filter(|_| is_part && path.is_file());
    let first_part = SplitName::paths(&path).into_iter().next().filter(|first| first.exists());
    Ok(Found::Local(folder.map(Path::to_owned).or_else(|| ollama::manifest_of(&path)).or(first_part).unwrap_or(path)))
}

/// One for each model that `typed` may mean.
fn matching<'a>(typed: &str, known: &'a [Candidate]) -> Vec<&'a Candidate> {
    let mut matches: Vec<_> =
        names::closest(&scan::without_part(typed), known).into_iter().map(|at| &known[at]).collect();
    if matches.is_empty() {
        matches.extend(by_quantisation(typed, known));
    }
    let mut firsts = twins::firsts(&matches, &mut twins::fingerprint).into_iter().enumerate();
    matches.retain(|_| firsts.next().is_some_and(|(index, first)| index == first));
    if matches.len() > 1 {
        // A projector or a half-downloaded copy beside a model does not make its name ambiguous.
        let is_usable = |candidate: &&Candidate| engine::inspect(&candidate.path, Quantize::None).is_ok();
        let usable: Vec<_> = matches.iter().copied().filter(is_usable).collect();
        if !usable.is_empty() {
            return usable;
        }
    }
    matches
}

/// `owner/repo:QUANT` where its files lie in `owner/repo`, as LM Studio keeps them.
fn by_quantisation<'a>(typed: &str, known: &'a [Candidate]) -> Option<&'a Candidate> {
    let (repo, wanted) = typed.split_once(':')?;
    let folder = format!("{}/", repo.to_lowercase());
    let is_whole = |one: &&Candidate| one.files.iter().all(|file| file.is_file());
    let inside: Vec<_> =
        known.iter().filter(is_whole).filter_map(|one| Some((one.lowercase.strip_prefix(&folder)?, one))).collect();
    let all = quantisation::group(inside.iter().map(|&(name, _)| name));
    let [only] = quantisation::matching(wanted, &all)[..] else { return None };
    inside.into_iter().find(|(name, _)| *name == only.files[0]).map(|(_, candidate)| candidate)
}

pub fn looks_like_a_path(name: &str) -> bool {
    let in_a_local_folder = name.split_once('/').is_some_and(|(first, _)| Path::new(first).is_dir());
    name.starts_with(['.', '~'])
        || (name.contains(['/', '\\']) && !cache::is_repo_id(name))
        || is_named_like_a_file(name)
        || in_a_local_folder
}

pub fn is_named_like_a_file(name: &str) -> bool {
    ["gguf", "safetensors", "json", "bin"].iter().any(|extension| has_extension(Path::new(name), extension))
}
