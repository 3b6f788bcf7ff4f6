//! Chooses a model when none is named.

use std::path::{Path, PathBuf};

use super::headers::Headers;
use super::scan::Candidate;
use super::stores::{self, Store};
use super::{DefaultModel, STARTER, cache, last_used, quantisation};
use crate::config::Folders;
use crate::engine::protocol::Quantize;
use crate::error::Result;
use crate::{os, units};

/// A folder full of unusable files must not bury the chat in notices.
const MAX_NOTICES: usize = 8;

/// The last model used, else the largest in the models folder that fits, else the starter if it is downloaded, else the
/// largest from anywhere that fits with ease.
pub fn default_model(folders: &Folders, quantize: Quantize) -> DefaultModel {
    let mut headers = Headers::recall(folders);
    let mut weigh = |model: &Candidate| headers.inspect(model, quantize).map(|outline| outline.weight_bytes);
    let mut notices = Vec::new();
    let last = last_used::recent_models(folders).into_iter().next();
    let gone = last.clone().filter(|path| path.try_exists().is_ok_and(|is_there| !is_there));
    match last.as_deref().filter(|_| gone.is_none()).map(|path| weigh(&Candidate::at(path))) {
        Some(Ok(_)) => return DefaultModel { path: last, gone, starter_bytes: 0, notices },
        Some(Err(reason)) => notices.push(format!("Passed over the last model used. {reason}")),
        None => {}
    }
    let mut usable = Vec::new();
    for model in Store::own(folders).candidates(&mut cache::is_complete) {
        match weigh(&model) {
            Ok(weight_bytes) => usable.push((model.path, weight_bytes)),
            Err(_) if last.as_ref() == Some(&model.path) || quantisation::is_companion(&model.name) => {}
            Err(reason) => notices.push(format!("Passed over {reason}")),
        }
    }
    let available_bytes = os::memory().map_or(u64::MAX, |memory| memory.available_bytes);
    let path = largest_that_fits(usable, available_bytes, &mut notices)
        .or_else(|| cache::Repo::new(&folders.hub, STARTER).complete_snapshot())
        .or_else(|| from_any_store(folders, available_bytes / 2, weigh));
    if notices.len() > MAX_NOTICES {
        let more = notices.split_off(MAX_NOTICES - 1).len();
        notices.push(format!("Passed over {more} more in {}.", folders.models.display()));
    }
    let starter_bytes = cache::Repo::new(&folders.hub, STARTER).unfinished_bytes();
    DefaultModel { path, gone, starter_bytes, notices }
}

pub fn no_longer_at(gone: &Path) -> String {
    format!("The last model used is no longer at {}.", gone.display())
}

/// Reads headers only until one will do.
fn from_any_store(
    folders: &Folders,
    room_bytes: u64,
    mut weigh: impl FnMut(&Candidate) -> Result<u64>,
) -> Option<PathBuf> {
    let mut known = stores::candidates(&stores::all(folders), &mut cache::is_complete);
    known.sort_by_cached_key(|model| std::cmp::Reverse(model.stored_bytes()));
    let will_do = |model: &Candidate| weigh(model).is_ok_and(|weight_bytes| needed_bytes(weight_bytes) <= room_bytes);
    known.into_iter().find(will_do).map(|model| model.path)
}

/// With headroom for the KV cache of a conversation, and for the program itself.
pub fn needed_bytes(weight_bytes: u64) -> u64 {
    weight_bytes.saturating_add(weight_bytes / 8 + (256 << 20))
}

fn largest_that_fits(
    mut models: Vec<(PathBuf, u64)>,
    available_bytes: u64,
    notices: &mut Vec<String>,
) -> Option<PathBuf> {
    models.sort_by_key(|&(_, weight_bytes)| std::cmp::Reverse(weight_bytes));
    for (path, weight_bytes) in models {
        let needed_bytes = needed_bytes(weight_bytes);
        if needed_bytes <= available_bytes {
            return Some(path);
        }
        let [needed, available] = [needed_bytes, available_bytes].map(units::bytes);
        notices.push(format!("Passed over {}: it needs ~{needed} of memory, and {available} is free.", path.display()));
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_model_that_would_leave_no_headroom_is_passed_over() {
        let models = [("small", 1 << 30), ("tight", 4 << 30), ("middle", 3 << 30)].map(|(name, n)| (name.into(), n));
        let mut notices = Vec::new();
        assert_eq!(super::largest_that_fits(models.into(), (4 << 30) + 1, &mut notices), Some("middle".into()));
        assert_eq!(notices, ["Passed over tight: it needs ~4.8 GiB of memory, and 4.0 GiB is free."]);
    }
}
