//! The specialist `auto`: before each answer the engine ranks the specialists, and the chat switches to its choice.

use super::answering::Again;
use super::encoder::Encoder;
use super::specialists::Purpose;
use super::{App, Effect, Flash, Job, Kind, Progress};
use crate::chat::{Id, Message};
use crate::engine::protocol::{AdapterSource, Command, Event, MOST_BLENDED, Reason, Route, Routing, Stage};
use crate::library::{self, Choice, Roster};

#[derive(Debug, Default)]
pub struct Auto {
    /// All that it has ever turned on. The other active specialists were named beside it, and stay.
    routed: Vec<AdapterSource>,
    /// The engine has been asked to get ready for this model and these specialists.
    is_prepared: bool,
    /// For the message with this text, which is next.
    decided: Option<(String, Route)>,
}

/// The message that is to be answered next.
struct Due<'a> {
    text: String,
    /// What it follows.
    after: Option<Id>,
    /// The answer that it has already, which is to be continued or was the user's choice.
    settled: Option<&'a Route>,
}

fn route_of(message: &Message) -> Option<&Route> {
    message.answer.as_ref()?.author.route.as_ref()
}

/// A message that is only files is known by their start.
pub fn routed_text(text: &str, files: &[crate::chat::Attachment]) -> String {
    let starts = files.iter().map(|file| &file.text[..file.text.floor_char_boundary(1024)]);
    [text].into_iter().chain(starts).collect::<Vec<_>>().join("\n")
}

impl App {
    pub fn is_routing(&self) -> bool {
        self.auto.is_some()
    }

    /// Beside the specialists that have just been chosen.
    pub(super) fn turn_auto_on(&mut self) {
        self.auto = Some(Auto::default());
        if matches!(self.encoder, Encoder::Missing) {
            self.encoder = Encoder::Unasked;
        }
    }

    /// Those of the active specialists that the user has named.
    pub(super) fn named_specialists(&self) -> Vec<Choice> {
        let is_named = |choice: &&Choice| !self.is_routed_to(choice);
        self.specialists.active.iter().filter(is_named).cloned().collect()
    }

    pub(super) fn is_routed_to(&self, choice: &Choice) -> bool {
        self.auto.as_ref().is_some_and(|auto| auto.routed.contains(&choice.specialist.source))
    }

    /// Another model has other specialists that fit.
    pub(super) fn forget_routes(&mut self) {
        self.specialists.active = self.named_specialists();
        self.auto = self.auto.take().map(|_| Auto::default());
    }

    pub(super) fn on_roster_scanned(&mut self, roster: Roster) {
        let known = self.roster.replace(roster.clone()).and_then(|old| old.problem);
        roster
            .problem
            .filter(|problem| Some(problem) != known.as_ref())
            .into_iter()
            .for_each(|problem| self.note(Kind::Error, problem));
        self.auto.iter_mut().for_each(|auto| auto.is_prepared = false);
    }

    pub(super) fn set_blend(&mut self, argument: &str) {
        self.flash = Some(match argument.parse() {
            Ok(count @ 1..=MOST_BLENDED) => {
                self.settings.rules.blend = count;
                let who = if count == 1 {
                    "the best specialist answers".into()
                } else {
                    format!("the best {count} answer together")
                };
                Flash::News(format!("Under /adapter auto, {who}."))
            }
            _ => Flash::Mistake(format!(
                "/blend takes a number from 1 to {MOST_BLENDED}. It is {}.",
                self.settings.rules.blend
            )),
        });
    }

