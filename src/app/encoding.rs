//! Gets the sentence encoder when it is first needed, and answers `/similar` with it.

use std::path::PathBuf;

use super::{App, Effect, Flash, Job, Kind, command, text};
use crate::engine::protocol::{Command, Event};
use crate::engine::{dot, model_name};
use crate::error::{Error, Result};
use crate::library::Found;

const QUOTED_COLUMNS: usize = 60;

#[derive(Debug, Default)]
pub enum Encoder {
    #[default]
    Unasked,
    /// It is being looked for, or downloaded.
    Coming,
    /// `None` is the chat model's hidden states.
    Ready(Option<PathBuf>),
    /// So the chat model stands in.
    Missing,
}

impl App {
    /// As the engine takes it, once it is known.
    pub(super) fn encoder(&mut self) -> Option<Option<PathBuf>> {
        match &self.encoder {
            Encoder::Unasked => {
                self.encoder = Encoder::Coming;
                self.effects.push(Effect::FindEncoder(self.settings.encoder.clone()));
                None
            }
            Encoder::Coming => None,
            Encoder::Ready(path) => Some(path.clone()),
            Encoder::Missing => Some(None),
        }
    }

    pub(super) fn on_encoder_found(&mut self, found: Result<Option<Found>>) {
        match found {
            Ok(None) => self.encoder = Encoder::Ready(None),
            Ok(Some(Found::Local(path))) => self.on_encoder_got(Ok(path)),
            Ok(Some(Found::Remote(repo))) => self.pull_encoder(repo),
            Err(error) => self.on_encoder_got(Err(error)),
        }
    }

    pub(super) fn on_encoder_got(&mut self, path: Result<PathBuf>) {
        let cause = match path {
            Ok(path) => return self.encoder = Encoder::Ready(Some(path)),
            Err(Error::Cancelled) => "Stopped downloading the encoder.".into(),
            Err(error) => error.to_string(),
        };
        self.encoder = Encoder::Missing;
        let remedy = match self.is_routing() || self.pending.similar.is_some() {
            true => "With no encoder, the chat model's hidden states serve, less well. /adapter auto tries again.",
            false => "With no encoder, older messages are recalled by their words alone.",
        };
        self.note(Kind::Notice, format!("{cause}\n{remedy}"));
    }

    /// Two texts with a bar between them, or two words or quotations.
    pub(super) fn ask_how_similar(&mut self, line: &str) {
        let quoted = <[String; 2]>::try_from(command::words(line)).ok();
        let barred = || {
            line.split_once(" | ").or(line.split_once('|')).map(|(a, b)| [a, b].map(|text| command::name(text.trim())))
        };
        let is_quoted = line.starts_with(command::QUOTES);
        self.pending.similar = if is_quoted { quoted.or_else(barred) } else { barred().or(quoted) };
        self.pending.similar.take_if(|texts| texts.iter().any(|text| text.trim().is_empty()));
        if self.pending.similar.is_none() {
            self.draft.set(&format!("/similar {line}"));
            self.flash = Some(Flash::Mistake("/similar takes two texts with a | between them.".into()));
        }
    }

    /// Returns whether that was due.
    pub(super) fn start_likening(&mut self) -> bool {
        let Some(encoder) = self.pending.similar.is_some().then(|| self.encoder()).flatten() else { return false };
        let Some(texts) = self.pending.similar.take() else { return false };
        self.effects.push(Effect::Engine(Command::Embed(encoder, texts.to_vec())));
        self.job = Some(Job::Likening(texts));
        true
    }

    pub(super) fn on_likening(&mut self, event: Event) {
        let Some((Some(Job::Likening(texts)), _)) = event.is_last().then(|| self.end_job()) else { return };
        match event {
            Event::Embedded(vectors) => {
                let [a, b] = vectors.as_slice() else { return };
                let cosine = dot(a, b);
                let by = match &self.encoder {
                    Encoder::Ready(Some(path)) => model_name(path),
                    _ => "the chat model's hidden states".into(),
                };
                let [a, b] = texts.map(|text| text::start_in_one_row(&text, QUOTED_COLUMNS));
                self.announce(Kind::Notice, format!("Cosine {cosine:.3}, by {by}:\n{a}\n{b}"));
            }
            Event::Failed(cause) => self.fail(cause, Some(format!("/similar {}", texts.join(" | ")))),
            _ => {}
        }
    }
}
