//! Text that knows its rows at a width. An edit wraps again only the rows around it.

use std::cell::{Ref, RefCell};
use std::ops::Range;

use super::text::first_row;

#[derive(Clone, Debug, Default)]
pub struct Text {
    content: String,
    rows: RefCell<Option<Rows>>,
}

#[derive(Clone, Debug)]
struct Rows {
    width: usize,
    /// The byte at which each row starts; the first is 0.
    starts: Vec<usize>,
}

impl Rows {
    /// Wraps on from the last row, and stops early on reaching one of the `known` starts.
    fn extend(&mut self, content: &str, known: impl Iterator<Item = usize>) {
        let mut known = known.peekable();
        let mut start = self.starts.last().copied().unwrap_or(0);
        while let Some(length) = first_row(&content[start..], self.width) {
            start += length;
            while known.next_if(|&old| old < start).is_some() {}
            if known.peek() == Some(&start) {
                return self.starts.extend(known);
            }
            self.starts.push(start);
        }
    }
}

impl Text {
    pub fn new(content: impl Into<String>) -> Self {
        Self { content: content.into(), rows: RefCell::default() }
    }

    pub fn as_str(&self) -> &str {
        &self.content
    }

    pub fn push(&mut self, tail: &str) {
        self.replace(self.content.len()..self.content.len(), tail);
    }

    pub fn replace(&mut self, range: Range<usize>, with: &str) {
        self.content.replace_range(range.clone(), with);
        let Some(rows) = self.rows.get_mut() else { return };
        // A row's end depends on the first glyph that does not fit, which a long word can put two rows
        // further on; and the edit may have joined on to the glyph before it.
        let kept = rows.starts.partition_point(|&start| start <= range.start).saturating_sub(3).max(1);
        let after = rows.starts.split_off(kept).into_iter().filter(|&start| start > range.end);
        rows.extend(&self.content, after.map(|start| start - range.len() + with.len()));
    }

    /// At least 1.
    pub fn height(&self, width: usize) -> usize {
        self.starts(width).len()
    }

    /// The bytes of a row, with its line break.
    pub fn range(&self, row: usize, width: usize) -> Range<usize> {
        let starts = self.starts(width);
        let start_of = |row: usize| starts.get(row).copied().unwrap_or(self.content.len());
        start_of(row)..start_of(row + 1)
    }

    pub fn row(&self, row: usize, width: usize) -> &str {
        &self.content[self.range(row, width)]
    }

    pub fn row_of(&self, offset: usize, width: usize) -> usize {
        self.starts(width).partition_point(|&start| start <= offset) - 1
    }

    fn starts(&self, width: usize) -> Ref<'_, [usize]> {
        if self.rows.borrow().as_ref().is_none_or(|rows| rows.width != width) {
            let mut rows = Rows { width, starts: vec![0] };
            rows.extend(&self.content, std::iter::empty());
            self.rows.replace(Some(rows));
        }
        Ref::map(self.rows.borrow(), |rows| rows.as_ref().map_or(&[0][..], |rows| &rows.starts))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::app::testing::awkward_text;
    use crate::app::text::{glyphs, width};
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn rows_fit_and_lose_nothing(content in awkward_text(), columns in 1..12usize) {
            let text = Text::new(content.clone());
            let rows: Vec<_> = (0..text.height(columns)).map(|row| text.row(row, columns)).collect();
            prop_assert_eq!(rows.concat(), content);
            for row in rows.iter().map(|row| row.trim_end_matches([' ', '\r', '\n'])) {
                prop_assert!(width(row) <= columns || glyphs(row).count() == 1, "{row:?}");
            }
        }

        #[test]
        fn wrapping_after_edits_equals_wrapping_afresh(
            edits in prop::collection::vec((awkward_text(), 0..200usize, 0..6usize), 1..8),
            columns in 1..12usize,
        ) {
            let mut text = Text::default();
            for (with, at, length) in edits {
                text.height(columns);
                let [start, end] = [at, at + length].map(|offset| text.content.floor_char_boundary(offset));
                text.replace(start..end, &with);
                prop_assert_eq!(text.starts(columns).to_vec(), Text::new(text.as_str()).starts(columns).to_vec());
            }
        }
    }
}
