//! A stretch of a message's text, laid out plainly or as markdown. Offsets count from the start of the message.

use std::ops::Range;

use crate::app::markdown::{CodeBlock, Document, Look, Row, Span};
use crate::app::text;
use crate::app::wrapped::Text;
use crate::highlight::Syntax;

#[derive(Clone, Debug)]
pub struct Body {
    pub start: usize,
    form: Form,
    /// For each code block, as far as they have been worked out.
    colours: Vec<Colours>,
}

#[derive(Clone, Debug)]
enum Form {
    Plain(Text),
    Markdown(Document),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Colours {
    /// Where the block ended when they were asked for.
    pub end: usize,
    pub runs: Vec<(Range<usize>, Syntax)>,
}

impl Body {
    pub fn plain() -> Self {
        Self { start: 0, form: Form::Plain(Text::default()), colours: Vec::new() }
    }

    pub fn markdown() -> Self {
        Self { form: Form::Markdown(Document::default()), ..Self::plain() }
    }

    pub fn is_markdown(&self) -> bool {
        matches!(self.form, Form::Markdown(_))
    }

    pub fn as_str(&self) -> &str {
        match &self.form {
            Form::Plain(text) => text.as_str(),
            Form::Markdown(document) => document.as_str(),
        }
    }

    /// Text that has only grown keeps its layout.
    pub fn show(&mut self, message: &str, bytes: Range<usize>) {
        let (wanted, start) = (&message[bytes.clone()], bytes.start);
        if !wanted.starts_with(self.as_str()) {
            *self = if self.is_markdown() { Self::markdown() } else { Self::plain() };
        }
        let tail = &wanted[self.as_str().len()..];
        self.start = start;
        match &mut self.form {
            _ if tail.is_empty() => {}
            Form::Plain(text) => text.push(tail),
            Form::Markdown(document) => document.push(tail),
        }
    }

    pub fn height(&self, width: usize) -> usize {
        match &self.form {
            Form::Plain(text) => {
                text.height(width) - usize::from(matches!(text.as_str().chars().last(), None | Some('\n')))
            }
            Form::Markdown(document) => document.height(width),
        }
    }

    pub fn row(&self, row: usize, width: usize) -> Row {
        let mut row = match &self.form {
            Form::Plain(text) => {
                let (source, look) = (Some(text.range(row, width).start), Look::default());
                Row { spans: vec![Span { text: text.row(row, width).into(), look, source }], ..Row::default() }
            }
            Form::Markdown(document) => document.row(row, width),
        };
        row.spans.iter_mut().flat_map(|span| &mut span.source).for_each(|offset| *offset += self.start);
        row
    }

    pub fn offset_of(&self, row: usize, width: usize) -> usize {
        self.start
            + match &self.form {
                Form::Plain(text) => text.range(row, width).start,
                Form::Markdown(document) => document.offset_of(row, width),
            }
    }

    pub fn row_of(&self, offset: usize, width: usize) -> usize {
        let offset = offset.saturating_sub(self.start);
        match &self.form {
            Form::Plain(text) => text.row_of(offset, width),
            Form::Markdown(document) => document.row_of(offset, width),
        }
    }

    /// Their lines count from the start of [`Self::as_str`].
    pub fn code_blocks(&self) -> Vec<CodeBlock> {
        match &self.form {
            Form::Plain(text) => Document::new(text.as_str()).code_blocks(),
            Form::Markdown(document) => document.code_blocks(),
        }
    }

    pub fn colours(&self, block: usize) -> Option<&Colours> {
        self.colours.get(block)
    }

    pub fn colour(&mut self, block: usize, colours: Colours) {
        self.colours.resize_with(self.colours.len().max(block + 1), Colours::default);
        self.colours[block] = colours;
    }
}

/// The column and the offset of each glyph of `row` that is in the message.
pub fn stops(row: &Row) -> Vec<(usize, usize)> {
    let (mut stops, mut column) = (Vec::new(), 0);
    for span in &row.spans {
        stops.extend(
            text::glyphs(&span.text).filter_map(|glyph| Some((column + glyph.column, span.source? + glyph.offset))),
        );
        column += text::width(&span.text);
    }
    stops
}
