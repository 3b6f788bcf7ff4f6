//! The engine and the library, each kept off the thread that draws.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::{Sender, send, watcher};
use crate::app::{Event, Lookup, Watch};
use crate::config::Folders;
use crate::engine::Engine;
use crate::engine::protocol::{Command, Quantize};
use crate::error::{Error, Result};
use crate::library::{self, FoundSpecialists};

type Fetch = fn(&str, &Folders, &AtomicBool, &mut dyn FnMut(u64, u64)) -> Result<PathBuf>;

pub struct Jobs {
    engine: Engine,
    folders: Folders,
    sender: Sender,
    cancel_download: Arc<AtomicBool>,
    quantize: Quantize,
    watcher: mpsc::Sender<Watch>,
    /// Disconnects when the last record has been written.
    recorded: Option<Receiver<()>>,
}

impl Jobs {
    pub fn start(folders: Folders, quantize: Quantize, sender: Sender) -> Result<Self> {
        let events = sender.clone();
        let engine = Engine::spawn(move |event| send(&events, Event::Engine(event, Instant::now())))?;
        let watcher = watcher::spawn(folders.clone(), quantize, sender.clone())?;
        Ok(Self { engine, folders, sender, cancel_download: Arc::default(), quantize, watcher, recorded: None })
    }

    pub fn command(&self, command: Command) {
        self.engine.send(command);
    }

    pub fn find_default(&self) {
        let quantize = self.quantize;
        let find = move |folders: &Folders| Event::DefaultFound(library::default_model(folders, quantize));
        self.run(find, |error| Event::Found(Err(error)));
    }

    pub fn find(&self, name: String) {
        self.run(move |folders| Event::Found(library::find(&name, folders)), |error| Event::Found(Err(error)));
    }

    pub fn find_specialists(&self, lookup: Lookup) {
        let (asked, sender) = (lookup.clone(), self.sender.clone());
        let find = move |folders: &Folders| {
            let found = look_up(&lookup, folders);
            if let Ok(FoundSpecialists::Local(choices)) = &found {
                let warnings = choices.iter().flat_map(|choice| library::ignored_keys(&choice.specialist));
                warnings.for_each(|warning| send(&sender, Event::Notice(warning)));
            }
            Event::SpecialistsFound(lookup, found)
        };
        self.run(find, move |error| Event::SpecialistsFound(asked.clone(), Err(error)));
    }

    pub fn watch(&self, watch: Watch) {
        // The thread ends only after this handle is dropped.
        let _ = self.watcher.send(watch);
    }

    pub fn download(&mut self, repo: String, fetch: Fetch) {
        self.cancel_download = Arc::default();
        let (cancel, sender) = (self.cancel_download.clone(), self.sender.clone());
        let download = move |folders: &Folders| {
            let mut progress = |done, total| send(&sender, Event::Downloading { done, total, at: Instant::now() });
            Event::Downloaded(fetch(&repo, folders, &cancel, &mut progress))
        };
        self.run(download, |error| Event::Downloaded(Err(error)));
    }

    pub fn cancel_download(&self) {
        self.cancel_download.store(true, Ordering::Relaxed);
    }

    /// Each record waits for the one before, so that the latest stays.
    pub fn record(&mut self, write: impl FnOnce(&Folders) + Send + 'static) {
        let (folders, (running, recorded)) = (self.folders.clone(), mpsc::channel());
        let earlier = self.recorded.replace(recorded);
        let _ = super::spawn("library", move || {
            let _ = earlier.map(|earlier| earlier.recv());
            write(&folders);
            drop(running);
        });
    }

    /// Sends exactly one event whatever happens, because the app waits for it.
    fn run(
        &self,
        job: impl FnOnce(&Folders) -> Event + Send + 'static,
        failure: impl Fn(Error) -> Event + Clone + Send + 'static,
    ) {
        let (folders, sender, crashed) = (self.folders.clone(), self.sender.clone(), failure.clone());
        let started = super::spawn("library", move || {
            let event = catch_unwind(AssertUnwindSafe(|| job(&folders))).unwrap_or_else(|_| {
                crashed(Error::new(format!(
                    "An internal error. The log in {} has the details.",
                    folders.state.display()
                )))
            });
            send(&sender, event);
        });
        if let Err(cause) = started {
            send(&self.sender, failure(Error::new(format!("A thread could not be started: {cause}."))));
        }
    }
}

/// Words that name a specialist together are one name with spaces, and otherwise a name each.
fn look_up(lookup: &Lookup, folders: &Folders) -> Result<FoundSpecialists> {
    let find = |names: &[String]| library::find_specialists(names, folders);
    let (Some(line), [first, _, ..]) = (&lookup.line, lookup.names.as_slice()) else { return find(&lookup.names) };
    let together = find(std::slice::from_ref(line));
    let is_one_path = || first.contains(std::path::is_separator) && find(std::slice::from_ref(first)).is_err();
    if together.is_ok() || is_one_path() { together } else { find(&lookup.names) }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.cancel_download();
        // Quitting right after a load should not forget the model, nor hang on a stalled disk.
        if let Some(recorded) = &self.recorded {
            let _ = recorded.recv_timeout(Duration::from_secs(2));
        }
    }
}
