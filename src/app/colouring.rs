//! Which code on screen still lacks its colours. A grammar can take a tenth of a second, so another thread works them out.

use std::ops::Range;

use super::App;
use super::transcript::Colours;
use super::transcript::entry::Row;
use crate::chat::Id;
use crate::highlight::Highlighter;

#[derive(Debug)]
pub struct Code {
    message: Id,
    block: usize,
    language: String,
    text: String,
    /// Where the lines of `text` are in the message.
    lines: Vec<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coloured {
    message: Id,
    block: usize,
    colours: Colours,
}

impl Code {
    pub fn colour(self, highlighter: &mut Highlighter) -> Coloured {
        let mut found = highlighter.colour(&self.language, &self.text).into_iter().peekable();
        let (mut runs, mut start) = (Vec::new(), 0);
        for line in &self.lines {
            let end = start + line.len();
            while let Some((bytes, syntax)) = found.peek().filter(|(bytes, _)| bytes.start < end).cloned() {
                runs.push((
                    line.start + bytes.start.max(start) - start..line.start + bytes.end.min(end) - start,
                    syntax,
                ));
                if found.next_if(|(bytes, _)| bytes.end <= end).is_none() {
                    break;
                }
            }
            start = end;
        }
        let end = self.lines.last().map_or(0, |line| line.end);
        Coloured { message: self.message, block: self.block, colours: Colours { end, runs } }
    }
}

impl App {
    pub fn uncoloured_code(&self) -> Vec<Code> {
        let visible = if self.shows_columns() {
            self.visible_in_columns()
        } else {
            self.transcript.visible(self.layout().transcript)
        };
        let mut blocks: Vec<_> = visible
            .iter()
            .filter_map(
                |shown| if let Row::Body(row) = &shown.row { Some((shown.entry, row.code_block?)) } else { None },
            )
            .collect();
        blocks.dedup_by_key(|(entry, block)| (entry.kind, *block));
        let uncoloured = blocks.into_iter().filter_map(|(entry, block)| {
            let (body, found) = (&entry.body, entry.body.code_blocks().into_iter().nth(block)?);
            let end = body.start + found.lines.last()?.end;
            if found.language.is_empty() || body.colours(block).is_some_and(|colours| colours.end == end) {
                return None;
            }
            let lines = found.lines.iter().map(|line| body.start + line.start..body.start + line.end).collect();
            Some(Code { message: entry.id()?, block, text: found.text(body.as_str()), language: found.language, lines })
        });
        uncoloured.collect()
    }

    pub(super) fn on_coloured(&mut self, Coloured { message, block, colours }: Coloured) {
        let seats = self.comparison.iter_mut().flat_map(|comparison| &mut comparison.seats);
        let in_columns = seats.filter(|seat| seat.message == message).map(|seat| &mut seat.entry);
        for entry in in_columns.chain(self.transcript.entry_mut(message)) {
            entry.body.colour(block, colours.clone());
        }
    }
}
