//! One message or notice in the transcript, and its rows on screen.

use std::path::PathBuf;

use super::figures;
use super::text::{self, Text};
use crate::library::Choice;

/// Notices and errors hang from a mark in the margin.
pub const MARGIN_COLUMNS: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    User,
    Answer(Author),
    Notice,
    Error,
}

/// What wrote an answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Author {
    /// Tells two models of one name apart.
    pub path: PathBuf,
    pub model: String,
    /// Each as [`Author::credit`] gives it.
    pub specialists: Vec<String>,
    /// The number of their colour, as in the KV cache.
    pub colour: usize,
}

impl Author {
    /// Such as `sql 1.0`.
    pub fn credit(choice: &Choice) -> String {
        format!("{} {}", choice.specialist.name, figures::scale(choice.scale))
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub text: Text,
    /// The figures under an answer.
    pub figures: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Row<'a> {
    Gap,
    Name,
    Body { text: &'a str, is_first: bool },
    Figures(String),
}

/// A place in an entry that means the same at every width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Above { row: usize },
    Body { offset: usize },
    Below { row: usize },
}

impl Entry {
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: Text::new(text), figures: Vec::new() }
    }

    pub fn is_message(&self) -> bool {
        matches!(self.kind, Kind::User | Kind::Answer(_))
    }

    pub fn height(&self, width: usize) -> usize {
        self.rows_above() + self.body_rows(width) + self.figure_rows(width).len()
    }

    pub fn row(&self, row: usize, width: usize) -> Row<'_> {
        match self.place(row, width) {
            Place::Above { row: 0 } => Row::Gap,
            Place::Above { .. } => Row::Name,
            Place::Body { offset } => Row::Body {
                text: self.text.row(row - self.rows_above(), self.body_width(width)),
                is_first: offset == 0,
            },
            Place::Below { row } => self.figure_rows(width).into_iter().nth(row).map_or(Row::Gap, Row::Figures),
        }
    }

    pub fn place(&self, row: usize, width: usize) -> Place {
        let Some(row) = row.checked_sub(self.rows_above()) else { return Place::Above { row } };
        match row.checked_sub(self.body_rows(width)) {
            None => Place::Body { offset: self.text.range(row, self.body_width(width)).start },
            Some(row) => Place::Below { row },
        }
    }

    pub fn row_of(&self, place: Place, width: usize) -> usize {
        let row = match place {
            Place::Above { row } => row,
            Place::Body { offset } => self.rows_above() + self.text.row_of(offset, self.body_width(width)),
            Place::Below { row } => self.rows_above() + self.body_rows(width) + row,
        };
        row.min(self.height(width) - 1)
    }

    fn rows_above(&self) -> usize {
        1 + usize::from(self.is_message())
    }

    fn body_width(&self, width: usize) -> usize {
        if self.is_message() { width } else { width.saturating_sub(MARGIN_COLUMNS) }
    }

    fn body_rows(&self, width: usize) -> usize {
        let ends_empty = self.text.as_str().is_empty() || self.text.as_str().ends_with('\n');
        self.text.height(self.body_width(width)) - usize::from(ends_empty)
    }

    /// Breaks between figures, and inside one only if it is wider than the screen.
    fn figure_rows(&self, width: usize) -> Vec<String> {
        let mut rows: Vec<String> = Vec::new();
        for figure in &self.figures {
            match rows.last_mut() {
                Some(row) if text::width(row) + 3 + text::width(figure) <= width => row.extend([" · ", figure]),
                _ => rows.extend(text::wrap(figure, width)),
            }
        }
        rows
    }
}
