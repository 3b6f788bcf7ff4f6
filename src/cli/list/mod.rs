//! `sconce list`: the models and specialists that there are, and what fits what.

mod report;
mod server;
mod text;

use std::path::PathBuf;

use super::failure::Outcome;
use super::setup::Setup;
use super::{interrupt, output};
use crate::config::Folders;
use crate::engine::{self, protocol::Quantize};
use crate::error::{Result, bail};
use crate::library::{self, Catalog, Found, Scanner};
use crate::os;
use report::Report;

const EXAMPLES: &str = "\
Examples:
  sconce list
  sconce list -m smollm2-135m    check the specialists against this model
  sconce list --server lab       show what a server has
  sconce list --json";

/// Show the models and specialists found, with their size, source and fit
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

pub fn start(setup: &Setup) -> Outcome {
    if let Some(served) = setup.options.loading.model.as_deref().and_then(library::served::named) {
        return server::start(served.server, setup);
    }
    let (folders, name) = (setup.folders.clone(), setup.options.loading.model.clone());
    let options = setup.load_options(PathBuf::new());
    let quantize = options.quantize;
    let (catalog, chosen) = interrupt::aside(move || survey(name.as_deref(), &folders, quantize))?;
    let warnings = catalog.specialists.iter().flat_map(|entry| library::ignored_keys(&entry.specialist));
    warnings.for_each(|warning| output::note(&warning));
    let asked = options.clone();
    // The list is of use even where the device cannot be had.
    let offer = interrupt::aside(move || Ok(engine::offer(&asked)))?;
    let offer = offer.inspect_err(|problem| output::note(&problem.to_string())).ok();
    let report = Report::new(&catalog, chosen.as_deref(), &options, offer.as_ref(), os::memory());
    if setup.options.json { output::json(&report) } else { output::text(&text::draw(&report, &setup.folders)) }
}

/// The catalog, and the path of the named or default model. Nothing is downloaded.
fn survey(name: Option<&str>, folders: &Folders, quantize: Quantize) -> Result<(Catalog, Option<PathBuf>)> {
    let chosen = match name.map(|name| library::find(name, folders)).transpose()? {
        Some(Found::Local(path)) => Some(engine::inspect(&path, quantize).map(|_| path)?),
        Some(Found::Remote(repo)) => bail!("{repo} is not downloaded. `sconce pull {repo}` downloads it."),
        None => library::default_model(folders, quantize).path,
    };
    let also: Vec<_> = chosen.iter().cloned().chain(library::recent_on_disk(folders)).collect();
    Ok((Scanner::default().scan(folders, quantize, &also, None), chosen))
}