    fn due(&self) -> Option<Due<'_>> {
        let chat = self.transcript.chat();
        let (question, settled) = match self.pending.again {
            Some(Again::After(question)) => {
                let shown = self.transcript.messages().rfind(|answer| answer.parent == question);
                (question, shown.and_then(route_of).filter(|route| route.reason == Reason::Overridden))
            }
            Some(Again::Continuing(id)) => chat.get(id).map(|answer| (answer.parent, route_of(answer)))?,
            None => {
                let next = self.queue.front()?;
                let text = routed_text(&next.text, next.files.as_ref()?);
                return Some(Due { text, after: self.parent_of_next(next.replaces), settled: None });
            }
        };
        let question = chat.get(question?)?;
        Some(Due { text: routed_text(&question.text, &question.attachments), after: question.parent, settled })
    }

    /// Returns whether the next answer has to wait.
    pub(super) fn start_routing(&mut self) -> bool {
        let Some(auto) = self.auto.as_ref().filter(|_| self.pending.columns.is_none()) else { return false };
        let (message, previous, settled) = match self.due() {
            Some(due)
                if let Some((text, route)) = self.pending.overriding.clone().filter(|(text, _)| *text == due.text) =>
            {
                (text, None, Some(route))
            }
            Some(due) if auto.decided.as_ref().is_some_and(|(text, _)| *text == due.text) => return false,
            Some(Due { text, after, settled }) => {
                let before = self.transcript.chat().up_to(after).into_iter().rfind(|one| !one.is_left_out);
                let author = before.and_then(|before| before.answer.as_ref()).map(|answer| &answer.author);
                let previous = author.map(|author| match &author.route {
                    Some(route) => route.chosen.clone(),
                    None => author.specialists.iter().map(|one| (one.name.clone(), one.scale)).collect(),
                });
                (text, previous, settled.cloned())
            }
            None if auto.is_prepared => return false,
            None => Default::default(),
        };
        let (Some(encoder), Some(roster)) = (self.encoder(), &self.roster) else { return true };
        if let Some(route) = settled {
            self.pending.overriding = None;
            self.decide(message, route);
            return self.start_adapting();
        }
        let (cache_dir, candidates) = (self.settings.load.cache_dir.clone(), roster.candidates.clone());
        let routing =
            Routing { encoder, cache_dir, candidates, rules: self.settings.rules, message: message.clone(), previous };
        self.effects.push(Effect::Engine(Command::Route(routing)));
        self.auto.iter_mut().for_each(|auto| auto.is_prepared = true);
        self.job = Some(Job::Routing { message, progress: None });
        true
    }

    pub(super) fn on_routing(&mut self, event: Event) {
        if let (Event::Progress { stage: Stage::Embedding, done, total }, Some(Job::Routing { progress, .. })) =
            (&event, &mut self.job)
        {
            *progress = Some(Progress { done: *done, total: *total });
        }
        let Some((Some(Job::Routing { message, .. }), stopped)) = event.is_last().then(|| self.end_job()) else {
            return;
        };
        match event {
            Event::Routed(route) if !message.is_empty() && !stopped => self.decide(message, route),
            Event::Routed(Route { reason: Reason::NoneFits, .. }) if !stopped => {
                self.note(Kind::Notice, "No specialist fits this model, so it answers by itself.");
            }
            Event::Failed(cause) => {
                self.fail(format!("{cause}\n/adapter none turns auto off."), None);
                self.give_up_waiting();
            }
            _ => {}
        }
    }

    /// Settles who answers `message`, and asks for the switch.
    pub(super) fn decide(&mut self, message: String, mut route: Route) {
        let (named, routed) =
            (self.named_specialists(), self.roster.as_ref().map(|roster| roster.choices(&route.chosen)));
        // What the user has asked for meanwhile comes first, and the message is routed again after it.
        let is_overtaken = matches!(self.pending.specialists, Some((_, Purpose::Switch)));
        let Some(auto) = self.auto.as_mut().filter(|_| !is_overtaken) else { return };
        let (count, stack) = (named.len(), library::stacked(named, routed.unwrap_or_default()));
        for choice in &stack[count..] {
            if !auto.routed.contains(&choice.specialist.source) {
                auto.routed.push(choice.specialist.source.clone());
            }
        }
        route.scores.truncate(MOST_BLENDED);
        auto.decided = Some((message, route));
        if stack != self.specialists.active {
            self.pending.specialists = Some((stack, Purpose::Route));
        }
    }

    /// For a column under `auto`. A chat that ends in it then reopens with `auto` on.
    pub(super) fn chosen_by_hand(&self, column: &[Choice]) -> Option<Route> {
        let named = self.named_specialists();
        let chosen = column.iter().filter(|choice| !named.contains(choice));
        let chosen = chosen.map(|choice| (choice.specialist.name.clone(), choice.scale)).collect();
        self.is_routing().then_some(Route { reason: Reason::Overridden, chosen, scores: Vec::new() })
    }

    /// For the answer that starts now.
    pub(super) fn take_route(&mut self) -> Option<Route> {
        self.auto.as_mut()?.decided.take().map(|(_, route)| route)
    }
}
