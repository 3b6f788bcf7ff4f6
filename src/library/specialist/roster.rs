//! The specialists that a message can be routed to, each with the texts that it is known by.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Choice, NONE, Specialist, examples, model_card, names};
use crate::config::Folders;
use crate::engine::protocol::{Candidate, Candidates, Rated};
use crate::library::catalog::SpecialistEntry;
use crate::library::memo::Memo;
use crate::library::stores::Place;
use crate::stamp::Stamp;

/// Each one slows the routing of every message. The latest are the ones that count.
const MOST_EXAMPLES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub candidates: Arc<Candidates>,
    specialists: Vec<Specialist>,
    /// Why the saved examples, or specialists in the adapters folder, are left out.
    pub problem: Option<String>,
}

impl Roster {
    pub fn specialist(&self, name: &str) -> Option<&Specialist> {
        self.specialists.iter().find(|specialist| specialist.name == name)
    }

    /// Those of them that are still there.
    pub fn choices(&self, chosen: &[Rated]) -> Vec<Choice> {
        let choice = |(name, scale): &Rated| {
            Some(Choice { typed: name.clone(), specialist: self.specialist(name)?.clone(), scale: *scale })
        };
        chosen.iter().filter_map(choice).collect()
    }
}

/// Gives the very same candidates for as long as nothing changes, which spares the engine its preparations.
#[derive(Default)]
pub struct Rosters {
    model_cards: Memo<Option<String>>,
    latest: Arc<Candidates>,
}

/// What its versions, and its namesakes in other places, have in common.
pub fn family(specialist: &Specialist) -> String {
    let prefixes = [Place::Adapters, Place::AdapterFolders, Place::Bundled, Place::Models].map(Place::prefix);
    let bare = prefixes.iter().find_map(|prefix| specialist.name.strip_prefix(prefix));
    names::family(bare.unwrap_or(&specialist.name)).to_lowercase()
}

impl Rosters {
    pub fn of(&mut self, folders: &Folders, entries: &[SpecialistEntry]) -> Roster {
        let saved = examples::read(&examples::file(folders));
        let unread = saved.as_ref().err().map(|error| format!("The saved examples are left out. {error}"));
        let own = entries.iter().filter(|entry| entry.source == Place::Adapters.title());
        let broken = own.filter_map(|one| {
            Some(format!("auto leaves out {}: {}", one.specialist.name, one.outline.as_ref().err()?))
        });
        let problem = unread.into_iter().chain(broken).reduce(|all, next| format!("{all}\n{next}"));
        let saved = saved.unwrap_or_default();
        let mut usable: Vec<_> =
            entries.iter().filter_map(|entry| Some((entry, entry.outline.as_ref().ok()?))).collect();
        // As a bare name would choose among them.
        usable.sort_by_cached_key(|(entry, _)| {
            let place = entries.iter().position(|first| first.source == entry.source);
            (place, Reverse(names::split_version(&entry.specialist.name).1))
        });
        let mut specialists = Vec::new();
        for &(SpecialistEntry { specialist, .. }, outline) in &usable {
            let family = family(specialist);
            let card = specialist.source.path().filter(|_| specialist.description.is_none()).map(model_card::beside);
            let summary =
                card.and_then(|card| self.model_cards.get(&card, Stamp::of(&[&card]), || model_card::summary(&card)));
            let name = family.replace(['-', '_', '/'], " ");
            let heading = specialist.description.as_ref().or(summary.as_ref()).map(|words| format!("{name}: {words}"));
            let all: Vec<_> = specialist.examples.iter().chain(saved.get(&family).into_iter().flatten()).collect();
            specialists.push(Candidate {
                name: specialist.name.clone(),
                outline: outline.clone(),
                heading: heading.unwrap_or(name),
                examples: all[all.len().saturating_sub(MOST_EXAMPLES)..].iter().copied().cloned().collect(),
                family,
            });
        }
        self.model_cards.sweep();
        let candidates = Candidates { specialists, for_the_base: saved.get(NONE).cloned().unwrap_or_default() };
        if *self.latest != candidates {
            self.latest = Arc::new(candidates);
        }
        let specialists = usable.iter().map(|(entry, _)| entry.specialist.clone()).collect();
        Roster { candidates: self.latest.clone(), specialists, problem }
    }
}
