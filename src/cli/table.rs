//! Text in aligned columns, whatever the width of its characters.

use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;

use crate::printable;

const GAP: &str = "  ";
const INDENT: &str = "      ";
const LEAST_PROSE: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

pub struct Row<const N: usize> {
    pub cells: [String; N],
    /// A sentence that stands on a line of its own, below the cells.
    pub remark: Option<String>,
}

/// Control characters are made visible in a pipe too, since a line feed in a name would pass for another row.
pub fn one_line(text: &str) -> String {
    text.chars().map(printable::char).collect()
}

pub fn draw<const N: usize>(columns: [(&str, Align); N], rows: impl IntoIterator<Item = Row<N>>) -> String {
    draw_within(usize::MAX, columns, rows)
}

/// The last column is prose. It is cut to fit `room`, or goes below its row if little of it would be left.
pub fn draw_within<const N: usize>(
    room: usize,
    columns: [(&str, Align); N],
    rows: impl IntoIterator<Item = Row<N>>,
) -> String {
    let titles = Row { cells: columns.map(|(title, _)| title.to_owned()), remark: None };
    let shown = |row: Row<N>| Row { cells: row.cells.map(|cell| one_line(&cell)), ..row };
    let rows: Vec<_> = std::iter::once(titles).chain(rows).map(shown).collect();
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| width(&row.cells[i])).max().unwrap_or(0));
    let beside = room.saturating_sub(widths[..N - 1].iter().sum::<usize>() + GAP.len() * N);
    let goes_below = beside < widths[N - 1].min(LEAST_PROSE);
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        let padded = row.cells.iter().zip(columns).zip(widths).map(|((cell, (_, align)), full)| {
            let gap = " ".repeat(full - width(cell));
            if align == Align::Left { format!("{GAP}{cell}{gap}") } else { format!("{GAP}{gap}{cell}") }
        });
        let line: String = padded.take(N - usize::from(goes_below)).collect();
        table += &if goes_below { line.trim_end().into() } else { cut(line.trim_end(), room) };
        let prose = Some(&row.cells[N - 1]).filter(|prose| goes_below && index > 0 && !prose.is_empty());
        table.extend(prose.map(|prose| format!("\n{INDENT}{}", cut(prose, room.saturating_sub(INDENT.len())))));
        table += &row.remark.as_ref().map_or("\n".to_owned(), |remark| format!("\n{INDENT}{}\n", one_line(remark)));
    }
    table
}

fn width(text: &str) -> usize {
    Span::raw(text).width()
}

fn cut(text: &str, room: usize) -> String {
    if width(text) <= room {
        return text.into();
    }
    let mut used = 0;
    let fits = |grapheme: &&str| {
        used += width(grapheme);
        used < room
    };
    text.graphemes(true).take_while(fits).chain(["…"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within(room: usize, about: &str) -> String {
        let rows = [["sql", about], ["shell", ""]].map(|cells| Row { cells: cells.map(Into::into), remark: None });
        draw_within(room, [("name", Align::Left), ("about", Align::Left)], rows)
    }

    #[test]
    fn prose_is_cut_to_the_room_or_goes_below() {
        let about = "Turns a question about tables into SQLite";
        assert_eq!(within(50, about), format!("  name   about\n  sql    {about}\n  shell\n"));
        assert_eq!(within(40, about), "  name   about\n  sql    Turns a question about tables …\n  shell\n");
        assert_eq!(within(30, about), "  name\n  sql\n      Turns a question about …\n  shell\n");
    }

    #[test]
    fn no_line_is_wider_than_the_room() {
        for room in 8..90 {
            assert!(within(room, &"表e\u{301}".repeat(24)).lines().all(|line| width(line) <= room), "{room}");
        }
    }
}
