//! Messages that wait for their turn.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::line::Line;
use crate::app::App;
use crate::theme::Theme;

pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    for (index, (message, row)) in app.queue.iter().zip(area.rows()).enumerate() {
        let rest = app.queue.len() - index;
        let text = if row.bottom() == area.bottom() && rest > 1 {
            format!("{rest} more messages")
        } else {
            message.chars().take(4 * usize::from(area.width)).map(|c| if c == '\n' { '↵' } else { c }).collect()
        };
        Line::new("queued  ", theme.user).and(text, theme.muted).draw(row, cells);
    }
}
