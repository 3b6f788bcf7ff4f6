//! What the draft could become: a command, or a command with the name of a model or specialist.

use super::action::Action;
use super::shelf::short_name;
use super::{App, command, fuzzy};
use crate::units;

#[derive(Debug, PartialEq, Eq)]
pub struct Candidate {
    pub name: String,
    pub note: String,
    /// The whole draft, once this is chosen.
    pub draft: String,
}

impl App {
    /// The best first.
    pub fn candidates(&self) -> Vec<Candidate> {
        let draft = self.draft.as_str();
        let Some((action, argument)) = command::being_written(draft) else {
            let candidate = |(usage, help): (&str, &str)| Candidate {
                name: usage.into(),
                note: help.into(),
                draft: usage.split_inclusive(' ').next().unwrap_or(usage).into(),
            };
            return command::starting_with(draft).map(candidate).collect();
        };
        let (typed, mut candidates) = match action {
            Action::Model => (argument.trim_start(), self.model_candidates()),
            Action::Unload => (argument.trim_start(), self.resident_candidates()),
            Action::Adapter => (command::last_word(argument), self.specialist_candidates()),
            _ => return Vec::new(),
        };
        let start = &draft[..draft.len() - typed.len()];
        candidates.iter_mut().for_each(|candidate| candidate.draft.insert_str(0, start));
        let ranked = fuzzy::rank(typed.trim_matches(command::QUOTES), candidates, |candidate| candidate.name.clone());
        ranked.into_iter().map(|found| found.item).collect()
    }

    pub(super) fn completes_a_name(&self) -> bool {
        let action = command::being_written(self.draft.as_str()).map(|(action, _)| action);
        matches!(action, Some(Action::Model | Action::Adapter | Action::Unload))
    }

    /// What Tab makes of the draft, if that is a change.
    pub(super) fn completed(&self) -> Option<String> {
        let candidate = self.candidates().into_iter().nth(self.candidate.unwrap_or(0));
        let completed = candidate.map(|candidate| candidate.draft).or_else(|| self.example().map(String::from));
        completed.filter(|completed| completed != self.draft.as_str())
    }

    pub(super) fn complete(&mut self) {
        if let Some(completed) = self.completed() {
            self.draft.take();
            self.draft.insert(&completed);
        }
    }

    fn model_candidates(&self) -> Vec<Candidate> {
        let usable = self.shelf.catalog.models.iter().filter_map(|entry| Some((entry, entry.outline.as_ref().ok()?)));
        let candidates = usable.map(|(entry, outline)| {
            let loaded = if entry.paths().any(|path| self.is_resident(path)) { " · loaded" } else { "" };
            let note = format!("{} · {} · {}{loaded}", units::bytes(entry.bytes), outline.format, entry.source);
            Candidate { name: short_name(entry), note, draft: entry.name.clone() }
        });
        candidates.collect()
    }

    fn resident_candidates(&self) -> Vec<Candidate> {
        let candidates = self.resident.iter().map(|model| {
            let name = self.shelf.name_of(&model.path);
            let has_a_twin =
                self.resident.iter().any(|other| other != model && self.shelf.name_of(&other.path) == name);
            let draft = if has_a_twin { model.path.display().to_string() } else { name.clone() };
            Candidate { name, note: format!("{} in memory", units::bytes(model.bytes)), draft }
        });
        candidates.collect()
    }

    fn specialist_candidates(&self) -> Vec<Candidate> {
        let candidate = |name: &str, note| Candidate { name: name.into(), note, draft: command::quoted(name) };
        let (mut fitting, mut others) = (Vec::new(), Vec::new());
        for entry in &self.shelf.catalog.specialists {
            let (name, description) = (&entry.specialist.name, &entry.specialist.description);
            match self.shelf.obstacle(entry, self.next_model()) {
                None => fitting.push(candidate(name, description.clone().unwrap_or_default())),
                Some(reason) => others.push(candidate(name, format!("✗ {reason}"))),
            }
        }
        fitting.into_iter().chain([candidate("none", super::picker::BASE.into())]).chain(others).collect()
    }
}
