//! Finds the model and the specialists for a subcommand, downloading without asking where that is needed.

use std::path::{Path, PathBuf};

use super::progress::Progress;
use super::setup::Setup;
use super::{interrupt, output};
use crate::error::{Result, bail};
use crate::library::{
    self, Choice, ColumnChoice, Fetch, Found, FoundColumns, FoundSpecialists, STARTER, STARTER_BYTES,
};
use crate::units;

/// The command line's model, or the default one.
pub fn chosen(setup: &Setup) -> Result<PathBuf> {
    if let Some(name) = &setup.options.loading.model {
        return named(name, setup);
    }
    let default = library::default_model(&setup.folders, setup.load_options(PathBuf::new()).quantize);
    default.gone.iter().for_each(|gone| output::note(&library::no_longer_at(gone)));
    default.notices.iter().for_each(|notice| output::note(notice));
    default.path.map(Ok).unwrap_or_else(|| {
        let (size, hub) = (units::bytes(STARTER_BYTES), setup.folders.hub.display());
        output::note(&format!("No model found. Downloading the starter, {STARTER} ({size}), to {hub}."));
        download(library::download, STARTER, setup)
    })
}

pub fn named(name: &str, setup: &Setup) -> Result<PathBuf> {
    match library::find(name, &setup.folders)? {
        Found::Local(path) => {
            let given = &setup.options.loading.adapters.names;
            if let Some(own) = library::ollama_adapter(&path).filter(|_| given.is_empty()) {
                output::note(&format!("In Ollama, {own} has an adapter. Add `-a {own}` to use it."));
            }
            Ok(path)
        }
        Found::Remote(repo) => announce_and_download(library::download, &repo, setup),
    }
}

/// The smaller model that `speculate` names.
pub fn drafter(name: &str, setup: &Setup) -> Result<PathBuf> {
    match library::find_drafter(name, &setup.folders)? {
        Found::Local(path) => Ok(path),
        Found::Remote(repo) => announce_and_download(library::download, &repo, setup),
    }
}

/// The command line's specialists.
pub fn chosen_specialists(setup: &Setup) -> Result<Vec<Choice>> {
    checked_specialists(&setup.options.loading.adapters.names, setup)
}

/// With a warning for each key of their cards that means nothing.
pub fn checked_specialists(names: &[String], setup: &Setup) -> Result<Vec<Choice>> {
    let choices = specialists(names, setup.options.loading.model.as_deref(), setup)?;
    choices.iter().flat_map(|choice| library::ignored_keys(&choice.specialist)).for_each(|note| output::note(&note));
    Ok(choices)
}

/// For the `model` of that name.
pub fn specialists(names: &[String], model: Option<&str>, setup: &Setup) -> Result<Vec<Choice>> {
    let names = &Vec::from_iter(names.iter().map(|name| library::served::beside(model.map(Path::new), name)));
    downloading(library::download_specialist, setup, || {
        Ok(match library::find_specialists(names, &setup.folders)? {
            FoundSpecialists::Local(choices) => Ok(choices),
            FoundSpecialists::Remote(repo) => Err(repo),
        })
    })
}

pub fn columns(typed: &[String], setup: &Setup) -> Result<Vec<ColumnChoice>> {
    downloading(library::download_either, setup, || {
        Ok(match library::find_columns(typed, setup.options.loading.model.as_deref().map(Path::new), &setup.folders)? {
            FoundColumns::Local(columns) => Ok(columns),
            FoundColumns::Remote(repo) => Err(repo),
        })
    })
}

/// Fetches each repository that `find` asks for, until it has all that it needs.
fn downloading<T>(fetch: Fetch, setup: &Setup, find: impl Fn() -> Result<Result<T, String>>) -> Result<T> {
    let mut downloaded = Vec::new();
    loop {
        match find()? {
            Ok(found) => return Ok(found),
            Err(repo) if downloaded.contains(&repo) => {
                bail!("{repo} was downloaded, but is no longer in {}. Try again.", setup.folders.hub.display())
            }
            Err(repo) => {
                announce_and_download(fetch, &repo, setup)?;
                downloaded.push(repo);
            }
        }
    }
}

pub fn announce_and_download(fetch: Fetch, repo: &str, setup: &Setup) -> Result<PathBuf> {
    output::note(&format!("Downloading {repo} to {}.", setup.folders.hub.display()));
    download(fetch, repo, setup)
}

fn download(fetch: Fetch, repo: &str, setup: &Setup) -> Result<PathBuf> {
    let mut progress = Progress::new();
    fetch(repo, &setup.folders, &interrupt::PRESSED, &mut |done, total| progress.download(done, total))
}
