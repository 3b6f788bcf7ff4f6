//! What keys and commands do, and which of them work now.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::layout::Margin;

use super::action::{self, Action, Binding, Keep, Key, Scope, Verb};
use super::draft::Edit;
use super::modes::setting::Setting;
use super::modes::{Mode, tuning};
use super::picker::Column;
use super::switching::Wanted;
use super::{App, Effect, Flash, command};
use crate::error::Result;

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
        let takes_it =
            |binding: &&Binding| self.settings.keymap.keys(binding).contains(&key) && self.can(binding.action);
        let action = self.bindings().find(takes_it).map(|binding| binding.action);
        match action {
            Some(Action::Interrupt) if quit_was_asked => self.effects.push(Effect::Quit),
            Some(Action::Dashboard) => self.toggle_dashboard(),
            Some(action) if self.help.is_some() => self.act_in_help(action),
            Some(action) if self.picker.is_some() => self.act_in_picker(action),
            Some(action) if self.mode.is_some() => self.act_in_mode(action),
            Some(Action::Edit(edit @ (Edit::Up | Edit::Down))) if self.move_candidate(edit == Edit::Up) => {}
            Some(action) => {
                if self.shows_dashboard() {
                    self.act_on_dashboard(action)
                } else {
                    self.act(action, "")
                }
                self.completion.chosen = None;
            }
            None => typed(event).into_iter().for_each(|c| self.type_text(c.encode_utf8(&mut [0; 4]), false)),
        }
    }

    /// Those whose keys work now, the narrowest first.
    pub(super) fn scopes(&self) -> &'static [Scope] {
        match self.mode {
            _ if self.picker.is_some() => &[Scope::Picker, Scope::Chat],
            Some(Mode::Select(_)) => &[Scope::Selection, Scope::Panel, Scope::Chat],
            Some(Mode::Chats(_)) => &[Scope::Chats, Scope::Panel, Scope::Chat],
            Some(Mode::Compare) => &[Scope::Columns, Scope::Panel, Scope::Chat],
            Some(Mode::Overriding(_)) => &[Scope::Overriding, Scope::Panel, Scope::Chat],
            Some(_) => &[Scope::Panel, Scope::Chat],
            None if self.dashboard.is_open => &[Scope::Dashboard, Scope::Chat],
            None => &[Scope::Chat],
        }
    }

    fn bindings(&self) -> impl Iterator<Item = &'static Binding> + use<> {
        let of_scope =
            |&wanted| action::bindings().filter(move |(scope, _)| *scope == wanted).map(|(_, binding)| binding);
        self.scopes().iter().flat_map(of_scope)
    }

    /// How to do `action`: its first key, such as `Ctrl+N`, or else its command. Empty if it has neither.
    pub fn key(&self, action: Action) -> String {
        let mut all = self.bindings().chain(action::bindings().map(|(_, binding)| binding));
        let Some(binding) = all.find(|binding| binding.action == action) else { return String::new() };
        let key = self.settings.keymap.keys(binding).first().map(Key::to_string);
        key.or(binding.command.and_then(|usage| usage.split(' ').next()).map(String::from)).unwrap_or_default()
    }

    /// A press long after the first is no confirmation.
    pub(super) fn let_quitting_lapse(&mut self, now: Instant) {
        if let Some(Flash::ConfirmQuit { since }) = &mut self.flash
            && now - *since.get_or_insert(now) >= QUIT_LAPSES_AFTER
        {
            self.flash = None;
        }
    }

    pub(super) fn type_text(&mut self, text: &str, is_pasted: bool) {
        (self.help, self.completion.chosen) = (None, None);
        if self.picker.is_some() {
            self.type_in_picker(text);
        } else if self.mode.is_some() {
            self.type_in_mode(text, is_pasted);
        } else {
            let before = &self.draft.as_str()[..self.draft.offset()];
            // After an @ or in a command, a path is meant as it is.
            match super::dropping::mentions(text)
                .filter(|_| is_pasted && !before.ends_with('@') && !before.starts_with('/'))
            {
                Some(mentions) if before.ends_with(|c: char| !c.is_whitespace()) => {
                    self.draft.insert(&format!(" {mentions}"))
                }
                Some(mentions) => self.draft.insert(&mentions),
                None => self.draft.insert(text),
            }
        }
    }

    pub(super) fn can(&self, action: Action) -> bool {
        let is_in_list = matches!(&self.mode, Some(Mode::Chats(_)));
        match action {
            Action::Quit => {
                let filter = self.picker.as_ref().map_or(self.input(), |picker| &picker.filter);
                self.draft.is_empty() && filter.is_empty()
            }
            Action::On(Verb::Retry) => self.target(Verb::Retry).is_ok(),
            Action::Keep(Keep::Rename | Keep::Delete | Keep::Export) if is_in_list => {
                self.highlighted_chat().is_some() && !self.is_renaming()
            }
            Action::Keep(Keep::Undelete) if is_in_list => !self.trash.is_empty() && !self.is_renaming(),
            Action::Complete => self.mode.is_none() && (self.completed().is_some() || self.is_completing()),
            Action::KeepColumn(index) => self.help.is_none() && index < self.column_count(),
            Action::Nav(nav) => self.can_navigate(nav),
            Action::Pick(pick) => self.can_pick(pick),
            Action::Board(action) => self.can_on_dashboard(action),
            _ => true,
        }
    }

    pub(super) fn act(&mut self, action: Action, argument: &str) {
        let layout = self.layout();
        // A row stays in view from one page to the next.
        let paged = match self.help {
            Some(_) => layout.help_text(),
            None if self.shows_columns() => layout.panel.inner(Margin::new(0, 2)),
            None => layout.transcript,
        };
        let page = paged.height.saturating_sub(1).max(1) as isize;
        match action {
            Action::Send => self.send(),
            Action::NewLine => self.draft.insert("\n"),
            Action::Stop if self.path_being_written().is_some() && !self.candidates().is_empty() => {
                self.dismiss_candidates()
            }
            Action::Stop | Action::Interrupt if self.editing.is_some() => drop(self.stop_editing()),
            Action::Stop | Action::Interrupt if self.is_busy() => self.stop(),
            Action::Stop if !self.candidates().is_empty() => self.draft.clear(),
            Action::Stop | Action::Bottom => self.transcript.follow(),
            Action::Interrupt if !self.draft.is_empty() => self.draft.clear(),
            Action::Interrupt => self.flash = Some(Flash::ConfirmQuit { since: None }),
            Action::On(verb) => self.act_on_message(verb, argument),
            Action::Keep(keep) => self.act_on_chat(keep, argument),
            Action::Select => self.start_selecting(),
            Action::Find => self.start_finding(argument),
            Action::Settings => self.enter(Mode::Tuning(tuning::Panel::default())),
            Action::System => self.set(Setting::System, argument),
            Action::Preset => self.set(Setting::Preset, argument),
            Action::Speculate => self.set(Setting::Speculate, &command::name(argument)),
            Action::Think => self.set(Setting::Thinking, argument),
            Action::Theme => self.open_themes(&command::name(argument)),
            Action::Pull => self.open_getting(argument),
            Action::Mouse => self.toggle_mouse(),
            Action::Picker => self.open_picker(None),
            Action::Model if argument.is_empty() => self.open_picker(Some(Column::Models)),
            Action::Model => self.choose_model(Wanted::Name(command::name(argument))),
            Action::Adapter if argument.is_empty() => self.open_picker(Some(Column::Specialists)),
            Action::Adapter => self.name_specialists(argument),
            Action::Detail => self.set_detail(argument),
            Action::Paste => self.effects.push(Effect::Paste),
            Action::Blend => self.set_blend(argument),
            Action::Similar => self.ask_how_similar(argument),
            Action::Compare => self.name_columns(argument),
            Action::KeepColumn(index) => self.keep_column(index),
            Action::SaveExample => self.override_route(true),
            Action::Unload => match self.resident_named(&command::name(argument)) {
                Ok(path) => self.unload(path),
                Err(mistake) => self.flash = Some(Flash::Mistake(mistake)),
            },
            Action::Dashboard => self.toggle_dashboard(),
            Action::Export => self.export_history(argument),
            Action::ClearCache => self.clear_cache(),
            Action::TimeLayers => self.toggle_timing(),
            Action::Help => self.open_help(),
            Action::Quit => self.effects.push(Effect::Quit),
            Action::Complete => self.complete(),
            Action::Editor => self.effects.push(Effect::Editor(self.input().as_str().into())),
            Action::PageUp => self.scroll(-page),
            Action::PageDown => self.scroll(page),
            Action::Top => self.transcript.scroll_to_start(layout.transcript),
            Action::Redraw => self.effects.push(Effect::Redraw),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Edit(edit) => self.edit_draft(edit, layout.draft_width()),
            Action::Nav(_) | Action::Pick(_) | Action::Board(_) => {}
        }
    }

    /// Past the draft's first or last row lies the history. Within it, each step is a whole line, however many rows that has.
    fn edit_draft(&mut self, edit: Edit, width: usize) {
        let (row, last) = (self.draft.cursor(width).0, self.draft.text().height(width) - 1);
        let is_browsing = self.history.shows(self.draft.as_str()) && self.draft.offset() == self.draft.as_str().len();
        let steps = edit == Edit::Up && (row == 0 || is_browsing) || edit == Edit::Down && row == last;
        if !steps || self.editing.is_some() {
            self.draft.edit(edit, width);
        } else if let Some(line) = self.history.step(edit == Edit::Up, self.draft.as_str()) {
            self.draft.set(&line);
        }
    }

    /// An answer may have failed meanwhile and handed its message back, so only what the editor was given is replaced.
    pub(super) fn on_edited(&mut self, given: &str, edited: Result<String>) {
        match edited {
            Ok(text) if self.mode.is_some() => self.change_field(|field| field.set(&text)),
            Ok(text) => {
                let returned = self.draft.as_str().strip_suffix(given).unwrap_or_default();
                let gap = if returned.is_empty() || returned.ends_with('\n') { "" } else { "\n" };
                self.draft.set(&format!("{returned}{gap}{text}"));
            }
            Err(error) => self.fail(error.to_string(), None),
        }
    }

    fn toggle_mouse(&mut self) {
        self.settings.mouse ^= true;
        self.effects.push(Effect::Mouse(self.settings.mouse));
        let news = if self.settings.mouse {
            "The mouse scrolls and clicks."
        } else {
            "The mouse is the terminal's, to select text with."
        };
        self.flash = Some(Flash::News(news.into()));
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

    pub(super) fn scroll(&mut self, rows: isize) {
        match self.help {
            Some(top) => self.help = Some(top.saturating_add_signed(rows).min(self.help_overflow())),
            None if self.picker.is_some() => self.move_highlight(rows.signum()),
            None if self.shows_dashboard() => self.scroll_answers(rows.signum()),
            None if self.shows_columns() => self.scroll_columns(rows),
            None if self.mode.as_ref().is_some_and(Mode::has_rows) => self.move_in_panel(rows.signum()),
            None => self.transcript.scroll(rows, self.layout().transcript),
        }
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
