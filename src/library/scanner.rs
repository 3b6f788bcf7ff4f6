//! Makes the catalog, reading only what has changed.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Instant;

use super::catalog::{Catalog, ModelEntry, SpecialistEntry};
use super::headers::Headers;
use super::memo::Memo;
use super::scan::Candidate;
use super::specialist::{self, Located, Roster, Rosters, Specialist};
use super::stores::{self, Place, Store};
use super::twins::{self, Identity};
use super::{cache, names, relevance, speeds};
use crate::config::Folders;
use crate::engine::protocol::{AdapterSource, Quantize};
use crate::engine::{self, AdapterOutline, ModelOutline, Purpose};
use crate::error::{Error, Result};
use crate::stamp::Stamp;

/// Remembers what it has read, so that a scan with nothing changed reads no header.
#[derive(Default)]
pub struct Scanner {
    /// What `models` were inspected with.
    quantize: Quantize,
    models: Memo<Inspected>,
    headers: Option<Headers>,
    fingerprints: Memo<Option<u64>>,
    complete_snapshots: Memo<bool>,
    adapters: Memo<Result<AdapterOutline>>,
    bundled: HashMap<&'static str, Result<AdapterOutline>>,
    /// The models last found with their first twins, and the short name of each, which takes comparing it with all others.
    named: (Vec<Candidate>, Vec<usize>, Vec<String>),
    /// The same for the specialists.
    named_specialists: (Vec<Located>, Vec<String>),
    /// Each specialist as its card has it, without its name.
    cards: Memo<Result<Specialist>>,
    pace: Pace,
    rosters: Rosters,
}

#[derive(Clone)]
struct Inspected {
    bytes: u64,
    outline: Result<ModelOutline>,
    /// Whether it is, or is meant to be, a language model.
    is_relevant: bool,
}

/// Lets a scan read one thing, and then as much as there is time for.
#[derive(Default)]
struct Pace {
    until: Option<Instant>,
    has_read: bool,
    has_put_off: bool,
}

impl Pace {
    fn allows(&mut self) -> bool {
        let is_late =
            std::mem::replace(&mut self.has_read, true) && self.until.is_some_and(|end| Instant::now() >= end);
        self.has_put_off |= is_late;
        !is_late
    }
}

impl Scanner {
    /// `also` are models named by path. Headers that it does not get to by `until` are left for the next scan.
    pub fn scan(&mut self, folders: &Folders, quantize: Quantize, also: &[PathBuf], until: Option<Instant>) -> Catalog {
        if std::mem::replace(&mut self.quantize, quantize) != quantize {
            self.models = Memo::default();
        }
        self.pace = Pace { until, ..Pace::default() };
        let specialists = self.specialists(folders);
        let mut models = self.found_models(folders, &stores::all(folders));
        models.retain(|model| model.outline.is_ok() || !relevance::is_specialist(&model.path, &specialists));
        for path in also {
            if models.iter().any(|model| model.is_at(path)) {
                continue;
            }
            let identity = Identity::of(path);
            match models.iter_mut().find(|model| identity.is_some() && Identity::of(&model.path) == identity) {
                Some(model) => model.aliases.push(path.clone()),
                None => models.push(self.model(folders, path.display().to_string(), &Candidate::at(path), "path").0),
            }
        }
        let speeds = speeds::recall(folders);
        for model in &mut models {
            model.speeds = speeds.iter().filter(|speed| model.is_at(&speed.path)).cloned().collect();
        }
        self.models.sweep();
        self.fingerprints.sweep();
        self.complete_snapshots.sweep();
        if let Some(headers) = self.headers.as_mut().filter(|_| !self.pace.has_put_off) {
            headers.save(|path| self.models.has(path));
        }
        Catalog { models, specialists }
    }

    /// Whether the last scan of the models left something for the next.
    pub fn is_behind(&self) -> bool {
        self.pace.has_put_off
    }

