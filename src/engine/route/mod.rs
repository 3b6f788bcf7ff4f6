//! Chooses the specialist for a message. docs/routing.md has the method.

mod choose;
mod index;
mod lexicon;
mod subjects;

use std::collections::HashSet;
use std::sync::{Arc, Weak};

pub use choose::is_short;
use index::Index;
use subjects::{PROBE, Sample, Subjects};

use super::embed::{Embedder, Store};
use super::job::Job;
use super::models::Models;
use super::protocol::{Candidate, Candidates, Reason, Route, Routing};
use super::text::Text;
use crate::aside;
use crate::error::Result;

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
    pub fn route(&mut self, routing: &Routing, models: &mut Models, job: &Job) -> Result<Route> {
        let nobody = |reason| Route { reason, chosen: Vec::new(), scores: Vec::new() };
        let model = Arc::downgrade(&models.current()?.text);
        if self.ready.is_none() {
            // They are read while the encoder loads.
            aside::spawn("sconce-subjects", || drop(Subjects::get()))?;
        }
        let identity = Embedder::open(routing.encoder.as_deref(), models)?.identity;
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
                let index = self.index(routing, &fitting, models, job)?;
                let names = fitting.iter().map(|one| one.name.clone()).collect();
                Ready { candidates: routing.candidates.clone(), model, embedder: identity, names, index }
            }
        };
        let (ready, message) = (self.ready.insert(ready), routing.message.trim());
        if message.is_empty() {
            return Ok(nobody(Reason::NoneClose));
        }
        let mut embedder = Embedder::open(routing.encoder.as_deref(), models)?;
        let Some(vector) = embedder.read(&[message], MOST_TOKENS, job)?.pop() else {
            return Ok(nobody(Reason::NoneClose));
        };
        let (scores, rival) = ready.index.scores((message, &vector));
        Ok(choose::choose(routing, ready.names.iter().cloned().zip(scores).collect(), rival))
    }

    fn index<'a>(
        &mut self,
        routing: &'a Routing,
        fitting: &[&'a Candidate],
        models: &mut Models,
        job: &Job,
    ) -> Result<Index> {
        let mut embedder = Embedder::open(routing.encoder.as_deref(), models)?;
        let specialists: Vec<Vec<_>> = fitting
            .iter()
            .map(|one| [&one.heading].into_iter().chain(&one.examples).map(String::as_str).collect())
            .collect();
        let for_the_base: Vec<_> = routing.candidates.for_the_base.iter().map(String::as_str).collect();
        let mut texts: Vec<_> = specialists.iter().flatten().chain(&for_the_base).copied().chain([PROBE]).collect();
        let (store, file) =
            (&mut self.store, |identity| Some(routing.cache_dir.join(format!("embeddings/{identity:016x}.cache"))));
        store.fill(&texts, (&mut embedder, MOST_TOKENS), file, job)?;
        let general = Subjects::get()?;
        let means = match store.get(PROBE).and_then(|probe| general.ready_made(probe)) {
            Some(means) => means,
            None => {
                // A large chat model would take many minutes over more.
                let (cards, messages) = if embedder.is_encoder() { (2, 4) } else { (1, 0) };
                texts.extend(general.texts(Sample { cards, messages }));
                store.fill(&texts, (&mut embedder, MOST_TOKENS), file, job)?;
                general.means(Sample { cards, messages }, store)
            }
        };
        let read = |texts: &[&'a str]| Vec::from_iter(texts.iter().filter_map(|&text| Some((text, store.get(text)?))));
        let specialists: Vec<_> = specialists.iter().map(|texts| read(texts)).collect();
        Ok(Index::new(general, &means, &specialists, &read(&for_the_base)))
    }
}
