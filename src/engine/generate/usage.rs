//! What a runner says about its cache and its memory.

use super::Runner;
use crate::engine::job::Job;
use crate::engine::kv::{PAGE_TOKENS, Sequence};
use crate::engine::protocol::{CacheUsage, Event, Page, PageMap, PageState, Scratch, StateUse};

impl Runner {
    /// With `sequence` as the active one.
    pub fn usage(&self, sequence: Option<&Sequence>) -> CacheUsage {
        let active_tokens = sequence.or(self.guess.as_ref()).map_or(0, |sequence| sequence.tokens().len());
        CacheUsage {
            active_tokens,
            held_tokens: active_tokens + self.table.idle_tokens(),
            budget_tokens: self.table.capacity() * PAGE_TOKENS,
            committed_bytes: (self.table.committed() * self.page_bytes
                + self.checkpoints.committed() * self.state_bytes) as u64,
        }
    }

    /// Gives `Pages` if they have changed since it last did, and then `Cache`.
    pub fn report(&self, usage: CacheUsage, job: &Job) {
        // The first pass brings the scratch into memory, and need not take a new page.
        let version = (self.table.version() + self.checkpoints.committed() as u64, self.prompt_tokens, self.passes > 0);
        if self.reported.replace(Some(version)) != Some(version) {
            (job.emit)(Event::Pages(self.page_map()));
        }
        (job.emit)(Event::Cache(usage));
    }

    /// With the sequence that has just been closed still counted as the active one.
    pub fn report_latest(&self, job: &Job) {
        self.report(CacheUsage { active_tokens: self.latest_tokens, ..self.usage(None) }, job);
    }

    /// For a listener who has been hearing of another model.
    pub fn report_afresh(&self, job: &Job) {
        self.reported.set(None);
        self.report(self.usage(None), job);
    }

    fn page_map(&self) -> PageMap {
        let mut owners = Vec::new();
        let mut page = |(state, partition)| {
            let known = owners.iter().position(|&owner| owner == partition);
            let owner = (state != PageState::Free).then(|| {
                owners.extend(known.is_none().then_some(partition));
                known.unwrap_or(owners.len() - 1)
            });
            Page { state, owner }
        };
        PageMap {
            pages: self.table.states().map(&mut page).collect(),
            budget_pages: self.table.capacity(),
            page_tokens: PAGE_TOKENS,
            page_bytes: self.page_bytes as u64,
            page_vram_bytes: self.page_vram_bytes as u64,
            states: StateUse {
                held: self.checkpoints.committed(),
                budget: self.checkpoints.capacity(),
                bytes: self.state_bytes as u64,
                vram_bytes: self.state_vram_bytes as u64,
            },
            owners: owners.iter().map(|owner| self.labels.get(owner).cloned().unwrap_or_default()).collect(),
            prompt_tokens: self.prompt_tokens,
            cached_tokens: self.cached_tokens,
            evicted_pages: self.table.evicted(),
            scratch: Some(self.scratch().0),
        }
    }

    /// The keys, values and recurrent state that a row at the end of `sequence` has read.
    pub fn kv_bytes(&self, sequence: &Sequence) -> u64 {
        let (all, keys) = (self.spec.kv_bytes_read(sequence.tokens().len(), self.kv), self.model.last_pass().keys);
        keys.share().map_or(all, |share| (share * all as f64) as u64) + keys.index_bytes + self.state_bytes as u64
    }

    /// With the bytes of it that are on a GPU.
    pub fn scratch(&self) -> (Scratch, u64) {
        let (Scratch { bytes, buffers, regrown, .. }, vram_bytes) = self.model.scratch();
        let bytes = bytes + self.logits.resident_bytes();
        (Scratch { bytes, buffers: buffers + 1, passes: self.passes, regrown }, vram_bytes)
    }

    pub fn kv_vram_bytes(&self) -> u64 {
        (self.table.committed() * self.page_vram_bytes + self.checkpoints.committed() * self.state_vram_bytes) as u64
    }
}
