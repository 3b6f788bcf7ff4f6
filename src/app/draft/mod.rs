//! The message being written: a small editor that moves by grapheme and by row on screen.

mod undo;

use std::ops::Range;

use unicode_segmentation::{GraphemeCursor, UnicodeSegmentation};

use super::text;
use super::wrapped::Text;
use undo::{Step, Steps};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    Left,
    Right,
    Up,
    Down,
    WordLeft,
    WordRight,
    LineStart,
    LineEnd,
    DeleteLeft,
    DeleteRight,
    /// Back to a space, as in a shell.
    CutToSpace,
    CutWordLeft,
    CutWordRight,
    CutToStart,
    CutToEnd,
    PasteCut,
    Transpose,
    Undo,
    Redo,
}

#[derive(Debug, Default)]
pub struct Draft {
    text: Text,
    /// In bytes, always between two graphemes.
    cursor: usize,
    /// The column that a run of Up and Down keeps to, across shorter rows.
    goal_column: Option<usize>,
    cut: String,
    /// Cuts in a row add up, so that one paste brings them all back.
    cutting: bool,
    steps: Steps,
    revision: u64,
}

impl Draft {
    pub fn text(&self) -> &Text {
        &self.text
    }

    pub fn as_str(&self) -> &str {
        self.text.as_str()
    }

    /// Makes `text` what the next paste of cut text inserts.
    pub fn keep(&mut self, text: String) {
        self.cut = text;
    }

    pub fn is_empty(&self) -> bool {
        self.as_str().is_empty()
    }

    /// Goes up with each change to the text.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Of the cursor, in bytes.
    pub fn offset(&self) -> usize {
        self.cursor
    }

    /// The cursor's row and column when the draft is wrapped at `width`.
    pub fn cursor(&self, width: usize) -> (usize, usize) {
        let row = self.text.row_of(self.cursor, width);
        (row, text::width(&self.as_str()[self.text.range(row, width).start..self.cursor]))
    }

