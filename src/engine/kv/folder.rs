//! The folder of saved conversations, kept within its budget.

use std::fs::DirBuilder;
use std::io;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use crate::engine::protocol::Saved;

const FOLDER: &str = "kv";
/// Of the disk, for everything else.
const LEFT_FREE_BYTES: u64 = 1 << 30;

fn stem(name: &str) -> String {
    format!("{:016x}-", xxh3_64(name.as_bytes()))
}

/// Deletes all that has been saved under `name`.
pub fn forget_saved(cache_dir: &Path, name: &str) {
    let (files, stem) = (std::fs::read_dir(cache_dir.join(FOLDER)).into_iter().flatten().flatten(), stem(name));
    for file in files.filter(|file| file.file_name().to_string_lossy().starts_with(&stem)) {
        let _ = std::fs::remove_file(file.path());
    }
}

impl Saved {
    /// `variant` tells the conversation's files of one kind apart. Makes the folder, which only the user can read.
    pub(in crate::engine) fn file(&self, variant: u64, extension: &str) -> io::Result<PathBuf> {
        let (folder, mut builder) = (self.cache_dir.join(FOLDER), DirBuilder::new());
        std::fs::create_dir_all(&self.cache_dir)?;
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder)?;
        Ok(folder.join(format!("{}{variant:016x}.{extension}", stem(&self.name))))
    }

    /// Deletes the other files that have gone unused the longest, until `own` can have `wanted` bytes. Returns how many
    /// it may have.
    pub(in crate::engine) fn make_room(&self, own: &Path, wanted: u64) -> io::Result<u64> {
        let (folder, mut others, mut used) = (self.cache_dir.join(FOLDER), Vec::new(), 0);
        for file in std::fs::read_dir(&folder)?.flatten() {
            let Ok(metadata) = file.metadata() else { continue };
            used += metadata.len();
            others.extend((file.path() != own).then(|| (metadata.modified().ok(), metadata.len(), file.path())));
        }
        let on_disk =
            crate::os::free_disk_bytes(&folder).map_or(u64::MAX, |free| (free + used).saturating_sub(LEFT_FREE_BYTES));
        let (budget, mut theirs) = (self.budget_bytes.min(on_disk), others.iter().map(|other| other.1).sum::<u64>());
        others.sort();
        for (_, bytes, path) in others {
            if theirs + wanted.min(budget) > budget && std::fs::remove_file(path).is_ok() {
                theirs -= bytes;
            }
        }
        Ok(wanted.min(budget.saturating_sub(theirs)))
    }
}
