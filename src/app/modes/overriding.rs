//! The list from which the user overrides who was chosen for an answer.

use super::Mode;
use crate::app::action::Nav;
use crate::app::answering::Again;
use crate::app::draft::Draft;
use crate::app::routing::routed_text;
use crate::app::{App, Effect, fuzzy};
use crate::chat::Id;
use crate::engine::protocol::{Reason, Route};
use crate::library::Specialist;

#[derive(Debug)]
pub struct Overriding {
    question: Id,
    pub route: Route,
    pub filter: Draft,
    pub highlight: usize,
}

#[derive(Clone, Copy)]
pub struct Alternative<'a> {
    /// `None` is the base model.
    pub specialist: Option<&'a Specialist>,
    pub score: Option<f32>,
    pub has_answered: bool,
}

impl Alternative<'_> {
    pub fn name(&self) -> &str {
        self.specialist.map_or("base", |specialist| &specialist.name)
    }
}

impl App {
    /// The highlight starts on the best that has not answered.
    pub(in crate::app) fn start_overriding(&mut self, answer: Id) {
        let Some(answer) = self.transcript.chat().get(answer) else { return };
        let route = answer.answer.as_ref().and_then(|answer| answer.author.route.clone());
        let Some((question, route)) = answer.parent.zip(route) else { return };
        let mut overriding = Overriding { question, route, filter: Draft::default(), highlight: 0 };
        overriding.highlight = self.alternatives(&overriding).iter().position(|one| !one.has_answered).unwrap_or(0);
        self.enter(Mode::Overriding(overriding));
    }

    /// The best two, the base model, and then all others that fit.
    pub fn alternatives(&self, Overriding { route, filter, .. }: &Overriding) -> Vec<Alternative<'_>> {
        let specialists = self.shelf.catalog.specialists.iter().map(|entry| &entry.specialist);
        let fitting = specialists.filter(|specialist| self.obstacle(specialist, self.next_model()).is_none());
        let mut all: Vec<_> = fitting
            .map(|specialist| Alternative {
                specialist: Some(specialist),
                score: route.scores.iter().find(|(name, _)| *name == specialist.name).map(|(_, score)| *score),
                has_answered: route.chosen.iter().any(|(name, _)| *name == specialist.name),
            })
            .collect();
        all.sort_by(|a, b| b.score.unwrap_or(f32::MIN).total_cmp(&a.score.unwrap_or(f32::MIN)));
        all.insert(
            all.len().min(2),
            Alternative { specialist: None, score: None, has_answered: route.chosen.is_empty() },
        );
        fuzzy::rank(filter.as_str(), all, |one| one.name().into()).into_iter().map(|found| found.item).collect()
    }

    pub(super) fn navigate_alternatives(&mut self, nav: Nav) {
        match nav {
            Nav::Accept => self.override_route(false),
            Nav::Close => self.mode = None,
            _ => {}
        }
    }

    /// With `saves`, the message becomes an example for the highlighted one. If that has answered, its answer stays.
    pub(in crate::app) fn override_route(&mut self, saves: bool) {
        let Some(Mode::Overriding(overriding)) = &self.mode else { return };
        let (alternatives, question) = (self.alternatives(overriding), self.transcript.chat().get(overriding.question));
        let Some((picked, question)) = alternatives.get(overriding.highlight).zip(question) else { return };
        let (specialist, text) = (picked.specialist.cloned(), routed_text(&question.text, &question.attachments));
        let chosen = Vec::from_iter(specialist.as_ref().map(|specialist| (specialist.name.clone(), 1.0)));
        let (is_change, again) = (chosen != overriding.route.chosen, Again::After(Some(question.id)));
        let route = Route { reason: Reason::Overridden, chosen, scores: overriding.route.scores.clone() };
        self.effects.extend(saves.then(|| Effect::SaveExample(specialist, question.text.clone())));
        self.mode = None;
        if is_change || !saves {
            self.answer_again(again);
            self.pending.overriding = Some((text, route));
        }
    }
}
