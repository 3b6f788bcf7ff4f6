//! What to answer, and how.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Detail, Memory, Picture};

/// A prompt, and how to answer it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    pub prompt: Prompt,
    /// The user's explicit choices. They win over the model's own defaults.
    pub sampling: Sampling,
    /// Used where neither `sampling` nor the model's files have a value.
    pub fallback: Sampling,
    /// `None` runs until the model stops or the context is full.
    pub max_tokens: Option<usize>,
    /// `None` is a fresh random seed.
    pub seed: Option<u64>,
    pub stop: Vec<String>,
    /// How many other tokens each `Token` event names. With any, a GPU leaves sampling to the host.
    pub runners_up: usize,
    pub speculate: Speculate,
}

impl Request {
    /// With the model's own sampling settings, and no limit.
    pub fn new(prompt: Prompt) -> Self {
        let (sampling, fallback, stop, speculate) = Default::default();
        Self { prompt, sampling, fallback, max_tokens: None, seed: None, stop, runners_up: 0, speculate }
    }
}

/// Where drafts come from. They change the speed of an answer, and never its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Speculate {
    /// `Ngram`, but it says nothing where that cannot be had.
    #[default]
    Auto,
    Off,
    /// From what followed the same tokens earlier in the conversation.
    Ngram,
    /// From a smaller model too, which is loaded if need be and stays so.
    Model(PathBuf),
}

impl Speculate {
    pub(crate) const WORDS: [&str; 3] = ["auto", "off", "ngram"];

    /// `None` if `typed` is none of [`Speculate::WORDS`], and so names a model.
    pub(crate) fn of_word(typed: &str) -> Option<Self> {
        let mut meanings = Self::WORDS.into_iter().zip([Self::Auto, Self::Off, Self::Ngram]);
        meanings.find(|(word, _)| word.eq_ignore_ascii_case(typed.trim())).map(|(_, meaning)| meaning)
    }
}

/// What an answer follows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Prompt {
    /// Taken byte for byte, with special tokens read as special and the default ones (BOS) added.
    Raw(String),
    /// Put through the chat template. Special tokens in the contents stay text.
    Chat(Conversation),
}

impl Prompt {
    /// Of all its text.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Raw(text) => text.len(),
            Self::Chat(chat) => chat.bytes(|message| &message.content),
        }
    }
}

/// Messages, of which the last is answered.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Conversation {
    pub messages: Vec<Message>,
    /// The template's switch for reasoning; `None` leaves its default.
    pub thinking: Option<bool>,
    /// The start of the answer, which the model goes on from. Its events have only the new text.
    pub begun: String,
    pub(crate) memory: Memory,
    pub(crate) detail: Detail,
}

impl Conversation {
    /// Of its text, with only that `part` of each message.
    pub(crate) fn bytes(&self, part: fn(&Message) -> &str) -> usize {
        self.messages.iter().map(|message| part(message).len()).sum::<usize>() + self.begun.len()
    }
}

impl From<Vec<Message>> for Conversation {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }
}

/// One turn of one speaker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    pub role: Role,
    pub content: String,
    /// They stand before the content.
    #[serde(skip)]
    pub pictures: Vec<Picture>,
}

impl Message {
    /// With no pictures.
    pub fn new(role: Role, content: String) -> Self {
        Self { role, content, pictures: Vec::new() }
    }
}

/// Who has written a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    System,
    User,
    Assistant,
}

/// Sampling settings from one source; `None` leaves a setting to the next source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sampling {
    /// 0 is greedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f32>,
    /// 0 is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k: Option<usize>,
    /// 1 is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f32>,
    /// 0 is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_p: Option<f32>,
    /// 1 is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat_penalty: Option<f32>,
}

impl Sampling {
    /// These settings, with the gaps filled from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            temperature: self.temperature.or(other.temperature),
            top_k: self.top_k.or(other.top_k),
            top_p: self.top_p.or(other.top_p),
            min_p: self.min_p.or(other.min_p),
            repeat_penalty: self.repeat_penalty.or(other.repeat_penalty),
        }
    }

    /// The first setting that is out of range, as a sentence.
    pub(crate) fn problem(&self) -> Option<String> {
        let check = |name: &str, value: Option<f32>, allowed: fn(f32) -> bool, range: &str| {
            let wrong = value.filter(|&x| !(x.is_finite() && allowed(x)))?;
            Some(format!("{name} must be {range}, not {wrong}."))
        };
        let fraction = |x| (0.0..=1.0).contains(&x);
        check("temperature", self.temperature, |x| x >= 0.0, "0 or more")
            .or_else(|| check("top_p", self.top_p, fraction, "from 0 to 1"))
            .or_else(|| check("min_p", self.min_p, fraction, "from 0 to 1"))
            .or_else(|| check("repeat_penalty", self.repeat_penalty, |x| x > 0.0, "above 0"))
    }
}
