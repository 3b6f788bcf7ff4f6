//! Downloads the files of a repository that a model or a specialist needs, and no others.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use super::blob;
use super::bundle::{self, Bundle, CONFIG, Layout};
use super::hub::{self, Hub};
use super::listing::{Entry, Listing, invalid_name};
use super::offering::{Offering, variant};
use super::transfer::Fault;
use crate::config::Folders;
use crate::engine::{self, Preview, Purpose};
use crate::error::{Error, InFile, Result, bail};
use crate::library::address::Address;
use crate::library::cache::{self, Repo};
use crate::library::specialist;
use crate::{os, text_file, units};

const IS_AN_ADAPTER: &str = "is a LoRA adapter, not a model. Give it with -a (in the chat, /adapter).";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Model,
    /// Or a model.
    Encoder,
    Specialist,
    Either,
}

/// [`download`], [`download_specialist`], [`download_encoder`] or [`download_either`].
pub type Fetch = fn(&str, &Folders, &AtomicBool, &mut dyn FnMut(u64, u64)) -> Result<PathBuf>;

/// Downloads the model in `owner/repo[:QUANT]` and returns the path to load. With no `QUANT` that is its folder of
/// weights, or else the best GGUF that fits. Blocks; reports `(done, total)` bytes; returns `Error::Cancelled` within
/// 100 ms of `cancel`. Any number may run at once.
pub fn download(
    spec: &str,
    folders: &Folders,
    cancel: &AtomicBool,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf> {
    fetch(Kind::Model, spec, folders, cancel, progress)
}

/// As [`download`], for a PEFT folder or a GGUF LoRA.
pub fn download_specialist(
    spec: &str,
    folders: &Folders,
    cancel: &AtomicBool,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf> {
    fetch(Kind::Specialist, spec, folders, cancel, progress)
}

/// As [`download`], and it may be a sentence encoder.
pub fn download_encoder(
    spec: &str,
    folders: &Folders,
    cancel: &AtomicBool,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf> {
    fetch(Kind::Encoder, spec, folders, cancel, progress)
}

/// As [`download`], for whichever of the two `spec` holds.
pub fn download_either(
    spec: &str,
    folders: &Folders,
    cancel: &AtomicBool,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf> {
    fetch(Kind::Either, spec, folders, cancel, progress)
}

fn fetch(
    kind: Kind,
    spec: &str,
    folders: &Folders,
    cancel: &AtomicBool,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf> {
    let address = Address::required(spec)?;
    let repo = Repo::new(&folders.hub, &address.repo);
    if let Some(path) = hub::offline_switch().and_then(|_| repo.downloaded(address.wanted.as_deref())) {
        return Ok(path);
    }
    ask(kind, &address, folders, cancel, |hub| {
        let listing = Listing::of(hub)?;
        let bundle = choose(kind, &address, &repo, &listing).in_file(Path::new(hub.repo))?;
        check_names(hub, &listing.commit, &bundle)?;
        check_space(&address, &repo, &bundle, &folders.hub)?;
        bring(kind, hub, &repo, &listing.commit, &bundle, progress)
    })
}

/// Does `work` with the hub, and says what to do if it cannot be reached.
pub(super) fn ask<T>(
    kind: Kind,
    address: &Address,
    folders: &Folders,
    cancel: &AtomicBool,
    work: impl FnOnce(&Hub) -> Result<T, Fault>,
) -> Result<T> {
    let (noun, option, command, folder) = match kind {
        Kind::Model | Kind::Either => ("model", "-m", "/model", &folders.models),
        Kind::Encoder => ("model", "--encoder", "", &folders.models),
        Kind::Specialist => ("specialist", "-a", "/adapter", &folders.adapters),
    };
    let in_the_chat = if command.is_empty() { String::new() } else { format!(" (in the chat, {command} PATH)") };
    let local = format!(
        "To use a {noun} that is already on this machine, run `sconce {option} PATH`{in_the_chat}, or put it in {}.",
        folder.display()
    );
    if let Some(switch) = hub::offline_switch() {
        bail!("{address} cannot be fetched while offline, and {switch} is set. {local}");
    }
    let hub = Hub::new(&address.repo, cancel);
    work(&hub).map_err(|fault| match fault {
        Fault::Fatal(error) => error,
        Fault::Unreachable(cause) => Error::new(format!(
            "Could not reach {} to download {address}: {cause}. Check the network. {local}",
            hub.endpoint
        )),
        Fault::Dropped(cause) => {
            Error::new(format!("Could not finish downloading {address}: {cause}. Try again to resume it. {local}"))
        }
        Fault::Limited(wait) => Error::new(format!(
            "{address}: {} has had too many requests (429). Try again {}; with HF_TOKEN set, the limit is higher.",
            hub.endpoint,
            wait.map_or("later".into(), |wait| format!("in {} s", wait.as_secs()))
        )),
    })
}

fn choose(kind: Kind, address: &Address, repo: &Repo, listing: &Listing) -> Result<Bundle> {
    let mut bundles = bundle::all(listing)?;
    if let Some(wanted) = &address.wanted {
        bundles = vec![bundle::named(wanted, &bundles)?];
    }
    match kind {
        Kind::Model | Kind::Encoder => bundles.retain(|bundle| bundle.layout != Layout::Peft),
        Kind::Specialist => bundles.retain(|bundle| bundle.layout != Layout::Folder),
        Kind::Either => {}
    }
    let chosen = match &bundles[..] {
        [] if kind != Kind::Specialist => bail!("{IS_AN_ADAPTER}"),
        [] => bail!("{}", specialist::IS_A_MODEL),
        [first, ..] if first.quantisation().is_none() && first.obstacle.is_none() => first,
        [only] => only,
        several => {
            let variants = several.iter().map(|bundle| variant(&address.repo, repo, &listing.commit, bundle));
            let offering = Offering::of(&address.repo, false, variants.collect());
            let best = offering.best(os::memory().map(os::Memory::free_bytes)).map(|index| &offering.variants[index]);
            let Some(best) = several.iter().find(|bundle| best.is_some_and(|best| best.name == bundle.name)) else {
                bail!("has nothing that runs and fits in free memory. `sconce pull {address} --list` says why.");
            };
            best
        }
    };
    chosen.obstacle.as_ref().map_or_else(|| Ok(chosen.clone()), |obstacle| Err(Error::new(obstacle)))
}

fn check_names(hub: &Hub, commit: &str, bundle: &Bundle) -> Result<(), Fault> {
    let Some(name) = bundle.files.iter().find_map(Entry::unsafe_name) else { return Ok(()) };
    // A gated repository masks its hashes, and its refusal is the better message.
    if name.starts_with("**") {
        hub.start_of(commit, &bundle.files[0].path, 1)?;
    }
    Err(invalid_name(hub.repo, name).into())
}

fn check_space(address: &Address, repo: &Repo, bundle: &Bundle, hub: &Path) -> Result<()> {
    let needed = bundle.files.iter().map(|file| blob::missing_bytes(repo, file)).fold(0, u64::saturating_add);
    if let Some(free) = os::free_disk_bytes(hub).filter(|&free| free < needed) {
        let [needed, free] = [needed, free].map(units::bytes);
        bail!(
            "{address} needs {needed} of disk space, and {} has {free} free. Free some space, or set HF_HOME to a \
             folder on another disk.",
            hub.display()
        );
    }
    Ok(())
}

fn bring(
    kind: Kind,
    hub: &Hub,
    repo: &Repo,
    commit: &str,
    bundle: &Bundle,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<PathBuf, Fault> {
    let (name, total, mut done) = (Path::new(hub.repo), bundle.bytes(), 0);
    let vet = |preview: &Preview| vet(kind, preview).in_file(name);
    for file in &bundle.files {
        blob::fetch(hub, repo, commit, file, &vet, &mut |bytes| progress(done + bytes, total))?;
        done += file.bytes();
        progress(done, total);
        if file.path == CONFIG {
            let config = text_file::read(&repo.blob(file.hash()), 16 << 20)?;
            if kind != Kind::Encoder || !engine::is_encoder_config(&config) {
                engine::check_config(&config).in_file(name)?;
            }
        }
    }
    // The config or the first part is linked last, so there is no model until everything else is in place.
    for file in bundle.files.iter().rev() {
        repo.link(commit, &file.path, file.hash())?;
    }
    let snapshot = repo.snapshot(commit);
    if bundle.layout == Layout::Folder && !cache::is_complete(&snapshot) {
        return Err(Error::new(format!("{}: the repository lacks some of its weight files.", hub.repo)).into());
    }
    repo.set_main(commit)?;
    Ok(bundle.quantisation().map_or(snapshot.clone(), |one| snapshot.join(&one.files[0])))
}

/// Judges a GGUF file by as much of its header as has arrived.
fn vet(kind: Kind, preview: &Preview) -> Result<()> {
    match (kind, preview.purpose) {
        (Kind::Model | Kind::Encoder, Purpose::Adapter) => bail!("{IS_AN_ADAPTER}"),
        (Kind::Specialist, Purpose::Model) => bail!("{}", specialist::IS_A_MODEL),
        _ => preview.check_architecture().and_then(|()| preview.check_types()),
    }
}
