//! The engine thread, which owns the loaded model and its caches, and the handle that reaches it.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::generate::Loaded;
use super::job::{Cancel, Canceller, Job};
use super::load::load;
use super::protocol::{Command, Event};
use crate::aside::{self, guarded};
use crate::error::{Error, Result};

const TIME_TO_TIDY: Duration = Duration::from_millis(500);

/// A handle to the engine thread. Dropping it cancels whatever is running.
pub struct Engine {
    commands: Sender<(Command, Cancel)>,
    canceller: Canceller,
    /// Locked while a command runs.
    busy: Arc<Mutex<()>>,
}

impl Engine {
    /// Starts the thread, which calls `emit` with each event.
    pub fn spawn(emit: impl Fn(Event) + Send + 'static) -> Result<Self> {
        let (commands, queue) = mpsc::channel();
        let busy = Arc::new(Mutex::new(()));
        let working = busy.clone();
        let serve = move || {
            let mut loaded = None;
            for (command, cancel) in queue {
                let outcome = {
                    let _busy = working.lock();
                    guarded(|| carry_out(command, &mut loaded, &Job { cancel, emit: &emit }))
                };
                match outcome {
                    Ok(event) => emit(event),
                    Err(Error::Cancelled) => emit(Event::Cancelled),
                    Err(Error::Message(text)) => emit(Event::Failed(text)),
                }
            }
        };
        aside::spawn("sconce-engine", serve)?;
        Ok(Self { commands, canceller: Canceller::default(), busy })
    }

    /// Never blocks.
    pub fn send(&self, command: Command) {
        if command == Command::Cancel {
            self.canceller.cancel_all();
        } else {
            // The thread ends only after this handle is dropped.
            let _ = self.commands.send((command, self.canceller.watch()));
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.canceller.cancel_all();
        // The process may be about to end, and a cancelled load has a half-written file to remove.
        let started = Instant::now();
        while self.busy.try_lock().is_err() && started.elapsed() < TIME_TO_TIDY {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Returns the command's last event.
fn carry_out(command: Command, loaded: &mut Option<Loaded>, job: &Job) -> Result<Event> {
    let model = loaded.as_mut().ok_or_else(|| Error::new("No model is loaded."));
    match command {
        Command::Load(options) => {
            job.cancel.check()?;
            let model = loaded.insert(load(&options, job)?);
            crate::os::trim_heap();
            (job.emit)(Event::Cache(model.runner.usage(None)));
            Ok(Event::Loaded(model.info.clone()))
        }
        Command::Generate(request) => model?.answer(&request, job).map(Event::Done),
        Command::Score(text) => model?.score(text, job).map(Event::Scored),
        Command::Measure(trial) => model?.measure(trial, job).map(Event::Measured),
        Command::Unload(_) | Command::Adapt(_) | Command::ReadAhead(_) | Command::Cancel => Err(Error::Cancelled),
    }
}
