//! What keys and commands do, and which of them work now.

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::action::{self, Action, Key};
use super::command::{self, Parsed};
use super::draft::Edit;
use super::{App, Effect, Flash, Job, Offer, help};

impl App {
    pub(super) fn on_key(&mut self, event: KeyEvent) {
        if event.kind == KeyEventKind::Release {
            return;
        }
        let quit_was_asked = self.flash.take() == Some(Flash::ConfirmQuit);
        let key = Key::from(event);
        let binding = action::bindings().find(|binding| binding.keys.contains(&key) && self.can(binding.action));
        match binding.map(|binding| binding.action) {
            Some(Action::Interrupt) if quit_was_asked => self.effects.push(Effect::Quit),
            Some(action) if self.help.is_some() => self.act_in_help(action),
            Some(action) => self.act(action, ""),
            None => {
                if let Some(c) = typed(event) {
                    self.help = None;
                    self.draft.insert(c.encode_utf8(&mut [0; 4]));
                }
            }
        }
    }

    /// The keys worth showing now, each with a word or two, the most useful first.
    pub fn hints(&self) -> Vec<(Action, &'static str)> {
        if self.help.is_some() {
            let more = (self.help_overflow() > 0).then_some((Action::PageDown, "more"));
            return [(Action::Stop, "close")].into_iter().chain(more).collect();
        }
        let send = match (command::parse(self.draft.as_str()), &self.job, &self.offer) {
            (Parsed::Command(..), ..) => Some("run"),
            (Parsed::Mistake(_), ..) => None,
            (_, Some(_), _) => Some("queue"),
            (.., Some(Offer::Download { .. })) => Some("download"),
            (.., Some(Offer::Load(_))) => Some("load"),
            (.., None) => self.model.as_ref().map(|_| "send"),
        };
        let stop = if matches!(self.job, Some(Job::Answering(_))) { "stop" } else { "cancel" };
        let new_chat =
            self.transcript.has_messages().then_some("new chat").or(self.last_chat.as_ref().map(|_| "last chat"));
        let hints = [
            self.is_busy().then_some((Action::Stop, stop)),
            Some((Action::Complete, "complete")),
            send.map(|label| (Action::Send, label)),
            Some((Action::NewLine, "new line")),
            Some((Action::Retry, "retry")),
            new_chat.map(|label| (Action::NewChat, label)),
            Some((Action::Quit, "quit")),
            Some((Action::Help, "help")),
        ];
        hints.into_iter().flatten().filter(|&(action, _)| self.can(action)).collect()
    }

    fn is_busy(&self) -> bool {
        self.job.is_some() && !self.stopping || !self.queue.is_empty() || self.next_model.is_some()
    }

    fn can(&self, action: Action) -> bool {
        match action {
            Action::Quit => self.draft.is_empty(),
            Action::Retry => self.job.is_none() && self.transcript.has_messages(),
            Action::Complete => {
                command::complete(self.draft.as_str()).is_some_and(|whole| whole != self.draft.as_str())
            }
            _ => true,
        }
    }

    fn act(&mut self, action: Action, argument: &str) {
        let layout = self.layout();
        // A row stays in view from one page to the next.
        let page = layout.transcript.height.saturating_sub(1).max(1) as isize;
        match action {
            Action::Send => self.send(),
            Action::NewLine => self.draft.insert("\n"),
            Action::Stop | Action::Interrupt if self.is_busy() => {
                self.next_model = None;
                self.stop_job();
                self.give_back_queue();
            }
            Action::Stop if !command::candidates(self.draft.as_str()).is_empty() => self.draft.clear(),
            Action::Stop | Action::Bottom => self.transcript.follow(),
            Action::Interrupt if !self.draft.is_empty() => self.draft.clear(),
            Action::Interrupt => self.flash = Some(Flash::ConfirmQuit),
            Action::NewChat => self.new_chat(),
            Action::Retry if self.can(action) => self.retry(),
            Action::Retry => self.flash = Some(Flash::Mistake("There is no finished answer to retry.".into())),
            Action::Model => self.change_model(argument),
            Action::Help => self.help = Some(0),
            Action::Quit => self.effects.push(Effect::Quit),
            Action::Complete => {
                let start = self.draft.take();
                self.draft.insert(command::complete(&start).unwrap_or(&start));
            }
            Action::PageUp => self.scroll(-page),
            Action::PageDown => self.scroll(page),
            Action::Top => self.transcript.scroll_to_start(layout.transcript),
            Action::Redraw => self.effects.push(Effect::Redraw),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Edit(edit) => self.draft.edit(edit, layout.draft_width()),
        }
    }

    /// The help covers the chat, so no key may change the chat unseen.
    fn act_in_help(&mut self, action: Action) {
        match action {
            Action::Stop | Action::Interrupt | Action::Help | Action::Send => self.help = None,
            Action::Edit(Edit::Up) => self.scroll(-1),
            Action::Edit(Edit::Down) => self.scroll(1),
            Action::PageUp | Action::PageDown | Action::Redraw | Action::Suspend | Action::Quit => self.act(action, ""),
            _ => {}
        }
    }

    fn send(&mut self) {
        match command::parse(self.draft.as_str()) {
            Parsed::Mistake(text) => self.flash = Some(Flash::Mistake(text)),
            Parsed::Command(action, argument) => {
                let argument = argument.to_owned();
                self.draft.take();
                self.act(action, &argument);
            }
            Parsed::Message => {
                if self.job.is_none() {
                    self.accept_offer();
                }
                if self.job.is_none() && self.model.is_none() {
                    self.flash = Some(Flash::Mistake("No model is loaded. Choose one with /model NAME.".into()));
                } else if !self.draft.as_str().trim().is_empty() {
                    self.queue.push_back(self.draft.take());
                    self.transcript.follow();
                }
            }
        }
    }

    pub(super) fn scroll(&mut self, rows: isize) {
        match self.help {
            Some(top) => self.help = Some(top.saturating_add_signed(rows).min(self.help_overflow())),
            None => self.transcript.scroll(rows, self.layout().transcript),
        }
    }

    /// The rows of the help that do not fit.
    pub fn help_overflow(&self) -> usize {
        let area = self.layout().help_text();
        help::rows(area.width.into()).len().saturating_sub(area.height.into())
    }
}

fn typed(event: KeyEvent) -> Option<char> {
    let held = event.modifiers - KeyModifiers::SHIFT;
    // Windows reports AltGr as Ctrl and Alt together.
    let is_text = held.is_empty() || cfg!(windows) && held == KeyModifiers::CONTROL | KeyModifiers::ALT;
    match event.code {
        KeyCode::Char(c) if is_text => Some(c),
        KeyCode::Tab if is_text => Some('\t'),
        _ => None,
    }
}
