//! Retrieval attention.

use std::time::Duration;

pub const LEAST_ATTENTION_BUDGET: usize = 256;

/// How a query finds the keys that it attends to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// All keys.
    #[default]
    Exact,
    /// The best by a scan of 4-bit summaries, which is faster in a long context. CPU only.
    Sparse,
    /// The best by a search in a graph over the keys. CPU only.
    Hnsw,
}

impl Method {
    pub fn name(self) -> &'static str {
        ["exact", "sparse", "hnsw"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attending {
    pub method: Method,
    /// The keys that a query attends to, the first and the recent ones among them. At least
    /// [`LEAST_ATTENTION_BUDGET`], and of no meaning to [`Method::Exact`].
    pub budget: usize,
    /// Some of the choices are held against an exact search, for an [`Audit`].
    pub is_audited: bool,
}

/// Sums over rows, layers and KV heads. All are 0 under exact attention.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeysRead {
    /// Keys that were read in full, and those that exact attention would have read.
    pub read: u64,
    pub held: u64,
    /// Bytes that were read of summaries or links.
    pub index_bytes: u64,
    /// The time that it took to add keys to the index.
    pub building: Duration,
    pub audit: Audit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Audit {
    pub searches: u64,
    /// Summed over them: the share of the best keys that was found, and of the softmax's weight that was attended to.
    pub recall: f64,
    pub weight: f64,
}

impl KeysRead {
    pub fn add(&mut self, more: &Self) {
        self.read += more.read;
        self.held += more.held;
        self.index_bytes += more.index_bytes;
        self.building += more.building;
        self.audit.searches += more.audit.searches;
        self.audit.recall += more.audit.recall;
        self.audit.weight += more.audit.weight;
    }

    pub fn share(&self) -> Option<f64> {
        (self.held > 0).then(|| self.read as f64 / self.held as f64)
    }
}
