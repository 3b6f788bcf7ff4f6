//! The styles of a message's text: its markdown, and over that its syntax, probabilities and search matches.

use std::ops::Range;

use ratatui::style::{Modifier, Style};
use unicode_segmentation::UnicodeSegmentation;

use super::line::Line;
use crate::app::App;
use crate::app::markdown::{Ink, Look, Row};
use crate::app::modes::Mode;
use crate::app::transcript::Body;
use crate::chat::{Id, Message};
use crate::highlight::Syntax;
use crate::theme::Theme;

/// Bytes of the message, and the style to lay over them.
type Coat = (Range<usize>, Style);

pub struct Painter<'a> {
    pub app: &'a App,
    pub message: &'a Message,
    pub body: &'a Body,
    pub theme: &'a Theme,
    /// The search match that the view is at.
    pub current: &'a Option<(Id, Range<usize>)>,
}

impl Painter<'_> {
    pub fn body<'r>(&self, row: &'r Row) -> Line<'r> {
        self.paint(row, |look| self.style(look))
    }

    pub fn reasoning<'r>(&self, row: &'r Row) -> Line<'r> {
        self.paint(row, |_| self.theme.reasoning)
    }

    fn paint<'r>(&self, row: &'r Row, style_of: impl Fn(Look) -> Style) -> Line<'r> {
        let mut line = Line::default();
        for span in &row.spans {
            let base = if self.message.is_left_out { self.theme.muted } else { style_of(span.look) };
            let coats = span.source.map(|start| self.coats(row, &(start..start + span.text.len()))).unwrap_or_default();
            if coats.is_empty() {
                line = line.and(&span.text, base);
                continue;
            }
            // A token can be part of a grapheme, which has to stay whole.
            let (start, mut run) = (span.source.unwrap_or(0), (0, base));
            for (offset, grapheme) in span.text.grapheme_indices(true) {
                let over = coats
                    .iter()
                    .filter(|(bytes, _)| bytes.start < start + offset + grapheme.len() && start + offset < bytes.end);
                let style = over.fold(base, |style, (_, coat)| style.patch(*coat));
                if style != run.1 {
                    (line, run) = (line.and(&span.text[run.0..offset], run.1), (offset, style));
                }
            }
            line = line.and(&span.text[run.0..], run.1);
        }
        line
    }

    /// Those that touch `bytes`, the lowest first.
    fn coats(&self, row: &Row, bytes: &Range<usize>) -> Vec<Coat> {
        let (theme, mut coats) = (self.theme, Vec::new());
        if let Some(colours) =
            row.code_block.and_then(|block| self.body.colours(block)).filter(|_| !self.message.is_left_out)
        {
            let runs = touching(&colours.runs, bytes, |run| &run.0);
            coats.extend(runs.map(|(bytes, syntax)| (bytes.clone(), self.syntax(*syntax))));
        }
        let (changes, id) = (self.app.changes.as_ref(), self.message.id);
        let is_coloured = self.app.transcript.shows_odds() && changes.is_none_or(|changes| changes.message == id);
        let tokens = if is_coloured { self.app.tokens_of(id) } else { &[] };
        let first = tokens.partition_point(|token| token.bytes.end <= bytes.start);
        let odds = (first..).zip(touching(tokens, bytes, |token| &token.bytes));
        coats.extend(odds.map(|(index, token)| (token.bytes.clone(), theme.odds.at(self.app.shade(id, index).into()))));
        match &self.app.mode {
            Some(Mode::Odds(at)) if at.message == self.message.id => {
                coats.extend(tokens.get(at.token).map(|token| (token.bytes.clone(), theme.found_current)));
            }
            Some(Mode::Find(find)) => {
                let found = touching(find.matches_in(self.message.id), bytes, |found| found);
                let is_current = |bytes: &Range<usize>| {
                    self.current.as_ref().is_some_and(|(id, current)| *id == self.message.id && current == bytes)
                };
                coats.extend(
                    found.map(|bytes| {
                        (bytes.clone(), if is_current(bytes) { theme.found_current } else { theme.found })
                    }),
                );
            }
            _ => {}
        }
        coats
    }

    fn style(&self, look: Look) -> Style {
        let theme = self.theme;
        let style = match look.ink {
            Ink::Text => theme.text,
            Ink::Heading => theme.heading,
            Ink::Quote => theme.quote,
            Ink::Link => theme.link,
            Ink::Url | Ink::Label => theme.muted,
            Ink::InlineCode => theme.inline_code,
            Ink::Code => theme.code,
            Ink::Marker => theme.marker,
            Ink::Border => theme.border,
        };
        let modifiers = [
            (look.is_bold, Modifier::BOLD),
            (look.is_italic, Modifier::ITALIC),
            (look.is_struck, Modifier::CROSSED_OUT),
            (look.is_underlined, Modifier::UNDERLINED),
        ];
        modifiers
            .into_iter()
            .filter(|(is_on, _)| *is_on)
            .fold(style, |style, (_, modifier)| style.add_modifier(modifier))
    }

    fn syntax(&self, syntax: Syntax) -> Style {
        let theme = self.theme;
        match syntax {
            Syntax::Keyword => theme.keyword,
            Syntax::String => theme.string,
            Syntax::Comment => theme.comment,
            Syntax::Number => theme.number,
            Syntax::Function => theme.function,
            Syntax::Type => theme.type_name,
            Syntax::Constant => theme.constant,
            Syntax::Inserted => theme.inserted,
            Syntax::Deleted => theme.deleted,
        }
    }
}

/// Of `items`, which are in order and do not overlap.
fn touching<'a, T>(
    items: &'a [T],
    bytes: &Range<usize>,
    of: fn(&T) -> &Range<usize>,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    let (first, end) = (items.partition_point(|item| of(item).end <= bytes.start), bytes.end);
    items[first..].iter().take_while(move |item| of(item).start < end)
}
