//! A conversation that outgrows the context, or outlasts the process.

use std::path::PathBuf;

use serde::Serialize;

pub const MOST_RECALLED: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    /// Messages whose turns never leave the window, by index.
    pub pinned: Vec<usize>,
    /// The longest answer that will be asked for, which the window leaves room for.
    pub answer_tokens: Option<usize>,
    /// The most passages to bring back from the turns that have left.
    pub recall: usize,
    /// With none, they are found by their words alone.
    pub encoder: Option<PathBuf>,
    pub saved: Option<Saved>,
}

/// Where a conversation's KV pages and embeddings are kept for a later process.
#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    pub cache_dir: PathBuf,
    /// Any text that tells it from other conversations.
    pub name: String,
    /// For all conversations together.
    pub budget_bytes: u64,
}

/// How a prompt differs from its conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// The indices of messages, in order.
    pub left_out: Vec<usize>,
    pub recalled: Vec<Recalled>,
}

/// A passage that stands before the last message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Recalled {
    /// The index of the message that it is from.
    pub message: usize,
    pub text: String,
}
