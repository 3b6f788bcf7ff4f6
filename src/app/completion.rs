//! What the draft could become: a command, a command with a name after it, or the path of a file.

use std::ops::Range;

use super::action::{Action, Keep};
use super::modes::tuning::NO_PRESET;
use super::picker::{AUTOMATIC, BASE};
use super::shelf::short_name;
use super::{App, Effect, command, fuzzy, mention};
use crate::engine::protocol::Speculate;
use crate::library::AUTO;
use crate::units;

#[derive(Debug, PartialEq, Eq)]
pub struct Candidate {
    pub name: String,
    pub note: String,
    /// What takes the place of the part that is being written.
    text: String,
}

/// An entry of a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    pub name: String,
    /// `None` for a folder.
    pub bytes: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Completion {
    /// The candidate that the arrows have chosen.
    pub chosen: Option<usize>,
    /// The folder of the path that is being written, as it was typed, and its entries once they have come.
    folder: Option<(String, Vec<Named>)>,
    /// The revision of the draft at which the list was closed.
    dismissed: Option<u64>,
}

impl App {
    /// The best first.
    pub fn candidates(&self) -> Vec<Candidate> {
        self.completions().map(|(_, candidates)| candidates).unwrap_or_default()
    }

    /// The bytes of the draft that are being written, and what they could become.
    fn completions(&self) -> Option<(Range<usize>, Vec<Candidate>)> {
        let draft = self.draft.as_str();
        // The arrows have to go on through the history.
        if self.mode.is_some() || self.history.shows(draft) || self.completion.dismissed == Some(self.draft.revision())
        {
            return None;
        }
        if let Some((bytes, path)) = self.path_being_written() {
            return Some((bytes, self.path_candidates(&path)));
        }
        let Some((action, argument)) = command::being_written(draft) else {
            let candidate = |(usage, help): (&str, &str)| Candidate {
                name: usage.into(),
                note: help.into(),
                text: usage.split_inclusive(' ').next().unwrap_or(usage).into(),
            };
            return Some((0..draft.len(), command::matching(draft).into_iter().map(candidate).collect()));
        };
        let word = |word: &str| Candidate { name: word.into(), note: String::new(), text: word.into() };
        let candidates = match action {
            Action::Model => self.model_candidates().into_iter().chain(self.served_candidates()).collect(),
            Action::Unload => self.resident_candidates(),
            Action::Adapter => self.specialist_candidates(),
            Action::Compare if !argument.contains(" -- ") => self.column_candidates(),
            Action::Preset => {
                self.settings.presets.iter().map(|(name, _)| word(name)).chain([word(NO_PRESET)]).collect()
            }
            Action::Speculate => Speculate::WORDS.map(word).into_iter().chain(self.model_candidates()).collect(),
            Action::Think => ["on", "off"].map(word).into(),
            _ => return None,
        };
        let typed = if matches!(action, Action::Adapter | Action::Compare) {
            command::last_word(argument)
        } else {
            argument.trim_start()
        };
        Some((draft.len() - typed.len()..draft.len(), ranked(typed.trim_matches(command::QUOTES), candidates)))
    }

    /// After an `@`, or as the argument of a command that takes a file.
    pub(super) fn path_being_written(&self) -> Option<(Range<usize>, String)> {
        let draft = self.draft.as_str();
        match command::being_written(draft) {
            Some((Action::Keep(Keep::Import | Keep::Export), argument)) => {
                Some((draft.len() - argument.len()..draft.len(), command::name(argument.trim_start())))
            }
            Some(_) => None,
            None => mention::before(draft, self.draft.offset()).map(|at| (at.bytes.start + 1..at.bytes.end, at.path)),
        }
    }

    pub(super) fn completes_a_name(&self) -> bool {
        let action = command::being_written(self.draft.as_str()).map(|(action, _)| action);
        matches!(action, Some(Action::Model | Action::Adapter | Action::Compare | Action::Unload))
    }

    /// Whether Tab is for completing, even if there is nothing to add.
    pub(super) fn is_completing(&self) -> bool {
        command::being_written(self.draft.as_str()).is_some() || self.path_being_written().is_some()
    }

    /// What Tab puts in the place of some bytes of the draft, if that is a change.
    pub(super) fn completed(&self) -> Option<(Range<usize>, String)> {
        let chosen = self.completion.chosen.unwrap_or(0);
        let candidate = self.completions().and_then(|(bytes, all)| Some((bytes, all.into_iter().nth(chosen)?.text)));
        let completed = candidate.or_else(|| Some((0..0, self.example()?.into())));
        completed.filter(|(bytes, text)| self.draft.as_str()[bytes.clone()] != *text)
    }

    pub(super) fn complete(&mut self) {
        if let Some((bytes, text)) = self.completed() {
            self.draft.replace(bytes, &text);
        }
    }

