//! What keys and commands do, and which of them work now.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::action::{self, Action, Key};
use super::command::{self, Parsed};
use super::draft::Edit;
use super::picker::Column;
use super::switching::Wanted;
use super::{App, Effect, Flash, help};

/// With the wait for the first sample, this makes about two seconds.
const QUIT_LAPSES_AFTER: Duration = Duration::from_millis(1400);

impl App {
    pub(super) fn on_key(&mut self, event: KeyEvent) {
        if event.kind == KeyEventKind::Release {
            return;
        }
        let quit_was_asked = matches!(self.flash.take(), Some(Flash::ConfirmQuit { .. }));
        self.picker.iter_mut().for_each(|picker| picker.message = None);
        let key = Key::from(event);
        let binding = action::bindings().find(|binding| binding.keys.contains(&key) && self.can(binding.action));
        match binding.map(|binding| binding.action) {
            Some(Action::Interrupt) if quit_was_asked => self.effects.push(Effect::Quit),
            Some(Action::Dashboard) => self.toggle_dashboard(),
            Some(action) if self.help.is_some() => self.act_in_help(action),
            Some(action) if self.picker.is_some() => self.act_in_picker(action),
            Some(Action::Edit(edit @ (Edit::Up | Edit::Down))) if self.move_candidate(edit) => {}
            Some(action) => {
                if self.shows_dashboard() {
                    self.act_on_dashboard(action)
                } else {
                    self.act(action, "")
                }
                self.candidate = None;
            }
            None => typed(event).into_iter().for_each(|c| self.type_text(c.encode_utf8(&mut [0; 4]))),
        }
    }

    /// A press long after the first is no confirmation, and quitting loses the chat.
    pub(super) fn let_quitting_lapse(&mut self, now: Instant) {
        if let Some(Flash::ConfirmQuit { since }) = &mut self.flash
            && now - *since.get_or_insert(now) >= QUIT_LAPSES_AFTER
        {
            self.flash = None;
        }
    }

    pub(super) fn type_text(&mut self, text: &str) {
        (self.help, self.candidate) = (None, None);
        if self.picker.is_some() { self.type_in_picker(text) } else { self.draft.insert(text) }
    }

    /// Returns whether there are completions to move through.
    fn move_candidate(&mut self, edit: Edit) -> bool {
        let count = self.candidates().len();
        let step = if edit == Edit::Up { count.saturating_sub(1) } else { 1 };
        self.candidate = (self.candidate.unwrap_or(0) + step).checked_rem(count);
        self.candidate.is_some()
    }

    pub(super) fn can(&self, action: Action) -> bool {
        match action {
            Action::Quit => self.draft.is_empty() && self.picker.as_ref().is_none_or(|picker| picker.filter.is_empty()),
            Action::Retry => {
                let is_free = self.job.is_none() || self.is_switching();
                is_free && !self.pending.retry && self.transcript.has_messages()
            }
            Action::Complete => self.completed().is_some() || self.completes_a_name(),
            Action::Pick(pick) => self.can_pick(pick),
            Action::Board(action) => self.can_on_dashboard(action),
            Action::Export | Action::ClearCache | Action::TimeLayers => self.shows_dashboard(),
            _ => true,
        }
    }

    pub(super) fn act(&mut self, action: Action, argument: &str) {
        let layout = self.layout();
        // A row stays in view from one page to the next.
        let paged = if self.help.is_some() { layout.help_text() } else { layout.transcript };
        let page = paged.height.saturating_sub(1).max(1) as isize;
        match action {
            Action::Send => self.send(),
            Action::NewLine => self.draft.insert("\n"),
            Action::Stop | Action::Interrupt if self.is_busy() => self.stop(),
            Action::Stop if !self.candidates().is_empty() => self.draft.clear(),
            Action::Stop | Action::Bottom => self.transcript.follow(),
            Action::Interrupt if !self.draft.is_empty() => self.draft.clear(),
            Action::Interrupt => self.flash = Some(Flash::ConfirmQuit { since: None }),
            Action::NewChat => self.new_chat(),
            Action::Retry if self.can(action) => self.retry(),
            Action::Retry => self.flash = Some(Flash::Mistake("There is no finished answer to retry.".into())),
            Action::Picker => self.open_picker(None),
            Action::Model if argument.is_empty() => self.open_picker(Some(Column::Models)),
            Action::Model => self.choose_model(Wanted::Name(command::name(argument))),
            Action::Adapter if argument.is_empty() => self.open_picker(Some(Column::Specialists)),
            Action::Adapter => self.name_specialists(argument),
            Action::Unload => match self.resident_named(&command::name(argument)) {
                Ok(path) => self.unload(path),
                Err(mistake) => self.flash = Some(Flash::Mistake(mistake)),
            },
            Action::Dashboard => self.toggle_dashboard(),
            Action::Export => self.export_history(argument),
            Action::ClearCache => self.clear_cache(),
            Action::TimeLayers => self.toggle_timing(),
            Action::Help => self.help = Some(0),
            Action::Quit => self.effects.push(Effect::Quit),
            Action::Complete => self.complete(),
            Action::PageUp => self.scroll(-page),
            Action::PageDown => self.scroll(page),
            Action::Top => self.transcript.scroll_to_start(layout.transcript),
            Action::Redraw => self.effects.push(Effect::Redraw),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Edit(edit) => self.draft.edit(edit, layout.draft_width()),
            Action::Pick(_) | Action::Board(_) => {}
        }
    }

    /// The help covers the chat, so no key may change the chat unseen.
    fn act_in_help(&mut self, action: Action) {
        match action {
            Action::Stop | Action::Interrupt | Action::Help | Action::Send => self.help = None,
            Action::Edit(Edit::Up) => self.scroll(-1),
            Action::Edit(Edit::Down) => self.scroll(1),
            Action::Picker if self.picker.is_none() => {
                self.help = None;
                self.act(action, "");
            }
            Action::PageUp | Action::PageDown | Action::Redraw | Action::Suspend | Action::Quit => self.act(action, ""),
            _ => {}
        }
    }

    fn send(&mut self) {
        if self.candidate.is_some() || self.example().is_some() {
            self.complete();
        }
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
                    self.flash = Some(Flash::Mistake(format!(
                        "No model is loaded. Choose one with /model NAME or {}.",
                        Action::Picker.key()
                    )));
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
            None if self.picker.is_some() => self.move_highlight(rows.signum()),
            None if self.shows_dashboard() => self.scroll_answers(rows.signum()),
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
