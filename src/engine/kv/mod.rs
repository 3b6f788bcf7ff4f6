//! Which tokens' keys and values lie in which page. Bookkeeping only: a back end stores the pages.
//!
//! A page is filed under the name of all that came before it: a hash chained over the earlier pages' tokens,
//! starting from the sequence's partition. So two sequences meet the same page only if all its inputs agree.

mod checkpoints;
mod disk;
mod folder;
mod pictures;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use checkpoints::{Checkpoints, LEAST_STATES, StateCopy, StateId};
pub use disk::{Disk, STATES};
pub use folder::forget_saved;
pub use pictures::{in_passes, is_picture, joins_the_next, picture_token};
use xxhash_rust::xxh3::Xxh3Default;

use super::protocol::PageState;
use crate::error::{Result, bail};

/// Four vectors of keys per dimension keep the attention kernel's accumulators in registers.
pub const PAGE_TOKENS: usize = 32;

pub type PageId = usize;

/// Names a run of full pages, or the partition that they start from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Prefix(pub u128);

impl Prefix {
    pub fn then(self, tokens: &[u32]) -> Self {
        let mut hash = Xxh3Default::new();
        hash.update(&self.0.to_le_bytes());
        hash.update(bytemuck::cast_slice(tokens));
        Self(hash.digest128())
    }
}

#[derive(Default)]
struct Page {
    /// What came before, while the page is in the index.
    after: Option<Prefix>,
    /// The tokens that it holds, while the page is in the index.
    tokens: Vec<u32>,
    users: usize,
    last_used: u64,
    partition: Prefix,
}

/// The pages of one running request. Hand it back with [`PageTable::close`].
pub struct Sequence {
    partition: Prefix,
    pages: Vec<PageId>,
    /// The tokens whose keys and values have been computed.
    tokens: Vec<u32>,
    /// How many of them lie in pages that other sequences can see.
    shared_tokens: usize,
}

impl Sequence {
    pub fn pages(&self) -> &[PageId] {
        &self.pages
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// Records that `tokens` have been computed into reserved room.
    pub fn commit(&mut self, tokens: &[u32]) {
        self.tokens.extend_from_slice(tokens);
    }

    /// Forgets all but the first `len` tokens, which must take in those that came from shared pages.
    pub fn rewind(&mut self, len: usize) {
        assert!(len >= self.shared_tokens, "a shared page must not be rewritten");
        self.tokens.truncate(len);
    }
}

/// One of the things that a back end stores.
#[derive(Clone, Copy, Debug)]
pub enum Held {
    Page(PageId),
    State(StateId),
}

/// The next `count` of the bytes that a back end is importing.
pub fn take_bytes<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    let Some(taken) = bytes.split_off(..count) else { bail!("A saved part of the KV cache is too short.") };
    Ok(taken)
}

/// A page that the back end must copy before the sequence writes to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageCopy {
    pub from: PageId,
    pub to: PageId,
}

pub struct PageTable {
    capacity: usize,
    /// Every page that has ever been handed out.
    pages: Vec<Page>,
    free: Vec<PageId>,
    index: HashMap<Prefix, Vec<PageId>>,
    clock: u64,
    /// Moves on whenever a page changes hands.
    version: u64,
    evicted: u64,
}

