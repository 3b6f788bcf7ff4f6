//! Text in aligned columns, whatever the width of its characters.

use unicode_segmentation::UnicodeSegmentation;

use crate::app::text::{width, wrap};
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

/// The last column is prose. It is cut to fit `room`, or goes below its row if little of it would be left. If that is
/// not enough, a name in the first column that is too long gets a line of its own.
pub fn draw_within<const N: usize>(
    room: usize,
    columns: [(&str, Align); N],
    rows: impl IntoIterator<Item = Row<N>>,
) -> String {
    let titles = Row { cells: columns.map(|(title, _)| title.to_owned()), remark: None };
    let shown = |row: Row<N>| Row { cells: row.cells.map(|cell| one_line(&cell)), ..row };
    let rows: Vec<_> = std::iter::once(titles).chain(rows).map(shown).collect();
    let all_of = |column: usize| rows.iter().map(move |row| width(&row.cells[column]));
    let mut widths: [usize; N] = std::array::from_fn(|column| all_of(column).max().unwrap_or(0));
    let past_names = room.saturating_sub(widths[1..N - 1].iter().sum::<usize>() + GAP.len() * (N - 1));
    let beside = past_names.saturating_sub(widths[0] + GAP.len());
    let goes_below = beside < widths[N - 1].min(LEAST_PROSE);
    if columns[0].1 == Align::Left {
        widths[0] = all_of(0).filter(|&name| name <= past_names).max().unwrap_or(widths[0]);
    }
    let mut table = String::new();
    let mut add = |indent: &str, text: &str| {
        table.extend([indent, &cut(text.trim_end(), room.saturating_sub(indent.len())), "\n"]);
    };
    for (index, Row { cells, remark }) in rows.iter().enumerate() {
        let mut cells = cells.each_ref().map(String::as_str);
        if width(cells[0]) > widths[0] {
            add(GAP, std::mem::take(&mut cells[0]));
        }
        let padded = cells.iter().zip(columns).zip(widths).map(|((cell, (_, align)), full)| {
            let gap = " ".repeat(full - width(cell));
            if align == Align::Left { format!("{GAP}{cell}{gap}") } else { format!("{GAP}{gap}{cell}") }
        });
        add("", &padded.take(N - usize::from(goes_below)).collect::<String>());
        if goes_below && index > 0 && !cells[N - 1].is_empty() {
            add(INDENT, cells[N - 1]);
        }
        if let Some(remark) = remark {
            wrap(&one_line(remark), room.saturating_sub(INDENT.len())).iter().for_each(|row| add(INDENT, row));
        }
    }
    table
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
    fn a_long_name_has_its_own_line_and_a_remark_breaks_between_words() {
        let row = |name: &str, remark: Option<&str>| Row {
            cells: [name, "9 MiB", ""].map(Into::into),
            remark: remark.map(Into::into),
        };
        let rows = [row("small", None), row("a-rather-long-name", Some("It ends after 5 KiB."))];
        assert_eq!(
            draw_within(20, [("name", Align::Left), ("size", Align::Right), ("source", Align::Left)], rows),
            "  name    size\n  small  9 MiB\n  a-rather-long-name\n         9 MiB\n      It ends after\n      5 KiB.\n"
        );
    }

    #[test]
    fn no_line_is_wider_than_the_room() {
        for room in 8..90 {
            assert!(within(room, &"表e\u{301}".repeat(24)).lines().all(|line| width(line) <= room), "{room}");
        }
    }
}
