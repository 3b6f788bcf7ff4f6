//! The engine, the library and the monitor, each kept off the thread that draws.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::colours::Colours;
use super::editor::Editor;
use super::inbox::Inbox;
use super::{Message, Sender, cannot_start, clipboard, export, files, send, watcher};
use crate::app::dashboard::Record;
use crate::app::{Event, Lookup, Watch};
use crate::chat::Attachment;
use crate::config::Folders;
use crate::engine::protocol::{AdapterSource, Command, Detail, LoadOptions, Quantize, Served};
use crate::engine::{self, Engine};
use crate::error::{Error, Result};
use crate::library::{self, Fetch, FoundSpecialists, Specialist};
use crate::monitor::{self, Monitor};
use crate::remote;
use crate::theme::{self, Depth};

pub struct Jobs {
    engine: Engine,
    pub inbox: Inbox,
    pub colours: Colours,
    clipboard: mpsc::Sender<clipboard::Request>,
    folders: Folders,
    sender: Sender,
    cancel_download: Arc<AtomicBool>,
    cancel_pull: Arc<AtomicBool>,
    cancel_bandwidth: Arc<AtomicBool>,
    monitor: Monitor,
    watcher: mpsc::Sender<Watch>,
    /// Disconnects when the last record has been written.
    recorded: Option<Receiver<()>>,
}

impl Jobs {
    pub fn start(folders: Folders, quantize: Quantize, sender: Sender) -> Result<Self> {
        let (inbox, post) = Inbox::new(sender.clone());
        let engine = remote::engine(folders.servers.clone(), true, post)?;
        let watcher = watcher::spawn(folders.clone(), quantize, sender.clone())?;
        let samples = sender.clone();
        let report = move |sample| samples.send(Message::App(Event::Sample(sample, Instant::now()))).is_ok();
        let monitor = monitor::spawn(report).map_err(cannot_start)?;
        let (cancel_download, cancel_pull, cancel_bandwidth) = Default::default();
        let colours = Colours::spawn(sender.clone()).map_err(cannot_start)?;
        let clipboard = clipboard::spawn(sender.clone()).map_err(cannot_start)?;
        Ok(Self {
            engine,
            inbox,
            colours,
            clipboard,
            folders,
            sender,
            cancel_download,
            cancel_pull,
            cancel_bandwidth,
            monitor,
            watcher,
            recorded: None,
        })
    }

    pub fn command(&self, command: Command) {
        // Each would slow the other down.
        self.cancel_bandwidth.store(true, Ordering::Relaxed);
        self.engine.send(command);
    }

    pub fn watch_machine(&self, is_watched: bool) {
        self.monitor.set_watched(is_watched);
    }

    pub fn read_gpus(&self) {
        let sender = self.sender.clone();
        self.monitor.read_gpus(move |gpus| send(&sender, Event::GpusRead(gpus)));
    }

    /// Not on the watcher's thread, whose lists need not wait for a driver to start.
    pub fn ask_for_room(&self, options: LoadOptions) {
        self.run(move |_| Event::Room(engine::offer(&options)), |error| Event::Room(Err(error)));
    }

    pub fn measure_bandwidth(&mut self, threads: Option<usize>) {
        self.cancel_bandwidth = Arc::default();
        let cancel = self.cancel_bandwidth.clone();
        let measure = move |_: &Folders| {
            let threads = threads.unwrap_or_else(crate::os::cores);
            Event::Bandwidth(monitor::bandwidth_aside(threads, || cancel.load(Ordering::Relaxed)))
        };
        self.run(measure, |error| Event::Bandwidth(Err(error)));
    }

    /// As a record, so that quitting waits for the file.
    pub fn export(&mut self, record: Box<Record>, to: String) {
        let sender = self.sender.clone();
        self.record(move |folders| {
            let written = crate::aside::guarded(|| export::write(&record, &to, &folders.state.join("exports")));
            send(&sender, Event::Exported(written));
        });
    }

    pub fn find_default(&self, quantize: Quantize) {
        let find = move |folders: &Folders| Event::DefaultFound(library::default_model(folders, quantize));
        self.run(find, |error| Event::Found(Err(error)));
    }

