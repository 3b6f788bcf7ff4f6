//! Brings one file into the cache: locked, resumed, checked, and only then given its name.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::hub::{Hub, RETRY_DELAYS};
use super::listing::Entry;
use super::transfer::{self, Fault};
use crate::engine::Preview;
use crate::error::{Error, Result};
use crate::library::address::is_gguf;
use crate::library::cache::{PARTIAL, Repo};

/// The largest published GGUF headers are about 16 MB.
const MAX_HEADER_BYTES: usize = 32 << 20;

type Vet<'a> = &'a dyn Fn(&Preview) -> Result<()>;

/// How much of the file is yet to be written.
pub fn missing_bytes(repo: &Repo, entry: &Entry) -> u64 {
    let blob = repo.blob(entry.hash());
    let held = size(&blob).filter(|&bytes| bytes == entry.bytes()).or_else(|| size(&blob.with_extension(PARTIAL)));
    entry.bytes().saturating_sub(held.unwrap_or(0))
}

/// `vet` sees a GGUF file's header as it arrives, and can refuse the rest. `progress` is told how many bytes of this
/// file are on disk.
pub fn fetch(
    hub: &Hub,
    repo: &Repo,
    commit: &str,
    entry: &Entry,
    vet: Vet,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Fault> {
    let blob = repo.blob(entry.hash());
    let partial = blob.with_extension(PARTIAL);
    let _lock = lock(&repo.lock(entry.hash()), hub.cancel, &mut || progress(size(&partial).unwrap_or(0)))?;
    if size(&blob) == Some(entry.bytes()) {
        return Ok(());
    }
    let mut part = Part::open(partial, is_gguf(&entry.path).then_some(vet), hub.cancel)?;
    // Without a checksum, nothing could vouch for what an earlier run left.
    if part.bytes > entry.bytes() || entry.sha256().is_none() {
        part.clear()?;
    }
    let resumed = part.bytes > 0;
    complete(&mut part, hub, commit, entry, progress)?;
    if resumed && !part.matches(entry) {
        part.clear()?;
        complete(&mut part, hub, commit, entry, progress)?;
    }
    if !part.matches(entry) {
        let _ = fs::remove_file(&part.path);
        let cause = "arrived damaged: its size or checksum is not the published one. Try again.";
        return Err(Error::new(format!("{}: {} {cause}", hub.repo, entry.path)).into());
    }
    let Part { file, path, .. } = part;
    let synced = transfer::aside(hub.cancel, move || file.sync_all())?;
    Ok(synced.and_then(|()| fs::rename(&path, &blob)).map_err(|cause| disk_error(&path, &cause))?)
}

/// Keeps trying for as long as the tries get further.
fn complete(
    part: &mut Part,
    hub: &Hub,
    commit: &str,
    entry: &Entry,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Fault> {
    let (mut furthest, mut delays) = (part.bytes, RETRY_DELAYS.into_iter());
    while part.bytes < entry.bytes() {
        progress(part.bytes);
        let fault = match append(part, hub, commit, entry, progress) {
            Ok(()) => break,
            Err(fault) => fault,
        };
        if part.bytes > furthest {
            (furthest, delays) = (part.bytes, RETRY_DELAYS.into_iter());
        }
        let Some(delay) = delays.next() else { return Err(fault) };
        fault.wait_out(delay, hub.cancel)?;
    }
    Ok(())
}

fn append(part: &mut Part, hub: &Hub, commit: &str, entry: &Entry, progress: &mut dyn FnMut(u64)) -> Result<(), Fault> {
    let (start, transfer) = hub.file(commit, &entry.path, part.bytes)?;
    // A server that ignores the range sends again what is on disk, which is kept in case this try fails too.
    let mut repeated = part.bytes - start;
    while part.bytes < entry.bytes() {
        let chunk = transfer.next_chunk()?.ok_or_else(|| Fault::Dropped("the connection dropped".into()))?;
        let skip = repeated.min(chunk.len() as u64);
        repeated -= skip;
        part.write(&chunk[skip as usize..])?;
        part.vet(part.bytes >= entry.bytes())?;
        progress(part.bytes.min(entry.bytes()));
    }
    Ok(())
}

/// The `.incomplete` file, with the running checksum of what it holds.
struct Part<'a> {
    path: PathBuf,
    file: File,
    bytes: u64,
    hasher: Sha256,
    /// Until the whole header has passed it.
    vet: Option<Vet<'a>>,
    /// How many bytes it was last shown.
    vetted: u64,
}

impl<'a> Part<'a> {
    fn open(path: PathBuf, vet: Option<Vet<'a>>, cancel: &AtomicBool) -> Result<Self> {
        let file = open(&path).map_err(|cause| disk_error(&path, &cause))?;
        let (mut bytes, mut hasher, mut buffer) = (0, Sha256::new(), vec![0; 1 << 20]);
        let mut existing = (&file).take(size(&path).unwrap_or(0));
        while let n @ 1.. = existing.read(&mut buffer).map_err(|cause| disk_error(&path, &cause))? {
            transfer::check(cancel)?;
            hasher.update(&buffer[..n]);
            bytes += n as u64;
        }
        Ok(Self { path, file, bytes, hasher, vet, vetted: 0 })
    }

    /// Looks again each time the file has doubled. One that is refused is not kept.
    fn vet(&mut self, is_complete: bool) -> Result<()> {
        let is_due = is_complete || self.bytes >= (2 * self.vetted).max(Preview::GLANCE_BYTES as u64);
        let Some(vet) = self.vet.filter(|_| is_due) else { return Ok(()) };
        let mut start = Vec::new();
        let read = File::open(&self.path).and_then(|file| file.take(MAX_HEADER_BYTES as u64).read_to_end(&mut start));
        read.map_err(|cause| disk_error(&self.path, &cause))?;
        let preview = Preview::of(&start);
        (self.vet, self.vetted) =
            (self.vet.filter(|_| !preview.is_whole() && start.len() < MAX_HEADER_BYTES), self.bytes);
        vet(&preview).inspect_err(|_| drop(fs::remove_file(&self.path)))
    }

    fn write(&mut self, chunk: &[u8]) -> Result<()> {
        self.file.write_all(chunk).map_err(|cause| disk_error(&self.path, &cause))?;
        self.hasher.update(chunk);
        self.bytes += chunk.len() as u64;
        Ok(())
    }

    fn clear(&mut self) -> Result<()> {
        (self.bytes, self.hasher) = (0, Sha256::new());
        self.file.set_len(0).and_then(|()| self.file.rewind()).map_err(|cause| disk_error(&self.path, &cause))
    }

    fn matches(&self, entry: &Entry) -> bool {
        let found: String = self.hasher.clone().finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        self.bytes == entry.bytes() && entry.sha256().is_none_or(|published| published.eq_ignore_ascii_case(&found))
    }
}

/// Takes the lock that `huggingface_hub` takes, calling `waiting` while another program has it.
fn lock(path: &Path, cancel: &AtomicBool, waiting: &mut dyn FnMut()) -> Result<File> {
    let file = open(path).map_err(|cause| disk_error(path, &cause))?;
    // Any other failure is a file system without locks, where the checksum is the guard that remains.
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        waiting();
        transfer::pause(Duration::from_millis(100), cancel)?;
    }
    Ok(file)
}

fn open(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn size(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.len())
}

fn disk_error(path: &Path, cause: &io::Error) -> Error {
    let advice = match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "the disk is full. Free some space and try again to resume, or set HF_HOME to a folder on another disk."
                .into()
        }
        _ => format!("{cause}. Set HF_HOME to a folder that can be written to."),
    };
    Error::new(format!("{}: {advice}", path.display()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_full_disk_is_named_with_the_way_out() {
        let message = super::disk_error("blob".as_ref(), &std::io::ErrorKind::StorageFull.into()).to_string();
        assert!(message.starts_with("blob: the disk is full.") && message.contains("HF_HOME"), "{message}");
    }
}
