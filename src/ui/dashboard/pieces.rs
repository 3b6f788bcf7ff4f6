//! Frames, meters and rows of figures.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Modifier;

use super::Board;
use crate::app::figures::or_unavailable;
use crate::app::layout::take_top;
use crate::theme::Ramp;
use crate::ui::chart;
use crate::ui::line::{self, Line};

const SOLID: char = '■';
const EMPTY: char = '·';
/// A shorter bar says nothing.
const METER_COLUMNS: usize = 4;

/// When room is short, the rows of the highest rank go first.
pub struct Row {
    pub rank: u8,
    pub left: Line<'static>,
    pub right: Line<'static>,
}

impl Row {
    pub fn new(rank: u8, left: Line<'static>) -> Self {
        Self { rank, left, right: Line::default() }
    }

    pub fn gap(rank: u8) -> Self {
        Self::new(rank, Line::default())
    }
}

impl Board<'_> {
    /// Draws a panel with `headline` in its top border, and returns the room inside.
    pub fn frame(&mut self, area: Rect, title: &'static str, headline: Line<'static>) -> Rect {
        let theme = self.theme;
        if area.width < 8 || area.height < 3 {
            Line::new(title, theme.assistant).draw_beside(&headline, area, self.cells);
            return Rect::default();
        }
        line::border(theme, area, self.cells);
        let mut title = Line::new(format!(" {title} "), theme.assistant);
        // Only the first panel says so.
        if std::mem::take(&mut self.is_paused) {
            title = title.and(" paused ", theme.warning.add_modifier(Modifier::REVERSED)).and(" ", theme.text);
        }
        let (edge, headline) = (area.inner(Margin::new(1, 0)), self.spaced(headline));
        title.draw(edge, self.cells);
        if title.width() + headline.width() <= edge.width.into() {
            headline.draw_right(edge, self.cells);
        }
        area.inner(Margin::new(2, 1))
    }

    /// Writes as many of `parts` as fit into the bottom border of the panel around `inner`.
    pub fn footer(&mut self, inner: Rect, parts: impl IntoIterator<Item = Line<'static>>) {
        if !inner.is_empty() {
            let edge = Rect { x: inner.x - 1, y: inner.bottom(), width: inner.width + 2, height: 1 };
            self.spaced(self.listed(parts, inner.width)).draw(edge, self.cells);
        }
    }

    /// Draws the rows that fit at the top of `area`, and takes their room from it.
    pub fn rows(&mut self, mut rows: Vec<Row>, area: &mut Rect) {
        while rows.len() > area.height.into() {
            let Some((least, _)) = rows.iter().enumerate().max_by_key(|(_, row)| row.rank) else { break };
            rows.remove(least);
        }
        for row in rows {
            row.left.draw_beside(&row.right, take_top(area, 1), self.cells);
        }
    }

    /// `left`, `right`, and between them whatever `bar` makes of the columns that remain.
    pub fn gauge(
        &self,
        rank: u8,
        [left, right]: [Line<'static>; 2],
        columns: u16,
        bar: impl FnOnce(usize) -> Line<'static>,
    ) -> Row {
        let room = usize::from(columns).saturating_sub(left.width() + right.width() + 1);
        Row { rank, left: if room < METER_COLUMNS { left } else { left.then(bar(room)) }, right }
    }

    pub fn meter(&self, share: Option<f64>, ramp: &Ramp, columns: usize) -> Line<'static> {
        let share = share.unwrap_or(0.0);
        let filled = ((share * columns as f64).round() as usize).max(usize::from(share >= 0.005)).min(columns);
        let cell = |line: Line<'static>, at| line.and("■", ramp.at(at as f64 / columns as f64));
        (0..filled).fold(Line::default(), cell).and(EMPTY.to_string().repeat(columns - filled), self.theme.border)
    }

    /// Shares side by side, each with the number of its colour.
    pub fn stacked(&self, parts: impl IntoIterator<Item = (usize, f64)>, columns: usize) -> Line<'static> {
        let part = |(index, share)| (share, chart::mark(self.theme, index, SOLID), self.theme.part(index));
        chart::bar(&parts.into_iter().map(part).collect::<Vec<_>>(), (EMPTY, self.theme.border), columns)
    }

    /// What stands before the name of a part of [`Board::stacked`].
    pub fn swatch(&self, index: usize) -> Line<'static> {
        Line::new(format!("{} ", chart::mark(self.theme, index, SOLID)), self.theme.part(index))
    }

    pub fn label(&self, text: impl Into<String>) -> Line<'static> {
        Line::new(text.into(), self.theme.muted)
    }

    /// `label figure`.
    pub fn figure(&self, label: &str, figure: Option<String>) -> Line<'static> {
        self.label(format!("{label} ")).and(or_unavailable(figure), self.theme.text)
    }

    /// As many of `parts` as fit in one row.
    pub fn listed(&self, parts: impl IntoIterator<Item = Line<'static>>, columns: u16) -> Line<'static> {
        Line::fitting(parts, &Line::new(" · ", self.theme.border), columns.into())
    }

    /// All of `parts`, in as many rows as it takes. Each row ranks after the one before.
    pub fn flowed(&self, rank: u8, parts: impl IntoIterator<Item = Line<'static>>, columns: u16) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        for part in parts {
            match rows.last_mut() {
                Some(row) if row.left.width() + 2 + part.width() <= columns.into() => {
                    row.left = std::mem::take(&mut row.left).and("  ", self.theme.text).then(part);
                }
                last => {
                    let rank = last.map_or(rank, |row| row.rank.saturating_add(1));
                    rows.push(Row::new(rank, part));
                }
            }
        }
        rows
    }

    /// In the middle of `area`, for a panel that has nothing to show yet.
    pub fn notice(&mut self, text: &str, area: Rect) {
        let row = Rect { y: area.y + area.height.saturating_sub(1) / 2, height: area.height.min(1), ..area };
        self.spaced(self.label(text)).draw_centred(row, self.cells);
    }

    fn spaced(&self, line: Line<'static>) -> Line<'static> {
        if line.width() == 0 { line } else { Line::new(" ", self.theme.text).then(line).and(" ", self.theme.text) }
    }
}
