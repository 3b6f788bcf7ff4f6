//! Where the columns of a comparison lie, which of their rows are in view, and what the keys do to them.

use ratatui::layout::{Position, Rect};

use super::{Comparison, Seat};
use crate::app::App;
use crate::app::action::Nav;
use crate::app::modes::inside;
use crate::app::transcript::Shown;

/// An entry's gap and name, for which a column has its frame.
const SKIPPED_ROWS: usize = 2;

/// The row for the question, and each column with its border.
pub fn frames(panel: Rect, count: usize) -> (Rect, Vec<Rect>) {
    let question = Rect { height: (panel.height >= 8).into(), ..panel };
    let edge = |index: usize| panel.x + (usize::from(panel.width) * index / count) as u16;
    let (y, height) = (question.bottom(), panel.height - question.height);
    (
        question,
        (0..count).map(|index| Rect { x: edge(index), y, width: edge(index + 1) - edge(index), height }).collect(),
    )
}

impl Seat {
    /// Its rows that do not fit in `area`.
    fn overflow(&self, area: Rect) -> usize {
        self.entry.height(area.width.max(1).into()).saturating_sub(SKIPPED_ROWS + usize::from(area.height))
    }
}

impl Comparison {
    /// With whether there are more above, and below.
    pub fn visible<'a>(&self, seat: &'a Seat, area: Rect) -> (Vec<Shown<'a>>, [bool; 2]) {
        let (entry, width, overflow) = (&seat.entry, usize::from(area.width.max(1)), seat.overflow(area));
        let top = self.top.map_or(overflow, |top| top.min(overflow));
        let rows = (SKIPPED_ROWS + top..entry.height(width)).take(area.height.into());
        (rows.map(|index| Shown { entry, index, row: entry.row(index, width) }).collect(), [top > 0, top < overflow])
    }
}

impl App {
    /// Each with the room for its text.
    fn columns(&self) -> Vec<(&Seat, Rect)> {
        let seats = self.comparison.as_ref().map_or(&[][..], |comparison| &comparison.seats);
        seats.iter().zip(frames(self.layout().panel, seats.len()).1.into_iter().map(inside)).collect()
    }

    pub(in crate::app) fn visible_in_columns(&self) -> Vec<Shown<'_>> {
        let Some(comparison) = &self.comparison else { return Vec::new() };
        self.columns().into_iter().flat_map(|(seat, area)| comparison.visible(seat, area).0).collect()
    }

    pub(in crate::app) fn column_count(&self) -> usize {
        self.comparison.as_ref().map_or(0, |comparison| comparison.seats.len())
    }

    /// Its branch is the one in use.
    pub(in crate::app) fn highlight_column(&mut self, index: usize) {
        let Some(comparison) = self.comparison.as_mut().filter(|comparison| index < comparison.seats.len()) else {
            return;
        };
        comparison.highlight = index;
        let seat = &comparison.seats[index];
        self.transcript.change(|chat| chat.go_to(chat.get(seat.message).map(|one| one.id).or(chat.head().leaf)));
        if seat.ending.is_none() {
            self.transcript.entry_mut(seat.message).into_iter().for_each(|entry| entry.footer.clear());
        }
    }

    pub(in crate::app) fn keep_column(&mut self, index: usize) {
        self.highlight_column(index);
        self.mode = None;
        self.transcript.follow();
    }

    pub(in crate::app) fn navigate_columns(&mut self, nav: Nav) {
        let (Some(Comparison { highlight, .. }), count) = (&self.comparison, self.column_count()) else { return };
        match nav {
            Nav::Left => self.highlight_column((highlight + count - 1) % count),
            Nav::Right | Nav::Next => self.highlight_column((highlight + 1) % count),
            Nav::Up => self.scroll_columns(-1),
            Nav::Down => self.scroll_columns(1),
            Nav::Close if self.is_answering() && !self.stopping => self.stop(),
            Nav::Accept | Nav::Close => self.keep_column(*highlight),
            Nav::Reset => {}
        }
    }

    /// All together. Negative is up.
    pub(in crate::app) fn scroll_columns(&mut self, rows: isize) {
        let most = self.columns().iter().map(|(seat, area)| seat.overflow(*area)).max().unwrap_or(0);
        if let Some(Comparison { top, .. }) = &mut self.comparison {
            *top = Some(top.unwrap_or(most).saturating_add_signed(rows)).filter(|&top| top < most);
        }
    }

    /// A click highlights a column, and a second one keeps it.
    pub(in crate::app) fn click_on_columns(&mut self, panel: Rect, at: Position) {
        let Some(index) = frames(panel, self.column_count()).1.iter().position(|frame| frame.contains(at)) else {
            return;
        };
        let is_second = self.comparison.as_ref().is_some_and(|comparison| comparison.highlight == index);
        if is_second { self.keep_column(index) } else { self.highlight_column(index) }
    }
}
