//! Mapped files.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use memmap2::Mmap;

use super::{Arena, sniff};
use crate::engine::job::Cancel;
use crate::error::{Error, Result};

pub(super) const HUGE_PAGE: usize = 2 << 20;

/// Read-only bytes, shared by the tensors that lie in them.
pub struct Mapping(Bytes);

enum Bytes {
    File(Mmap),
    Memory(Mmap),
    /// So many, made when they are first read.
    Deferred(usize, LazyLock<Vec<u8>, Box<dyn FnOnce() -> Vec<u8> + Send>>),
}

impl Mapping {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let (file, _) = open(path)?;
        // SAFETY: another program could change the file under the map. Every offset is checked against the
        // length seen here, and the bytes are only ever copied out as numbers, so a change gives wrong
        // weights or, if the file shrinks, SIGBUS, which the program reports. Maps last only through a load.
        let map = unsafe { Mmap::map(&file) }.map_err(unreadable)?;
        Ok(Arc::new(Self(Bytes::File(map))))
    }

    /// A copy, for a file that may be overwritten at any time. `wanted` is given the file's first bytes and its
    /// size, and says how much of it to read. The rest reads as zeros, and takes no memory.
    pub fn copy(path: &Path, wanted: impl Fn(&[u8], u64) -> Result<u64>, cancel: &Cancel) -> Result<Arc<Self>> {
        let ((mut file, size), mut start) = (open(path)?, Vec::new());
        file.by_ref().take(size.min(8)).read_to_end(&mut start).map_err(unreadable)?;
        let wanted = wanted(&start, size)?.clamp(start.len() as u64, size) as usize;
        let mut arena = if wanted as u64 == size { Arena::huge(wanted) } else { Arena::new(size as usize) }?;
        arena[..start.len()].copy_from_slice(&start);
        for run in arena[start.len()..wanted].chunks_mut(4 * HUGE_PAGE) {
            cancel.check()?;
            file.read_exact(run).map_err(unreadable)?;
        }
        Self::from_arena(arena)
    }

    pub fn of_bytes(bytes: &[u8]) -> Result<Arc<Self>> {
        let mut arena = Arena::new(bytes.len())?;
        arena.copy_from_slice(bytes);
        Self::from_arena(arena)
    }

    pub fn from_arena(arena: Arena) -> Result<Arc<Self>> {
        let map = arena.0.make_read_only().map_err(|error| Error::new(error.to_string()))?;
        Ok(Arc::new(Self(Bytes::Memory(map))))
    }

    /// The `len` bytes that `make` gives. Reading headers never calls it.
    pub(super) fn deferred(len: usize, make: impl FnOnce() -> Vec<u8> + Send + 'static) -> Arc<Self> {
        Arc::new(Self(Bytes::Deferred(len, LazyLock::new(Box::new(make)))))
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Bytes::File(map) | Bytes::Memory(map) => map.len(),
            Bytes::Deferred(len, _) => *len,
        }
    }

    /// Takes `range` of a file out of resident memory. Reading it again brings the same bytes back.
    pub(super) fn evict(&self, range: Range<usize>) {
        let Bytes::File(map) = &self.0 else { return };
        // A fault maps the cached pages around it too, so the start reaches back for those.
        let start = range.start.saturating_sub(HUGE_PAGE);
        #[cfg(unix)]
        // SAFETY: the map is read-only and backed by a file, so dropping its pages changes no contents.
        let _ = unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, range.end - start) };
        #[cfg(not(unix))]
        let _ = (map, start);
    }
}

/// The file and its size.
fn open(path: &Path) -> Result<(File, u64)> {
    sniff::check_is_file(path)?;
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    Ok((file, size))
}

fn unreadable(error: std::io::Error) -> Error {
    Error::new(format!("cannot be read: {error}."))
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::File(map) | Bytes::Memory(map) => map,
            Bytes::Deferred(_, bytes) => bytes,
        }
    }
}
