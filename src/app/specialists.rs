//! From names to active specialists: looking them up, switching, and keeping them across models and versions.

use std::collections::VecDeque;
use std::path::PathBuf;

use super::Kind;
use super::{App, Effect, Job, command};
use crate::engine::protocol::{Command, Event, Served};
use crate::error::Result;
use crate::library::{self, Choice, FoundSpecialists};

#[derive(Debug, Default)]
pub struct Specialists {
    pub active: Vec<Choice>,
    /// The memory that the active ones take.
    pub bytes: u64,
    /// Those of the model before, yet to be tried on the current one.
    pub carried: VecDeque<Choice>,
    /// Those that did not fit this model, to be tried on the next unless the user chooses others.
    set_aside: Vec<Choice>,
    /// The same as the last model was left. It has been said that they are off.
    were_aside: Vec<Choice>,
    /// What the names of the active ones have come to find, until that has been acted on.
    pub(super) today: Option<Vec<Choice>>,
    /// Why a new version was last refused, so that it is said once.
    refusal: Option<String>,
}

/// Specialists as they were typed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lookup {
    pub names: Vec<String>,
    /// All that followed `/adapter`, which may be one path with spaces.
    pub line: Option<String>,
    /// The repositories that have been fetched for it.
    pub downloaded: Vec<String>,
    /// The names are a saved chat's, for which nothing is downloaded: those that have gone are left out.
    pub is_local: bool,
    /// The model that they are for, if that is a server's.
    pub model: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The user chose them.
    Switch,
    /// The last of them was active on the model before.
    Carry,
    /// A name has come to mean another version.
    Follow,
    /// The router chose them.
    Route,
}

impl App {
    pub(super) fn name_specialists(&mut self, line: &str) {
        // A stack can also be typed as the screen shows it: `sql 0.5 + shell 1.0`.
        let mut names: Vec<String> = Vec::new();
        for word in command::words(line).into_iter().filter(|word| word != "+") {
            match names.last_mut() {
                Some(name) if word.contains('.') && word.parse::<f32>().is_ok() => name.extend([":", &word]),
                _ => names.push(word),
            }
        }
        self.look_up(Lookup { names, line: Some(line.into()), ..Lookup::default() });
    }

    pub(super) fn look_up(&mut self, mut lookup: Lookup) {
        lookup.model = self.wanted_model().filter(|path| Served::of(path).is_some()).map(Into::into);
        self.drop_lookup();
        self.pending.lookup = Some(lookup.clone());
        self.effects.push(Effect::FindSpecialists(lookup));
    }

    fn drop_lookup(&mut self) {
        (self.pending.lookup, self.pending.download) = (None, None);
        if matches!(&self.job, Some(Job::Downloading(download)) if download.lookup.is_some()) {
            self.stop_job();
        }
    }

    pub(super) fn on_specialists_found(&mut self, lookup: Lookup, found: Result<FoundSpecialists>) {
        if self.pending.lookup.take_if(|latest| *latest == lookup).is_none() {
            return;
        }
        match found {
            Ok(FoundSpecialists::Local(choices)) => {
                let (names, has_auto) = library::without_auto(&lookup.names);
                if lookup.is_local && choices.len() < names.len() {
                    self.fall_short();
                }
                self.choose_specialists(choices);
                if has_auto {
                    self.turn_auto_on();
                }
            }
            Ok(FoundSpecialists::Remote(repo)) if lookup.downloaded.contains(&repo) => {
                self.fail_to_find(&lookup, format!("{repo} is not a specialist. If it is a model, use /model."));
            }
            Ok(FoundSpecialists::Remote(repo)) => self.pending.download = Some((repo, lookup)),
            Err(error) => self.fail_to_find(&lookup, error.to_string()),
        }
    }

    pub(super) fn fail_to_find(&mut self, lookup: &Lookup, cause: String) {
        self.fail(cause, lookup.line.as_ref().map(|line| format!("/adapter {line}")));
        self.give_up_waiting();
    }

    pub(super) fn choose_specialists(&mut self, choices: Vec<Choice>) {
        self.drop_lookup();
        self.recovery.allow();
        self.specialists.set_aside.clear();
        self.auto = None;
        let is_change = !self.specialists_after_job().into_iter().eq(&choices);
        self.pending.specialists = is_change.then_some((choices, Purpose::Switch));
    }

