//! The open chat's settings, each with where its value comes from.

use ratatui::buffer::Buffer;

use super::line::{self, Line};
use super::panel::Panel;
use crate::app::modes::setting::{ALL, Setting};
use crate::app::modes::tuning;
use crate::app::{App, text};

const NAME_COLUMNS: usize = 16;

pub fn draw(app: &App, settings: &tuning::Panel, panel: &Panel, cells: &mut Buffer) {
    let theme = panel.theme;
    panel.frame("Settings of this chat", Line::default(), Line::new(settings.setting().words().1, theme.muted), cells);
    for (index, row) in panel.rows(settings.highlight, ALL.len(), 1, cells) {
        let setting = ALL[index];
        Line::new(setting.words().0, if index == settings.highlight { theme.assistant } else { theme.key })
            .draw(row, cells);
        let (value, source) = app.setting(setting).unwrap_or_default();
        let value = match setting {
            _ if !value.is_empty() => Line::new(text::start_in_one_row(&value, row.width.into()), theme.text),
            Setting::MaxTokens | Setting::Speculate => Line::new("auto", theme.muted),
            Setting::Seed => Line::new("random", theme.muted),
            Setting::Thinking => Line::new("this model has no switch", theme.muted),
            _ => Line::new("none", theme.muted),
        };
        let source = Line::new(source, if source == tuning::OWN { theme.accent } else { theme.muted });
        value.draw_beside(&source, line::indent(row, NAME_COLUMNS), cells);
    }
}
