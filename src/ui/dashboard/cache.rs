//! The KV cache, and the map of its pages.

use ratatui::layout::Rect;

use super::Board;
use super::pieces::Row;
use crate::app::figures;
use crate::engine::protocol::{Page, PageMap, PageState};
use crate::ui::line::Line;
use crate::ui::pages::{self, Owner};
use crate::ui::{chart, readings};
use crate::units;

/// A cell that stands for several pages shows the one whose state comes first here.
const STATES: [(PageState, char, &str); 4] = [
    (PageState::InUse, '■', "in use"),
    (PageState::Shared, '◆', "shared"),
    (PageState::Kept, '□', "kept"),
    (PageState::Free, '·', "free"),
];
const FREE: Page = Page { state: PageState::Free, owner: None };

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
        let budget = map.budget_pages as u64 * map.page_bytes;
        let bytes = if columns >= 40 {
            readings::memory(Some(usage.committed_bytes), Some(budget))
        } else {
            [usage.committed_bytes, budget].map(figures::size).join("/")
        };
        let hits = self
            .label("hits ")
            .and(figures::or_unavailable(pages::hit_rate(&self.view).map(chart::percent)), theme.kept);
        let evicted = self.figure("evicted", Some(units::count(map.evicted_pages as usize)));
        let size = self.label(format!("{} pages of {} tokens", units::count(map.budget_pages), map.page_tokens));
        self.footer(inner, [hits, evicted, size]);

        let owner = |owner: &Owner| {
            let name = Line::new(owner.name.to_owned(), theme.part(owner.colour));
            if columns >= 36 { name.and(format!(" {}", units::count(owner.pages)), theme.text) } else { name }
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
        let mut rows = self.flowed(0, owners.iter().map(owner), room);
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
        self.page_map(map, &owners, cells);
        self.rows(rows, &mut Rect { y: cells.bottom(), height: legend_rows, ..inner });
    }

    /// The whole budget fills `area`, so a cell may stand for several pages, or a page take several cells.
    fn page_map(&mut self, map: &PageMap, owners: &[Owner], area: Rect) {
        // With a column between them, the cells are about square.
        let pitch =
            if usize::from(area.width.div_ceil(2)) * usize::from(area.height) >= map.budget_pages { 2 } else { 1 };
        let across = usize::from(area.width).div_ceil(pitch);
        let count = across * usize::from(area.height);
        let rank = |page: &Page| STATES.iter().position(|state| state.0 == page.state).unwrap_or(STATES.len() - 1);
        for cell in 0..count {
            let [first, after] = [cell, cell + 1].map(|cell| cell * map.budget_pages / count);
            let pages = map.pages.get(first..after.max(first + 1).min(map.pages.len())).unwrap_or_default();
            let page = pages.iter().copied().min_by_key(rank).unwrap_or(FREE);
            let owner = page.owner.and_then(|index| owners.get(index));
            let style = owner.map_or(self.theme.border, |owner| self.theme.part(owner.colour));
            let place = (area.x + (cell % across * pitch) as u16, area.y + (cell / across) as u16);
            self.cells[place].set_char(STATES[rank(&page)].1).set_style(style);
        }
    }
}