    pub fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, &with_line_feeds(text));
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.as_str().len(), &with_line_feeds(text));
    }

    pub fn take(&mut self) -> String {
        let taken = self.as_str().to_owned();
        self.replace(0..taken.len(), "");
        taken
    }

    /// Empties the draft in a way that [`Edit::PasteCut`] undoes.
    pub fn clear(&mut self) {
        self.cut = self.take();
    }

    /// Puts a message that was not answered in front of whatever has been typed since.
    pub fn give_back(&mut self, message: &str) {
        let cursor = self.cursor;
        let separator = if self.is_empty() { "" } else { "\n" };
        self.replace(0..0, &format!("{message}{separator}"));
        self.cursor += cursor;
    }

    pub fn edit(&mut self, edit: Edit, width: usize) {
        let (at, goal_column) = (self.cursor, self.goal_column.take());
        let adding = std::mem::take(&mut self.cutting);
        match edit {
            Edit::Left => self.cursor = self.previous(),
            Edit::Right => self.cursor = self.next(),
            Edit::Up => self.move_by_row(-1, goal_column, width),
            Edit::Down => self.move_by_row(1, goal_column, width),
            Edit::WordLeft => self.cursor = self.word_start(char::is_alphanumeric),
            Edit::WordRight => self.cursor = self.word_end(),
            Edit::LineStart => self.cursor = self.line().start,
            Edit::LineEnd => self.cursor = self.line().end,
            Edit::DeleteLeft => self.replace(self.previous()..at, ""),
            Edit::DeleteRight => self.replace(at..self.next(), ""),
            Edit::CutToSpace => self.cut(self.word_start(|c| !c.is_whitespace())..at, adding),
            Edit::CutWordLeft => self.cut(self.word_start(char::is_alphanumeric)..at, adding),
            Edit::CutWordRight => self.cut(at..self.word_end(), adding),
            // At the edge of a line, these two take the line break.
            Edit::CutToStart => self.cut(self.line().start.min(self.previous())..at, adding),
            Edit::CutToEnd => self.cut(at..self.line().end.max(self.next()), adding),
            Edit::PasteCut => self.insert(&self.cut.clone()),
            Edit::Transpose => self.transpose(),
            Edit::Undo => {
                if let Some(Step { at, removed, inserted, cursor }) = self.steps.undo() {
                    self.text.replace(*at..at + inserted.len(), removed);
                    (self.cursor, self.revision) = (*cursor, self.revision + 1);
                }
            }
            Edit::Redo => {
                if let Some(Step { at, removed, inserted, .. }) = self.steps.redo() {
                    let (range, with) = (*at..at + removed.len(), inserted.clone());
                    self.apply(range, &with);
                }
            }
        }
    }

    pub fn replace(&mut self, range: Range<usize>, with: &str) {
        let removed = &self.as_str()[range.clone()];
        if removed != with {
            self.steps.record(Step {
                at: range.start,
                removed: removed.into(),
                inserted: with.into(),
                cursor: self.cursor,
            });
        }
        self.apply(range, with);
    }

    fn apply(&mut self, range: Range<usize>, with: &str) {
        (self.cursor, self.revision) = (range.start + with.len(), self.revision + 1);
        self.text.replace(range, with);
        (self.goal_column, self.cutting) = (None, false);
        // The edit may have joined the graphemes on either side of the cursor.
        if self.boundaries().is_boundary(self.as_str(), 0) == Ok(false) {
            self.cursor = self.next();
        }
    }

    /// At the end of a line, its last two characters.
    fn transpose(&mut self) {
        let (at, line) = (self.cursor, self.line());
        self.cursor = if at == line.end { self.previous() } else { at };
        let (start, middle, end) = (self.previous(), self.cursor, self.next());
        self.cursor = at;
        if line.start <= start && start < middle {
            self.replace(start..end, &[&self.as_str()[middle..end], &self.as_str()[start..middle]].concat());
        }
    }

    fn cut(&mut self, range: Range<usize>, adding: bool) {
        if !adding && !range.is_empty() {
            self.cut.clear();
        }
        let place = if range.start < self.cursor { 0 } else { self.cut.len() };
        self.cut.insert_str(place, &self.text.as_str()[range.clone()]);
        self.replace(range.clone(), "");
        self.cutting = adding || !range.is_empty();
    }

    fn move_by_row(&mut self, step: isize, goal_column: Option<usize>, width: usize) {
        let (row, column) = self.cursor(width);
        let goal = *self.goal_column.insert(goal_column.unwrap_or(column));
        let height = self.text.height(width);
        let Some(row) = row.checked_add_signed(step).filter(|&row| row < height) else { return };
        let range = self.text.range(row, width);
        // The end of any row but the last is the start of the next, so the cursor stops short of it.
        let stops = text::glyphs(self.text.row(row, width)).map(|glyph| (glyph.offset, glyph.column));
        let end = (row + 1 == height).then(|| (range.len(), text::width(self.text.row(row, width))));
        let offset = stops.chain(end).take_while(|&(_, column)| column <= goal).last().map_or(0, |stop| stop.0);
        self.cursor = range.start + offset;
    }

    fn boundaries(&self) -> GraphemeCursor {
        GraphemeCursor::new(self.cursor, self.as_str().len(), true)
    }

    fn previous(&self) -> usize {
        self.boundaries().prev_boundary(self.as_str(), 0).ok().flatten().unwrap_or(0)
    }

    fn next(&self) -> usize {
        self.boundaries().next_boundary(self.as_str(), 0).ok().flatten().unwrap_or(self.as_str().len())
    }

    fn line(&self) -> Range<usize> {
        let (before, after) = self.as_str().split_at(self.cursor);
        before.rfind('\n').map_or(0, |at| at + 1)..self.cursor + after.find('\n').unwrap_or(after.len())
    }

    fn word_start(&self, in_word: fn(char) -> bool) -> usize {
        self.cursor - word_length(self.as_str()[..self.cursor].graphemes(true).rev(), in_word)
    }

    fn word_end(&self) -> usize {
        self.cursor + word_length(self.as_str()[self.cursor..].graphemes(true), char::is_alphanumeric)
    }
}

fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The bytes up to the far side of the first word.
fn word_length<'a>(graphemes: impl Iterator<Item = &'a str>, in_word: fn(char) -> bool) -> usize {
    let mut entered = false;
    let within = |grapheme: &&str| {
        let inside = grapheme.starts_with(in_word);
        entered |= inside;
        inside || !entered
    };
    graphemes.take_while(within).map(str::len).sum()
}

#[cfg(test)]
mod tests {
    use super::Edit::*;
    use super::*;

    /// The draft after `edits` at a width of 10, with `|` for the cursor.
    fn after(text: &str, edits: &[Edit]) -> String {
        let mut draft = Draft::default();
        draft.insert(text);
        edits.iter().for_each(|&edit| draft.edit(edit, 10));
        draft.insert("|");
        draft.take()
    }

    #[test]
    fn the_cursor_moves_and_deletes_by_whole_graphemes() {
        assert_eq!(after("a👨‍👩‍👧e\u{301}⚠️", &[Left, DeleteLeft, Left]), "a|👨‍👩‍👧⚠️");
        assert_eq!(after("🇫🇷🇩🇪x", &[LineStart, DeleteRight, Right]), "🇩🇪|x");
        assert_eq!(after("e\n\u{301}", &[Left, DeleteLeft]), "e\u{301}|");
    }

    #[test]
    fn words_and_lines_are_those_of_readline() {
        assert_eq!(after("one two-three", &[WordLeft, WordLeft, WordRight]), "one two|-three");
        assert_eq!(after("one two-three ", &[CutToSpace]), "one |");
        assert_eq!(after("one two-three", &[CutWordLeft]), "one two-|");
        assert_eq!(after("one\ntwo three", &[LineStart, CutWordRight]), "one\n| three");
        assert_eq!(after("one\ntwo", &[CutToStart, CutToStart]), "one|");
        assert_eq!(after("one\ntwo", &[Up, LineStart, CutToEnd, CutToEnd, LineEnd]), "two|");
    }

    #[test]
    fn cuts_in_a_row_come_back_together() {
        assert_eq!(after("a b c", &[CutToSpace, CutToSpace, LineStart, PasteCut]), "b c|a ");
        assert_eq!(after("a b", &[CutToSpace, Left, Right, CutToEnd, PasteCut]), "a b|");
    }

    #[test]
    fn up_and_down_follow_the_rows_on_screen_and_keep_their_column() {
        assert_eq!(after("wrapped line", &[Up]), "wrap|ped line");
        assert_eq!(after("日本語です\nx\nabcde", &[Up, Up]), "日本|語です\nx\nabcde");
        assert_eq!(after("abcde\nx\nabcde", &[Up, Up, Up, Down, Down, Down]), "abcde\nx\nabcde|");
    }

    #[test]
    fn two_characters_change_places_within_their_line() {
        assert_eq!(after("te日", &[Transpose]), "t日e|");
        assert_eq!(after("abc", &[Left, Left, Transpose]), "ba|c");
        assert_eq!(after("a\nb", &[Transpose]), "a\nb|");
    }

    #[test]
    fn undo_takes_back_a_word_a_run_of_deletions_or_a_paste_and_redo_takes_it_again() {
        let mut draft = Draft::default();
        "one two".split_inclusive(|_| true).for_each(|c| draft.insert(c));
        draft.insert(" pasted text");
        [DeleteLeft, DeleteLeft].into_iter().for_each(|edit| draft.edit(edit, 10));
        let states =
            [Undo, Undo, Undo, Undo, Undo, Redo, Redo].map(|edit| (draft.edit(edit, 10), draft.as_str().to_owned()).1);
        assert_eq!(states, ["one two pasted text", "one two", "one ", "", "", "one ", "one two"]);
        assert_eq!(after("a b", &[CutToSpace, LineStart, Undo]), "a b|");
    }

    #[test]
    fn every_kind_of_line_ending_is_one_line_break() {
        assert_eq!(after("a\r\nb\rc\nd", &[]), "a\nb\nc\nd|");
    }
}
