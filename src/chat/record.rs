//! The JSON that the database and the exports share. These shapes only gain optional fields, whatever becomes of the types in memory.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::engine::protocol::{self, Prefill, Rated, Reason, Sampling, StopReason};
use crate::error::{Result, bail};
use crate::{chat, config};

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tuning {
    system: Option<String>,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    repeat_penalty: Option<f32>,
    max_tokens: Option<usize>,
    seed: Option<u64>,
    thinking: Option<bool>,
    /// Left out unless it is set, so that a release that does not know it can read the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    speculate: Option<String>,
}

impl Tuning {
    pub fn of(tuning: &config::Tuning) -> Self {
        let config::Tuning { system, sampling, max_tokens, seed, thinking, speculate } = tuning.clone();
        let Sampling { temperature, top_k, top_p, min_p, repeat_penalty } = sampling;
        Self { system, temperature, top_k, top_p, min_p, repeat_penalty, max_tokens, seed, thinking, speculate }
    }

    pub fn checked(self) -> Result<config::Tuning> {
        let Self { system, temperature, top_k, top_p, min_p, repeat_penalty, max_tokens, seed, thinking, speculate } =
            self;
        let sampling = Sampling { temperature, top_k, top_p, min_p, repeat_penalty };
        if let Some(problem) = sampling.problem() {
            bail!("{problem}");
        }
        Ok(config::Tuning { system, sampling, max_tokens, seed, thinking, speculate })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Author {
    model: String,
    path: Path,
    #[serde(default)]
    specialists: Vec<Specialist>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<Route>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Route {
    #[serde(with = "Why")]
    reason: Reason,
    chosen: Vec<Rated>,
    scores: Vec<Rated>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Reason", rename_all = "snake_case")]
enum Why {
    Closest,
    FollowUp,
    NoneClose,
    OtherSubject,
    NoneFits,
    Overridden,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a path must be text or a list of bytes")]
enum Path {
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Specialist {
    name: String,
    typed: String,
    scale: f32,
}

impl Author {
    pub fn of(author: &chat::Author) -> Self {
        let chat::Author { model, path, specialists, route } = author.clone();
        let route = route.map(|protocol::Route { reason, chosen, scores }| Route { reason, chosen, scores });
        let path = path.into_os_string().into_string();
        let path = path.map_or_else(|path| Path::Bytes(path.into_encoded_bytes()), Path::Text);
        let specialist = |chat::Specialist { name, typed, scale }| Specialist { name, typed, scale };
        Self { model, path, specialists: specialists.into_iter().map(specialist).collect(), route }
    }

    pub fn read(self) -> chat::Author {
        let path = match self.path {
            Path::Text(text) => PathBuf::from(text),
            #[cfg(unix)]
            Path::Bytes(bytes) => <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into(),
            #[cfg(not(unix))]
            Path::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        };
        let specialist = |Specialist { name, typed, scale }| chat::Specialist { name, typed, scale };
        let route = self.route.map(|Route { reason, chosen, scores }| protocol::Route { reason, chosen, scores });
        chat::Author {
            model: self.model,
            path,
            specialists: self.specialists.into_iter().map(specialist).collect(),
            route,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figures {
    #[serde(with = "Ending")]
    stop: StopReason,
    context_is_full: bool,
    prompt_tokens: usize,
    cached_tokens: usize,
    completion_tokens: usize,
    first_token_ms: Option<f64>,
    prefill_tok_s: Option<f64>,
    decode_tok_s: Option<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StopReason", rename_all = "lowercase")]
enum Ending {
    End,
    Length,
    Stop,
    Cancelled,
}

impl Figures {
    pub fn of(figures: chat::Figures) -> Self {
        let chat::Figures { stop, context_is_full, prefill, completion_tokens, decode_tok_s } = figures;
        let Prefill { prompt_tokens, cached_tokens, first_token_ms, prefill_tok_s } = prefill;
        Self {
            stop,
            context_is_full,
            prompt_tokens,
            cached_tokens,
            completion_tokens,
            first_token_ms,
            prefill_tok_s,
            decode_tok_s,
        }
    }

    pub fn checked(self) -> Result<chat::Figures> {
        let Self { stop, context_is_full, completion_tokens, decode_tok_s, .. } = self;
        let Self { prompt_tokens, cached_tokens, first_token_ms, prefill_tok_s, .. } = self;
        if cached_tokens > prompt_tokens {
            bail!("cached_tokens is more than prompt_tokens.");
        }
        if [first_token_ms, prefill_tok_s, decode_tok_s].into_iter().flatten().any(|figure| figure < 0.0) {
            bail!("a time or a speed is below 0.");
        }
        let prefill = Prefill { prompt_tokens: count(prompt_tokens)?, cached_tokens, first_token_ms, prefill_tok_s };
        Ok(chat::Figures { stop, context_is_full, prefill, completion_tokens: count(completion_tokens)?, decode_tok_s })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sight {
    /// Each is a first place and the one after the last.
    unseen: Vec<[u32; 2]>,
    recalled: Vec<String>,
}

impl Sight {
    /// `None` for an answer that saw all.
    pub fn of(sight: &chat::Sight) -> Option<Self> {
        let unseen: Vec<_> = sight.unseen.iter().map(|run| [run.start as u32, run.end as u32]).collect();
        (!unseen.is_empty()).then(|| Self { unseen, recalled: sight.recalled.clone() })
    }

    pub fn read(self) -> chat::Sight {
        let unseen = self.unseen.into_iter().map(|[start, end]| start as usize..end as usize).collect();
        chat::Sight { unseen, recalled: self.recalled }
    }
}

/// A number of tokens that is safe to add to others.
pub fn count(tokens: usize) -> Result<usize> {
    if u32::try_from(tokens).is_err() {
        bail!("{tokens} is too many tokens.");
    }
    Ok(tokens)
}

/// Writing can fail only for a map whose keys are not text, and no record has one.
pub fn json(record: &impl Serialize) -> String {
    serde_json::to_string(record).unwrap_or_default()
}
