//! What the engine measures of itself.

use std::path::PathBuf;
use std::time::Duration;

use super::{AdapterSource, GpuId, KeysRead, Placement};

/// Sums over some decoding steps. A step runs from one sampled token to the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// The length of each step. Steps that one pass made, or that a GPU ran in one go, share their time equally.
    pub gaps: Vec<Duration>,
    pub split: Split,
    /// Each layer's attention, feed-forward and adapter time. On a GPU this is empty and `split` is zero, unless
    /// `TimeLayers` is on. One event never mixes the two kinds of step.
    pub layers: Vec<Duration>,
    pub read: Traffic,
    pub keys: KeysRead,
    pub experts: ExpertUse,
    pub drafts: Drafts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drafts {
    /// Tokens that were guessed, and given a row in a pass.
    pub drafted: usize,
    /// Those of them that were then sampled.
    pub accepted: usize,
}

impl Drafts {
    pub fn add(&mut self, more: Self) {
        (self.drafted, self.accepted) = (self.drafted + more.drafted, self.accepted + more.accepted);
    }
}

/// How often each expert of a mixture was chosen. A GPU counts only while `TimeLayers` is on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExpertUse {
    /// 0 for a model without experts.
    pub per_layer: usize,
    /// `[layers, per_layer]`
    pub picks: Vec<u32>,
}

impl ExpertUse {
    pub fn of_layer(&mut self, layer: usize) -> &mut [u32] {
        &mut self.picks[layer * self.per_layer..][..self.per_layer]
    }

    pub fn add(&mut self, more: &Self) {
        self.per_layer = more.per_layer;
        self.picks.resize(more.picks.len(), 0);
        self.picks.iter_mut().zip(&more.picks).for_each(|(sum, picks)| *sum = sum.saturating_add(*picks));
    }
}

/// Each part is timed on its own, so their sum falls just short of the steps'.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Split {
    /// With its four projections.
    pub attention: Duration,
    pub feed_forward: Duration,
    pub adapter: Duration,
    /// With the look-up of the embedding.
    pub head: Duration,
    /// With turning the token into text.
    pub sampling: Duration,
    /// Making drafts. Checking them is in the other parts.
    pub drafting: Duration,
}

/// Bytes that were read from memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub weight_bytes: u64,
    pub adapter_bytes: u64,
    pub kv_bytes: u64,
    /// All that a smaller model read to make drafts.
    pub draft_bytes: u64,
}

impl Profile {
    pub fn time(&self) -> Duration {
        self.gaps.iter().sum()
    }

    pub fn add(&mut self, more: &Self) {
        self.gaps.extend(&more.gaps);
        self.split.attention += more.split.attention;
        self.split.feed_forward += more.split.feed_forward;
        self.split.adapter += more.split.adapter;
        self.split.head += more.split.head;
        self.split.sampling += more.split.sampling;
        self.split.drafting += more.split.drafting;
        self.layers.resize(more.layers.len().max(self.layers.len()), Duration::ZERO);
        self.layers.iter_mut().zip(&more.layers).for_each(|(sum, time)| *sum += *time);
        self.read.weight_bytes += more.read.weight_bytes;
        self.read.adapter_bytes += more.read.adapter_bytes;
        self.read.kv_bytes += more.read.kv_bytes;
        self.read.draft_bytes += more.read.draft_bytes;
        self.keys.add(&more.keys);
        self.experts.add(&more.experts);
        self.drafts.add(more.drafts);
    }
}

impl Traffic {
    pub fn bytes(self) -> u64 {
        self.weight_bytes + self.adapter_bytes + self.kv_bytes + self.draft_bytes
    }
}

/// The current model's KV cache. The counts run from its load, or from when the cache was cleared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PageMap {
    /// The pages that take up memory. The rest of the budget is free.
    pub pages: Vec<Page>,
    pub budget_pages: usize,
    pub page_tokens: usize,
    pub page_bytes: u64,
    /// The part of `page_bytes` that is on the GPU.
    pub page_vram_bytes: u64,
    pub states: StateUse,
    /// The stacks that have pages, such as `sql:0.5 + style`. The base model's is empty.
    pub owners: Vec<String>,
    /// Of all answers' prompts.
    pub prompt_tokens: u64,
    /// How many of those came from the cache.
    pub cached_tokens: u64,
    pub evicted_pages: u64,
    /// As it is now, since [`Resident`] is not given while a command runs.
    pub scratch: Option<Scratch>,
}