    pub fn find(&self, name: String) {
        self.run(move |folders| Event::Found(library::find(&name, folders)), |error| Event::Found(Err(error)));
    }

    pub fn find_drafter(&self, name: String) {
        let asked = name.clone();
        let find = move |folders: &Folders| Event::DrafterFound(name.clone(), library::find_drafter(&name, folders));
        self.run(find, move |error| Event::DrafterFound(asked.clone(), Err(error)));
    }

    pub fn find_specialists(&self, lookup: Lookup) {
        let (asked, sender) = (lookup.clone(), self.sender.clone());
        let find = move |folders: &Folders| {
            let found = if lookup.is_local {
                Ok(those_on_disk(&lookup, folders, |text| send(&sender, Event::Notice(text))))
            } else {
                look_up(&lookup, folders)
            };
            if let Ok(FoundSpecialists::Local(choices)) = &found {
                let warnings = choices.iter().flat_map(|choice| library::ignored_keys(&choice.specialist));
                warnings.for_each(|warning| send(&sender, Event::Notice(warning)));
            }
            Event::SpecialistsFound(lookup, found)
        };
        self.run(find, move |error| Event::SpecialistsFound(asked.clone(), Err(error)));
    }

    pub fn find_encoder(&self, name: String) {
        let find = move |folders: &Folders| Event::EncoderFound(library::find_encoder(&name, folders));
        self.run(find, |error| Event::EncoderFound(Err(error)));
    }

    pub fn find_columns(&self, typed: Vec<String>, model: Option<PathBuf>) {
        let asked = typed.clone();
        let find = move |folders: &Folders| {
            Event::ColumnsFound(typed.clone(), library::find_columns(&typed, model.as_deref(), folders))
        };
        self.run(find, move |error| Event::ColumnsFound(asked.clone(), Err(error)));
    }

    pub fn ask_server(&self, name: String) {
        let asked = name.clone();
        let ask = move |folders: &Folders| {
            Event::Listed(name.clone(), remote::listing(&folders.servers, Served { server: &name, name: "" }))
        };
        self.run(ask, move |error| Event::Listed(asked.clone(), Err(error)));
    }

    /// The picker says why a specialist cannot be read.
    pub fn measure_strength(&self, source: AdapterSource) {
        let asked = source.clone();
        let measure =
            move |_: &Folders| Event::Strength(source.clone(), engine::strength_per_layer(&source).unwrap_or_default());
        self.run(measure, move |_| Event::Strength(asked.clone(), Vec::new()));
    }

    pub fn save_example(&mut self, specialist: Option<Specialist>, message: String) {
        let sender = self.sender.clone();
        self.record(move |folders| {
            let name = specialist.as_ref().map_or("the base model", |specialist| &specialist.name);
            let saved = library::save_example(specialist.as_ref(), &message, folders);
            send(
                &sender,
                Event::Notice(match saved {
                    Ok(file) => format!("Saved the message as an example for {name}, in {}", file.display()),
                    Err(error) => format!("The example was not saved. {error}"),
                }),
            );
        });
    }

    pub fn read_files(&self, paths: Vec<String>, detail: Detail) {
        let (asked, counter, database) = (paths.clone(), self.engine.counter(), self.folders.chats.clone());
        let count = move |file: &Attachment| match file.pictures.is_empty() {
            true => counter.tokens(&file.text),
            false => file.pictures.iter().map(|picture| counter.picture_tokens(picture, detail)).sum(),
        };
        let read = move |path: String| (path.clone(), files::read(&path, &database, &count));
        let failed =
            move |error: Error| Event::FilesRead(asked.iter().map(|path| (path.clone(), Err(error.clone()))).collect());
        self.run(move |_| Event::FilesRead(paths.into_iter().map(read).collect()), failed);
    }

    pub fn list_folder(&self, folder: String) {
        self.run(move |_| Event::FolderListed(folder.clone(), files::list(&folder)), notice);
    }

    pub fn list_themes(&self) {
        self.run(|folders| Event::ThemesListed(theme::list(&folders.themes, Depth::of_the_terminal())), notice);
    }

    pub fn save_setting(&mut self, save: impl FnOnce(&Path) -> Result<()> + Send + 'static) {
        let sender = self.sender.clone();
        self.record(move |folders| save(&folders.config_file).unwrap_or_else(|error| send(&sender, notice(error))));
    }

