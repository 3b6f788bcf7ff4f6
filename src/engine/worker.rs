//! The engine thread, which owns the loaded models and their caches, and the handle that reaches it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::counter::Counter;
use super::embed::Embedder;
use super::front::Front;
use super::generate::Answering;
use super::job::{Cancel, Canceller, Job};
use super::models::Models;
use super::protocol::{COLUMNS, Command, Event, Prompt};
use super::route::Router;
use crate::aside::{self, guarded};
use crate::error::{Error, Result, bail};

const TIME_TO_TIDY: Duration = Duration::from_millis(500);

/// A handle to the engine thread. Dropping it cancels whatever is running.
pub struct Engine {
    commands: Sender<Order>,
    canceller: Canceller,
    /// Raised by all but a read-ahead, which it stops at once.
    real_work: Canceller,
    /// Raised by each read-ahead.
    guesses: Canceller,
    time_layers: Arc<AtomicBool>,
    /// Locked while a command runs.
    busy: Arc<Mutex<()>>,
    counter: Counter,
}

struct Order {
    command: Command,
    cancel: Cancel,
    /// A later read-ahead has been sent.
    outdated: Cancel,
}

impl Engine {
    /// Starts the thread, which calls `emit` with each event.
    pub fn spawn(emit: impl Fn(Event) + Send + 'static) -> Result<Self> {
        Self::behind((), emit)
    }

    /// The same, but each command goes to `front` first.
    pub(crate) fn behind(mut front: impl Front, emit: impl Fn(Event) + Send + 'static) -> Result<Self> {
        let (commands, queue) = mpsc::channel();
        let (busy, time_layers) = (Arc::new(Mutex::new(())), Arc::<AtomicBool>::default());
        let counter = Counter::default();
        let (working, timing, counting) = (busy.clone(), time_layers.clone(), counter.clone());
        let serve = move || {
            let (mut models, mut router) = <(Models, Router)>::default();
            for Order { command, cancel, outdated } in queue {
                let job = Job { cancel, emit: &emit, time_layers: timing.clone() };
                let outcome = {
                    let _busy = working.lock();
                    let mut local = |command, job: &Job| carry_out(command, &mut models, &mut router, &outdated, job);
                    let outcome = guarded(|| front.carry_out(well_formed(command)?, &job, &mut local));
                    counting.follow(models.current().ok().filter(|_| front.is_local()).map(|model| &model.text));
                    // What has stopped a read-ahead is waiting, and settles in its turn.
                    if outcome != Ok(None) || !job.cancel.is_set() {
                        models.settle(&job);
                    }
                    outcome
                };
                match outcome {
                    Ok(event) => event.into_iter().for_each(&emit),
                    Err(Error::Cancelled) => emit(Event::Cancelled),
                    Err(error) => emit(Event::Failed(error.to_string())),
                }
            }
        };
        aside::spawn("sconce-engine", serve)?;
        let (canceller, real_work, guesses) = Default::default();
        Ok(Self { commands, busy, canceller, real_work, guesses, time_layers, counter })
    }

    pub(crate) fn counter(&self) -> Counter {
        self.counter.clone()
    }

    /// Never blocks.
    pub fn send(&self, command: Command) {
        if let Command::TimeLayers(on) = command {
            return self.time_layers.store(on, Ordering::Relaxed);
        }
        let is_guess = matches!(command, Command::ReadAhead(_) | Command::Foresee(_));
        let raised = if is_guess { &self.guesses } else { &self.real_work };
        raised.cancel_all();
        if command == Command::Cancel {
            self.canceller.cancel_all();
        } else {
            let cancel = if is_guess { &self.real_work } else { &self.canceller }.watch();
            // The thread ends only after this handle is dropped.
            let _ = self.commands.send(Order { command, cancel, outdated: self.guesses.watch() });
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.send(Command::Cancel);
        // The process may be about to end, and a cancelled load has a half-written file to remove.
        let started = Instant::now();
        while self.busy.try_lock().is_err() && started.elapsed() < TIME_TO_TIDY {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Checked ahead of the front, which may pass on only some of a comparison's columns.
fn well_formed(command: Command) -> Result<Command> {
    match &command {
        Command::Compare(columns) if !COLUMNS.contains(&columns.len()) => {
            bail!("A comparison has {} to {} columns, not {}.", COLUMNS.start(), COLUMNS.end(), columns.len())
        }
        _ => Ok(command),
    }
}

/// Returns the command's last event, if it has one.
fn carry_out(
    command: Command,
    models: &mut Models,
    router: &mut Router,
    outdated: &Cancel,
    job: &Job,
) -> Result<Option<Event>> {
    let report_cache = |models: &mut Models| models.current().map(|model| model.runner.report_afresh(job));
    Ok(Some(match command {
        Command::Load(options) => {
            job.cancel.check()?;
            let info = models.switch_to(options, job)?;
            report_cache(models)?;
            Event::Loaded(info)
        }
        Command::Unload(path) => Event::Unloaded(models.unload(&path)?),
        Command::Adapt(adapters) => {
            job.cancel.check()?;
            models.making_room(job, |model| model.adapt(&adapters, job))?;
            report_cache(models)?;
            Event::Adapted { bytes: models.current()?.adapters.active_bytes() }
        }
        Command::ClearCache => {
            let (freed_bytes, freed_vram_bytes) = models.clear_cache()?;
            report_cache(models)?;
            Event::Cleared { freed_bytes, freed_vram_bytes }
        }
        Command::Generate(request) => {
            let text = models.current()?.text.clone();
            let mut answering = Answering::new(&request, &text, job)?;
            let stop = models.with_drafter(&request.speculate, job, |models, mut drafter| {
                models.making_room(job, |model| answering.go_on(model, drafter.as_deref_mut()))
            });
            Event::Done(answering.finish(stop)?)
        }
        Command::Compare(columns) => {
            let compared = models.compare(&columns, job);
            models.current().iter().for_each(|model| model.runner.report_latest(job));
            compared.map(|()| Event::Compared)?
        }
        Command::Contrast(chat, adapters) => {
            let contrast = models.making_room(job, |model| model.contrast(chat.clone(), &adapters, job));
            models.current()?.runner.report_latest(job);
            Event::Contrasted(contrast?)
        }
        Command::Embed(encoder, texts) => {
            let texts: Vec<_> = texts.iter().map(String::as_str).collect();
            Event::Embedded(Embedder::open(encoder.as_deref(), models)?.read(&texts, usize::MAX, job)?)
        }
        Command::Route(routing) => Event::Routed(router.route(&routing, models, job)?),
        Command::Score(prompt) => Event::Scored(models.making_room(job, |model| model.score(&prompt, job))?),
        Command::Measure(trial) => Event::Measured(models.making_room(job, |model| model.measure(trial, job))?),
        Command::ReadAhead(prompt) => {
            // Whatever is wrong with the prompt is reported if it is really sent.
            let _ = guarded(|| job.cancel.check().and_then(|()| models.current()?.read_ahead(&prompt, outdated, job)));
            return Ok(None);
        }
        Command::Foresee(mut prompt) => {
            if let Prompt::Chat(chat) = &mut prompt {
                // What leaves does not depend on what is recalled, so nothing is embedded.
                chat.memory.encoder = None;
            }
            let _ = guarded(|| job.cancel.check().and_then(|()| models.current()?.foresee(&prompt, outdated, job)));
            return Ok(None);
        }
        Command::TimeLayers(_) => return Ok(None),
        Command::Cancel => Event::Cancelled,
    }))
}
