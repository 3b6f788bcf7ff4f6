//! The dashboard: what it records, what it shows, and what its keys do.

mod bandwidth;
mod decoding;
mod grid;
mod history;
mod record;
pub(super) mod recording;
mod series;
mod view;
mod vram;

pub use bandwidth::Bandwidth;
pub use decoding::Decoding;
pub use grid::Grid;
pub use history::History;
pub use record::{Answered, Record};
pub use series::{Series, Span};
pub use view::View;
pub use vram::{Card, in_ram, parts_of};

use super::Kind;
use super::action::{Action, Board};
use super::{App, Effect, Flash};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Panel {
    Speed,
    Why,
    Cache,
    Cpu,
    Memory,
    Answers,
    Gpu,
}

#[derive(Debug, Default)]
pub struct Dashboard {
    pub is_open: bool,
    pub span: Span,
    /// The panel that has all the room.
    pub zoom: Option<Panel>,
    /// How many of the latest answers are scrolled out of the table.
    pub scrolled: usize,
    /// Layers on a GPU are timed too, which slows it. It lasts while the dashboard is closed.
    pub times_layers: bool,
    frozen: Option<Box<view::Frozen>>,
}

impl Dashboard {
    pub fn is_paused(&self) -> bool {
        self.frozen.is_some()
    }
}

impl App {
    /// In front, with the keys. The picker lies over it for as long as that is open.
    pub fn shows_dashboard(&self) -> bool {
        self.dashboard.is_open && self.picker.is_none()
    }

    /// From under the picker or the help, the key only brings it to the front.
    pub(super) fn toggle_dashboard(&mut self) {
        let was_covered = self.picker.take().is_some() | self.help.take().is_some() | self.mode.take().is_some();
        let is_open = was_covered || !self.dashboard.is_open;
        if is_open != self.dashboard.is_open {
            let Dashboard { span, times_layers, .. } = self.dashboard;
            self.dashboard = Dashboard { is_open, span, times_layers, ..Dashboard::default() };
            self.effects.push(Effect::WatchMachine(is_open));
        }
    }

    pub(super) fn can_on_dashboard(&self, action: Board) -> bool {
        // Tab and Esc belong to a command while one is being written.
        let is_shared = matches!(action, Board::ZoomNext | Board::Back);
        self.shows_dashboard()
            && self.help.is_none()
            && !(is_shared && (self.is_completing() || !self.candidates().is_empty()))
    }

    /// The chat is out of sight, so the keys that would scroll it scroll the table of answers.
    pub(super) fn act_on_dashboard(&mut self, action: Action) {
        let page = self.answer_rows().max(1) as isize;
        match action {
            Action::Board(Board::Pause) => {
                self.dashboard.frozen = (!self.dashboard.is_paused()).then(|| Box::new(self.freeze()));
            }
            Action::Board(Board::Span) => self.dashboard.span = self.dashboard.span.next(),
            Action::Board(Board::ZoomNext) => self.zoom(false),
            Action::Board(Board::ZoomPrevious) => self.zoom(true),
            Action::Board(Board::Back) if self.dashboard.zoom.is_some() => self.dashboard.zoom = None,
            Action::Board(Board::Back) => self.toggle_dashboard(),
            Action::PageUp => self.scroll_answers(-page),
            Action::PageDown => self.scroll_answers(page),
            Action::Top => self.scroll_answers(isize::MIN),
            Action::Bottom => self.scroll_answers(isize::MAX),
            _ => self.act(action, ""),
        }
    }

    pub(super) fn scroll_answers(&mut self, rows: isize) {
        let hidden = self.dashboard_view().meters.history.answers.len().saturating_sub(self.answer_rows());
        self.dashboard.scrolled = self.dashboard.scrolled.min(hidden).saturating_add_signed(rows).min(hidden);
    }

    /// A note that is also shown in place of the hints where the end of the chat would not show it.
    pub(super) fn announce(&mut self, kind: Kind, text: String) {
        if self.is_answering() || self.mode.is_some() {
            self.flash = Some(if kind.is_error() { Flash::Mistake } else { Flash::News }(text.replace('\n', " ")));
        }
        self.note(kind, text);
        self.transcript.follow();
    }

    fn answer_rows(&self) -> usize {
        let panels = Grid::of(self, self.layout().dashboard).panels;
        let table = panels.into_iter().find(|(panel, _)| *panel == Panel::Answers);
        table.map_or(0, |(_, area)| area.height.saturating_sub(grid::TABLE_FRAME_ROWS).into())
    }

    /// The whole dashboard lies between the last panel and the first.
    fn zoom(&mut self, backwards: bool) {
        use Panel::*;
        let mut stops = vec![None];
        stops.extend([Speed, Why, Cache, Cpu, Memory, Answers].map(Some));
        if self.dashboard_view().has_gpus() {
            stops.push(Some(Gpu));
        }
        let at = stops.iter().position(|&stop| stop == self.dashboard.zoom).unwrap_or(0);
        self.dashboard.zoom = stops[(at + if backwards { stops.len() - 1 } else { 1 }) % stops.len()];
    }
}
