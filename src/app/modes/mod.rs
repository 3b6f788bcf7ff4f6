//! What can take the keys from the draft: a selected message, a search, or a panel above the input.

pub mod changes;
pub mod chats;
pub mod find;
pub mod getting;
pub mod odds;
pub mod overriding;
mod select;
pub mod setting;
pub mod themes;
pub mod tuning;

use ratatui::layout::{Margin, Position, Rect};

use super::App;
use super::action::{Action, Keep, Nav, Verb};
use super::draft::Draft;
use crate::chat::Id;

const PAGE_ROWS: isize = 5;

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Mode {
    Select(Id),
    Find(find::Find),
    Odds(odds::Inspecting),
    Chats(chats::Chats),
    Tuning(tuning::Panel),
    Themes(themes::Themes),
    Getting(getting::Getting),
    Overriding(overriding::Overriding),
    /// The columns of [`App::comparison`].
    Compare,
}

impl Mode {
    /// What is typed into, in the place of the draft.
    pub fn field(&self) -> Option<&Draft> {
        match self {
            Self::Select(_) | Self::Odds(_) | Self::Compare => None,
            Self::Find(find) => Some(&find.query),
            Self::Chats(chats) => Some(chats.title.as_ref().unwrap_or(&chats.query)),
            Self::Tuning(panel) => panel.value.as_ref(),
            Self::Themes(themes) => Some(&themes.filter),
            Self::Getting(getting) => Some(&getting.repo),
            Self::Overriding(list) => Some(&list.filter),
        }
    }

    fn field_mut(&mut self) -> Option<&mut Draft> {
        match self {
            Self::Select(_) | Self::Odds(_) | Self::Compare => None,
            Self::Find(find) => Some(&mut find.query),
            Self::Chats(chats) => Some(chats.title.as_mut().unwrap_or(&mut chats.query)),
            Self::Tuning(panel) => panel.value.as_mut(),
            Self::Themes(themes) => Some(&mut themes.filter),
            Self::Getting(getting) => Some(&mut getting.repo),
            Self::Overriding(list) => Some(&mut list.filter),
        }
    }

    pub(super) fn has_rows(&self) -> bool {
        matches!(self, Self::Chats(_) | Self::Themes(_) | Self::Tuning(_) | Self::Getting(_) | Self::Overriding(_))
    }

    /// Whether its field may have several lines.
    fn takes_prose(&self) -> bool {
        matches!(self, Self::Tuning(panel) if panel.edits_the_system_prompt())
    }
}

/// The first of `count` items that is in view, when `shown` of them fit.
pub fn first_in_view(highlight: usize, count: usize, shown: usize) -> usize {
    highlight.saturating_sub(shown / 2).min(count.saturating_sub(shown))
}

/// Inside its border, if there is room for one.
pub fn inside(panel: Rect) -> Rect {
    if panel.width >= 12 && panel.height >= 3 { panel.inner(Margin::new(2, 1)) } else { panel }
}

impl App {
    pub(super) fn enter(&mut self, mode: Mode) {
        self.picker = None;
        if self.dashboard.is_open {
            self.toggle_dashboard();
        }
        self.mode = Some(mode);
    }

    /// What the input box shows.
    pub fn input(&self) -> &Draft {
        self.mode.as_ref().and_then(Mode::field).unwrap_or(&self.draft)
    }

    /// A message can leave the branch in use while it is being looked at, if its answer fails.
    pub(super) fn check_mode(&mut self) {
        if let Some(Mode::Select(id) | Mode::Odds(odds::Inspecting { message: id, .. })) = self.mode
            && self.transcript.entry(id).is_none()
        {
            self.mode = None;
        }
        self.mode.take_if(|mode| matches!(mode, Mode::Compare) && self.comparison.is_none());
        self.check_changes();
    }

    pub fn shows_columns(&self) -> bool {
        matches!(self.mode, Some(Mode::Compare))
    }

    pub(super) fn can_navigate(&self, nav: Nav) -> bool {
        let (Some(mode), None) = (&self.mode, self.help) else { return false };
        match nav {
            Nav::Left | Nav::Right => mode.field().is_none(),
            Nav::Reset => matches!(mode, Mode::Tuning(panel) if panel.value.is_none()),
            Nav::Up | Nav::Down | Nav::Next => !mode.takes_prose(),
            Nav::Accept | Nav::Close => true,
        }
    }

