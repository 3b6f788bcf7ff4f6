//! Turns what the user typed for a server's model or specialist into its whole name. This asks the server.

use std::path::{Path, PathBuf};

use super::specialist::{AUTO, NONE};
use super::{Choice, MAX_SCALE, Specialist};
use crate::config::Folders;
use crate::engine::protocol::{AdapterSource, Served};
use crate::error::{Result, bail};
use crate::remote::{self, Listing, Offered};

/// `None` unless `typed` starts with an `@` and is no file's name.
pub fn named(typed: &str) -> Option<Served<'_>> {
    Served::of(typed.trim()).filter(|_| !Path::new(typed).exists())
}

pub fn model(served: Served, folders: &Folders) -> Result<PathBuf> {
    let listing = remote::listing(&folders.servers, served)?;
    Ok(path_of(&listing, listing.model(served.name)?))
}

pub fn path_of(listing: &Listing, offered: &Offered) -> PathBuf {
    Served { server: &listing.server, name: &offered.name }.path()
}

pub fn specialist_of(listing: &Listing, offered: &Offered) -> Specialist {
    let mut specialist = Specialist::bare(offered.name.clone(), AdapterSource::Path(path_of(listing, offered)));
    specialist.description = Some(format!("A LoRA adapter on {}", listing.server));
    specialist
}

/// The name may end in a scale.
pub fn specialist(served: Served, folders: &Folders) -> Result<Choice> {
    let listing = remote::listing(&folders.servers, served)?;
    let is_whole = listing.specialists.iter().any(|one| one.name == served.name);
    let scaled = served.name.rsplit_once(':').and_then(|(name, scale)| Some((name, scale.trim().parse::<f32>().ok()?)));
    let (name, scale) = scaled.filter(|_| !is_whole).unwrap_or((served.name, 1.0));
    if !(-MAX_SCALE..=MAX_SCALE).contains(&scale) {
        bail!("{}: the scale must be a number from -{MAX_SCALE} to {MAX_SCALE}.", served.name);
    }
    let offered = listing.specialist(name)?;
    let typed = path_of(&listing, offered).display().to_string();
    Ok(Choice { typed, specialist: specialist_of(&listing, offered), scale: scale + 0.0 })
}

/// With a `model` on a server, a specialist's plain name means one of that server's.
pub fn beside(model: Option<&Path>, typed: &str) -> String {
    let is_plain =
        Served::of(typed).is_none() && ![AUTO, NONE].iter().any(|word| word.eq_ignore_ascii_case(typed.trim()));
    match model.and_then(Served::of).filter(|_| is_plain) {
        Some(served) => Served { name: typed, ..served }.to_string(),
        None => typed.into(),
    }
}
