//! Gets the sentence encoder when it is first needed.

use std::path::PathBuf;

use super::{App, Effect, Kind};
use crate::error::{Error, Result};
use crate::library::Found;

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
}
