//! Text in aligned columns, whatever the width of its characters.

use ratatui::text::Span;

use crate::printable;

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
    let width = |text: &str| Span::raw(text).width();
    let titles = Row { cells: columns.map(|(title, _)| title.to_owned()), remark: None };
    let shown = |row: Row<N>| Row { cells: row.cells.map(|cell| one_line(&cell)), ..row };
    let rows: Vec<_> = std::iter::once(titles).chain(rows).map(shown).collect();
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| width(&row.cells[i])).max().unwrap_or(0));
    let mut table = String::new();
    for row in &rows {
        let padded = row.cells.iter().zip(columns).zip(widths).map(|((cell, (_, align)), full)| {
            let gap = " ".repeat(full - width(cell));
            if align == Align::Left { format!("  {cell}{gap}") } else { format!("  {gap}{cell}") }
        });
        table += padded.collect::<String>().trim_end();
        table += &row.remark.as_ref().map_or("\n".to_owned(), |remark| format!("\n      {}\n", one_line(remark)));
    }
    table
}