    /// The draft is out of use, so no key may change it unseen.
    pub(super) fn act_in_mode(&mut self, action: Action) {
        let Some(mode) = &self.mode else { return };
        let (takes_prose, has_rows) = (mode.takes_prose(), mode.has_rows());
        match (action, mode) {
            (Action::Nav(nav), _) => self.navigate(nav),
            (Action::Interrupt | Action::Stop, _) => self.navigate(Nav::Close),
            (Action::Find, Mode::Find(_)) => self.navigate(Nav::Up),
            (Action::Keep(Keep::List), Mode::Chats(_)) | (Action::Settings, Mode::Tuning(_)) => self.mode = None,
            (Action::On(Verb::Changes), Mode::Odds(_)) | (Action::On(Verb::Reroute), Mode::Overriding(_)) => {
                self.mode = None
            }
            (Action::Top, Mode::Compare) => self.scroll_columns(isize::MIN),
            (Action::Bottom, Mode::Compare) => self.scroll_columns(isize::MAX),
            (Action::Edit(edit), _) => {
                let width = self.layout().draft_width();
                self.change_field(|field| field.edit(edit, width));
            }
            (Action::NewLine, _) if takes_prose => self.change_field(|field| field.insert("\n")),
            (Action::Editor, _) if takes_prose => self.act(action, ""),
            (Action::PageUp, _) if has_rows => self.move_in_panel(-PAGE_ROWS),
            (Action::PageDown, _) if has_rows => self.move_in_panel(PAGE_ROWS),
            (Action::On(_), Mode::Select(_)) | (Action::On(Verb::Odds), Mode::Odds(_)) => self.act(action, ""),
            (Action::Send | Action::NewLine | Action::Complete | Action::Editor | Action::On(_), _) => {}
            _ => self.act(action, ""),
        }
    }

    fn navigate(&mut self, nav: Nav) {
        match self.mode {
            Some(Mode::Select(id)) => self.navigate_messages(id, nav),
            Some(Mode::Find(_)) => self.navigate_matches(nav),
            Some(Mode::Odds(_)) => self.navigate_tokens(nav),
            Some(Mode::Compare) => self.navigate_columns(nav),
            _ if nav == Nav::Up => self.move_in_panel(-1),
            _ if matches!(nav, Nav::Down | Nav::Next) => self.move_in_panel(1),
            Some(Mode::Chats(_)) => self.navigate_chats(nav),
            Some(Mode::Tuning(_)) => self.navigate_settings(nav),
            Some(Mode::Themes(_)) => self.navigate_themes(nav),
            Some(Mode::Getting(_)) => self.navigate_getting(nav),
            Some(Mode::Overriding(_)) => self.navigate_alternatives(nav),
            None => {}
        }
    }

    /// The highlighted row of the open panel and the number of its rows, unless one of them is being changed.
    fn highlight(&mut self) -> Option<(&mut usize, usize)> {
        let to_get = self.choices_to_get().len();
        let alternatives =
            if let Some(Mode::Overriding(list)) = &self.mode { self.alternatives(list).len() } else { 0 };
        match self.mode.as_mut()? {
            Mode::Overriding(list) => Some((&mut list.highlight, alternatives)),
            Mode::Getting(getting) => Some((&mut getting.highlight, to_get)),
            Mode::Chats(chats) if chats.title.is_none() => Some((&mut chats.highlight, chats.found.chats.len())),
            Mode::Tuning(panel) if panel.value.is_none() => Some((&mut panel.highlight, setting::ALL.len())),
            Mode::Themes(themes) => {
                let count = themes.matching().len();
                Some((&mut themes.highlight, count))
            }
            _ => None,
        }
    }

    pub(super) fn move_in_panel(&mut self, rows: isize) {
        if let Some((highlight, count)) = self.highlight() {
            *highlight = highlight.saturating_add_signed(rows).min(count.saturating_sub(1));
        }
    }

    /// A click highlights a row, and a second one uses it.
    pub(super) fn click_in_panel(&mut self, panel: Rect, at: Position) {
        if self.shows_columns() {
            return self.click_on_columns(panel, at);
        }
        let area = inside(panel);
        let height = if matches!(self.mode, Some(Mode::Chats(_))) { chats::item_rows(area) } else { 1 };
        let Some((highlight, count)) = self.highlight().filter(|_| area.contains(at)) else { return };
        let row =
            first_in_view(*highlight, count, (area.height / height).into()) + usize::from((at.y - area.y) / height);
        if row < count && std::mem::replace(highlight, row) == row {
            self.navigate(Nav::Accept);
        }
    }

    pub(super) fn type_in_mode(&mut self, text: &str, is_pasted: bool) {
        match &self.mode {
            // A letter that does nothing to a message was not meant for the draft either.
            Some(Mode::Select(_)) if !is_pasted => return,
            Some(Mode::Select(_) | Mode::Odds(_) | Mode::Compare) => {
                self.mode = None;
                return self.draft.insert(text);
            }
            Some(Mode::Tuning(panel)) if panel.value.is_none() => self.start_typing_a_setting(),
            _ => {}
        }
        let takes_prose = self.mode.as_ref().is_some_and(Mode::takes_prose);
        self.change_field(|field| {
            field.insert(&if takes_prose { text.into() } else { text.replace(char::is_whitespace, " ") })
        });
    }

    pub(super) fn change_field(&mut self, change: impl FnOnce(&mut Draft)) {
        let Some(field) = self.mode.as_mut().and_then(Mode::field_mut) else { return };
        let before = field.revision();
        change(field);
        let has_changed = field.revision() != before;
        match &mut self.mode {
            _ if !has_changed => {}
            Some(Mode::Find(_)) => self.find_afresh(),
            Some(Mode::Chats(chats)) if chats.title.is_none() => {
                chats.highlight = 0;
                self.search_chats();
            }
            Some(Mode::Themes(themes)) => themes.highlight = 0,
            Some(Mode::Overriding(list)) => list.highlight = 0,
            Some(Mode::Getting(getting)) => (getting.offering, getting.highlight) = (None, 0),
            _ => {}
        }
    }
}
