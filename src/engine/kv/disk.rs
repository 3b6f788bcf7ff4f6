//! A file with the full pages of one sequence, and two of its recurrent states if it has any.
//!
//! It is [`HEADER`], the states' records, and the pages' in order. A record is a 128-bit name, [`PAGE_TOKENS`] 32-bit
//! words, the back end's bytes, and a 64-bit hash of all that. A page's name is that of the tokens before it, and its
//! words are its own tokens. A state's name is that of the tokens it has read, and its first word is their number. All
//! names start from a root that stands for the model, the specialists and the settings, so nothing stale is ever matched.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_64;

use super::{PAGE_TOKENS, Prefix, common};

const HEADER: &[u8; 12] = b"sconce kv 1\n";
pub const STATES: usize = 2;
const LABEL_BYTES: usize = size_of::<Prefix>() + size_of::<Words>();
const SEAL_BYTES: usize = size_of::<u64>();

type Words = [u32; PAGE_TOKENS];

pub struct Disk {
    file: File,
    root: Prefix,
    page_bytes: usize,
    /// 0 for a model without recurrent layers.
    state_bytes: usize,
    /// The record that was last read or written.
    record: Vec<u8>,
}

impl Disk {
    /// `None` if another process has it. A file of another version is emptied.
    pub fn open(
        path: &Path,
        creates: bool,
        root: Prefix,
        [page_bytes, state_bytes]: [usize; 2],
    ) -> io::Result<Option<Self>> {
        let mut file = File::options().read(true).write(true).create(creates).truncate(false).open(path)?;
        if matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            return Ok(None);
        }
        let mut header = [0; HEADER.len()];
        if file.read_exact(&mut header).is_err() || header != *HEADER {
            file.set_len(0).and_then(|()| file.rewind()).and_then(|()| file.write_all(HEADER))?;
        }
        Ok(Some(Self { file, root, page_bytes, state_bytes, record: Vec::new() }))
    }

    fn state_at(&self, slot: usize) -> u64 {
        let record = if self.state_bytes == 0 { 0 } else { LABEL_BYTES + self.state_bytes + SEAL_BYTES };
        (HEADER.len() + slot * record) as u64
    }

    /// Which is also the size of a file with that many.
    pub fn page_at(&self, index: usize) -> u64 {
        self.state_at(STATES) + (index * (LABEL_BYTES + self.page_bytes + SEAL_BYTES)) as u64
    }

    pub fn pages_within(&self, bytes: u64) -> usize {
        (bytes.saturating_sub(self.page_at(0)) / (self.page_at(1) - self.page_at(0))) as usize
    }

    fn label(&mut self, at: u64) -> Option<(Prefix, Words)> {
        let (mut name, mut words) = ([0; size_of::<Prefix>()], Words::default());
        self.file.seek(SeekFrom::Start(at)).and_then(|_| self.file.read_exact(&mut name)).ok()?;
        self.file.read_exact(bytemuck::cast_slice_mut(&mut words)).ok()?;
        Some((Prefix(u128::from_le_bytes(name)), words))
    }

    /// How many of the first of `tokens` it has pages for.
    pub fn held(&mut self, tokens: &[u32]) -> usize {
        let pages = self.pages_within(self.file.metadata().map_or(0, |metadata| metadata.len()));
        let (mut prefix, mut held) = (self.root, 0);
        for (index, chunk) in tokens.chunks(PAGE_TOKENS).enumerate().take(pages) {
            let own =
                self.label(self.page_at(index)).filter(|&(name, _)| name == prefix && held == index * PAGE_TOKENS);
            let Some((_, words)) = own else { break };
            (prefix, held) = (prefix.then(chunk), held + common(&words, chunk));
        }
        held
    }

    /// How many of the first of `tokens` the state in `slot` has read.
    pub fn state_len(&mut self, slot: usize, tokens: &[u32]) -> Option<usize> {
        let (name, [len, ..]) = self.label(self.state_at(slot))?;
        tokens.get(..len as usize).filter(|read| self.root.then(read) == name).map(<[u32]>::len)
    }

    /// One damaged record empties the file, since others may be damaged as well. It is written again after the answer.
    fn read(&mut self, at: u64, bytes: usize) -> Option<&[u8]> {
        self.record.resize(LABEL_BYTES + bytes + SEAL_BYTES, 0);
        let read = self.file.seek(SeekFrom::Start(at)).and_then(|_| self.file.read_exact(&mut self.record));
        let (sealed, seal) = self.record.split_at(LABEL_BYTES + bytes);
        if read.is_ok() && xxh3_64(sealed).to_le_bytes() == seal {
            return Some(&sealed[LABEL_BYTES..]);
        }
        let _ = self.file.set_len(HEADER.len() as u64);
        None
    }

    pub fn page(&mut self, index: usize) -> Option<&[u8]> {
        self.read(self.page_at(index), self.page_bytes)
    }

    pub fn state(&mut self, slot: usize) -> Option<&[u8]> {
        self.read(self.state_at(slot), self.state_bytes)
    }

    fn write(&mut self, at: u64, name: Prefix, words: &[u32], fill: impl Fill) -> io::Result<()> {
        self.record.clear();
        self.record.extend(name.0.to_le_bytes().iter().chain(bytemuck::cast_slice(words)));
        self.record.resize(LABEL_BYTES, 0);
        fill(&mut self.record).map_err(io::Error::other)?;
        self.record.extend(xxh3_64(&self.record).to_le_bytes());
        self.file.seek(SeekFrom::Start(at)).and_then(|_| self.file.write_all(&self.record))
    }

    /// Makes its pages those of `tokens`, of which `export` gives each one that it lacks.
    pub fn write_pages(
        &mut self,
        tokens: &[u32],
        mut export: impl FnMut(usize, &mut Vec<u8>) -> crate::error::Result<()>,
    ) -> io::Result<()> {
        let (kept, mut prefix) = (self.held(tokens) / PAGE_TOKENS, self.root);
        self.file.set_len(self.page_at(kept))?;
        for (index, chunk) in tokens.chunks_exact(PAGE_TOKENS).enumerate() {
            if index >= kept {
                self.write(self.page_at(index), prefix, chunk, |out: &mut _| export(index, out))?;
            }
            prefix = prefix.then(chunk);
        }
        Ok(())
    }

    /// Of the state that has read `tokens`.
    pub fn write_state(&mut self, slot: usize, tokens: &[u32], export: impl Fill) -> io::Result<()> {
        if self.state_len(slot, tokens) == Some(tokens.len()) {
            return Ok(());
        }
        self.write(self.state_at(slot), self.root.then(tokens), &[tokens.len() as u32], export)
    }

    /// So that it is the last to be deleted for room.
    pub fn touch(&self) {
        let _ = self.file.set_modified(SystemTime::now());
    }
}

/// Appends a back end's bytes.
pub trait Fill: FnOnce(&mut Vec<u8>) -> crate::error::Result<()> {}

impl<F: FnOnce(&mut Vec<u8>) -> crate::error::Result<()>> Fill for F {}
