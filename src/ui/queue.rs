//! Switches and messages that wait for their turn, and the files that the draft would attach.

use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::line::Line;
use crate::app::{App, figures, text};
use crate::picture_file;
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
            message.command().unwrap_or_default() + &text::start_in_one_row(&message.text, area.width.into())
        };
        Line::new("queued  ", theme.user).and(text, theme.muted).draw(row, cells);
    }
}

pub fn draw_files(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    let (files, context) = (app.listed_files(), app.model.as_ref().map_or(usize::MAX, |model| model.context));
    for (index, ((path, file), row)) in files.iter().zip(area.rows()).enumerate() {
        let named =
            |path: &str, style| Line::new("@ ", style).and(text::end(path, usize::from(row.width) / 2), theme.text);
        let line = match file {
            _ if row.bottom() == area.bottom() && files.len() - index > 1 && index > 0 => {
                let is_refused = files[index..].iter().any(|(_, file)| file.is_err());
                let attached: Vec<_> = files[index..].iter().filter_map(|(_, file)| file.ok().flatten()).collect();
                let tokens = attached.iter().map(|file| file.tokens).sum::<Option<usize>>().map(figures::tokens);
                Line::new("@ ", theme.user)
                    .and(format!("{} more  {}", files.len() - index, tokens.unwrap_or_default()), theme.muted)
                    .and(if is_refused { "  ✗ not all can be attached" } else { "" }, theme.error)
            }
            Ok(Some(file)) => {
                let warning = match &app.model {
                    Some(model) if !model.sees && !file.pictures.is_empty() => " · this model cannot see",
                    _ if file.tokens > Some(context) => " · longer than the context",
                    _ => "",
                };
                named(&file.path, theme.user)
                    .and(format!("  {}", figures::of_file(file).join(" · ")), theme.muted)
                    .and(warning, theme.warning)
            }
            Ok(None) if picture_file::is_named_as_one(Path::new(path)) => {
                named(path, theme.warning).and("  names no file, so no picture is sent", theme.warning)
            }
            Ok(None) => named(path, theme.muted).and("  names no file, so it stays a word", theme.muted),
            Err(error) => Line::new(format!("✗ {error}"), theme.error),
        };
        line.draw(row, cells);
    }
}
