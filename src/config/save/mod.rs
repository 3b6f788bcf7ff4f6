//! Writes one top-level setting into the user's config, and leaves every other byte as it is.

mod edit;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use super::{MAX_FILE_BYTES, first_start};
use crate::error::{InFile, Result};
use crate::text_file;

pub fn save(path: &Path, key: &str, value: &str) -> Result<()> {
    set(path, key, &toml::Value::from(value).to_string())
}

pub fn save_flag(path: &Path, key: &str, value: bool) -> Result<()> {
    set(path, key, &value.to_string())
}

/// `value` is TOML.
fn set(path: &Path, key: &str, value: &str) -> Result<()> {
    let not_saved = |cause: String| format!("{cause}, so {key} was not saved. Set {key} = {value} there yourself.");
    let failed = |cause: io::Error| not_saved(format!("cannot be written ({cause})"));
    if path.symlink_metadata().is_err() {
        first_start::write_config(path).map_err(failed).in_file(path)?;
    }
    let text = text_file::read(path, MAX_FILE_BYTES)?;
    let edited = edit::set(&text, key, value).map_err(|cause| not_saved(cause.to_owned())).in_file(path)?;
    replace(path, &edited).map_err(failed).in_file(path)
}

/// In one step, in the encoding that it has, and behind a link if `path` is one.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let permissions = path.metadata()?.permissions();
    // A rename would get past this.
    if permissions.readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(&encoded_like(&fs::read(&path)?, text))?;
    file.as_file().set_permissions(permissions)?;
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}

fn encoded_like(old: &[u8], text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match old {
        [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [0xef, 0xbb, 0xbf, ..] => marked.into_bytes(),
        _ => text.into(),
    }
}
