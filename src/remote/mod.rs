//! Servers behind the engine's own protocol. A command goes to one only while its model is the current one, or a column's.

mod answer;
mod client;
mod compare;
mod faults;
mod listing;
mod model;
mod request;
mod stream;
mod watch;

use std::sync::Arc;

use client::Client;
#[cfg(test)]
pub use listing::Product;
pub use listing::{Listing, Offered};
use model::Model;
use watch::Watch;

use crate::config::Server;
use crate::engine::protocol::{Adapter, Command, Event, Reason, Route, Served};
use crate::engine::{Engine, Front, Job, Local};
use crate::error::{Result, bail};

type Emit = Arc<dyn Fn(Event) + Send + Sync>;

/// An engine that can also load the models of `servers`. If it `watches`, it sends [`Event::Server`].
pub fn engine(servers: Vec<Server>, watches: bool, emit: impl Fn(Event) + Send + Sync + 'static) -> Result<Engine> {
    let emit: Emit = Arc::new(emit);
    Engine::behind(Switchboard { servers, watches, emit: emit.clone(), current: None }, move |event| emit(event))
}

/// Asks the server that `served` is on.
pub fn listing(servers: &[Server], served: Served) -> Result<Listing> {
    let client = Client::of(servers, served)?;
    Listing::of(&client, &|| false).map_err(|fault| client.error(fault))
}

struct Switchboard {
    servers: Vec<Server>,
    watches: bool,
    emit: Emit,
    /// `None` while the current model is the engine's own.
    current: Option<Current>,
}

struct Current {
    model: Model,
    specialists: Vec<(Offered, f32)>,
    watch: Option<Watch>,
    /// The last notice on settings that are ignored.
    said: Option<String>,
}

fn refuse_served(adapters: &[Adapter]) -> Result<()> {
    match adapters.iter().find_map(|one| Some((one, Served::of(one.source.path()?)?))) {
        Some((one, served)) => bail!("{}: it is on {}, and the model is on this machine.", one.name, served.server),
        None => Ok(()),
    }
}

impl Front for Switchboard {
    fn carry_out(&mut self, command: Command, job: &Job, local: Local) -> Result<Option<Event>> {
        let cancel = &job.cancel;
        match (command, &mut self.current) {
            (Command::Load(ref options), _) if let Some(served) = Served::of(&options.path) => {
                let model = Model::open(&self.servers, served, &|| cancel.is_set())?;
                cancel.check()?;
                let (info, watch) =
                    (model.info.clone(), self.watches.then(|| Watch::start(&model, self.emit.clone())).transpose()?);
                self.current = Some(Current { model, specialists: Vec::new(), watch, said: None });
                Ok(Some(Event::Loaded(info)))
            }
            (command @ Command::Load(_), _) => local(command, job).inspect(|_| self.current = None),
            (Command::Compare(columns), _) => self.compare(&columns, job, local),
            (Command::Adapt(adapters), None) => {
                refuse_served(&adapters).and_then(|()| local(Command::Adapt(adapters), job))
            }
            (command, None) | (command @ (Command::Unload(_) | Command::Embed(Some(_), _)), _) => local(command, job),
            (command, Some(current)) => current.carry_out(command, job),
        }
    }

    fn is_local(&self) -> bool {
        self.current.is_none()
    }
}

impl Current {
    fn carry_out(&mut self, command: Command, job: &Job) -> Result<Option<Event>> {
        let (cancel, model) = (&job.cancel, &self.model);
        let stop = &|| cancel.is_set();
        Ok(Some(match command {
            Command::Adapt(adapters) => {
                self.specialists = model.fitted(&adapters, stop)?;
                Event::Adapted { bytes: 0 }
            }
            Command::Generate(request) => {
                let ignored = answer::ignored(model, &request);
                if std::mem::replace(&mut self.said, ignored.clone()) != ignored {
                    ignored.into_iter().for_each(|text| job.notice(text));
                }
                self.watch.iter().for_each(|watch| watch.set_answering(true));
                let answer = answer::answer(model, &self.specialists, &request, stop, job.emit);
                self.watch.iter().for_each(|watch| watch.set_answering(false));
                Event::Done(answer?)
            }
            // A server's specialists have no examples to choose by.
            Command::Route(_) => {
                Event::Routed(Route { reason: Reason::NoneFits, chosen: Vec::new(), scores: Vec::new() })
            }
            // What is only being typed stays on this machine.
            Command::ReadAhead(_) | Command::Foresee(_) => return Ok(None),
            _ => bail!(
                "That needs a model on this machine, and {} runs on {}.",
                model.info.name,
                model.client.server.name
            ),
        }))
    }
}
