//! Makes files: an export, never over one that exists, and a replacement that is never seen in part.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, bail};
use crate::home::expand_home;

pub enum Place {
    /// It is made if it is missing, and the file gets a name that is free.
    Folder(PathBuf),
    File(PathBuf),
}

impl Place {
    pub fn typed(typed: &Path) -> Self {
        let path = expand_home(typed);
        let is_folder = path.is_dir() || typed.to_string_lossy().ends_with(std::path::is_separator);
        if is_folder { Self::Folder(path) } else { Self::File(path) }
    }
}

pub struct NewFile<'a> {
    /// What errors call it.
    pub what: &'a str,
    pub stem: &'a str,
    pub extension: &'a str,
    pub text: &'a str,
    pub is_private: bool,
}

impl NewFile<'_> {
    pub fn write(&self, place: &Place) -> Result<PathBuf> {
        let Self { what, stem, extension, .. } = self;
        let folder = match place {
            Place::File(path) => return self.create(path).map_err(|cause| self.failure(path, &cause)),
            Place::Folder(folder) => folder,
        };
        std::fs::create_dir_all(folder).map_err(|cause| self.failure(folder, &cause))?;
        for copy in 1..1000 {
            let name = if copy == 1 { format!("{stem}.{extension}") } else { format!("{stem}-{copy}.{extension}") };
            let path = folder.join(name);
            match self.create(&path) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                written => return written.map_err(|cause| self.failure(&path, &cause)),
            }
        }
        bail!("{}: every name for the {what} is taken. Give a file name.", folder.display())
    }

    fn create(&self, path: &Path) -> io::Result<PathBuf> {
        let mut file = if self.is_private { create_private(path) } else { File::create_new(path) }?;
        file.write_all(self.text.as_bytes()).inspect_err(|_| drop(std::fs::remove_file(path)))?;
        Ok(std::path::absolute(path).unwrap_or_else(|_| path.into()))
    }

    fn failure(&self, path: &Path, cause: &io::Error) -> Error {
        let exists = cause.kind() == ErrorKind::AlreadyExists;
        let cause = if exists { "it exists already".into() } else { cause.to_string() };
        Error::new(format!("The {} was not saved as {}: {cause}. Give another path.", self.what, path.display()))
    }
}

/// A new file that only the user can read.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

/// Replaces the file in one step, so that a reader sees the old contents or the new.
pub fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // Opened by hand because a temporary file is private, and the hub cache may be shared between users.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(contents)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
