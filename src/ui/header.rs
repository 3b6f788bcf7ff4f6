//! The top row: the model, its format and the back end.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::line::Line;
use crate::app::App;
use crate::theme::Theme;

pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    let (title, gap) = (Line::new("sconce", theme.assistant), Line::new("   ", theme.text));
    let Some(model) = &app.model else {
        let state = if app.job.is_some() { "" } else { "no model loaded" };
        return title.then(gap).and(state, theme.muted).draw(area, cells);
    };
    let origin = model.quantised_from.as_ref().map(|format| format!(" (from {format})")).unwrap_or_default();
    let format = Line::new(format!(" {}", model.format), theme.text).and(origin, theme.muted);
    // A GGUF file's name usually ends in its format.
    let name = model
        .name
        .strip_suffix(&model.format)
        .and_then(|name| name.strip_suffix(['-', '.', '_']))
        .unwrap_or(&model.name);
    let threads = format!("{} thread{}", model.threads, if model.threads == 1 { "" } else { "s" });

    // A long name is cut short before the format is, and the title goes before either.
    let name = Line::new(name, theme.key);
    let width = usize::from(area.width);
    let with_title = title.then(gap.clone()).then(name.clone());
    let start = if with_title.width() + format.width() <= width { with_title } else { name };
    if start.width() + format.width() > width && format.width() < width / 2 {
        start.draw(Rect { width: area.width - format.width() as u16, ..area }, cells);
        return format.draw_right(area, cells);
    }
    let parts = [start.then(format), Line::new(&model.backend, theme.muted), Line::new(threads, theme.muted)];
    Line::fitting(parts, &gap, width).draw(area, cells);
}
