//! Turns what the user typed for a specialist into its files and its scale.

use std::path::Path;

use super::names::{self, AUTO, NONE};
use super::search::{self, Located, PEFT_FILES};
use super::{Choice, FoundSpecialists, IS_A_MODEL, MAX_SCALE, Specialist, card};
use crate::config::{Folders, expand_home};
use crate::engine::{self, protocol::AdapterSource};
use crate::error::{InFile, Result, bail};
use crate::library::address::{Address, is_gguf, repository};
use crate::library::cache::{self, Repo};
use crate::library::find::{check_exists, looks_like_a_path, no_such_path};
use crate::library::scan::file_name;
use crate::library::served;
use crate::library::stores::Place;

enum Lookup {
    Local(Specialist),
    Remote(String),
}

/// Resolves each `NAME[:SCALE]`: a path, a repository id, or a whole or partial name. Only a server that one names is asked.
pub fn find_specialists(typed: &[String], folders: &Folders) -> Result<FoundSpecialists> {
    let mut choices = Vec::new();
    for typed in typed.iter().filter(|typed| !typed.trim().eq_ignore_ascii_case(NONE)) {
        if let Some(served) = served::named(typed) {
            choices.push(served::specialist(served, folders)?);
            continue;
        }
        let (name, scale) = split_scale(typed, folders)?;
        let mut specialist = match look_up(name, folders)? {
            Lookup::Local(specialist) => specialist,
            Lookup::Remote(repo) => return Ok(FoundSpecialists::Remote(repo)),
        };
        specialist.read_card()?;
        choices.push(Choice { typed: name.to_owned(), specialist, scale });
    }
    Ok(FoundSpecialists::Local(choices))
}

/// A colon belongs to the name where something has that name, as `run-12:30` may.
fn split_scale<'a>(typed: &'a str, folders: &Folders) -> Result<(&'a str, f32)> {
    let is_known = |name: &str| !matches!(at_hand(name, folders), Ok(None));
    let Some((name, tail)) = typed.rsplit_once(':').filter(|_| !is_known(typed)) else { return Ok((typed, 1.0)) };
    match tail.trim().parse::<f32>() {
        // Adding 0 turns -0 into 0.
        Ok(scale) if scale.abs() <= MAX_SCALE => Ok((name, scale + 0.0)),
        Err(_) if !is_known(name) && !cache::is_repo_id(name) || names_a_gguf(typed) => Ok((typed, 1.0)),
        _ => bail!("{typed}: the scale must be a number from -{MAX_SCALE} to {MAX_SCALE}, as in {name}:0.5."),
    }
}

/// Whether `typed` is a repository with one of its GGUF files, or that file's type, after the colon.
fn names_a_gguf(typed: &str) -> bool {
    let is_type = |text: &str| text.starts_with(char::is_alphabetic) && text.contains(|c: char| c.is_ascii_digit());
    let wanted = Address::parse(typed).and_then(|address| address.wanted);
    wanted.is_some_and(|wanted| !wanted.contains(':') && (is_type(&wanted) || is_gguf(&wanted)))
}

fn look_up(typed: &str, folders: &Folders) -> Result<Lookup> {
    if typed.trim().is_empty() {
        bail!("The specialist's name is empty. Give a folder, a file, a name or a Hugging Face repository.");
    }
    if typed.trim().eq_ignore_ascii_case(AUTO) {
        bail!("auto chooses by the message. It takes no scale, and cannot be a column, scored or measured.");
    }
    if let Some(specialist) = at_hand(typed, folders)? {
        return Ok(Lookup::Local(specialist));
    }
    let address = repository(typed).and_then(|spec| Address::parse(&spec));
    if let Some(Address { repo, wanted: Some(wanted) }) = &address {
        let spec = format!("{repo}:{wanted}");
        return Ok(match Repo::new(&folders.hub, repo).downloaded(Some(wanted)) {
            Some(path) => Lookup::Local(Specialist::bare(spec, AdapterSource::Path(path))),
            None => Lookup::Remote(spec),
        });
    }
    let name = address.as_ref().map_or(typed, |address| &address.repo);
    let mut known = search::everywhere(folders);
    // Only the headers of files that could be meant are read.
    known.retain(|located| {
        let alone = std::slice::from_ref(located);
        !located.is_doubtful()
            || !(names::whole(name, alone).is_empty() && names::partial(name, alone).is_empty())
                && engine::inspect_adapter(&located.source).is_ok()
    });
    let path = expand_home(Path::new(name));
    let matches = Some(names::whole(name, &known)).filter(|matches| !matches.is_empty());
    match only(name, &matches.unwrap_or_else(|| names::partial(name, &known)), &known)? {
        Some(specialist) => Ok(Lookup::Local(specialist)),
        None if path.symlink_metadata().is_ok() => inside(name, &path).map(Lookup::Local),
        None => missing(name, &path, folders),
    }
}

