//! The box in which the draft is written.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::line::{self, Line};
use crate::app::layout::Layout;
use crate::app::{App, text};
use crate::theme::Theme;
use crate::units;

/// Returns where the cursor goes.
pub fn draw(app: &App, theme: &Theme, layout: &Layout, cells: &mut Buffer) -> Option<Position> {
    let (area, width, text) = (layout.draft, layout.draft_width(), app.draft.text());
    if area.is_empty() {
        return None;
    }
    let (row, column) = app.draft.cursor(width);
    let (height, shown) = (text.height(width), usize::from(area.height));
    let top = row.saturating_sub(shown / 2).min(height.saturating_sub(shown));
    if layout.input != area {
        line::panel(theme, layout.input, cells);
        if height > shown {
            let place = format!(" row {} of {} ", units::count(row + 1), units::count(height));
            Line::new(place, theme.muted).draw_right(Rect { y: area.bottom(), height: 1, ..area }, cells);
        }
    }
    if app.draft.is_empty() {
        let example = app.example().map(|example| text::start_in_one_row(example, width));
        Line::new(example.as_deref().unwrap_or("Write a message"), theme.muted).draw(area, cells);
    }
    for (index, row) in (top..height).zip(area.rows()) {
        Line::new(text.row(index, width), theme.text).draw(row, cells);
    }
    let x = (usize::from(area.x) + column).min(usize::from(layout.input.right()) - 1);
    Some(Position::new(x as u16, area.y + (row - top) as u16))
}
