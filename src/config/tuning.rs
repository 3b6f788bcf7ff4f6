//! How a model is asked to answer, as one source has it: a chat, a preset, a model's section or the command line.

use serde::{Deserialize, Serialize};

use super::document::{Entry, Problem};
use super::{MAX_COUNT, did_you_mean};
use crate::engine::protocol::{Sampling, Speculate};

const SPECULATE: &str = "auto, off, ngram or a smaller model";

/// `None` leaves a setting to the next source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tuning {
    /// Empty is no system prompt, whatever the later sources have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    #[serde(flatten)]
    pub sampling: Sampling,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// Whether the model reasons first, where its template has a switch for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<bool>,
    /// As it was typed: one of [`Speculate::WORDS`], or what finds a model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speculate: Option<String>,
}

impl Tuning {
    /// The `max_tokens` that "auto" stands for. Unlike `None`, it wins over a later source's limit.
    pub const UNLIMITED: usize = MAX_COUNT;
    pub(super) const NAMES: [&str; 10] = [
        "system",
        "temperature",
        "top_k",
        "top_p",
        "min_p",
        "repeat_penalty",
        "max_tokens",
        "seed",
        "thinking",
        "speculate",
    ];

    /// These settings, with the gaps filled from `other`.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            system: self.system.as_ref().or(other.system.as_ref()).cloned(),
            sampling: self.sampling.or(other.sampling),
            max_tokens: self.max_tokens.or(other.max_tokens),
            seed: self.seed.or(other.seed),
            thinking: self.thinking.or(other.thinking),
            speculate: self.speculate.as_ref().or(other.speculate.as_ref()).cloned(),
        }
    }

    /// What `speculate` asks for, or else the name of a model that has yet to be found.
    pub fn drafts(&self) -> Result<Speculate, &str> {
        self.speculate.as_deref().map_or(Ok(Speculate::Auto), |typed| Speculate::of_word(typed).ok_or(typed))
    }

    /// A value for `speculate`, or what is wrong with it.
    pub fn checked_speculate(typed: &str) -> Result<String, String> {
        match typed.trim() {
            // These are likelier to be meant as a switch than as a part of some model's name.
            word if ["", "on", "true", "false", "yes", "no", "none"].contains(&word.to_lowercase().as_str()) => {
                Err(format!("speculate must be {SPECULATE}, not {word:?}."))
            }
            word if Speculate::of_word(word).is_some() => Ok(word.to_lowercase()),
            // So is a slip in a word this short.
            word if ["auto", "off"].iter().any(|near| strsim::osa_distance(&word.to_lowercase(), near) == 1) => {
                Err(format!("speculate must be {SPECULATE}, not {word:?}.{}", did_you_mean(word, Speculate::WORDS)))
            }
            name => Ok(name.to_owned()),
        }
    }

    /// Whether the entry is one of these settings.
    pub(super) fn set(&mut self, entry: &Entry) -> Result<bool, Problem> {
        match entry.name.as_str() {
            "system" => self.system = Some(entry.text()?),
            "max_tokens" => self.max_tokens = Some(entry.count_or_auto(0..=MAX_COUNT)?.unwrap_or(Self::UNLIMITED)),
            "seed" => self.seed = Some(entry.count()?),
            "thinking" => self.thinking = Some(entry.flag()?),
            "speculate" => self.speculate = Some(speculate(entry)?),
            _ => return set_sampling(&mut self.sampling, entry),
        }
        Ok(true)
    }
}

pub(super) fn speculate(entry: &Entry) -> Result<String, Problem> {
    Tuning::checked_speculate(&entry.text()?).map_err(|cause| entry.problem(cause))
}

/// Whether the entry is a sampling setting. One that is out of range changes nothing.
pub(super) fn set_sampling(sampling: &mut Sampling, entry: &Entry) -> Result<bool, Problem> {
    let mut own = Sampling::default();
    match entry.name.as_str() {
        "temperature" => own.temperature = Some(entry.number()?),
        "top_k" => own.top_k = Some(entry.count()?),
        "top_p" => own.top_p = Some(entry.number()?),
        "min_p" => own.min_p = Some(entry.number()?),
        "repeat_penalty" => own.repeat_penalty = Some(entry.number()?),
        _ => return Ok(false),
    }
    if let Some(cause) = own.problem() {
        return Err(entry.problem(cause));
    }
    *sampling = own.or(*sampling);
    Ok(true)
}
