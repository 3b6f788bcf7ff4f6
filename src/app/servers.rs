//! What the servers offer, and which of them the next message goes to.

use std::path::{Path, PathBuf};

use super::switching::Wanted;
use super::{App, Effect, Job};
use crate::engine::protocol::{Host, Served};
use crate::error::Result;
use crate::library::{Specialist, served};
use crate::remote::{Listing, Offered};

#[derive(Debug)]
pub struct Server {
    pub name: String,
    /// `None` until it has answered.
    pub listing: Option<Result<Listing>>,
    /// The server's own path alone, while it has no models.
    pub models: Vec<PathBuf>,
    pub specialists: Vec<Specialist>,
    is_asked: bool,
}

impl Server {
    pub(super) fn new(name: &str) -> Self {
        let models = vec![Served { server: name, name: "" }.path()];
        Self { name: name.into(), listing: None, models, specialists: Vec::new(), is_asked: false }
    }

    pub fn model(&self, name: &str) -> Option<(&Listing, &Offered)> {
        let listing = self.listing.as_ref()?.as_ref().ok()?;
        Some((listing, listing.models.iter().find(|model| model.name == name)?))
    }
}

impl App {
    /// That of the current model.
    pub fn host(&self) -> Option<&Host> {
        self.model.as_ref()?.host.as_deref()
    }

    pub fn server_of(&self, served: Served) -> Option<&Server> {
        self.shelf.servers.iter().find(|server| server.name.eq_ignore_ascii_case(served.server))
    }

    /// The next model, or its name as it was typed while it is being looked up.
    pub(super) fn wanted_model(&self) -> Option<&Path> {
        match (&self.pending.model, &self.job, &self.typed_model) {
            (Some(Wanted::Name(name) | Wanted::Repository(name)), ..) => Some(Path::new(name)),
            (None, Some(Job::Finding), Some(name)) if !self.stopping => Some(Path::new(name)),
            _ => self.next_model(),
        }
    }

    /// Each that has the conversation now, or will get it with the next message.
    pub fn destinations(&self) -> Vec<&str> {
        let queued = self.queue.iter().filter_map(|message| message.columns.as_ref());
        let typed = self.pending.columns.iter().map(|wish| &wish.typed).chain(queued).flatten();
        let typed = typed.flat_map(|column| column.split('+'));
        let seats = self.comparison.iter().filter(|_| self.is_answering()).flat_map(|comparison| &comparison.seats);
        let columns =
            seats.filter_map(|seat| Some(&*self.transcript.chat().get(seat.message)?.answer.as_ref()?.author.path));
        let named = typed.map(|name| Path::new(name.trim().trim_start_matches("model=")));
        let paths = self.model_path.as_deref().into_iter().chain(self.wanted_model()).chain(named).chain(columns);
        let mut names: Vec<_> = paths.filter_map(Served::of).map(|served| served.server).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Each is asked on a thread of its own, so that one that is down holds up nothing.
    pub(super) fn ask_servers(&mut self) {
        for server in &mut self.shelf.servers {
            if !std::mem::replace(&mut server.is_asked, true) {
                self.effects.push(Effect::AskServer(server.name.clone()));
            }
        }
    }

    pub(super) fn on_listed(&mut self, name: &str, listing: Result<Listing>) {
        let Some(server) = self.shelf.servers.iter_mut().find(|server| server.name == name) else { return };
        *server = Server::new(name);
        if let Some(listing) = listing.as_ref().ok().filter(|listing| !listing.models.is_empty()) {
            server.models = listing.models.iter().map(|model| served::path_of(listing, model)).collect();
            server.specialists = listing.specialists.iter().map(|one| served::specialist_of(listing, one)).collect();
        }
        server.listing = Some(listing);
    }

    /// Those of the server that has the next model.
    pub fn served_specialists(&self) -> &[Specialist] {
        self.next_model()
            .and_then(Served::of)
            .and_then(|served| self.server_of(served))
            .map_or(&[], |server| &server.specialists)
    }
}

/// Why a specialist cannot run on `model`, if that is because they are in different places.
pub fn apart(specialist: &Specialist, model: Option<&Path>) -> Option<String> {
    let [own, models] = [specialist.source.path(), Some(model?)].map(|path| Some(Served::of(path?)?.server));
    let [own, models] = [own, models].map(|server| server.unwrap_or("this machine"));
    (own != models).then(|| format!("it is on {own}, and the model is on {models}."))
}