    /// Returns whether there was a switch to start.
    pub(super) fn start_adapting(&mut self) -> bool {
        // One at a time, so that the engine itself says which of them fit the new model, and why not.
        let Specialists { active, carried, .. } = &mut self.specialists;
        let carry = || Some((active.iter().cloned().chain([carried.pop_front()?]).collect(), Purpose::Carry));
        let Some((choices, purpose)) = self.pending.specialists.take().or_else(carry) else { return false };
        self.effects.push(Effect::Engine(Command::Adapt(choices.iter().map(Choice::adapter).collect())));
        self.job = Some(Job::Adapting { choices, purpose });
        true
    }

    pub(super) fn on_adapting(&mut self, event: Event) {
        if !event.is_last() {
            return;
        }
        let (Some(Job::Adapting { mut choices, purpose }), _) = self.end_job() else { return };
        match (event, purpose) {
            (Event::Adapted { bytes }, _) => self.on_adapted(choices, purpose, bytes),
            (Event::Failed(cause), Purpose::Switch | Purpose::Route) => {
                self.fail(cause, None);
                if !self.is_switching() {
                    self.give_up_waiting();
                }
            }
            (Event::Failed(cause), Purpose::Carry) => {
                if choices.last().is_none_or(|last| !self.specialists.were_aside.contains(last)) {
                    self.note(Kind::Notice, format!("Turned off {cause}"));
                }
                self.specialists.set_aside.extend(choices.pop());
            }
            (Event::Failed(cause), Purpose::Follow) if self.specialists.refusal.as_ref() != Some(&cause) => {
                self.note(Kind::Notice, format!("Did not switch to {cause}"));
                self.specialists.refusal = Some(cause);
            }
            (_, Purpose::Carry) => self.specialists.carried.clear(),
            _ => {}
        }
    }

    fn on_adapted(&mut self, choices: Vec<Choice>, purpose: Purpose, bytes: u64) {
        let before = std::mem::replace(&mut self.specialists.active, choices.clone());
        (self.specialists.bytes, self.specialists.refusal) = (bytes, None);
        if purpose != Purpose::Carry {
            self.specialists.carried.clear();
        }
        for (old, new) in before.iter().zip(&choices).filter(|_| purpose == Purpose::Follow) {
            if old.specialist.source != new.specialist.source {
                let (typed, old, new) = (&new.typed, &old.specialist.name, &new.specialist.name);
                let from = if old == new { "to the new".into() } else { format!("from {old} to") };
                self.note(Kind::Notice, format!("Switched {from} {new}, now the highest version of {typed}."));
            }
        }
    }

    /// The engine has no specialists after a load or an unload.
    pub(super) fn carry_specialists(&mut self) {
        self.forget_routes();
        self.pending.specialists.take_if(|(_, purpose)| *purpose == Purpose::Route);
        let Specialists { active, bytes, carried, set_aside, were_aside, .. } = &mut self.specialists;
        were_aside.clone_from(set_aside);
        (*carried, *bytes) = (active.drain(..).chain(carried.drain(..)).chain(set_aside.drain(..)).collect(), 0);
        // A new version that waited has its turn once these are back.
        if let Some((newest, _)) = self.pending.specialists.take_if(|(_, purpose)| *purpose == Purpose::Follow) {
            self.specialists.today.get_or_insert(newest);
        }
    }

    /// A switch that the user asked for comes first.
    pub(super) fn follow_specialists(&mut self) {
        if self.specialists.today.is_some() {
            self.pending.specialists.take_if(|(_, purpose)| *purpose == Purpose::Follow);
        }
        let is_settled = !self.is_switching() && self.specialists.carried.is_empty();
        let Some(today) = self.specialists.today.take_if(|_| is_settled) else { return };
        let mut newest = Vec::new();
        for choice in &mut self.specialists.active {
            let found = today.iter().find(|found| found.typed == choice.typed).unwrap_or(choice);
            let found = Choice { scale: choice.scale, ..found.clone() };
            if found.specialist.source == choice.specialist.source {
                *choice = found.clone();
            }
            newest.push(found);
        }
        if newest != self.specialists.active {
            self.pending.specialists = Some((newest, Purpose::Follow));
        }
    }

    /// What Enter sends from an empty input in an empty chat.
    pub fn example(&self) -> Option<&str> {
        if self.transcript.has_messages()
            || !self.draft.is_empty()
            || !self.queue.is_empty()
            || self.is_routing()
            || self.will_compare()
        {
            return None;
        }
        self.next_specialists().into_iter().find_map(|choice| choice.specialist.examples.first()).map(String::as_str)
    }
}
