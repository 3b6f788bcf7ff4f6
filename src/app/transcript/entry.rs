//! One message or notice in the transcript, and its rows on screen.

use std::ops::Range;

use super::body::Body;
use crate::app::{figures, markdown, text};
use crate::chat::{Id, Message};
use crate::engine::protocol::Picture;

/// Notices, errors and reasoning hang from a mark in the margin.
pub const MARGIN_COLUMNS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Message(Id),
    Notice,
    Error,
    /// An error that has put a message back in the input. It holds only until the next is sent.
    Refusal,
}

impl Kind {
    pub fn is_error(self) -> bool {
        matches!(self, Self::Error | Self::Refusal)
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub body: Body,
    /// `None` if there is none, or if it is shown as part of the body.
    pub reasoning: Option<Body>,
    pub is_unfolded: bool,
    /// It was out of the window for the latest answer.
    pub is_unseen: bool,
    /// Of the thumbnails below the body, which stand side by side.
    pub thumbnails: Vec<[u32; 2]>,
    /// The attachments or figures below the body, in groups that each start a row.
    pub footer: Vec<Vec<String>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Row {
    Gap,
    Name,
    /// Stands for the reasoning, or above it.
    Fold,
    Reasoning(markdown::Row),
    Body(markdown::Row),
    Pictures(usize),
    Footer(String),
}

/// A place in an entry that means the same at every width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Above { row: usize },
    Text { offset: usize },
    Below { row: usize },
}

impl Entry {
    pub fn new(kind: Kind, text: &str) -> Self {
        let mut body = Body::plain();
        body.show(text, 0..text.len());
        Self {
            kind,
            body,
            reasoning: None,
            is_unfolded: false,
            is_unseen: false,
            thumbnails: Vec::new(),
            footer: Vec::new(),
        }
    }

    /// `as_tokens` shows an answer as the model wrote it, with its tags and markup.
    pub fn of(message: &Message, as_tokens: bool) -> Self {
        let body = if message.answer.is_none() || as_tokens { Body::plain() } else { Body::markdown() };
        let mut entry = Self { body, ..Self::new(Kind::Message(message.id), "") };
        entry.follow(message);
        entry
    }

    /// Catches up with a message that has grown.
    pub fn follow(&mut self, message: &Message) {
        self.footer = figures::under(message);
        self.thumbnails = message.pictures().map(Picture::thumbnail_size).collect();
        if !self.body.is_markdown() {
            return self.body.show(&message.text, 0..message.text.len());
        }
        let parts = message.parts();
        self.body.show(&message.text, parts.body);
        match parts.reasoning {
            Some(bytes) => self.reasoning.get_or_insert_with(Body::plain).show(&message.text, bytes),
            None => self.reasoning = None,
        }
    }

    pub fn id(&self) -> Option<Id> {
        if let Kind::Message(id) = self.kind { Some(id) } else { None }
    }

    pub fn height(&self, width: usize) -> usize {
        self.body_rows(width).end + self.picture_rows(width) + self.footer_rows(width).len()
    }

    pub fn row(&self, row: usize, width: usize) -> Row {
        let (above, body) = (self.rows_above(), self.body_rows(width));
        match (row, self.open_reasoning()) {
            (0, _) => Row::Gap,
            (1, _) if row < above => Row::Name,
            _ if row < above => Row::Fold,
            (_, Some(reasoning)) if row < body.start => Row::Reasoning(reasoning.row(row - above, inner(width))),
            _ if row < body.end => Row::Body(self.body.row(row - body.start, self.body_width(width))),
            _ if row < body.end + self.picture_rows(width) => Row::Pictures(row - body.end),
            _ => self
                .footer_rows(width)
                .into_iter()
                .nth(row - body.end - self.picture_rows(width))
                .map_or(Row::Gap, Row::Footer),
        }
    }

    pub fn place(&self, row: usize, width: usize) -> Place {
        let (above, body) = (self.rows_above(), self.body_rows(width));
        match self.open_reasoning() {
            _ if row < above => Place::Above { row },
            Some(reasoning) if row < body.start => {
                Place::Text { offset: reasoning.offset_of(row - above, inner(width)) }
            }
            _ if row < body.end => {
                Place::Text { offset: self.body.offset_of(row - body.start, self.body_width(width)) }
            }
            _ => Place::Below { row: row - body.end },
        }
    }

    pub fn row_of(&self, place: Place, width: usize) -> usize {
        let (above, body) = (self.rows_above(), self.body_rows(width));
        let row = match (place, self.open_reasoning()) {
            (Place::Above { row }, _) => row,
            (Place::Text { offset }, Some(reasoning)) if offset < self.body.start => {
                above + reasoning.row_of(offset, inner(width))
            }
            (Place::Text { offset }, _) => body.start + self.body.row_of(offset, self.body_width(width)),
            (Place::Below { row }, _) => body.end + row,
        };
        row.min(self.height(width) - 1)
    }

    fn picture_rows(&self, width: usize) -> usize {
        let step = thumbnail_step(self.thumbnails.iter().copied(), width);
        self.thumbnails.iter().map(|size| size[1].div_ceil(2 * step) as usize).max().unwrap_or(0)
    }

    fn open_reasoning(&self) -> Option<&Body> {
        self.reasoning.as_ref().filter(|_| self.is_unfolded)
    }

    fn rows_above(&self) -> usize {
        1 + usize::from(self.id().is_some()) + usize::from(self.reasoning.is_some())
    }

    fn body_width(&self, width: usize) -> usize {
        if self.id().is_some() { width } else { inner(width) }
    }

    fn body_rows(&self, width: usize) -> Range<usize> {
        let start = self.rows_above() + self.open_reasoning().map_or(0, |reasoning| reasoning.height(inner(width)));
        start..start + self.body.height(self.body_width(width))
    }

    /// Breaks between the items of a group, and inside one only if it is wider than the screen.
    fn footer_rows(&self, width: usize) -> Vec<String> {
        let mut rows: Vec<String> = Vec::new();
        for (index, item) in self.footer.iter().flat_map(|group| group.iter().enumerate()) {
            match rows.last_mut().filter(|_| index > 0) {
                Some(row) if text::width(row) + 3 + text::width(item) <= width => row.extend([" · ", item]),
                _ => rows.extend(text::wrap(item, width)),
            }
        }
        rows
    }
}

fn inner(width: usize) -> usize {
    width.saturating_sub(MARGIN_COLUMNS)
}

/// By how much thumbnails of these sizes shrink, to stand side by side in `width`.
pub fn thumbnail_step(sizes: impl Iterator<Item = [u32; 2]> + Clone, width: usize) -> u32 {
    const MOST: u32 = 6;
    let columns = |step: u32| sizes.clone().map(|size| size[0].div_ceil(step) as usize + 1).sum::<usize>();
    (1..MOST).find(|&step| columns(step) <= width + 1).unwrap_or(MOST)
}
