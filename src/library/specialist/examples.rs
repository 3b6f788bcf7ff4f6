//! Saves a message as an example: in the specialist's card, or in `examples.toml` if that card is not the user's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml_edit::{Array, DocumentMut, Item, Table, Value};

use super::{NONE, Specialist, card, roster};
use crate::config::{self, Folders};
use crate::error::{InFile, Result, bail};
use crate::library::stores;
use crate::new_file::write_atomically;
use crate::text_file;

const VERSION: i64 = 1;
const KEY: &str = "examples";
/// Well past what the router reads of it.
const MAX_EXAMPLE_BYTES: usize = 1000;

/// By the family of each specialist, and [`NONE`] for the base model.
pub type Saved = BTreeMap<String, Vec<String>>;

pub fn file(folders: &Folders) -> PathBuf {
    folders.state.join("examples.toml")
}

pub fn read(path: &Path) -> Result<Saved> {
    #[derive(Deserialize)]
    struct Contents {
        version: Option<i64>,
        #[serde(default)]
        examples: Saved,
    }
    let Some(text) = text_of(path)? else { return Ok(Saved::new()) };
    match toml::from_str(&text).map_err(|cause| format!("{}.", cause.message())).in_file(path)? {
        Contents { version: Some(newer), .. } if newer > VERSION => {
            bail!("{}: version {newer} was written by a newer sconce. Update sconce.", path.display())
        }
        Contents { examples, .. } => Ok(examples),
    }
}

fn text_of(path: &Path) -> Result<Option<String>> {
    path.symlink_metadata().is_ok().then(|| text_file::read(path, card::MAX_FILE_BYTES)).transpose()
}

/// For `specialist`, or else for the base model. Returns the file that has it.
pub fn save_example(specialist: Option<&Specialist>, message: &str, folders: &Folders) -> Result<PathBuf> {
    let (message, path) = (message.trim(), file(folders));
    let message = &message[..message.floor_char_boundary(MAX_EXAMPLE_BYTES)];
    // The latest word on a message is the one that counts.
    if read(&path)?.values().flatten().any(|old| old == message) {
        edit(&path, |document| {
            let lists =
                document.get_mut(KEY)?.as_table_like_mut()?.iter_mut().filter_map(|(_, list)| list.as_array_mut());
            lists.for_each(|list| list.retain(|old| old.as_str() != Some(message)));
            Some(())
        })?;
    }
    let is_own = |path: &&Path| {
        let mut adapters = [&folders.adapters].into_iter().chain(&folders.more_adapters);
        adapters.any(|folder| path.starts_with(folder))
            || !stores::all(folders).iter().any(|one| path.starts_with(&one.path))
    };
    if let Some(card) = specialist.and_then(|one| one.source.path()).filter(is_own).map(card::beside)
        && edit(&card, |document| add(document.as_table_mut(), KEY, message)).is_ok()
    {
        return Ok(card);
    }
    let family = specialist.map_or(NONE.into(), roster::family);
    edit(&path, |document| {
        document.entry("version").or_insert(VERSION.into());
        add(document.entry(KEY).or_insert_with(toml_edit::table).as_table_mut()?, &family, message)
    })?;
    Ok(path)
}

/// Keeps the file's comments, line ends and encoding.
fn edit(path: &Path, change: impl FnOnce(&mut DocumentMut) -> Option<()>) -> Result<()> {
    let old = text_of(path)?;
    let document = old.as_deref().unwrap_or_default().parse::<DocumentMut>();
    let mut document = document.map_err(|cause| format!("{}.", cause.message())).in_file(path)?;
    change(&mut document).ok_or("its examples are not a list, so none was added.").in_file(path)?;
    let mut text = document.to_string();
    if old.as_ref().is_some_and(|old| old.contains("\r\n")) {
        text = text.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    if text.len() as u64 > card::MAX_FILE_BYTES / 2 {
        bail!("{}: too long for another example. Remove some.", path.display());
    }
    if old.is_some() { config::replace(path, &text) } else { write_atomically(path, text.as_bytes()) }.in_file(path)
}

fn add(table: &mut Table, key: &str, message: &str) -> Option<()> {
    let key = table.iter().map(|(own, _)| own).find(|own| own.eq_ignore_ascii_case(key)).unwrap_or(key).to_owned();
    let item = table.entry(&key).or_insert(Array::new().into());
    // One text counts as a list of one.
    if let Some(only) = item.as_str() {
        *item = Item::from(Array::from_iter([only]));
    }
    let list = item.as_array_mut()?;
    if list.iter().all(|old| old.as_str() != Some(message)) {
        let mut value = Value::from(message);
        value.decor_mut().set_prefix(format!("{}\n    ", list.trailing().as_str().unwrap_or_default().trim_end()));
        list.push_formatted(value);
        list.set_trailing("\n");
        list.set_trailing_comma(true);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_is_added_once_and_the_rest_of_the_card_stays() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}# Mine\r\nExamples = [\r\n    'a', # first\r\n]\r\nsystem = 'x'\r\n").unwrap();
        for _ in 0..2 {
            edit(file.path(), |document| add(document.as_table_mut(), KEY, "b")).unwrap();
        }
        let wanted = "\u{feff}# Mine\r\nExamples = [\r\n    'a', # first\r\n    \"b\",\r\n]\r\nsystem = 'x'\r\n";
        assert_eq!(std::fs::read_to_string(&file).unwrap(), wanted);

        let awkward = "\"\"\" ''' \\ \u{1b}[2J\n[x]";
        std::fs::write(&file, "examples = 'a'").unwrap();
        edit(file.path(), |document| add(document.as_table_mut(), KEY, awkward)).unwrap();
        assert_eq!(toml::from_str::<Saved>(&std::fs::read_to_string(&file).unwrap()).unwrap()[KEY], ["a", awkward]);
    }
}
