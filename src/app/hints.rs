//! The keys worth showing now.

use super::action::{Action, Board, Keep, Nav, Pick, Verb};
use super::command::{self, Parsed};
use super::modes::Mode;
use super::modes::getting::Choice;
use super::modes::setting::Setting;
use super::picker::{Column, Item};
use super::{App, Offer, figures};

#[derive(Debug)]
pub struct Hint {
    /// One, two opposites, or several of a kind.
    pub actions: Vec<Action>,
    pub label: String,
}

fn hint(action: Action, label: impl Into<String>) -> Option<Hint> {
    Some(Hint { actions: vec![action], label: label.into() })
}

fn pair(actions: [Action; 2], label: &str) -> Option<Hint> {
    Some(Hint { actions: actions.into(), label: label.into() })
}

impl App {
    /// The most useful first, except that the last is the way to the others.
    pub fn hints(&self) -> Vec<Hint> {
        let hints = if self.help.is_some() {
            let has_more = self.help.is_some_and(|top| top < self.help_overflow());
            vec![hint(Action::Stop, "close"), hint(Action::PageDown, "more").filter(|_| has_more)]
        } else if self.picker.is_some() {
            self.picker_hints()
        } else if let Some(mode) = &self.mode {
            self.mode_hints(mode)
        } else if self.shows_dashboard() {
            self.dashboard_hints()
        } else {
            self.chat_hints()
        };
        hints
            .into_iter()
            .flatten()
            .filter(|hint| hint.actions.iter().all(|&action| self.can(action) && !self.key(action).is_empty()))
            .collect()
    }

