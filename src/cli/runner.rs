//! Drives the engine one command at a time, showing progress and passing on Ctrl+C.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use super::failure::{Failure, Outcome};
use super::progress::Progress;
use super::setup::Setup;
use super::{interrupt, output};
use crate::aside::POLL;
use crate::engine::protocol::{Command, Device, Event, LoadOptions, ModelInfo, Stage};
use crate::engine::{Engine, GPU_FEATURES};
use crate::error::{Error, Result};
use crate::library::Choice;
use crate::remote;

/// Dropping it stops the engine, which is how a closed pipe ends an answer.
pub struct Runner {
    engine: Engine,
    events: Receiver<Event>,
    /// The models whose quantising has been mentioned.
    noted: HashSet<PathBuf>,
    /// What has been said of each model's device.
    placed: HashSet<(PathBuf, String)>,
    model: Option<ModelInfo>,
}

impl Runner {
    pub fn start(setup: &Setup) -> Result<Self> {
        let (sender, events) = mpsc::channel();
        Ok(Self {
            engine: remote::engine(setup.folders.servers.clone(), false, move |event| drop(sender.send(event)))?,
            events,
            noted: HashSet::new(),
            placed: HashSet::new(),
            model: None,
        })
    }

    /// Makes a model the current one, with no specialist.
    pub fn load(&mut self, options: LoadOptions) -> Outcome {
        let (path, device) = (options.path.clone(), options.device);
        let Event::Loaded(model) = self.call(Command::Load(options))? else { return Err(stopped()) };
        // A log of a build without GPU support would say the same every time.
        let is_wanted = model.placement.gpu.is_some() || !GPU_FEATURES.is_empty() || io::stderr().is_terminal();
        if is_wanted && device != Device::Cpu && self.placed.insert((path.clone(), model.placement.why.clone())) {
            output::note(&model.placement.why);
        }
        if let Some(original) = &model.quantised_from
            && self.noted.insert(path)
        {
            output::note(&format!(
                "{}: {original} weights quantised to {} on load; --quantize none keeps them as they are.",
                model.name, model.format
            ));
        }
        self.model = Some(model);
        Ok(())
    }

    /// The model that was last loaded, as it runs now: any command may have moved it.
    pub fn model(&self) -> Outcome<&ModelInfo> {
        self.model.as_ref().ok_or_else(stopped)
    }

    /// Adds specialists to the model that has just been made current. Returns the notices about them.
    pub fn adapt(&mut self, specialists: &[Choice]) -> Outcome<Vec<String>> {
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
    pub fn call(&mut self, command: Command) -> Outcome<Event> {
        self.call_beside(command, || {})
    }

    /// The same, doing `work` while the engine does its own.
    pub fn call_beside(&mut self, command: Command, work: impl FnOnce()) -> Outcome<Event> {
        self.engine.send(command);
        work();
        self.follow(|event| {
            if let Event::Notice(text) = event {
                output::note(text);
            }
            Ok(())
        })
    }

    /// The command's last event. Tokens, notices, windows and the events of columns go to `show`.
    pub fn stream(&mut self, command: Command, show: impl FnMut(&Event) -> Outcome) -> Outcome<Event> {
        self.engine.send(command);
        self.follow(show)
    }

    fn follow(&mut self, mut show: impl FnMut(&Event) -> Outcome) -> Outcome<Event> {
        let (mut progress, mut cancelling) = (Progress::new(), false);
        loop {
            if interrupt::pressed() && !std::mem::replace(&mut cancelling, true) {
                self.engine.send(Command::Cancel);
            }
            match self.events.recv_timeout(POLL) {
                Ok(Event::Progress { stage, done, total }) => progress.stage(stage, done, total),
                Ok(Event::Column(_, event)) if matches!(*event, Event::Progress { .. } | Event::Profile(_)) => {
                    if let Event::Progress { stage: stage @ (Stage::Quantising | Stage::Loading), done, total } = *event
                    {
                        progress.stage(stage, done, total);
                    }
                }
                Ok(Event::Moved(model)) => self.model = Some(model),
                Ok(Event::Failed(text)) => return Err(Error::new(text).into()),
                Ok(Event::Cancelled) => return Err(Error::Cancelled.into()),
                Ok(event) if event.is_last() => return Ok(event),
                Ok(event @ (Event::Token { .. } | Event::Notice(_) | Event::Window(_) | Event::Column(..))) => {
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
