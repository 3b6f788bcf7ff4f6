//! What an answer, a score and a trial come to.

use serde::{Deserialize, Serialize};

use super::{Drafts, KeysRead};

/// How a prompt was read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Prefill {
    pub prompt_tokens: usize,
    /// How many of the prompt's tokens came from the KV cache.
    pub cached_tokens: usize,
    /// From the start of the request to the first sampled token; `None` if none was sampled.
    pub first_token_ms: Option<f64>,
    /// Over the tokens that were computed; `None` if the prompt was not read to its end.
    pub prefill_tok_s: Option<f64>,
}

/// A token that the model could have written instead.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunnerUp {
    pub text: String,
    /// Under the model itself, before any sampling setting.
    pub logprob: f32,
}

/// A whole answer, with its figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    pub text: String,
    pub stop: StopReason,
    pub prefill: Prefill,
    /// Sampled tokens, without the end token.
    pub completion_tokens: usize,
    /// `None` if no token was decoded after the first.
    pub decode_tok_s: Option<f64>,
    /// Over the passes that had no draft, which says more of the model and less of the text.
    pub undrafted_tok_s: Option<f64>,
    pub(crate) drafts: Drafts,
    /// The tiles of pictures that had to be encoded for it.
    pub encoded_tiles: usize,
}

/// Why an answer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StopReason {
    /// The model ended its turn.
    End,
    /// `max_tokens` was reached, or the context is full.
    Length,
    /// A stop string appeared.
    Stop,
    Cancelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheUsage {
    /// Tokens of the running or latest request.
    pub active_tokens: usize,
    /// All tokens held: the active ones and those kept for reuse.
    pub held_tokens: usize,
    pub budget_tokens: usize,
    /// Memory of the pages that have been written.
    pub committed_bytes: u64,
}

/// The log-probability of each token of a text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    pub tokens: Vec<u32>,
    /// `logprobs[i]` belongs to `tokens[i + 1]`.
    pub logprobs: Vec<f32>,
    pub(crate) keys: KeysRead,
}

/// One benchmark run: `prefill` tokens at once and, separately, `decode` tokens one by one, each after
/// `depth` tokens already in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trial {
    pub depth: usize,
    pub prefill: usize,
    pub decode: usize,
    pub repeats: usize,
}

/// Medians over a trial's repeats; `None` for a half that was skipped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speed {
    pub prefill_tok_s: Option<f64>,
    pub decode_tok_s: Option<f64>,
}

/// A prompt as the model receives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tokenized {
    pub text: String,
    pub tokens: Vec<u32>,
    /// Names the format that stood in for a missing template.
    pub notice: Option<String>,
}
