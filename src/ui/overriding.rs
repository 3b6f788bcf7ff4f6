//! Who else could answer a message, each with the router's score.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::chart;
use super::line::{self, Line};
use super::panel::Panel;
use crate::app::modes::overriding::Overriding;
use crate::app::picker::BASE;
use crate::app::{App, text};

const BAR_COLUMNS: usize = 10;

pub fn draw(app: &App, overriding: &Overriding, panel: &Panel, cells: &mut Buffer) {
    let (theme, all) = (panel.theme, app.alternatives(overriding));
    let threshold = Line::new(format!("a specialist needs at least {:.2}", app.settings.rules.threshold), theme.muted);
    panel.frame("Who should answer?", threshold, Line::default(), cells);
    if all.is_empty() {
        Line::new("Nothing matches.", theme.muted).draw(panel.inner, cells);
    }
    let name_columns = all.iter().map(|one| text::width(one.name())).max().unwrap_or(0).min(24) + 4;
    for (index, row) in panel.rows(overriding.highlight, all.len(), 1, cells) {
        let (one, style) = (all[index], if index == overriding.highlight { theme.assistant } else { theme.key });
        let name = Line::new(if one.has_answered { "● " } else { "  " }, theme.specialist).and(one.name(), style);
        name.draw(Rect { width: row.width.min(name_columns as u16 - 1), ..row }, cells);
        let score = one.score.map_or(Line::new(" ".repeat(BAR_COLUMNS + 6), theme.text), |score| {
            let bar =
                chart::bar(&[(score.clamp(0.0, 1.0).into(), '━', theme.accent)], ('─', theme.border), BAR_COLUMNS);
            Line::new(format!("{score:>5.2} "), theme.text).then(bar)
        });
        let words = one.specialist.map_or(BASE, |specialist| specialist.description.as_deref().unwrap_or_default());
        let words = format!("  {}", text::start_in_one_row(words, row.width.into()));
        score.and(words, theme.muted).draw(line::indent(row, name_columns), cells);
    }
}