impl PageTable {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, pages: Vec::new(), free: Vec::new(), index: HashMap::new(), clock: 0, version: 0, evicted: 0 }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Pages that take up memory.
    pub fn committed(&self) -> usize {
        self.pages.len()
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Pages that were dropped to make room.
    pub fn evicted(&self) -> u64 {
        self.evicted
    }

    /// Of each page that takes up memory, with the partition that last had it.
    pub fn states(&self) -> impl Iterator<Item = (PageState, Prefix)> {
        self.pages.iter().map(|page| match (page.users > 0, page.after.is_some()) {
            (true, false) => (PageState::InUse, page.partition),
            (true, true) => (PageState::Shared, page.partition),
            (false, true) => (PageState::Kept, page.partition),
            (false, false) => (PageState::Free, page.partition),
        })
    }

    /// Tokens that fit in the pages which no sequence is using.
    pub fn room(&self) -> usize {
        (self.capacity - self.pages.iter().filter(|page| page.users > 0).count()) * PAGE_TOKENS
    }

    /// Tokens that no sequence is using, kept in case one asks for them.
    pub fn idle_tokens(&self) -> usize {
        self.pages.iter().filter(|page| page.users == 0).map(|page| page.tokens.len()).sum()
    }

    /// Starts a sequence with as much of `tokens` as the cache holds.
    fn open(&mut self, partition: Prefix, tokens: &[u32]) -> (Sequence, Option<PageCopy>) {
        let mut sequence = Sequence { partition, pages: Vec::new(), tokens: Vec::new(), shared_tokens: 0 };
        self.version += 1;
        let mut prefix = partition;
        for chunk in tokens.chunks(PAGE_TOKENS) {
            let Some((shared, id)) = self.best_match(prefix, chunk) else { break };
            self.pages[id].users += 1;
            let own = if shared == PAGE_TOKENS { Some(id) } else { self.writable(id, shared) };
            let Some(own) = own else { break };
            sequence.pages.push(own);
            sequence.commit(&chunk[..shared]);

            if shared < PAGE_TOKENS {
                return (sequence, (own != id).then_some(PageCopy { from: id, to: own }));
            }
            sequence.shared_tokens += PAGE_TOKENS;
            prefix = prefix.then(chunk);
        }
        (sequence, None)
    }

    /// How many of the first of `tokens` the cache holds.
    fn held(&self, partition: Prefix, tokens: &[u32]) -> usize {
        let (mut prefix, mut held) = (partition, 0);
        for chunk in tokens.chunks(PAGE_TOKENS) {
            let shared = self.best_match(prefix, chunk).map_or(0, |(shared, _)| shared);
            held += shared;
            if shared < PAGE_TOKENS {
                break;
            }
            prefix = prefix.then(chunk);
        }
        held
    }

    /// The full pages that hold the first of `tokens`.
    pub fn pages_of(&self, partition: Prefix, tokens: &[u32]) -> Vec<PageId> {
        let mut prefix = partition;
        let page = |chunk: &[u32]| {
            let found = self.best_match(prefix, chunk).filter(|&(shared, _)| shared == PAGE_TOKENS);
            prefix = prefix.then(chunk);
            found.map(|(_, id)| id)
        };
        tokens.chunks(PAGE_TOKENS).map_while(page).collect()
    }

    /// Of the pages after `prefix`, the one that starts with the most of `chunk`, and how many tokens that is.
    fn best_match(&self, prefix: Prefix, chunk: &[u32]) -> Option<(usize, PageId)> {
        let candidates = self.index.get(&prefix)?.iter();
        candidates.map(|&id| (common(&self.pages[id].tokens, chunk), id)).max().filter(|&(shared, _)| shared > 0)
    }

    /// Trades a hold on page `id` for a page in which to write after its first `shared` tokens.
    fn writable(&mut self, id: PageId, shared: usize) -> Option<PageId> {
        let alone = self.pages[id].users == 1;
        let loses_nothing = alone && self.pages[id].tokens.len() == shared;
        let copy = if loses_nothing { None } else { self.allocate(self.pages[id].partition) };
        if copy.is_none() && alone {
            self.unindex(id);
            return Some(id);
        }
        self.pages[id].users -= 1;
        copy
    }

    /// Makes room for `more` tokens, evicting the pages that have gone unused the longest.
    pub fn reserve(&mut self, sequence: &mut Sequence, more: usize) -> Result<()> {
        while sequence.pages.len() * PAGE_TOKENS < sequence.tokens.len() + more {
            let Some(page) = self.allocate(sequence.partition) else {
                bail!("The KV cache is full. Raise kv_budget_mb in the config.")
            };
            sequence.pages.push(page);
        }
        Ok(())
    }

    /// Ends a sequence, and keeps what it computed for later ones.
    pub fn close(&mut self, sequence: Sequence) {
        let mut chunks = sequence.tokens.chunks(PAGE_TOKENS);
        let mut prefix = sequence.partition;
        self.clock += sequence.pages.len() as u64;
        self.version += 1;
        for (depth, &id) in sequence.pages.iter().enumerate() {
            let chunk = chunks.next().unwrap_or_default();
            self.pages[id].users -= 1;
            let kept = if self.pages[id].after.is_some() { Some(id) } else { self.file(id, prefix, chunk) };
            if let Some(kept) = kept {
                // Later pages count as older: a page is of no use without those before it.
                self.pages[kept].last_used = self.clock - depth as u64;
            }
            prefix = prefix.then(chunk);
        }
    }

    /// Ends a sequence, and keeps nothing that it added.
    pub fn discard(&mut self, mut sequence: Sequence) {
        sequence.tokens.clear();
        self.close(sequence);
    }

    /// Puts a new page in the index, or frees it if it adds nothing. Returns the page that holds `tokens`.
    fn file(&mut self, id: PageId, after: Prefix, tokens: &[u32]) -> Option<PageId> {
        let siblings = self.index.get(&after).cloned().unwrap_or_default();
        let twin = siblings.iter().copied().find(|&other| self.pages[other].tokens.starts_with(tokens));
        if tokens.is_empty() || twin.is_some() {
            self.free.push(id);
            return twin.filter(|_| !tokens.is_empty());
        }
        for other in siblings {
            if self.pages[other].users == 0 && tokens.starts_with(&self.pages[other].tokens) {
                self.unindex(other);
                self.free.push(other);
            }
        }
        self.pages[id].after = Some(after);
        self.pages[id].tokens.extend_from_slice(tokens);
        self.index.entry(after).or_default().push(id);
        Some(id)
    }

    fn unindex(&mut self, id: PageId) {
        self.pages[id].tokens.clear();
        let Some(after) = self.pages[id].after.take() else { return };
        let siblings = self.index.entry(after).or_default();
        siblings.retain(|&other| other != id);
        if siblings.is_empty() {
            self.index.remove(&after);
        }
    }

    fn allocate(&mut self, partition: Prefix) -> Option<PageId> {
        let id = if let Some(id) = self.free.pop() {
            id
        } else if self.pages.len() < self.capacity {
            self.pages.push(Page::default());
            self.pages.len() - 1
        } else {
            let idle = (0..self.pages.len()).filter(|&id| self.pages[id].users == 0);
            let oldest = idle.min_by_key(|&id| self.pages[id].last_used)?;
            self.unindex(oldest);
            self.evicted += 1;
            oldest
        };
        (self.pages[id].users, self.pages[id].partition) = (1, partition);
        self.version += 1;
        Some(id)
    }
}

fn common(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
