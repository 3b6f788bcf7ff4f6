//! The engine and the library, each kept off the thread that draws.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::{Message, Sender};
use crate::app::Event;
use crate::config::Folders;
use crate::engine::Engine;
use crate::engine::protocol::{Command, Quantize};
use crate::error::{Error, Result};
use crate::library;

pub struct Jobs {
    engine: Engine,
    folders: Folders,
    sender: Sender,
    cancel_download: Arc<AtomicBool>,
    /// Disconnects when the last model has been recorded.
    remembered: Option<Receiver<()>>,
}

impl Jobs {
    pub fn start(folders: Folders, sender: Sender) -> Result<Self> {
        let events = sender.clone();
        let engine = Engine::spawn(move |event| send(&events, Event::Engine(event, Instant::now())))?;
        Ok(Self { engine, folders, sender, cancel_download: Arc::default(), remembered: None })
    }

    pub fn command(&self, command: Command) {
        self.engine.send(command);
    }

    pub fn find_default(&self, quantize: Quantize) {
        let find = move |folders: &Folders| Event::DefaultFound(library::default_model(folders, quantize));
        self.run(find, |error| Event::Found(Err(error)));
    }

    pub fn find(&self, name: String) {
        self.run(move |folders| Event::Found(library::find(&name, folders)), |error| Event::Found(Err(error)));
    }

    pub fn download(&mut self, repo: String) {
        self.cancel_download = Arc::default();
        let (cancel, sender) = (self.cancel_download.clone(), self.sender.clone());
        let download = move |folders: &Folders| {
            let mut progress = |done, total| send(&sender, Event::Downloading { done, total, at: Instant::now() });
            Event::Downloaded(library::download(&repo, folders, &cancel, &mut progress))
        };
        self.run(download, |error| Event::Downloaded(Err(error)));
    }

    pub fn cancel_download(&self) {
        self.cancel_download.store(true, Ordering::Relaxed);
    }

    pub fn remember(&mut self, path: PathBuf) {
        let (folders, (running, remembered)) = (self.folders.clone(), mpsc::channel());
        self.remembered = Some(remembered);
        let _ = super::spawn("library", move || {
            library::remember(&folders, &path);
            drop(running);
        });
    }

    /// Sends exactly one event whatever happens, because the app waits for it.
    fn run(&self, job: impl FnOnce(&Folders) -> Event + Send + 'static, failure: fn(Error) -> Event) {
        let (folders, sender) = (self.folders.clone(), self.sender.clone());
        let started = super::spawn("library", move || {
            let event = catch_unwind(AssertUnwindSafe(|| job(&folders))).unwrap_or_else(|_| {
                failure(Error::new(format!(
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

impl Drop for Jobs {
    fn drop(&mut self) {
        self.cancel_download();
        // Quitting right after a load should not forget the model, nor hang on a stalled disk.
        if let Some(remembered) = &self.remembered {
            let _ = remembered.recv_timeout(Duration::from_secs(2));
        }
    }
}

/// The channel closes only when the chat has ended, and then nobody needs the event.
fn send(sender: &Sender, event: Event) {
    let _ = sender.send(Message::App(event));
}