/// An adapter's path, or a whole name that takes no search. A batch comes through here for every request.
fn at_hand(name: &str, folders: &Folders) -> Result<Option<Specialist>> {
    if let Some(specialist) = at_path(&expand_home(Path::new(name)))? {
        return Ok(Some(specialist));
    }
    let mut known = search::near(name, folders);
    if cache::is_repo_id(name) {
        known.extend(search::downloaded(name, &Repo::new(&folders.hub, name).snapshots()));
    }
    if name.rsplit_once(':').is_some_and(|(_, tag)| tag.trim().parse::<f32>().is_err()) {
        known.extend(folders.stores.ollama.iter().flat_map(|store| search::layers(store)));
    }
    only(name, &names::whole(name, &known), &known)
}

/// `None` unless `path` is named like an adapter, so that a project's own `sql/` folder hides no specialist.
fn at_path(path: &Path) -> Result<Option<Specialist>> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    let path = std::path::absolute(path).in_file(path)?;
    let is_peft = |folder: &Path| PEFT_FILES.iter().any(|file| folder.join(file).symlink_metadata().is_ok());
    let name = file_name(&path);
    let is_part = PEFT_FILES.contains(&name.as_str()) || name == card::FILE;
    let adapter = match path.parent() {
        _ if metadata.is_dir() => Some(path.as_path()).filter(|folder| is_peft(folder)),
        Some(folder) if is_part && folder.join(search::CONFIG).exists() => Some(folder),
        _ => Some(path.as_path()).filter(|_| names::stem(&name) != name),
    };
    Ok(adapter.map(named_by_path))
}

fn named_by_path(path: &Path) -> Specialist {
    let real = path.file_name().is_none().then(|| path.canonicalize().ok()).flatten();
    let name = engine::model_name(real.as_deref().unwrap_or(path));
    Specialist::bare(names::stem(&name).to_owned(), AdapterSource::Path(path.to_owned()))
}

/// What is at a path that is not named like an adapter: the folder of a training run, or a file of any name.
fn inside(typed: &str, path: &Path) -> Result<Specialist> {
    check_exists(path)?;
    let path = std::path::absolute(path).in_file(path)?;
    if !path.is_dir() {
        return Ok(named_by_path(&path));
    }
    let found = search::below(&path, Place::Adapters, &|name| !name.contains('/'));
    match found.iter().filter_map(|located| located.source.path()).collect::<Vec<_>>()[..] {
        _ if path.join("config.json").exists() => bail!("{}: {IS_A_MODEL}", path.display()),
        [] => bail!(
            "{}: holds no {}, and no adapter's file. Give the folder that PEFT saved.",
            path.display(),
            search::CONFIG
        ),
        [only] => Ok(named_by_path(only)),
        ref several => {
            let list: String = several.iter().map(|path| format!("\n  {}", path.display())).collect();
            bail!("\"{typed}\" holds {} specialists. Give the path of one:{list}", several.len())
        }
    }
}

fn only(typed: &str, matches: &[&Located], known: &[Located]) -> Result<Option<Specialist>> {
    match matches {
        [] => Ok(None),
        [only] => {
            only.source.path().map_or(Ok(()), check_exists)?;
            Ok(Some(Specialist::bare(names::name_of(only, known), only.source.clone())))
        }
        several => {
            let line =
                |located: &&Located| format!("\n  {} ({})", names::name_of(located, known), located.place.title());
            let list: String = several.iter().map(line).collect();
            bail!("\"{typed}\" matches {} specialists. Give more of the name, or the path:{list}", several.len())
        }
    }
}

fn missing(name: &str, path: &Path, folders: &Folders) -> Result<Lookup> {
    let is_of_a_known_folder = name.split_once('/').is_some_and(|(first, _)| {
        name.starts_with(Place::Bundled.prefix())
            || cache::is_plain_name(first) && folders.adapters.join(first).is_dir()
    });
    if looks_like_a_path(name) && !is_of_a_known_folder {
        return Err(no_such_path(path));
    }
    if is_of_a_known_folder || !cache::is_repo_id(name) {
        bail!(
            "No specialist matches \"{name}\". `sconce list` shows those that there are; put new ones in {}.",
            folders.adapters.display()
        );
    }
    if Repo::new(&folders.hub, name).complete_snapshot().is_some() {
        bail!("{name}: {IS_A_MODEL}");
    }
    Ok(Lookup::Remote(name.to_owned()))
}
