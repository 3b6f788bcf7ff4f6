//! The keys worth showing now.

use super::action::{Action, Board, Pick};
use super::command::{self, Parsed};
use super::picker::{Column, Item};
use super::{App, Offer};

#[derive(Debug)]
pub struct Hint {
    /// One, or two opposites.
    pub actions: Vec<Action>,
    pub label: String,
}

fn hint(action: Action, label: impl Into<String>) -> Option<Hint> {
    Some(Hint { actions: vec![action], label: label.into() })
}

impl App {
    /// The most useful first, except that the last is the way to the others.
    pub fn hints(&self) -> Vec<Hint> {
        let hints = if self.help.is_some() {
            let has_more = self.help.is_some_and(|top| top < self.help_overflow());
            vec![hint(Action::Stop, "close"), hint(Action::PageDown, "more").filter(|_| has_more)]
        } else if self.picker.is_some() {
            self.picker_hints()
        } else if self.shows_dashboard() {
            self.dashboard_hints()
        } else {
            self.chat_hints()
        };
        hints.into_iter().flatten().filter(|hint| hint.actions.iter().all(|&action| self.can(action))).collect()
    }

    fn chat_hints(&self) -> Vec<Option<Hint>> {
        let has_example = self.example().is_some();
        let send = match (command::parse(self.draft.as_str()), &self.job, &self.offer) {
            (Parsed::Command(..), ..) => Some("run"),
            (Parsed::Mistake(_), ..) => None,
            (_, Some(_), _) => Some("queue"),
            (.., Some(Offer::Download { .. })) => Some("download"),
            (.., Some(Offer::Load(_))) => Some("load"),
            (.., None) => self.model.as_ref().map(|_| if has_example { "send the example" } else { "send" }),
        };
        let send = send.and_then(|label| hint(Action::Send, label));
        let stop = if self.is_answering() { "stop" } else { "cancel" };
        let new_chat =
            self.transcript.has_messages().then_some("new chat").or(self.last_chat.as_ref().map(|_| "last chat"));
        let again = self.retry_after_switch();
        let (retry, new_line) = (again.is_none(), !self.draft.is_empty());
        vec![
            hint(Action::Stop, stop).filter(|_| self.is_busy()),
            again.and_then(|label| hint(Action::Retry, label)),
            hint(Action::Complete, "complete").filter(|_| !has_example && self.completed().is_some()),
            send,
            hint(Action::Complete, "edit it").filter(|_| has_example),
            hint(Action::Picker, "models"),
            hint(Action::Dashboard, "dashboard"),
            hint(Action::NewLine, "new line").filter(|_| new_line),
            hint(Action::Retry, "retry").filter(|_| retry),
            new_chat.and_then(|label| hint(Action::NewChat, label)),
            hint(Action::NewLine, "new line").filter(|_| !new_line),
            hint(Action::Quit, "quit"),
            hint(Action::Help, "help"),
        ]
    }

    fn dashboard_hints(&self) -> Vec<Option<Hint>> {
        let (board, is_zoomed) = (|action, label| hint(Action::Board(action), label), self.dashboard.zoom.is_some());
        let of_the_draft =
            |hint: &Hint| !self.draft.is_empty() && matches!(hint.actions[..], [Action::Send | Action::Complete]);
        let mut hints = vec![hint(Action::Interrupt, "stop").filter(|_| self.is_busy())];
        hints.extend(self.chat_hints().into_iter().map(|hint| hint.filter(of_the_draft)));
        hints.extend([
            board(Board::Back, if is_zoomed { "all panels" } else { "chat" }),
            board(Board::ZoomNext, if is_zoomed { "next" } else { "zoom" }),
            board(Board::Pause, if self.dashboard.is_paused() { "resume" } else { "pause" }),
            board(Board::Span, "span"),
            hint(Action::Export, "export"),
            hint(Action::ClearCache, "clear cache").filter(|_| self.model.is_some()),
            hint(Action::TimeLayers, if self.dashboard.times_layers { "stop timing" } else { "time layers" })
                .filter(|_| self.runs_on_a_gpu()),
            hint(Action::Picker, "models"),
            hint(Action::Help, "help"),
        ]);
        hints
    }

    /// What Retry does, if the last answer came from something other than the next one will.
    fn retry_after_switch(&self) -> Option<String> {
        if self.is_switching() {
            return Some(if self.is_answering() { "switch now" } else { "answer again" }.into());
        }
        let (last, now) = (self.transcript.last_author()?, self.author()?);
        let with = match self.specialists.active.as_slice() {
            _ if *last == now => return None,
            _ if last.path != now.path => "this model",
            [] => "the base model",
            [only] if only.specialist.name.len() <= 20 => &only.specialist.name,
            _ => "these",
        };
        Some(format!("answer again with {with}"))
    }

    fn picker_hints(&self) -> Vec<Option<Hint>> {
        let Some(view) = self.picker_view() else { return Vec::new() };
        let pick = |pick, label| hint(Action::Pick(pick), label);
        let mut hints = match view.highlighted() {
            None => Vec::new(),
            Some(Item::Starter) => vec![pick(Pick::Use, "download")],
            Some(Item::Base) => vec![pick(Pick::Use, "use")],
            Some(Item::Model { path, .. }) if self.is_resident(path) => {
                vec![pick(Pick::Use, "use"), pick(Pick::Unload, "unload")]
            }
            Some(Item::Model { .. }) => vec![pick(Pick::Use, "use"), pick(Pick::Toggle, "load and stay")],
            Some(Item::Specialist(specialist)) => {
                let is_on = self.stacked(specialist).is_some();
                let scale =
                    Hint { actions: [Pick::Weaker, Pick::Stronger].map(Action::Pick).into(), label: "scale".into() };
                let usable = self.obstacle(specialist, view.model).is_none();
                let toggle = pick(Pick::Toggle, if is_on { "remove" } else { "stack" });
                if usable { vec![pick(Pick::Use, "use"), toggle, Some(scale)] } else { vec![toggle.filter(|_| is_on)] }
            }
        };
        hints.extend([
            pick(Pick::OtherColumn, if view.column == Column::Models { "specialists" } else { "models" }),
            pick(Pick::Base, "base").filter(|_| !self.next_specialists().is_empty()),
            self.retry_after_switch().and_then(|label| hint(Action::Retry, label)),
            hint(Action::Help, "help"),
            pick(Pick::Close, if self.picker_cancels() { "cancel" } else { "close" }),
        ]);
        hints
    }
}
