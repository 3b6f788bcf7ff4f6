//! The KV cache, with the legend of its map.

use ratatui::layout::Rect;

use super::Board;
use super::page_map::STATES;
use super::pieces::Row;
use crate::app::figures;
use crate::engine::protocol::{Method, PageMap, PageState};
use crate::ui::line::Line;
use crate::ui::pages::{self, Owner};
use crate::ui::readings;
use crate::units;

impl Board<'_> {
    pub fn cache(&mut self, area: Rect) {
        let (meters, theme) = (self.view.meters, self.theme);
        let Some((usage, map)) = meters.cache.zip(meters.pages.as_ref()) else {
            let inner = self.frame(area, "KV cache", Line::default());
            return self.notice("no model is loaded", inner);
        };
        let tokens = Line::new(readings::tokens(usage.held_tokens, usage.budget_tokens), theme.key);
        let headline = if area.width >= 36 { tokens.and(" tok", theme.muted) } else { tokens };
        let inner = self.frame(area, "KV cache", headline);
        let (owners, columns) = (pages::owners(&self.view), inner.width);
        let budget = map.budget_bytes();
        let bytes = if columns >= 56 {
            readings::memory(Some(usage.committed_bytes), Some(budget))
        } else {
            [usage.committed_bytes, budget].map(figures::size).join("/")
        };
        // The first count has the unit for them all.
        let owner = |(index, owner): (usize, &Owner)| {
            let name = Line::new(owner.name.to_owned(), theme.part(owner.colour));
            let unit = match (index, owner.pages) {
                (0, 1) => " page",
                (0, _) => " pages",
                _ => "",
            };
            if columns >= 36 {
                name.and(format!(" {}", units::count(owner.pages)), theme.text).and(unit, theme.muted)
            } else {
                name
            }
        };
        let state = |(state, glyph, name): (PageState, char, &str)| {
            let taken = |map: &PageMap| map.pages.iter().filter(|page| page.state != PageState::Free).count();
            let count = match state {
                PageState::Free => map.budget_pages.saturating_sub(taken(map)),
                _ => map.pages.iter().filter(|page| page.state == state).count(),
            };
            let line = Line::new(format!("{glyph} "), theme.text).and(name.to_owned(), theme.muted);
            if columns >= 56 { line.and(format!(" {}", units::count(count)), theme.text) } else { line }
        };
        let right = Line::new(bytes, theme.text);
        let room = columns.saturating_sub(right.width() as u16 + 1);
        let mut rows = self.flowed(0, owners.iter().enumerate().map(owner), room);
        rows.truncate(usize::from(inner.height / 4).max(1));
        match rows.first_mut() {
            Some(row) => row.right = right,
            None => rows.push(Row { rank: 0, left: self.label("empty"), right }),
        }
        let states = match self.flowed(1, STATES.map(state), columns) {
            rows if rows.len() == 1 || inner.height >= 6 => rows,
            _ => {
                let tight = |&(_, glyph, name): &(_, char, &'static str)| {
                    Line::new(glyph.to_string(), theme.text).and(name.replace("in use", "used"), theme.muted)
                };
                vec![Row::new(1, Line::fitting(STATES.iter().map(tight), &self.label(" "), columns.into()))]
            }
        };
        rows.extend(states);

        let legend_rows = (rows.len() as u16).min(inner.height.saturating_sub(1));
        let cells = Rect { height: inner.height - legend_rows, ..inner };
        let per_cell = self.page_map(map, &owners, cells);
        self.rows(rows, &mut Rect { y: cells.bottom(), height: legend_rows, ..inner });

        let hits = self.label("hits ").then(pages::hit_rate(&self.view, theme));
        let evicted = self.figure("evicted", Some(units::count(map.evicted_pages as usize)));
        let scale = (per_cell > 1).then(|| self.label(format!("{} pages a cell", units::count(per_cell))));
        let size = self.label(format!("{} pages of {} tokens", units::count(map.budget_pages), map.page_tokens));
        let read = self.view.model.map(|model| model.attending.method).filter(|&method| method != Method::Exact).map(
            |method| {
                let share = meters.history.decoding().sum.keys.share().map(units::percent);
                self.label(format!("{} reads ", method.name()))
                    .and(figures::or_unavailable(share), theme.text)
                    .and(" of keys", theme.muted)
            },
        );
        self.footer(inner, read.into_iter().chain([hits, evicted]).chain(scale).chain([size]));
    }
}
