//! The entries of the chat and the view on them. Only entries that come into view are wrapped.

use ratatui::layout::Rect;

use super::entry::{Author, Entry, Kind, Place, Row};
use crate::engine::protocol::{Message, Role};

#[derive(Debug, Default)]
pub struct Transcript {
    entries: Vec<Entry>,
    /// The entry and place at the top of the view; `None` while the view follows the end.
    anchor: Option<(usize, Place)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    entry: usize,
    row: usize,
}

impl Transcript {
    pub fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    /// Adds an entry above the answer that is streaming, which stays last.
    pub fn insert_before_last(&mut self, entry: Entry) {
        let index = self.entries.len().saturating_sub(1);
        self.entries.insert(index, entry);
        if let Some((anchored, _)) = self.anchor.as_mut().filter(|anchor| anchor.0 >= index) {
            *anchored += 1;
        }
    }

    pub fn last_mut(&mut self) -> Option<&mut Entry> {
        self.entries.last_mut()
    }

    /// Takes out the last message, and leaves any notices after it.
    pub fn pop_message(&mut self) -> Option<Entry> {
        let index = self.entries.iter().rposition(Entry::is_message)?;
        self.anchor.take_if(|anchor| anchor.0 >= index);
        Some(self.entries.remove(index))
    }

    pub fn has_messages(&self) -> bool {
        self.entries.iter().any(Entry::is_message)
    }

    pub fn last_author(&self) -> Option<&Author> {
        self.entries
            .iter()
            .rev()
            .find_map(|entry| if let Kind::Answer(author) = &entry.kind { Some(author) } else { None })
    }

    pub fn messages(&self) -> impl Iterator<Item = Message> {
        self.entries.iter().filter(|entry| entry.is_message()).map(|entry| Message {
            role: if entry.kind == Kind::User { Role::User } else { Role::Assistant },
            content: entry.text.as_str().to_owned(),
        })
    }

    pub fn visible(&self, area: Rect) -> Vec<(&Kind, Row<'_>)> {
        self.rows_from(self.top(area), area)
    }

    /// The last rows of text, wherever the view is, without gaps and figures.
    pub fn tail(&self, area: Rect) -> Vec<(&Kind, Row<'_>)> {
        let more = Rect { height: 2 * area.height + 4, ..area };
        let mut rows = self.rows_from(self.last_page(more), more);
        rows.retain(|(_, row)| matches!(row, Row::Name | Row::Body { .. }));
        rows.split_off(rows.len().saturating_sub(area.height.into()))
    }

    fn rows_from(&self, top: Position, area: Rect) -> Vec<(&Kind, Row<'_>)> {
        let width = usize::from(area.width);
        let rows = self.entries.iter().enumerate().skip(top.entry).flat_map(|(index, entry)| {
            let first = if index == top.entry { top.row } else { 0 };
            (first..entry.height(width)).map(move |row| (&entry.kind, entry.row(row, width)))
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

    fn look_at(&mut self, top: Position, area: Rect) {
        let above_the_end = top < self.last_page(area);
        self.anchor = above_the_end.then(|| (top.entry, self.entries[top.entry].place(top.row, area.width.into())));
    }

    fn top(&self, area: Rect) -> Position {
        let last_page = self.last_page(area);
        let Some((entry, place)) = self.anchor else { return last_page };
        last_page.min(Position { entry, row: self.entries[entry].row_of(place, area.width.into()) })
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
