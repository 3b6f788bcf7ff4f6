//! The commands that the draft could become, above the input.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};

use super::line::{self, Line};
use crate::app::layout::Layout;
use crate::app::{App, command};
use crate::theme::Theme;

pub fn draw(app: &App, theme: &Theme, layout: &Layout, cells: &mut Buffer) {
    let candidates = command::candidates(app.draft.as_str());
    let height = (candidates.len() as u16 + 2).min(layout.input.y);
    if candidates.is_empty() || height < 3 {
        return;
    }
    let area = Rect { y: layout.input.y - height, height, ..layout.input };
    line::panel(theme, area, cells);
    for (index, (binding, row)) in candidates.iter().zip(area.inner(Margin::new(2, 1)).rows()).enumerate() {
        let style = if index == 0 { theme.assistant } else { theme.key };
        let command = Line::new(format!("{:13}", binding.command.unwrap_or_default()), style);
        command.and(binding.help, theme.muted).draw(row, cells);
    }
}
