//! Chooses the specialist for a message. docs/routing.md has the method.

mod choose;
mod index;
mod store;

use std::collections::HashSet;
use std::sync::{Arc, Weak};

pub use choose::is_short;
use index::Index;
use store::Store;

use super::embed::Encoders;
use super::job::Job;
use super::models::Models;
use super::protocol::{Candidate, Candidates, Reason, Route, Routing};
use super::text::Text;
use crate::error::Result;

/// A subject on each line, and after each bar more words for it. They are model-written.
const SUBJECTS: &str = include_str!("subjects.txt");
/// The time grows with the length, and the start of a text says what it is about.
const MOST_TOKENS: usize = 64;

/// What has been made ready, and for what.
struct Ready {
    candidates: Arc<Candidates>,
    /// Stands for the model that they fit.
    model: Weak<Text>,
    embedder: Option<u64>,
    names: Vec<String>,
    index: Index,
}

#[derive(Default)]
pub struct Router {
    store: Store,
    ready: Option<Ready>,
}

impl Router {
    pub fn route(
        &mut self,
        routing: &Routing,
        encoders: &mut Encoders,
        models: &mut Models,
        job: &Job,
    ) -> Result<Route> {
        let nobody = |reason| Route { reason, chosen: Vec::new(), scores: Vec::new() };
        let model = Arc::downgrade(&models.current()?.text);
        let identity = encoders.open(routing.encoder.as_deref(), models)?.identity;
        let serves = |ready: &Ready| {
            (Arc::ptr_eq(&ready.candidates, &routing.candidates) && ready.model.ptr_eq(&model))
                && (identity.is_some() && ready.embedder == identity)
        };
        let ready = match self.ready.take().filter(serves) {
            Some(ready) => ready,
            None => {
                let (registry, mut families) = (&models.current()?.adapters, HashSet::new());
                let takes_part = |one: &&Candidate| registry.fits(&one.outline) && families.insert(one.family.clone());
                let fitting: Vec<_> = routing.candidates.specialists.iter().filter(takes_part).collect();
                if fitting.is_empty() {
                    return Ok(nobody(Reason::NoneFits));
                }
                let index = self.index(routing, &fitting, encoders, models, job)?;
                let names = fitting.iter().map(|one| one.name.clone()).collect();
                Ready { candidates: routing.candidates.clone(), model, embedder: identity, names, index }
            }
        };
        let (ready, message) = (self.ready.insert(ready), routing.message.trim());
        if message.is_empty() {
            return Ok(nobody(Reason::NoneClose));
        }
        let mut embedder = encoders.open(routing.encoder.as_deref(), models)?;
        let Some(reading) = embedder.read(&[message], MOST_TOKENS, job)?.pop() else {
            return Ok(nobody(Reason::NoneClose));
        };
        let (scores, rival) = ready.index.scores(&reading)?;
        Ok(choose::choose(routing, ready.names.iter().cloned().zip(scores).collect(), rival))
    }

    fn index(
        &mut self,
        routing: &Routing,
        fitting: &[&Candidate],
        encoders: &mut Encoders,
        models: &mut Models,
        job: &Job,
    ) -> Result<Index> {
        let mut embedder = encoders.open(routing.encoder.as_deref(), models)?;
        // A large chat model would take minutes over all the words.
        let lines = if embedder.is_encoder() { usize::MAX } else { 1 };
        let subjects: Vec<Vec<_>> = SUBJECTS.lines().map(|line| line.split(" | ").take(lines).collect()).collect();
        let specialists: Vec<Vec<_>> = fitting
            .iter()
            .map(|one| [&one.heading].into_iter().chain(&one.examples).map(String::as_str).collect())
            .collect();
        let for_the_base: Vec<_> = routing.candidates.for_the_base.iter().map(String::as_str).collect();
        let all = subjects.iter().chain(&specialists).chain([&for_the_base]).flatten().copied();
        self.store.fill(all.collect(), &mut embedder, &routing.cache_dir, job)?;
        let read = |texts: &Vec<&str>| texts.iter().filter_map(|text| self.store.get(text)).collect();
        let [subjects, specialists] = [subjects, specialists].map(|groups| groups.iter().map(read).collect::<Vec<_>>());
        Index::new(&subjects, &specialists, &read(&for_the_base))
    }
}
