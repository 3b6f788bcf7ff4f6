//! Decoding above the time axis and prefill below it, and the waits that a reader feels.

use ratatui::layout::Rect;

use super::Board;
use super::graph::{Graph, SCALE_COLUMNS, Scale};
use crate::app::figures::{self, or_unavailable};
use crate::app::layout::take_top;
use crate::engine::protocol::Drafts;
use crate::ui::chart;
use crate::ui::line::{self, Line};
use crate::units;

const TILE_COLUMNS: [u16; 5] = [11, 14, 11, 7, 7];
const TILE_GAP_COLUMNS: u16 = 3;

impl Board<'_> {
    pub fn speed(&mut self, area: Rect) {
        let (meters, theme) = (self.view.meters, self.theme);
        let (history, decoding) = (&meters.history, meters.history.decoding());
        let decode = or_unavailable(meters.decode_tok_s.or(decoding.tok_s()).map(figures::speed));
        let prefill = or_unavailable(history.prefill_tok_s.map(figures::speed));
        let first = meters.prefill.and_then(|prefill| prefill.first_token_ms).map(figures::duration);
        let [median, p99] = [0.5, 0.99].map(|share| decoding.gap_ms(share).map(figures::duration));

        let spare = area.width.saturating_sub(TILE_COLUMNS.iter().sum::<u16>() + SCALE_COLUMNS + 4);
        let gap = spare / (TILE_COLUMNS.len() as u16 - 1);
        let has_tiles = area.height >= 11 && gap >= TILE_GAP_COLUMNS;
        let mut inner = if has_tiles {
            let mut inner = self.frame(
                area,
                "Speed",
                self.label(if self.view.server().is_some() {
                    "tokens a second, as they arrive here"
                } else {
                    "tokens a second"
                }),
            );
            let tiles = [
                (Line::new("▲ ", theme.accent).and("decode", theme.muted), decode),
                (Line::new("▼ ", theme.gauge).and("last prefill", theme.muted), prefill),
                (self.label("first token"), or_unavailable(first)),
                (self.label("gap p50"), or_unavailable(median)),
                (self.label("gap p99"), or_unavailable(p99)),
            ];
            let rows = if inner.height >= 14 { 3 } else { 2 };
            self.tiles(tiles, gap, line::indent(take_top(&mut inner, rows), SCALE_COLUMNS.into()));
            inner
        } else {
            let named = |name| if area.width >= 64 { name } else { "" };
            let speeds = Line::new("▲ ", theme.accent).and(named("decode "), theme.muted).and(decode, theme.key);
            let both = speeds
                .clone()
                .and("  ▼ ", theme.gauge)
                .and("last ", theme.muted)
                .and(named("prefill "), theme.muted)
                .and(prefill, theme.text);
            let taken = if self.is_paused { 20 } else { 11 };
            let inner =
                self.frame(area, "Speed", if both.width() + taken <= area.width.into() { both } else { speeds });
            let gaps = self.figure("gap", median).and(" ", theme.text).then(self.figure("p99", p99));
            self.footer(inner, [self.figure("first token", first), gaps]);
            inner
        };

        // A GPU makes no drafts, and a server reports none.
        if decoding.steps > 0
            && inner.height >= 3
            && self.view.model.is_none_or(|model| model.placement.gpu.is_none() && model.host.is_none())
        {
            self.drafts(decoding.sum.drafts, line::indent(take_top(&mut inner, 1), SCALE_COLUMNS.into()));
        }
        let below = if inner.height >= 4 { (inner.height / 3).max(1) } else { 0 };
        let rows = inner.height - below - below.min(1);
        let above = take_top(&mut inner, rows);
        let graph = |series, ramp| Graph { series, end: history.now, scale: Scale::Rate, ramp };
        if self.graph(&graph(&history.decode, &theme.flame), above, false).is_none() {
            self.notice("nothing decoded in this time", line::indent(above, SCALE_COLUMNS.into()));
        }
        if below > 0 {
            self.time_axis(take_top(&mut inner, 1), '┼');
            if self.graph(&graph(&history.prefill, &theme.water), inner, true).is_none() {
                self.notice("no prompt read in this time", line::indent(inner, SCALE_COLUMNS.into()));
            }
        }
    }

    fn drafts(&mut self, Drafts { drafted, accepted }: Drafts, area: Rect) {
        let counts = [("drafted", drafted), ("accepted", accepted)];
        let counts = counts.map(|(name, tokens)| self.figure(name, Some(units::count(tokens))));
        let share = (drafted > 0).then(|| self.label(units::percent(chart::share(accepted as u64, drafted as u64))));
        self.listed(counts.into_iter().chain(share), area.width).draw(area, self.cells);
    }

    /// Each figure under its label.
    fn tiles(&mut self, tiles: [(Line<'static>, String); 5], gap: u16, mut area: Rect) {
        for ((label, figure), width) in tiles.into_iter().zip(TILE_COLUMNS) {
            label.draw(area, self.cells);
            Line::new(figure, self.theme.key).draw(Rect { y: area.y + 1, ..area }, self.cells);
            area = line::indent(area, (width + gap).into());
        }
    }
}
