//! How wide text is on screen, and where its rows break.

use std::borrow::Cow;

use ratatui::buffer::CellWidth;
use unicode_segmentation::UnicodeSegmentation;

use super::wrapped::Text;
use crate::printable;

const TAB_STOP: usize = 4;
/// Longer than any real cluster; beyond it, marks are being piled up to flood the screen.
pub const GRAPHEME_LIMIT_BYTES: usize = 128;

/// One grapheme as it is drawn.
pub struct Glyph<'a> {
    /// Where it is in the text, in bytes.
    pub offset: usize,
    pub source: &'a str,
    /// Safe to send to the terminal.
    pub shown: Cow<'a, str>,
    pub column: usize,
    pub width: usize,
}

impl Glyph<'_> {
    fn is_line_break(&self) -> bool {
        self.source.ends_with('\n')
    }
}

/// The spaces that a tab at `column` is drawn as.
pub fn tab(column: usize) -> &'static str {
    &"    "[column % TAB_STOP..]
}

/// The letters of the most used scripts. No two of these are ever one grapheme.
fn stands_alone(c: char) -> bool {
    matches!(c, '\t' | '\n' | ' '..='\u{2ff}' | 'Ͱ'..='҂' | 'ぁ'..='ゖ' | 'ァ'..='ヺ' | '一'..='鿿' | '가'..='힣')
}

/// As `grapheme_indices`, whose rules take several times as long as all the rest of wrapping.
fn graphemes(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let mut chars = rest.chars();
        let first = chars.next()?;
        let is_alone = stands_alone(first) && chars.next().is_none_or(stands_alone);
        let length = if is_alone { first.len_utf8() } else { rest.graphemes(true).next()?.len() };
        let grapheme = (text.len() - rest.len(), &rest[..length]);
        rest = &rest[length..];
        Some(grapheme)
    })
}

/// The glyphs of a row that starts at column 0.
pub fn glyphs(row: &str) -> impl Iterator<Item = Glyph<'_>> {
    graphemes(row).scan(0, |next_column, (offset, source)| {
        let column = *next_column;
        let shown: Cow<str> = match source {
            "\n" | "\r\n" => "".into(),
            "\t" => tab(column).into(),
            _ if source.len() > GRAPHEME_LIMIT_BYTES => "\u{fffd}".into(),
            _ if source.chars().all(|c| printable::char(c) == c) => source.into(),
            _ => source.chars().map(printable::char).collect(),
        };
        let width = usize::from(shown.cell_width());
        *next_column += width;
        Some(Glyph { offset, source, shown, column, width })
    })
}

/// Printable ASCII, and what charts are made of: each is one column wide and joins none of the others.
pub fn is_plain(c: char) -> bool {
    matches!(c, ' '..='~' | '·' | '─'..='□')
}

/// The columns that `row` takes.
pub fn width(row: &str) -> usize {
    if row.chars().all(is_plain) { row.chars().count() } else { glyphs(row).map(|glyph| glyph.width).sum() }
}

/// `text` cut into rows of at most `width` columns, without the spaces at their ends.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let text = Text::new(text);
    (0..text.height(width)).map(|row| text.row(row, width).trim_end().to_owned()).collect()
}

/// At least what fills `width` columns, with a sign for each line break.
pub fn start_in_one_row(text: &str, width: usize) -> String {
    text.chars().take(4 * width).map(|c| if c == '\n' { '↵' } else { c }).collect()
}

/// The first words of `text` that fit in `columns`, in one row, with an ellipsis for the rest.
pub fn first_words(text: &str, columns: usize) -> String {
    let row = start_in_one_row(text, 2 * columns).replace('↵', " ").split_whitespace().collect::<Vec<_>>().join(" ");
    match first_row(&row, columns.saturating_sub(1)).filter(|_| width(&row) > columns) {
        Some(end) => format!("{}…", row[..end].trim_end()),
        None => row,
    }
}

