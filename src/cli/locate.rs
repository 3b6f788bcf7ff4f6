//! Gets a model's path for a subcommand, downloading without asking where that is needed.

use std::path::PathBuf;

use super::progress::Progress;
use super::setup::Setup;
use super::{interrupt, output};
use crate::error::Result;
use crate::library::{self, Found, STARTER, STARTER_BYTES};
use crate::units;

/// The command line's model, or the default one.
pub fn chosen(setup: &Setup) -> Result<PathBuf> {
    if let Some(name) = &setup.options.loading.model {
        return named(name, setup);
    }
    let default = library::default_model(&setup.folders, setup.load_options(PathBuf::new()).quantize);
    default.notices.iter().for_each(|notice| output::note(notice));
    default.path.map(Ok).unwrap_or_else(|| {
        let (size, hub) = (units::bytes(STARTER_BYTES), setup.folders.hub.display());
        output::note(&format!("No model found. Downloading the starter, {STARTER} ({size}), to {hub}."));
        download(STARTER, setup)
    })
}

pub fn named(name: &str, setup: &Setup) -> Result<PathBuf> {
    match library::find(name, &setup.folders)? {
        Found::Local(path) => Ok(path),
        Found::Remote(repo) => {
            output::note(&format!("Downloading {repo} to {}.", setup.folders.hub.display()));
            download(&repo, setup)
        }
    }
}

fn download(repo: &str, setup: &Setup) -> Result<PathBuf> {
    let mut progress = Progress::new();
    library::download(repo, &setup.folders, &interrupt::PRESSED, &mut |done, total| progress.download(done, total))
}
