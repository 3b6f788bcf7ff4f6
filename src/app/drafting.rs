//! From the name that `speculate` has for a smaller model to that model's path, which an answer waits for.

use std::path::PathBuf;

use super::{App, Effect, Kind};
use crate::engine::protocol::Speculate;
use crate::error::Result;
use crate::library::Found;

/// The latest name that was looked up.
#[derive(Debug)]
pub struct Drafter {
    name: String,
    state: State,
}

#[derive(Debug)]
enum State {
    Finding,
    Found(PathBuf),
    Missing,
}

impl App {
    /// The name in force comes from the chat, the model and the config, so it may change with any event.
    pub(super) fn follow_drafter(&mut self) {
        let name = self.tuning().drafts().err().map(String::from);
        if self.drafter.as_ref().map(|drafter| &drafter.name) != name.as_ref() {
            self.effects.extend(name.clone().map(Effect::FindDrafter));
            self.drafter = name.map(|name| Drafter { name, state: State::Finding });
        }
    }

    pub(super) fn is_finding_a_drafter(&self) -> bool {
        matches!(self.drafter, Some(Drafter { state: State::Finding, .. }))
    }

    /// A chat may come from anywhere, so the name in it starts no download.
    pub(super) fn on_drafter_found(&mut self, name: &str, found: Result<Found>) {
        let Some(drafter) = self.drafter.as_mut().filter(|drafter| drafter.name == name) else { return };
        let cause = match found {
            Ok(Found::Local(path)) => return drafter.state = State::Found(path),
            Ok(Found::Remote(repo)) => format!("{repo} is to draft, but is not downloaded. /pull {repo} gets it."),
            Err(error) => error.to_string(),
        };
        drafter.state = State::Missing;
        self.note(Kind::Error, format!("{cause}\nUntil /speculate names a model that is there, it is auto."));
    }

    pub(super) fn speculate(&self) -> Speculate {
        self.tuning().drafts().unwrap_or_else(|_| match &self.drafter {
            Some(Drafter { state: State::Found(path), .. }) => Speculate::Model(path.clone()),
            _ => Speculate::Auto,
        })
    }
}