/// `row`, with an ellipsis for as much of its start as does not fit in `columns`.
pub fn end(row: &str, columns: usize) -> String {
    let whole = width(row);
    if whole <= columns {
        return row.into();
    }
    let first = glyphs(row).find(|glyph| whole - glyph.column < columns);
    format!("…{}", first.map_or("", |glyph| &row[glyph.offset..]))
}

/// The length in bytes of the first row of `text`, or `None` if that is also its last row.
pub fn first_row(text: &str, width: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    // The first byte that cannot fit, if each is a column. One space may hang over the edge.
    let over = if width > 0 && bytes.get(width) != Some(&b' ') { width } else { width + 1 };
    let plain = bytes.iter().take(over.saturating_add(1)).take_while(|byte| matches!(byte, b' '..=b'~')).count();
    match bytes[plain..] {
        // A mark may join on to the last plain byte.
        [0x80..=0xff, ..] => first_row_by_glyph(text, width),
        _ if plain > over => Some(bytes[..over].iter().rposition(|&byte| byte == b' ').map_or(over, |space| space + 1)),
        [] => None,
        [b'\n', ..] => Some(plain + 1),
        _ => first_row_by_glyph(text, width),
    }
}

fn first_row_by_glyph(text: &str, width: usize) -> Option<usize> {
    let mut last_break = None;
    for glyph in glyphs(text) {
        let end = glyph.offset + glyph.source.len();
        if glyph.is_line_break() {
            return Some(end);
        }
        let is_space = matches!(glyph.source, " " | "\t");
        // Scripts with wide characters have no spaces, and break between any two.
        let is_wide = glyph.width > 1 && !is_space;
        // One space may hang over the edge, so that the next row does not start with it.
        let room = width.saturating_add(usize::from(glyph.source == " "));
        if glyph.column + glyph.width > room && glyph.offset > 0 {
            return Some(last_break.filter(|_| !is_wide).unwrap_or(glyph.offset));
        }
        if is_space || is_wide {
            last_break = Some(end);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::app::testing::awkward_text;
    use crate::testing::seeded;

    #[test]
    fn rows_break_at_spaces_and_inside_a_word_only_if_it_is_longer_than_a_row() {
        assert_eq!(wrap("one two three\n\nfour", 7), ["one two", "three", "", "four"]);
        assert_eq!(wrap("a abcdefghij", 4), ["a", "abcd", "efgh", "ij"]);
    }

    #[test]
    fn widths_are_those_on_screen() {
        assert_eq!(["日本", "👨‍👩‍👧", "⚠️", "e\u{301}", "a\tb", "\x1b"].map(width), [4, 2, 2, 1, 5, 1]);
        assert_eq!(wrap("a 日本語です", 5), ["a 日", "本語", "です"]);
        assert_eq!(wrap("👨‍👩‍👧👨‍👩‍👧e\u{301}", 3), ["👨‍👩‍👧", "👨‍👩‍👧e\u{301}"]);
    }

    #[test]
    fn what_stands_alone_joins_nothing_of_its_kind() {
        for c in ('\0'..=char::MAX).filter(|&c| stands_alone(c)) {
            assert_eq!(format!("a{c}{c}가{c}").graphemes(true).count(), 5, "{c:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn ascii_wraps_as_it_does_glyph_by_glyph(ascii in "[ab \n]{0,16}", rest in awkward_text()) {
            let text = ascii + &rest;
            for columns in 0..20 {
                prop_assert_eq!(first_row(&text, columns), first_row_by_glyph(&text, columns), "{}", columns);
            }
        }

        #[test]
        fn graphemes_are_those_of_unicode(
            start in "[aéя日か가\u{1161}\u{11a8}\u{3099}\u{600}\r\n]{0,8}",
            rest in awkward_text(),
        ) {
            let text = start + &rest;
            prop_assert!(graphemes(&text).eq(text.grapheme_indices(true)));
        }
    }
}