    pub fn copy(&self, text: String, what: String) {
        // The thread ends only after this handle is dropped.
        let _ = self.clipboard.send(clipboard::Request::Copy { text, what });
    }

    pub fn paste(&self) {
        let _ = self.clipboard.send(clipboard::Request::Paste);
    }

    /// Ends in [`Event::Edited`], also if there is no editor to return.
    pub fn edit(&self, text: String) -> Option<Editor> {
        let failed = |error| send(&self.sender, Event::Edited(text.clone(), Err(error)));
        Editor::start(text.clone(), self.sender.clone()).map_err(failed).ok()
    }

    pub fn watch(&self, watch: Watch) {
        // The thread ends only after this handle is dropped.
        let _ = self.watcher.send(watch);
    }

    pub fn download(&mut self, repo: String, fetch: Fetch) {
        self.cancel_download =
            self.fetch(repo, fetch, |done, total, at| Event::Downloading { done, total, at }, Event::Downloaded);
    }

    pub fn pull(&mut self, spec: String, fetch: Fetch) {
        self.cancel_pull = self.fetch(spec, fetch, |done, total, at| Event::Pulling { done, total, at }, Event::Pulled);
    }

    /// Returns the flag that cancels it.
    fn fetch(
        &self,
        repo: String,
        fetch: Fetch,
        step: fn(u64, u64, Instant) -> Event,
        end: fn(Result<PathBuf>) -> Event,
    ) -> Arc<AtomicBool> {
        let (flag, sender) = (Arc::<AtomicBool>::default(), self.sender.clone());
        let cancel = flag.clone();
        let download = move |folders: &Folders| {
            end(fetch(&repo, folders, &cancel, &mut |done, total| send(&sender, step(done, total, Instant::now()))))
        };
        self.run(download, move |error| end(Err(error)));
        flag
    }

    pub fn ask_for_offering(&self, typed: String) {
        let asked = typed.clone();
        let ask = move |folders: &Folders| {
            Event::Offered(typed.clone(), library::offering(&typed, folders, &AtomicBool::new(false)))
        };
        self.run(ask, move |error| Event::Offered(asked.clone(), Err(error)));
    }

    pub fn cancel_pull(&self) {
        self.cancel_pull.store(true, Ordering::Relaxed);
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

fn notice(error: Error) -> Event {
    Event::Notice(error.to_string())
}

/// One that has gone does not cost a saved chat its others.
fn those_on_disk(lookup: &Lookup, folders: &Folders, tell: impl Fn(String)) -> FoundSpecialists {
    let mut choices = Vec::new();
    for name in &lookup.names {
        match look_up(&Lookup { names: vec![name.clone()], ..lookup.clone() }, folders) {
            Ok(FoundSpecialists::Local(found)) => choices.extend(found),
            Ok(FoundSpecialists::Remote(repo)) => {
                tell(format!("This chat's specialist is not on disk. /adapter {repo} downloads it."));
            }
            Err(error) => tell(format!("A specialist of this chat stays off. {error}")),
        }
    }
    FoundSpecialists::Local(choices)
}

/// Words that name a specialist together are one name with spaces, and otherwise a name each.
fn look_up(lookup: &Lookup, folders: &Folders) -> Result<FoundSpecialists> {
    let beside = |name: &String| library::served::beside(lookup.model.as_deref(), name);
    let find = |names: &[String]| {
        library::find_specialists(&Vec::from_iter(library::without_auto(names).0.iter().map(beside)), folders)
    };
    let (Some(line), [first, _, ..]) = (&lookup.line, lookup.names.as_slice()) else { return find(&lookup.names) };
    let together = find(std::slice::from_ref(line));
    let is_one_path = || first.contains(std::path::is_separator) && find(std::slice::from_ref(first)).is_err();
    if together.is_ok() || is_one_path() { together } else { find(&lookup.names) }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.cancel_download();
        self.cancel_pull();
        self.cancel_bandwidth.store(true, Ordering::Relaxed);
        // Quitting right after a load should not forget the model, nor hang on a stalled disk.
        if let Some(recorded) = &self.recorded {
            let _ = recorded.recv_timeout(Duration::from_secs(2));
        }
    }
}