/// A recurrent model's running state and its checkpoints, which share the cache's budget with the pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateUse {
    pub held: usize,
    /// 0 for a model without recurrent layers.
    pub budget: usize,
    /// Of each, and the part of that on the GPU.
    pub bytes: u64,
    pub vram_bytes: u64,
}

impl PageMap {
    pub fn budget_bytes(&self) -> u64 {
        self.budget_pages as u64 * self.page_bytes + self.states.budget as u64 * self.states.bytes
    }

    /// The part of the cache's `committed_bytes` that is on the GPU.
    pub fn vram_bytes(&self, committed_bytes: u64) -> Option<u64> {
        let states = self.states.held as u64;
        let pages = committed_bytes.saturating_sub(states * self.states.bytes).checked_div(self.page_bytes)?;
        Some(pages * self.page_vram_bytes + states * self.states.vram_bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Page {
    pub state: PageState,
    /// An index into [`PageMap::owners`]; `None` for a free page.
    pub owner: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageState {
    /// Written by the answer under way, or by reading ahead.
    InUse,
    /// Also in use, but taken over from an earlier request.
    Shared,
    /// Kept for reuse.
    Kept,
    Free,
}

/// A model in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resident {
    /// As it was given to `Load`.
    pub path: PathBuf,
    pub name: String,
    /// The sum of the four parts below, in RAM and VRAM together.
    pub bytes: u64,
    pub weight_bytes: u64,
    pub adapter_bytes: u64,
    pub kv_bytes: u64,
    pub scratch: Option<Scratch>,
    /// How much of each part is on a GPU.
    pub vram: Option<Vram>,
    /// The most that `bytes` has been.
    pub peak_bytes: u64,
    /// The specialists that are loaded for it, active or not.
    pub adapters: Vec<AdapterSource>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vram {
    pub gpu: GpuId,
    pub weight_bytes: u64,
    pub adapter_bytes: u64,
    pub kv_bytes: u64,
    pub scratch_bytes: u64,
}

impl Vram {
    pub fn bytes(&self) -> u64 {
        self.weight_bytes + self.adapter_bytes + self.kv_bytes + self.scratch_bytes
    }
}

impl Resident {
    pub fn ram_bytes(&self) -> u64 {
        self.bytes - self.vram.as_ref().filter(|vram| !vram.gpu.shares_ram).map_or(0, Vram::bytes)
    }
}

/// The buffers that forward passes work in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scratch {
    /// As far as they have been used, which is what takes up memory.
    pub bytes: u64,
    pub buffers: usize,
    /// The passes that have run in them.
    pub passes: u64,
    /// How often one has had to be made anew since the load. A larger stack of specialists does that.
    pub regrown: u64,
}

/// The memory that a model is expected to take, from its headers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Estimate {
    pub placement: Placement,
    /// What the weights become, if they are quantised on load.
    pub quantised_to: Option<&'static str>,
    /// What the context would be.
    pub context: usize,
    pub weight_bytes: u64,
    /// With that context full.
    pub kv_bytes: u64,
    /// Scratch, the tokenizer and the program itself.
    pub other_bytes: u64,
    /// How much of those three is on the GPU.
    pub vram_bytes: u64,
    /// What decoding reads for a token while the context is short. Memory's speed over this bounds the model's.
    pub token_bytes: u64,
}

impl Estimate {
    pub fn bytes(&self) -> u64 {
        self.weight_bytes + self.kv_bytes + self.other_bytes
    }

    pub fn ram_bytes(&self) -> u64 {
        self.bytes() - if self.placement.gpu.as_ref().is_some_and(|gpu| gpu.shares_ram) { 0 } else { self.vram_bytes }
    }
}
