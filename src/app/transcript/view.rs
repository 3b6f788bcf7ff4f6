//! Which rows of the transcript are in view. Only entries that come into view are laid out.

use ratatui::layout::Rect;

use super::Transcript;
use super::entry::{Entry, Place, Row};
use crate::chat::Id;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    entry: usize,
    row: usize,
}

pub struct Shown<'a> {
    pub entry: &'a Entry,
    /// Of the row within its entry.
    pub index: usize,
    pub row: Row,
}

impl Transcript {
    pub fn visible(&self, area: Rect) -> Vec<Shown<'_>> {
        self.rows_from(self.top(area), area)
    }

    /// The last rows of text, wherever the view is, without gaps and figures.
    pub fn tail(&self, area: Rect) -> Vec<Shown<'_>> {
        let more = Rect { height: 2 * area.height + 4, ..area };
        let mut rows = self.rows_from(self.last_page(more), more);
        rows.retain(|shown| !matches!(shown.row, Row::Gap | Row::Pictures(_) | Row::Footer(_)));
        rows.split_off(rows.len().saturating_sub(area.height.into()))
    }

    fn rows_from(&self, top: Position, area: Rect) -> Vec<Shown<'_>> {
        let width = usize::from(area.width);
        let rows = self.entries.iter().enumerate().skip(top.entry).flat_map(|(at, entry)| {
            let first = if at == top.entry { top.row } else { 0 };
            (first..entry.height(width)).map(move |index| Shown { entry, index, row: entry.row(index, width) })
        });
        rows.take(area.height.into()).collect()
    }

    pub fn has_more_below(&self, area: Rect) -> bool {
        self.anchor.is_some() && self.top(area) < self.last_page(area)
    }

    /// Negative is up.
    pub fn scroll(&mut self, rows: isize, area: Rect) {
        let (top, width) = (self.top(area), usize::from(area.width));
        let step = if rows < 0 { Self::up } else { Self::down };
        self.look_at(step(self, top, rows.unsigned_abs(), width), area);
    }

    pub fn scroll_to_start(&mut self, area: Rect) {
        self.look_at(Position::default(), area);
    }

    pub fn follow(&mut self) {
        self.anchor = None;
    }

    /// Keeps the top row where it is, whatever grows below it.
    pub fn hold(&mut self, area: Rect) {
        self.anchor = self.anchor_at(self.top(area), area);
    }

    /// Scrolls as little as shows all of a message, or else its start.
    pub fn reveal(&mut self, id: Id, area: Rect) {
        let Some(entry) = self.index_of(id) else { return };
        let lowest = self.up(Position { entry: entry + 1, row: 0 }, area.height.into(), area.width.into());
        self.look_at(self.top(area).max(lowest).min(Position { entry, row: usize::from(area.height < 4) }), area);
    }

    /// Brings a byte of a message to the middle, unless it is in view.
    pub fn reveal_byte(&mut self, id: Id, offset: usize, area: Rect) {
        let (Some(index), width, height) = (self.index_of(id), usize::from(area.width), usize::from(area.height))
        else {
            return;
        };
        let entry = &mut self.entries[index];
        entry.is_unfolded |= offset < entry.body.start;
        let (wanted, top) =
            (Position { entry: index, row: entry.row_of(Place::Text { offset }, width) }, self.top(area));
        if !(top..self.down(top, height, width)).contains(&wanted) {
            self.look_at(self.up(wanted, height / 2, width), area);
        }
    }

    fn look_at(&mut self, top: Position, area: Rect) {
        self.anchor = self.anchor_at(top, area).filter(|_| top < self.last_page(area));
    }

    /// Several rows can stand for one place, as a table's border and its first row do.
    fn anchor_at(&self, top: Position, area: Rect) -> Option<(usize, Place, isize)> {
        let (entry, width) = (self.entries.get(top.entry)?, usize::from(area.width));
        let place = entry.place(top.row, width);
        Some((top.entry, place, top.row as isize - entry.row_of(place, width) as isize))
    }

    fn top(&self, area: Rect) -> Position {
        let (last_page, width) = (self.last_page(area), usize::from(area.width));
        let Some((index, place, shift)) = self.anchor else { return last_page };
        let entry = &self.entries[index];
        let row = entry.row_of(place, width).saturating_add_signed(shift).min(entry.height(width) - 1);
        last_page.min(Position { entry: index, row })
    }

    fn last_page(&self, area: Rect) -> Position {
        self.up(Position { entry: self.entries.len(), row: 0 }, area.height.into(), area.width.into())
    }

    fn up(&self, Position { mut entry, mut row }: Position, rows: usize, width: usize) -> Position {
        while row < rows && entry > 0 {
            entry -= 1;
            row += self.entries[entry].height(width);
        }
        Position { entry, row: row.saturating_sub(rows) }
    }

    fn down(&self, Position { mut entry, row }: Position, rows: usize, width: usize) -> Position {
        let mut row = row + rows;
        while let Some(rest) = self.entries.get(entry).and_then(|entry| row.checked_sub(entry.height(width))) {
            (entry, row) = (entry + 1, rest);
        }
        Position { entry, row }
    }
}