    /// Returns whether there are candidates to move through.
    pub(super) fn move_candidate(&mut self, is_up: bool) -> bool {
        let count = self.candidates().len();
        let step = if is_up { count.saturating_sub(1) } else { 1 };
        self.completion.chosen = (self.completion.chosen.unwrap_or(0) + step).checked_rem(count);
        self.completion.chosen.is_some()
    }

    pub(super) fn dismiss_candidates(&mut self) {
        self.completion.dismissed = Some(self.draft.revision());
    }

    pub(super) fn follow_folder(&mut self) {
        let wanted = self.path_being_written().map(|(_, path)| split(&path).0.to_owned());
        if wanted.as_ref() != self.completion.folder.as_ref().map(|(folder, _)| folder) {
            self.effects.extend(wanted.clone().map(Effect::ListFolder));
            self.completion.folder = wanted.map(|folder| (folder, Vec::new()));
        }
    }

    pub(super) fn on_folder_listed(&mut self, listed: &str, entries: Vec<Named>) {
        if let Some((_, slot)) = self.completion.folder.as_mut().filter(|(folder, _)| folder == listed) {
            *slot = entries;
        }
    }

    fn path_candidates(&self, path: &str) -> Vec<Candidate> {
        let (folder, typed) = split(path);
        let entries = self.completion.folder.iter().flat_map(|(_, entries)| entries);
        let candidates = entries.filter(|entry| typed.starts_with('.') || !entry.name.starts_with('.')).map(|entry| {
            let (name, end) =
                if entry.bytes.is_some() { (entry.name.clone(), " ") } else { (format!("{}/", entry.name), "") };
            let text = mention::escaped(&format!("{folder}{name}")) + end;
            Candidate { name, note: entry.bytes.map(units::bytes).unwrap_or_default(), text }
        });
        let candidates = ranked(typed, candidates.collect());
        // A whole name needs no list, which would only cover the file's token count.
        if candidates.iter().any(|candidate| candidate.name == typed) { Vec::new() } else { candidates }
    }

    fn model_candidates(&self) -> Vec<Candidate> {
        let usable = self.shelf.catalog.models.iter().filter_map(|entry| Some((entry, entry.outline.as_ref().ok()?)));
        let candidates = usable.map(|(entry, outline)| {
            let loaded = if entry.paths().any(|path| self.is_resident(path)) { " · loaded" } else { "" };
            let note = format!("{} · {} · {}{loaded}", units::bytes(entry.bytes), outline.format, entry.source);
            Candidate { name: short_name(entry), note, text: entry.name.clone() }
        });
        candidates.collect()
    }

    fn served_candidates(&self) -> impl Iterator<Item = Candidate> {
        let names = self.shelf.servers.iter().flat_map(|server| &server.models).map(|path| path.display().to_string());
        names.map(|name| Candidate { text: name.clone(), name, note: "remote".into() })
    }

    fn resident_candidates(&self) -> Vec<Candidate> {
        let candidates = self.resident.iter().map(|model| {
            let name = self.shelf.name_of(&model.path);
            let has_a_twin =
                self.resident.iter().any(|other| other != model && self.shelf.name_of(&other.path) == name);
            let text = if has_a_twin { model.path.display().to_string() } else { name.clone() };
            Candidate { name, note: format!("{} in memory", units::bytes(model.bytes)), text }
        });
        candidates.collect()
    }

    fn specialist_candidates(&self) -> Vec<Candidate> {
        let candidate = |name: &str, note| Candidate { name: name.into(), note, text: command::quoted(name) };
        let served = self
            .served_specialists()
            .iter()
            .map(|one| candidate(&one.name, one.description.clone().unwrap_or_default()));
        let (mut fitting, mut others) = (Vec::from_iter(served), Vec::new());
        for entry in &self.shelf.catalog.specialists {
            let (name, description) = (&entry.specialist.name, &entry.specialist.description);
            match self.shelf.obstacle(entry, self.next_model()) {
                None => fitting.push(candidate(name, description.clone().unwrap_or_default())),
                Some(reason) => others.push(candidate(name, format!("✗ {reason}"))),
            }
        }
        let words = [candidate("none", BASE.into()), candidate(AUTO, AUTOMATIC.into())];
        fitting.into_iter().chain(words).chain(others).collect()
    }

    fn column_candidates(&self) -> Vec<Candidate> {
        let base = Candidate { name: "base".into(), note: BASE.into(), text: "base".into() };
        let specialists = self.specialist_candidates().into_iter().take_while(|candidate| candidate.name != "none");
        let models = self
            .model_candidates()
            .into_iter()
            .chain(self.served_candidates())
            .map(|one| Candidate { text: command::quoted(&one.text), ..one });
        [base].into_iter().chain(specialists).chain(models).collect()
    }
}

fn ranked(typed: &str, candidates: Vec<Candidate>) -> Vec<Candidate> {
    fuzzy::rank(typed, candidates, |candidate| candidate.name.clone()).into_iter().map(|found| found.item).collect()
}

/// The folder, with its last separator, and the name in it.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind(std::path::is_separator).map_or(0, |at| at + 1))
}
