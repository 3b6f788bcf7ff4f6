//! The settings of an answer one by one, as the panel shows, steps and reads them.

use std::str::FromStr;

use crate::config::Tuning;
use crate::engine::protocol;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Preset,
    System,
    Temperature,
    TopK,
    TopP,
    MinP,
    RepeatPenalty,
    MaxTokens,
    Seed,
    Thinking,
    Speculate,
}

use Setting::*;

const AUTO: &str = "auto";

pub const ALL: [Setting; 11] =
    [Preset, System, Temperature, TopK, TopP, MinP, RepeatPenalty, MaxTokens, Seed, Thinking, Speculate];

impl Setting {
    /// Its name, and what it does.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Preset => ("preset", "A named set of these settings, from the config."),
            System => ("system prompt", "What the model is told before the chat. Empty is none."),
            Temperature => ("temperature", "Higher is freer. 0 always takes the likeliest token."),
            TopK => ("top_k", "Chooses among this many of the likeliest tokens. 0 is off."),
            TopP => ("top_p", "Chooses among the likeliest tokens that add up to this. 1 is off."),
            MinP => ("min_p", "Drops tokens below this share of the likeliest. 0 is off."),
            RepeatPenalty => ("repeat_penalty", "Above 1 discourages tokens that have appeared. 1 is off."),
            MaxTokens => ("max_tokens", "The longest answer, in tokens. auto is no limit."),
            Seed => ("seed", "Makes an answer repeatable, a retry too."),
            Thinking => ("thinking", "Whether the model reasons before it answers."),
            Speculate => ("speculate", "Drafts for speed, same text: auto, off, ngram or a small model."),
        }
    }

    /// As it would be typed.
    pub fn of(self, tuning: &Tuning) -> Option<String> {
        let (sampling, number) = (tuning.sampling, |value: Option<f32>| value.map(|value| value.to_string()));
        match self {
            Preset => None,
            System => tuning.system.clone(),
            Temperature => number(sampling.temperature),
            TopK => sampling.top_k.map(|count| count.to_string()),
            TopP => number(sampling.top_p),
            MinP => number(sampling.min_p),
            RepeatPenalty => number(sampling.repeat_penalty),
            MaxTokens => {
                tuning.max_tokens.map(|most| if most == Tuning::UNLIMITED { AUTO.into() } else { most.to_string() })
            }
            Seed => tuning.seed.map(|seed| seed.to_string()),
            Thinking => tuning.thinking.map(|is_on| if is_on { "on" } else { "off" }.into()),
            Speculate => tuning.speculate.clone(),
        }
    }

    /// `tuning` with this setting as it was `typed`, or without it.
    pub fn set(self, mut tuning: Tuning, typed: Option<&str>) -> Result<Tuning, String> {
        let word = typed.map(|typed| typed.trim().to_lowercase()).filter(|word| !word.is_empty());
        // A decimal comma is no mistake.
        let decimal = word.as_ref().map(|word| word.replace(',', "."));
        let (sampling, whole) = (&mut tuning.sampling, "a whole number");
        match self {
            Preset => {}
            System => tuning.system = typed.map(String::from),
            Temperature => sampling.temperature = self.read(decimal, "a number")?,
            TopK => sampling.top_k = self.read(word, whole)?,
            TopP => sampling.top_p = self.read(decimal, "a number")?,
            MinP => sampling.min_p = self.read(decimal, "a number")?,
            RepeatPenalty => sampling.repeat_penalty = self.read(decimal, "a number")?,
            MaxTokens if word.as_deref() == Some(AUTO) => tuning.max_tokens = Some(Tuning::UNLIMITED),
            MaxTokens => tuning.max_tokens = self.read(word, whole)?,
            Seed => tuning.seed = self.read(word, whole)?,
            Thinking => {
                let flag = |word: String| match word.as_str() {
                    "on" | "yes" => "true".into(),
                    "off" | "no" => "false".into(),
                    _ => word,
                };
                tuning.thinking = self.read(word.map(flag), "on or off")?;
            }
            Speculate => tuning.speculate = word.and(typed).map(Tuning::checked_speculate).transpose()?,
        }
        tuning.sampling.problem().map_or(Ok(tuning), Err)
    }

    fn read<T: FromStr>(self, word: Option<String>, wanted: &str) -> Result<Option<T>, String> {
        word.map(|word| word.parse().map_err(|_| format!("{} must be {wanted}, not {word:?}.", self.words().0)))
            .transpose()
    }

    /// The value one step from `now`, within the range that is of any use.
    pub fn stepped(self, now: Option<&str>, is_up: bool) -> Option<String> {
        let (step, least, most) = match self {
            Preset | System => return None,
            Thinking => return Some(if now == Some("on") { "off" } else { "on" }.into()),
            Speculate => {
                let words = protocol::Speculate::WORDS;
                let step = |at| (at + if is_up { 1 } else { words.len() - 1 }) % words.len();
                return Some(words[words.iter().position(|&word| Some(word) == now).map_or(0, step)].into());
            }
            Temperature => (0.1, 0.0, 5.0),
            TopK => (5.0, 0.0, 1000.0),
            TopP => (0.05, 0.0, 1.0),
            MinP => (0.01, 0.0, 1.0),
            RepeatPenalty => (0.05, 0.05, 3.0),
            MaxTokens => (128.0, 128.0, f64::from(u32::MAX)),
            Seed => (1.0, 0.0, f64::from(u32::MAX)),
        };
        let now: f64 = now.and_then(|now| now.parse().ok()).unwrap_or(0.0);
        // From between two steps, this goes to the nearer one in that direction.
        let steps = (now / step + if is_up { 0.51 } else { -0.51 }).round();
        Some(((steps * step * 100.0).round() / 100.0 + 0.0).clamp(least, most).to_string())
    }
}