    pub fn specialists(&mut self, folders: &Folders) -> Vec<SpecialistEntry> {
        let (mut known, mut outlines, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for located in specialist::everywhere(folders) {
            let outline = self.adapter(&located);
            if outline.is_ok() || !located.is_doubtful() {
                // A link among one's own adapters is a name that was given on purpose.
                let is_new = located.source.path().and_then(Identity::of).is_none_or(|identity| seen.insert(identity));
                let is_shown =
                    (is_new || located.place == Place::Adapters) && (outline.is_ok() || located.place != Place::Hub);
                outlines.push(is_shown.then_some(outline));
                known.push(located);
            }
        }
        self.adapters.sweep();
        if self.named_specialists.0 != known {
            let names = known.iter().map(|located| specialist::name_of(located, &known)).collect();
            self.named_specialists = (known.clone(), names);
        }
        let mut entries = Vec::new();
        for ((located, name), outline) in known.iter().zip(self.named_specialists.1.clone()).zip(outlines) {
            let Some(outline) = outline else { continue };
            let (specialist, outline) = match self.card(&located.source) {
                Ok(described) => (Specialist { name, ..described }, outline),
                Err(error) => (Specialist::bare(name, located.source.clone()), Err(error)),
            };
            entries.push(SpecialistEntry { specialist, source: located.place.title(), outline });
        }
        self.cards.sweep();
        entries
    }

    fn card(&mut self, source: &AdapterSource) -> Result<Specialist> {
        let read = || {
            let mut specialist = Specialist::bare(String::new(), source.clone());
            specialist.read_card().map(|_| specialist)
        };
        match source.path() {
            Some(path) => self.cards.get(path, Stamp::of(&[specialist::card_beside(path)]), read),
            None => read(),
        }
    }

    /// Of the `specialists` that it has found.
    pub fn roster(&mut self, folders: &Folders, specialists: &[SpecialistEntry]) -> Roster {
        self.rosters.of(folders, specialists)
    }

    fn adapter(&mut self, located: &Located) -> Result<AdapterOutline> {
        let inspect = || engine::inspect_adapter(&located.source);
        match &located.source {
            // A lone file's config lies beside it.
            AdapterSource::Path(path) => {
                self.adapters.get(path, Stamp::of(&[path, &path.with_extension("json")]), || {
                    let is_a_model = located.is_doubtful() && relevance::purpose(path) == Purpose::Model;
                    if is_a_model { Err(Error::new(specialist::IS_A_MODEL)) } else { inspect() }
                })
            }
            AdapterSource::Bundled(adapter) => self.bundled.entry(adapter.name).or_insert_with(inspect).clone(),
        }
    }

    fn found_models(&mut self, folders: &Folders, stores: &[Store]) -> Vec<ModelEntry> {
        let known = stores::candidates(stores, &mut |snapshot| {
            self.complete_snapshots.get(snapshot, Stamp::of(&[snapshot]), || cache::is_complete(snapshot))
        });
        let firsts = twins::firsts(&Vec::from_iter(&known), &mut |candidate| {
            let read = || self.pace.allows().then(|| twins::fingerprint(candidate));
            self.fingerprints.try_get(&candidate.path, candidate.stamp(), read).flatten()
        });
        if (&self.named.0, &self.named.1) != (&known, &firsts) {
            let names = (0..known.len()).map(|index| names::short_name(index, &known, &firsts)).collect();
            self.named = (known.clone(), firsts.clone(), names);
        }
        let mut models: Vec<Option<ModelEntry>> = Vec::new();
        for (index, (candidate, name)) in known.iter().zip(self.named.2.clone()).enumerate() {
            let source = stores[candidate.store].place.title();
            if let Some(Some(first)) = models.get_mut(firsts[index]) {
                first.aliases.push(candidate.path.clone());
                first.names.push((candidate.name.clone(), source));
            }
            let model = (firsts[index] == index).then(|| self.model(folders, name, candidate, source));
            models.push(model.and_then(|(model, is_relevant)| is_relevant.then_some(model)));
        }
        models.into_iter().flatten().collect()
    }

    /// With whether it is worth listing.
    fn model(
        &mut self,
        folders: &Folders,
        name: String,
        model: &Candidate,
        source: &'static str,
    ) -> (ModelEntry, bool) {
        let (headers, path) = (self.headers.get_or_insert_with(|| Headers::recall(folders)), &model.path);
        let is_in_the_cache = source == Place::Hub.title();
        let inspect = || {
            let outline = headers.inspect(model, self.quantize);
            let is_relevant = outline.is_ok() || relevance::is_a_language_model(model, is_in_the_cache);
            Inspected { bytes: model.stored_bytes(), outline, is_relevant }
        };
        // What is not there takes no time, and is never remembered.
        let stamp = model.stamp();
        let is_quick = stamp.is_empty();
        let inspected = self.models.try_get(path, stamp, || (is_quick || self.pace.allows()).then(inspect));
        let Inspected { bytes, outline, is_relevant } = inspected.unwrap_or_else(|| Inspected {
            bytes: model.stored_bytes(),
            outline: ModelEntry::UNREAD,
            is_relevant: relevance::is_likely(model, is_in_the_cache),
        });
        let (aliases, speeds) = Default::default();
        let names = vec![(model.name.clone(), source)];
        (ModelEntry { name, path: path.clone(), aliases, names, bytes, source, outline, speeds }, is_relevant)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_scan_with_no_time_lists_every_model_and_later_ones_read_the_headers() {
        let home = tempfile::tempdir().unwrap();
        let [config_file, adapters, themes, chats, cache, state, hub] = std::array::from_fn(|_| home.path().into());
        let (more_models, more_adapters, stores) = Default::default();
        let models = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/quants");
        let folders = Folders {
            servers: Vec::new(),
            config_file,
            models,
            adapters,
            themes,
            chats,
            cache,
            state,
            hub,
            more_models,
            more_adapters,
            stores,
        };
        let whole = Scanner::default().scan(&folders, Quantize::None, &[], None).models;
        let mut scanner = Scanner::default();
        let brief =
            |models: &[ModelEntry]| models.iter().map(|model| (model.name.clone(), model.bytes)).collect::<Vec<_>>();
        for read in 1..=whole.len() {
            let models = scanner.scan(&folders, Quantize::None, &[], Some(Instant::now())).models;
            assert_eq!((brief(&models), &models[..read]), (brief(&whole), &whole[..read]));
            assert!(models[read..].iter().all(|model| model.outline.is_err() && model.fault().is_none()));
            assert_eq!(scanner.is_behind(), read < whole.len());
        }
    }
}
