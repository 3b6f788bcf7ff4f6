//! Reads the files that a message names, and lists folders for their completion.

use std::io::Read;
use std::path::Path;

use crate::app::mention::PUNCTUATION;
use crate::app::{File, Named};
use crate::chat::{Attachment, is_part_of_database};
use crate::config::expand_home;
use crate::error::{InFile, bail};
use crate::{picture_file, text_file, units};

/// About a million tokens.
const LIMIT_BYTES: u64 = 4 << 20;
const MOST_ENTRIES: usize = 5000;

/// Punctuation at the end of `typed` is the sentence's, unless the file's name has it.
pub fn read(typed: &str, database: &Path, count_tokens: impl Fn(&Attachment) -> Option<usize>) -> File {
    let shorter = |name: &&str| -> Option<usize> { name.strip_suffix(PUNCTUATION).map(str::len) };
    let mut names = std::iter::successors(Some(typed), |name| Some(&typed[..shorter(name)?]));
    let found = names.find_map(|name| Some((name, expand_home(Path::new(name)).metadata().ok()?)));
    let Some((name, metadata)) = found.filter(|(_, metadata)| !metadata.is_dir()) else { return Ok(None) };
    let path = expand_home(Path::new(name));
    if !metadata.is_file() {
        bail!("{name} is a device or a pipe. Only text files, pictures and videos can be attached.");
    }
    if is_part_of_database(&path, database) {
        bail!("{name} is the database of chats. Only text files, pictures and videos can be attached.");
    }
    let counted = |file: Attachment| Ok(Some(Attachment { tokens: count_tokens(&file), path: name.into(), ..file }));
    if picture_file::is_one(&path) {
        return counted(Attachment { pictures: picture_file::read(&path)?, ..Attachment::default() });
    }
    let mut bytes = Vec::new();
    if metadata.len() <= LIMIT_BYTES {
        let file = std::fs::File::open(&path).in_file(Path::new(name))?;
        file.take(LIMIT_BYTES + 1).read_to_end(&mut bytes).in_file(Path::new(name))?;
    }
    let size = metadata.len().max(bytes.len() as u64);
    if size > LIMIT_BYTES {
        bail!(
            "{name} is too large to attach: {}, where the limit is {}.",
            units::bytes(size),
            units::bytes(LIMIT_BYTES)
        );
    }
    let has_nul = bytes.contains(&0);
    let text = match text_file::decode(bytes) {
        Some(text) if !text.contains('\0') => text.replace("\r\n", "\n"),
        _ if has_nul => {
            bail!("{name} is a binary file. Only text, videos, and PNG, JPEG, WebP and GIF pictures can be attached.")
        }
        _ => bail!("{name} is not UTF-8 text. Convert it, to attach it."),
    };
    counted(Attachment { text, ..Attachment::default() })
}

/// By name. A folder that cannot be read is empty.
pub fn list(typed: &str) -> Vec<Named> {
    let folder = expand_home(Path::new(if typed.is_empty() { "." } else { typed }));
    let named = |entry: std::fs::DirEntry| {
        let metadata = entry.path().metadata().ok()?;
        Some(Named {
            name: entry.file_name().into_string().ok()?,
            bytes: (!metadata.is_dir()).then_some(metadata.len()),
        })
    };
    let mut entries: Vec<_> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES).filter_map(named).collect();
    entries.sort_by_cached_key(|entry| entry.name.to_lowercase());
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attach(name: &str, bytes: &[u8], suffix: &str) -> File {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), bytes).unwrap();
        read(&format!("{}/{name}{suffix}", folder.path().display()), &folder.path().join("chats.db"), |file| {
            Some(file.text.len())
        })
    }

    #[test]
    fn text_is_read_in_any_usual_encoding_and_without_the_sentences_punctuation() {
        for (bytes, suffix) in [(&b"\xef\xbb\xbfa\r\n"[..], ""), (b"\xff\xfea\0\n\0", ")?"), (b"a\n", ".")] {
            let file = attach("é (1).txt", bytes, suffix).unwrap().unwrap();
            assert_eq!((file.text.as_str(), file.tokens, file.path.ends_with(".txt")), ("a\n", Some(2), true));
        }
        assert_eq!(attach("a.txt", b"", "x"), Ok(None));
    }

    #[test]
    fn a_binary_or_oversized_file_is_refused_with_the_reason() {
        assert!(attach("chats.db", b"a", "").unwrap_err().to_string().contains("the database of chats"));
        let large = vec![b'a'; 5 << 20];
        for (bytes, reason) in [
            (&b"\x7fELF\0"[..], "a binary file"),
            (b"caf\xe9", "not UTF-8"),
            (&large, "5 MiB, where the limit is 4 MiB"),
        ] {
            assert!(attach("file", bytes, "").unwrap_err().to_string().contains(reason), "{reason}");
        }
    }
}
