//! The list of saved chats, searched as the user types.

use ratatui::layout::Rect;

use super::Mode;
use crate::app::action::Nav;
use crate::app::chats::Opening;
use crate::app::draft::Draft;
use crate::app::{App, Effect};
use crate::chat::protocol::{Found, Request, Summary};
use crate::error::Result;

#[derive(Debug, Default)]
pub struct Chats {
    pub query: Draft,
    /// The highlighted chat's, while it is being renamed.
    pub title: Option<Draft>,
    pub found: Found,
    /// The query that `found` is for; `None` until the first answer.
    pub answered: Option<String>,
    pub problem: Option<String>,
    pub highlight: usize,
    /// Enter came before the answer to what had been typed.
    opens: bool,
}

/// A title and an excerpt, where there is room for both.
pub fn item_rows(area: Rect) -> u16 {
    if area.height >= 6 { 2 } else { 1 }
}

impl App {
    pub(in crate::app) fn open_chats(&mut self, query: &str) {
        let mut chats = Chats::default();
        chats.query.insert(query);
        self.enter(Mode::Chats(chats));
        self.search_chats();
    }

    pub(in crate::app) fn search_chats(&mut self) {
        if let Some(Mode::Chats(chats)) = &self.mode {
            self.effects.push(Effect::Keep(Request::Search(chats.query.as_str().into())));
        }
    }

    pub(in crate::app) fn on_chats_found(&mut self, query: &str, found: Result<Found>) {
        let Some(Mode::Chats(chats)) = &mut self.mode else { return };
        if query != chats.query.as_str() {
            return;
        }
        (chats.answered, chats.problem) = (Some(query.into()), found.as_ref().err().map(ToString::to_string));
        chats.found = found.unwrap_or_default();
        chats.highlight = chats.highlight.min(chats.found.chats.len().saturating_sub(1));
        if std::mem::take(&mut chats.opens) {
            self.navigate_chats(Nav::Accept);
        }
    }

    pub fn highlighted_chat(&self) -> Option<&Summary> {
        if let Some(Mode::Chats(chats)) = &self.mode { chats.found.chats.get(chats.highlight) } else { None }
    }

    pub fn is_renaming(&self) -> bool {
        matches!(self.mode, Some(Mode::Chats(Chats { title: Some(_), .. })))
    }

    pub(in crate::app) fn start_renaming(&mut self) {
        let mut title = Draft::default();
        title.insert(self.highlighted_chat().map_or("", |chat| &chat.title));
        if let Some(Mode::Chats(chats)) = &mut self.mode {
            chats.title = Some(title);
        }
    }

    pub(super) fn navigate_chats(&mut self, nav: Nav) {
        let highlighted = self.highlighted_chat().cloned();
        let Some(Mode::Chats(chats)) = &mut self.mode else { return };
        match (nav, chats.title.take(), highlighted) {
            (Nav::Accept, Some(title), Some(chat)) if !title.as_str().trim().is_empty() => {
                self.rename(chat.id, title.as_str());
                self.search_chats();
            }
            (Nav::Accept, None, _) if chats.answered.as_deref() != Some(chats.query.as_str()) => chats.opens = true,
            (Nav::Accept, None, Some(chat)) => {
                let words = chat.marks.first().and_then(|bytes| chat.excerpt.get(bytes.clone())).unwrap_or_default();
                let found = chat.message.map(|message| (message, words.into()));
                self.open_chat(Some(chat.id), Opening { found, ..Opening::default() });
            }
            (Nav::Close, None, _) => self.mode = None,
            _ => {}
        }
    }
}
