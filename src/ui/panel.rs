//! The frame and the rows of whatever is open above the input.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::line::{self, Line};
use super::{changes, chats, comparison, getting, odds, overriding, themes, tuning};
use crate::app::App;
use crate::app::modes::{self, Mode};
use crate::theme::Theme;

pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    let panel = Panel { theme, outer: area, inner: modes::inside(area) };
    match &app.mode {
        _ if area.is_empty() => {}
        Some(Mode::Chats(list)) => chats::draw(app, list, &panel, cells),
        Some(Mode::Tuning(settings)) => tuning::draw(app, settings, &panel, cells),
        Some(Mode::Themes(list)) => themes::draw(app, list, &panel, cells),
        Some(Mode::Odds(at)) if let Some(shown) = &app.changes => changes::draw(shown, at.token, &panel, cells),
        Some(Mode::Overriding(list)) => overriding::draw(app, list, &panel, cells),
        Some(Mode::Compare) if let Some(shown) = &app.comparison => comparison::draw(app, shown, theme, area, cells),
        Some(Mode::Odds(inspecting)) => odds::draw(app, *inspecting, &panel, cells),
        Some(Mode::Getting(list)) => getting::draw(app, list, &panel, cells),
        _ => {}
    }
}

pub struct Panel<'a> {
    pub theme: &'a Theme,
    outer: Rect,
    pub inner: Rect,
}

impl Panel<'_> {
    /// `aside` goes at the top right, and `foot` on the bottom border.
    pub fn frame(&self, title: &str, aside: Line, foot: Line, cells: &mut Buffer) {
        if self.outer == self.inner {
            return;
        }
        line::panel(self.theme, self.outer, cells);
        let padded = |words: Line<'_>, area: Rect, cells: &mut Buffer, is_right: bool| {
            let words = Line::new(" ", self.theme.text).then(words).and(" ", self.theme.text);
            match words.width() {
                2 => {}
                _ if is_right => words.draw_right(area, cells),
                _ => words.draw(area, cells),
            }
        };
        line::title(title, self.theme, self.outer, cells);
        let top = line::indent(Rect { y: self.outer.y, ..self.inner }, title.chars().count() + 2);
        padded(aside, top, cells, true);
        padded(foot, Rect { x: self.outer.x + 1, y: self.inner.bottom(), ..self.inner }, cells, false);
    }

    /// The items in view, each with its index and its `height` rows. The highlighted one gets its mark.
    pub fn rows(&self, highlight: usize, count: usize, height: u16, cells: &mut Buffer) -> Vec<(usize, Rect)> {
        let shown = usize::from(self.inner.height / height);
        let places = (0..).map(|place| Rect { y: self.inner.y + place * height, height, ..self.inner });
        let rows: Vec<_> = (modes::first_in_view(highlight, count, shown)..count).take(shown).zip(places).collect();
        for row in
            rows.iter().filter(|(index, area)| *index == highlight && area.x > 0).flat_map(|(_, area)| area.rows())
        {
            Line::new("▌", self.theme.accent).draw(Rect { x: row.x - 1, ..row }, cells);
        }
        rows
    }
}
