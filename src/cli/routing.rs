//! Chooses the specialist for an answer under `-a auto`, and finds the encoder.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::failure::Outcome;
use super::runner::{Runner, stopped};
use super::setup::Setup;
use super::{locate, output};
use crate::engine::is_short;
use crate::engine::protocol::{Command, Event, Prompt, Role, Route, Routing};
use crate::error::{Error, Result};
use crate::library::{self, Choice, Found, Roster, Scanner};

/// How far back a follow-up is traced.
const MOST_MESSAGES: usize = 8;

pub struct Routed {
    pub route: Route,
    pub specialists: Vec<Choice>,
    pub time: Duration,
}

/// Keeps what it has found from one request of a batch to the next.
#[derive(Default)]
pub struct Router {
    scanner: Scanner,
    roster: Option<Roster>,
    encoder: Option<Option<PathBuf>>,
}

impl Router {
    /// For the runner's current model.
    pub fn route(&mut self, prompt: &Prompt, runner: &mut Runner, setup: &Setup) -> Outcome<Routed> {
        if runner.model()?.host.is_some() {
            return Err(
                Error::new("auto chooses among the specialists on this machine, which a server cannot use.").into()
            );
        }
        let encoder = self.encoder.take().map_or_else(|| encoder(setup), Ok)?;
        self.encoder = Some(encoder.clone());
        let (started, is_first, scanner) = (Instant::now(), self.roster.is_none(), &mut self.scanner);
        let mut scan = || {
            let entries = scanner.specialists(&setup.folders);
            scanner.roster(&setup.folders, &entries)
        };
        let roster = self.roster.get_or_insert_with(&mut scan);
        roster.problem.iter().filter(|_| is_first).for_each(|problem| output::note(problem));
        // The disk is looked at while the engine routes among those that were there before.
        let mut is_fresh = is_first;
        loop {
            let (candidates, mut route) = (roster.candidates.clone(), None::<Route>);
            for message in thread(prompt) {
                let routing = Routing {
                    encoder: encoder.clone(),
                    cache_dir: setup.folders.cache.clone(),
                    candidates: candidates.clone(),
                    rules: setup.rules(),
                    message: message.into(),
                    previous: route.take().map(|route| route.chosen),
                };
                let look = || {
                    if !std::mem::replace(&mut is_fresh, true) {
                        *roster = scan();
                    }
                };
                let Event::Routed(routed) = runner.call_beside(Command::Route(routing), look)? else {
                    return Err(stopped());
                };
                route = Some(routed);
            }
            if let Some(route) = route.filter(|_| Arc::ptr_eq(&candidates, &roster.candidates)) {
                return Ok(Routed { specialists: roster.choices(&route.chosen), route, time: started.elapsed() });
            }
        }
    }
}

/// The user's last message, after those that it may follow up. At least one.
fn thread(prompt: &Prompt) -> Vec<&str> {
    let said: Vec<_> = match prompt {
        Prompt::Raw(text) => return vec![text],
        Prompt::Chat(chat) => {
            chat.messages.iter().filter(|one| one.role == Role::User).map(|one| &*one.content).collect()
        }
    };
    let start = said.iter().rposition(|message| !is_short(message)).unwrap_or(0);
    if said.is_empty() { vec![""] } else { said[start.max(said.len().saturating_sub(MOST_MESSAGES))..].to_vec() }
}

/// `None` if the chat model's hidden states are to serve.
pub fn encoder(setup: &Setup) -> Result<Option<PathBuf>> {
    match library::find_encoder(setup.encoder(), &setup.folders)? {
        None => Ok(None),
        Some(Found::Local(path)) => Ok(Some(path)),
        Some(Found::Remote(repo)) => match locate::announce_and_download(library::download_encoder, &repo, setup) {
            Err(Error::Message(cause)) => {
                output::note(&format!("{cause}\nWith no encoder, the chat model's hidden states serve, less well."));
                Ok(None)
            }
            downloaded => downloaded.map(Some),
        },
    }
}
