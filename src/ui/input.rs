//! The box in which the draft is written, or the field of whatever is open.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::line::{self, Line};
use crate::app::layout::Layout;
use crate::app::modes::Mode;
use crate::app::modes::find::MOST_MATCHES;
use crate::app::{App, text};
use crate::theme::Theme;
use crate::units;

/// Returns where the cursor goes.
pub fn draw(app: &App, theme: &Theme, layout: &Layout, cells: &mut Buffer) -> Option<Position> {
    let (area, width, input) = (layout.draft, layout.draft_width(), app.input());
    let (text, is_in_use) = (input.text(), app.mode.as_ref().is_none_or(|mode| mode.field().is_some()));
    if area.is_empty() {
        return None;
    }
    let (row, column) = input.cursor(width);
    let (height, shown) = (text.height(width), usize::from(area.height));
    let top = row.saturating_sub(shown / 2).min(height.saturating_sub(shown));
    if layout.input != area {
        line::panel(theme, layout.input, cells);
        match app.outlook() {
            Some(warning) => {
                let room = width.saturating_sub(2);
                let first = warning.split_inclusive(". ").next().filter(|_| text::width(&warning) > room);
                let words = format!(" {} ", text::start_in_one_row(first.unwrap_or(&warning).trim_end(), room));
                Line::new(words, theme.warning).draw(Rect { y: layout.input.y, height: 1, ..area }, cells);
            }
            None => line::title(&title(app), theme, layout.input, cells),
        }
        if height > shown {
            let place = format!(" row {} of {} ", units::count(row + 1), units::count(height));
            Line::new(place, theme.muted).draw_right(Rect { y: area.bottom(), height: 1, ..area }, cells);
        }
    }
    if input.is_empty() {
        Line::new(text::start_in_one_row(placeholder(app), width), theme.muted).draw(area, cells);
    }
    for (index, row) in (top..height).zip(area.rows()) {
        Line::new(text.row(index, width), if is_in_use { theme.text } else { theme.muted }).draw(row, cells);
    }
    let x = (usize::from(area.x) + column).min(usize::from(layout.input.right()) - 1);
    is_in_use.then(|| Position::new(x as u16, area.y + (row - top) as u16))
}

fn title(app: &App) -> String {
    match &app.mode {
        Some(Mode::Find(find)) if find.query.is_empty() => "Find".into(),
        Some(Mode::Find(find)) if find.count() == 0 => "Find: nothing matches".into(),
        Some(Mode::Find(find)) => {
            let (count, more) = (find.count(), if find.count() == MOST_MATCHES { " or more" } else { "" });
            format!("Find: {} of {}{more}", units::count(count - find.back), units::count(count))
        }
        Some(Mode::Chats(_)) if app.is_renaming() => "Title".into(),
        Some(Mode::Tuning(panel)) => panel.setting().words().0.into(),
        None if app.edits_an_answer() => "Editing the answer, on a new branch".into(),
        None if app.edited().is_some() => "Editing your message, on a new branch".into(),
        _ => String::new(),
    }
}

fn placeholder(app: &App) -> &str {
    match &app.mode {
        None if app.will_compare() && app.queue.is_empty() => "Write the message for the columns to answer",
        None => app.example().unwrap_or("Write a message"),
        Some(Mode::Find(_)) => "Type what to find in this chat",
        Some(Mode::Chats(_)) if !app.is_renaming() => "Type to search all chats",
        Some(Mode::Themes(_) | Mode::Overriding(_)) => "Type to filter",
        Some(Mode::Getting(_)) => "Type a repository, such as OWNER/NAME-GGUF",
        Some(Mode::Select(_)) => "A message is selected",
        Some(_) => "",
    }
}
