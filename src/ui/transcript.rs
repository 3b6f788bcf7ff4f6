//! The messages and notices that are in view.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::header;
use super::line::Line;
use crate::app::App;
use crate::app::entry::{Kind, MARGIN_COLUMNS, Row};
use crate::theme::Theme;

/// Returns the part of `area` below the last row.
pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) -> Rect {
    let rows = if app.shows_dashboard() { app.transcript.tail(area) } else { app.transcript.visible(area) };
    let used = rows.len() as u16;
    for ((kind, row), area) in rows.into_iter().zip(area.rows()) {
        let margin = |mark: &str, is_first| format!("{:MARGIN_COLUMNS$}", if is_first { mark } else { "" });
        let line = match (row, kind) {
            (Row::Gap, _) => continue,
            (Row::Name, Kind::Answer(author)) => {
                let specialists = header::specialists_of(author, theme);
                Line::new(&author.model, theme.assistant).draw_before(&specialists, area, cells);
                continue;
            }
            (Row::Name, _) => Line::new("you", theme.user),
            (Row::Body { text, is_first }, Kind::Notice) => {
                Line::new(margin("·", is_first), theme.accent).and(text, theme.muted)
            }
            (Row::Body { text, is_first }, Kind::Error) => {
                Line::new(margin("✗", is_first), theme.error).and(text, theme.error)
            }
            (Row::Body { text, .. }, _) => Line::new(text, theme.text),
            (Row::Figures(text), _) => Line::new(text, theme.muted),
        };
        line.draw(area, cells);
    }
    Rect { y: area.y + used, height: area.height - used, ..area }
}
