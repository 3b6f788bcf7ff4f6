//! Switches and messages that wait for their turn.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::line::Line;
use crate::app::{App, text};
use crate::theme::Theme;

pub fn draw_pending(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    if let Some(words) = app.pending_words() {
        Line::new("next    ", theme.specialist).and(words, theme.muted).draw(area, cells);
    }
}

pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    for (index, (message, row)) in app.queue.iter().zip(area.rows()).enumerate() {
        let rest = app.queue.len() - index;
        let text = if row.bottom() == area.bottom() && rest > 1 {
            format!("{rest} more messages")
        } else {
            text::start_in_one_row(message, area.width.into())
        };
        Line::new("queued  ", theme.user).and(text, theme.muted).draw(row, cells);
    }
}