    fn chat_hints(&self) -> Vec<Option<Hint>> {
        if self.editing.is_some() {
            let send = hint(Action::Send, if self.edits_an_answer() { "keep" } else { "send" });
            return vec![
                send,
                hint(Action::NewLine, "new line"),
                hint(Action::Editor, "editor"),
                hint(Action::Stop, "cancel"),
            ];
        }
        let has_example = self.example().is_some();
        let last = self.transcript.last_answer().and_then(|last| last.answer.as_ref()?.figures);
        let is_full = last.is_some_and(|figures| figures.context_is_full);
        let has_branches = self.transcript.messages().rev().take(2).any(|last| self.transcript.branches(last).1 > 1);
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
            again.and_then(|label| hint(Action::On(Verb::Retry), label)),
            hint(Action::Complete, "complete").filter(|_| !has_example && self.completed().is_some()),
            send,
            hint(Action::Complete, "edit it").filter(|_| has_example),
            self.offer_to(Verb::Reroute, "override"),
            self.offer_to(Verb::Continue, "continue").filter(|_| !is_full),
            pair([Verb::EarlierBranch, Verb::LaterBranch].map(Action::On), "branch")
                .filter(|_| has_branches && self.job.is_none()),
            hint(Action::On(Verb::Odds), "colours off").filter(|_| self.transcript.shows_odds()),
            hint(Action::Picker, "models"),
            hint(Action::Dashboard, "dashboard"),
            hint(Action::NewLine, "new line").filter(|_| new_line),
            hint(Action::On(Verb::Retry), "retry").filter(|_| retry),
            self.offer_to(Verb::Changes, "changes").filter(|_| !self.specialists.active.is_empty()),
            hint(Action::Select, "select").filter(|_| self.transcript.has_messages()),
            new_chat.and_then(|label| hint(Action::Keep(Keep::New), label)),
            hint(Action::Keep(Keep::List), "chats"),
            hint(Action::Settings, "settings"),
            hint(Action::NewLine, "new line").filter(|_| !new_line),
            hint(Action::Quit, "quit"),
            hint(Action::Help, "help"),
        ]
    }

    fn mode_hints(&self, mode: &Mode) -> Vec<Option<Hint>> {
        let (nav, keep) = (|nav, label| hint(Action::Nav(nav), label), |keep, label| hint(Action::Keep(keep), label));
        let (rows, sides) = ([Nav::Up, Nav::Down].map(Action::Nav), [Nav::Left, Nav::Right].map(Action::Nav));
        let mut hints = match mode {
            Mode::Select(id) => {
                let is_left_out = self.transcript.chat().get(*id).is_some_and(|message| message.is_left_out);
                let is_pinned = self.transcript.chat().get(*id).is_some_and(|message| message.is_pinned);
                let branches = [Verb::EarlierBranch, Verb::LaterBranch].map(Action::On);
                vec![
                    pair(branches, "branch").filter(|_| self.target(Verb::LaterBranch).is_ok()),
                    self.offer_to(Verb::Edit, "edit"),
                    self.offer_to(Verb::Retry, "retry"),
                    self.offer_to(Verb::Copy, "copy"),
                    self.offer_to(Verb::CopyCode, "code"),
                    self.offer_to(Verb::LeaveOut, if is_left_out { "put back" } else { "leave out" }),
                    self.offer_to(Verb::Pin, if is_pinned { "unpin" } else { "pin" }),
                    self.offer_to(Verb::Continue, "continue"),
                    self.offer_to(Verb::Fold, "reasoning"),
                    self.offer_to(Verb::Odds, "tokens"),
                    self.offer_to(Verb::Reroute, "override"),
                    pair(rows, "message"),
                ]
            }
            Mode::Find(_) => vec![nav(Nav::Up, "earlier"), nav(Nav::Down, "later")],
            Mode::Compare => {
                let keys = (0..self.column_count()).map(Action::KeepColumn).collect();
                let last = nav(Nav::Close, if self.is_answering() && !self.stopping { "stop" } else { "close" });
                let keep = Some(Hint { actions: keys, label: "keep".into() });
                return vec![
                    keep,
                    pair(sides, "column"),
                    nav(Nav::Accept, "keep it"),
                    pair(rows, "scroll"),
                    hint(Action::Help, "help"),
                    last,
                ];
            }
            Mode::Overriding(_) => {
                vec![
                    nav(Nav::Accept, "answer again"),
                    hint(Action::SaveExample, "also save as an example"),
                    pair(rows, "row"),
                ]
            }
            Mode::Odds(_) if self.changes.is_some() => {
                vec![pair(sides, "token"), pair(rows, "row"), nav(Nav::Next, "next change")]
            }
            Mode::Odds(_) => {
                let off = hint(Action::On(Verb::Odds), "colours off");
                vec![pair(sides, "token"), pair(rows, "row"), nav(Nav::Next, "next unlikely"), off]
            }
            Mode::Chats(_) if self.is_renaming() => return vec![nav(Nav::Accept, "rename"), nav(Nav::Close, "cancel")],
            Mode::Chats(_) => vec![
                nav(Nav::Accept, "open").filter(|_| self.highlighted_chat().is_some()),
                keep(Keep::Undelete, "undo"),
                keep(Keep::Rename, "rename"),
                keep(Keep::Delete, "delete"),
                keep(Keep::Export, "export"),
            ],
            Mode::Tuning(panel) if panel.value.is_some() => {
                let prose = [hint(Action::NewLine, "new line"), hint(Action::Editor, "editor")];
                let prose = prose.into_iter().filter(|_| panel.edits_the_system_prompt());
                return [nav(Nav::Accept, "set")].into_iter().chain(prose).chain([nav(Nav::Close, "cancel")]).collect();
            }
            Mode::Tuning(panel) => vec![
                pair(sides, "change").filter(|_| panel.setting() != Setting::System),
                nav(Nav::Accept, "type").filter(|_| !matches!(panel.setting(), Setting::Preset | Setting::Thinking)),
                nav(Nav::Reset, "default"),
                pair(rows, "setting"),
            ],
            Mode::Getting(_) => match self.highlighted_to_get() {
                Some(Choice::Pull(_)) => vec![nav(Nav::Accept, "stop it")],
                Some(Choice::Variant(_)) => vec![nav(Nav::Accept, "download")],
                _ => vec![nav(Nav::Accept, "list its files")],
            },
            Mode::Themes(_) => vec![pair(rows, "try"), nav(Nav::Accept, "keep")],
        };
        hints.extend([hint(Action::Help, "help"), nav(Nav::Close, "close")]);
        hints
    }

    fn offer_to(&self, verb: Verb, label: &str) -> Option<Hint> {
        self.target(verb).ok().and_then(|_| hint(Action::On(verb), label))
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
        if self.is_routing() {
            return None;
        }
        if self.is_switching() {
            return Some(if self.is_answering() { "switch now" } else { "answer again" }.into());
        }
        let (last, now) = (&self.transcript.last_answer()?.answer.as_ref()?.author, self.author()?);
        let with = match self.specialists.active.as_slice() {
            _ if figures::is_same_author(last, &now) => return None,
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
            Some(Item::Suggested(_) | Item::Repository(_)) => vec![pick(Pick::Use, "list its files")],
            Some(Item::Auto | Item::Base) => vec![pick(Pick::Use, "use")],
            Some(Item::Model { entry: Some(entry), path }) if entry.fault().is_some() && !self.is_resident(path) => {
                Vec::new()
            }
            Some(Item::Model { path, .. }) if self.is_resident(path) => {
                vec![pick(Pick::Use, "use"), pick(Pick::Unload, "unload")]
            }
            Some(Item::Model { .. }) => vec![pick(Pick::Use, "use"), pick(Pick::Toggle, "load and stay")],
            Some(Item::Specialist(specialist)) => {
                let is_on = self.stacked(specialist).is_some();
                let scale = pair([Pick::Weaker, Pick::Stronger].map(Action::Pick), "scale");
                let usable = self.obstacle(specialist, view.model).is_none();
                let toggle = pick(Pick::Toggle, if is_on { "remove" } else { "stack" });
                if usable { vec![pick(Pick::Use, "use"), toggle, scale] } else { vec![toggle.filter(|_| is_on)] }
            }
        };
        hints.extend([
            pick(Pick::OtherColumn, if view.column == Column::Models { "specialists" } else { "models" }),
            pick(Pick::Base, "base").filter(|_| !self.next_specialists().is_empty() || self.is_routing()),
            self.retry_after_switch().and_then(|label| hint(Action::On(Verb::Retry), label)),
            hint(Action::Pull, "get more"),
            hint(Action::Help, "help"),
            pick(Pick::Close, if self.picker_cancels() { "cancel" } else { "close" }),
        ]);
        hints
    }
}
