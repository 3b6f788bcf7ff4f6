//! Drives the engine one command at a time, showing progress and passing on Ctrl+C.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use super::failure::{Failure, Outcome};
use super::progress::Progress;
use super::{interrupt, output};
use crate::aside::POLL;
use crate::engine::Engine;
use crate::engine::protocol::{Command, Event, LoadOptions, ModelInfo};
use crate::error::{Error, Result};
use crate::library::Choice;

/// Dropping it stops the engine, which is how a closed pipe ends an answer.
pub struct Runner {
    engine: Engine,
    events: Receiver<Event>,
    /// The models whose quantising has been mentioned.
    noted: HashSet<PathBuf>,
}

impl Runner {
    pub fn start() -> Result<Self> {
        let (sender, events) = mpsc::channel();
        Ok(Self { engine: Engine::spawn(move |event| drop(sender.send(event)))?, events, noted: HashSet::new() })
    }

    /// Makes a model the current one, with no specialist.
    pub fn load(&mut self, options: LoadOptions) -> Outcome<ModelInfo> {
        let path = options.path.clone();
        let Event::Loaded(model) = self.call(Command::Load(options))? else { return Err(stopped()) };
        if let Some(original) = &model.quantised_from
            && self.noted.insert(path)
        {
            output::note(&format!(
                "{}: {original} weights quantised to {} on load; --quantize none keeps them as they are.",
                model.name, model.format
            ));
        }
        Ok(model)
    }

    /// Adds specialists to the model that has just been made current. Returns the notices about them.
    pub fn adapt(&self, specialists: &[Choice]) -> Outcome<Vec<String>> {
        let mut notices = Vec::new();
        if !specialists.is_empty() {
            self.stream(Command::Adapt(specialists.iter().map(Choice::adapter).collect()), |event| {
                if let Event::Notice(text) = event {
                    notices.push(text.clone());
                }
                Ok(())
            })?;
        }
        Ok(notices)
    }

    /// The command's last event. Notices go to stderr.
    pub fn call(&self, command: Command) -> Outcome<Event> {
        self.stream(command, |event| {
            if let Event::Notice(text) = event {
                output::note(text);
            }
            Ok(())
        })
    }

    /// The command's last event. Tokens and notices go to `show`.
    pub fn stream(&self, command: Command, mut show: impl FnMut(&Event) -> Outcome) -> Outcome<Event> {
        self.engine.send(command);
        let (mut progress, mut cancelling) = (Progress::new(), false);
        loop {
            if interrupt::pressed() && !std::mem::replace(&mut cancelling, true) {
                self.engine.send(Command::Cancel);
            }
            match self.events.recv_timeout(POLL) {
                Ok(Event::Progress { stage, done, total }) => progress.stage(stage, done, total),
                Ok(Event::Failed(text)) => return Err(Error::new(text).into()),
                Ok(Event::Cancelled) => return Err(Error::Cancelled.into()),
                Ok(event) if event.is_last() => return Ok(event),
                Ok(event @ (Event::Token { .. } | Event::Notice(_))) => {
                    progress.clear();
                    show(&event)?;
                }
                Ok(_) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(stopped()),
            }
        }
    }
}

/// For a command that did not end as the protocol says.
pub fn stopped() -> Failure {
    Error::new("The engine stopped without a result.").into()
}
