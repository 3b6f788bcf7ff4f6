//! Which experts of a mixture the tokens of an answer have chosen.

use std::cmp::Reverse;
use std::ops::Range;

use ratatui::layout::Rect;

use super::Board;
use super::graph::SCALE_COLUMNS;
use crate::app::dashboard::Decoding;
use crate::app::layout::take_top;
use crate::ui::{chart, line};
use crate::units;
use crate::units::count;

/// For an expert that no token chose, and then for each quarter of them.
const SHADES: [char; 5] = ['·', '░', '▒', '▓', '█'];
/// More than any row has room to name.
const MOST_NAMED: usize = 16;

pub fn has_experts(decoding: &Decoding) -> bool {
    decoding.steps > 0 && decoding.sum.experts.picks.iter().any(|&picks| picks > 0)
}

impl Board<'_> {
    /// Names the busiest in one row. With more rows, a map follows: experts across, and layers down.
    pub fn experts(&mut self, decoding: &Decoding, mut area: Rect) {
        let (picks, per_layer) = (&decoding.sum.experts.picks, decoding.sum.experts.per_layer);
        // A drafted token that was wrong has chosen experts too.
        let rows = decoding.steps + decoding.sum.drafts.drafted - decoding.sum.drafts.accepted;
        let share = |picks: u32| chart::share(picks.into(), rows as u64);
        let mut used: Vec<_> = picks.iter().copied().enumerate().filter(|&(_, picks)| picks > 0).collect();
        used.sort_by_key(|&(_, picks)| Reverse(picks));
        // A layer without experts has chosen none, and does not count.
        let all = picks.chunks(per_layer).filter(|layer| layer.iter().any(|&picks| picks > 0)).count() * per_layer;
        let title = self.figure("experts", Some(format!("{} of {}", count(used.len()), count(all))));
        let named = used.iter().take(MOST_NAMED).map(|&(at, picks)| {
            self.figure(&format!("{}:{}", at / per_layer + 1, at % per_layer + 1), Some(units::percent(share(picks))))
        });
        let busiest = self.listed(named, area.width.saturating_sub(title.width() as u16 + 2));
        title.draw_beside(&busiest, take_top(&mut area, 1), self.cells);

        let (layers, plot) = (picks.len() / per_layer, line::indent(area, SCALE_COLUMNS.into()));
        let (rows, columns) = (layers.min(plot.height.into()), usize::from(plot.width));
        for (row, area) in area.rows().take(rows).enumerate() {
            let layers = part(row, rows, layers);
            self.tick(Some((layers.start + 1).to_string()), area);
            for column in 0..columns {
                // A cell that stands for several shows the busiest, so that none is averaged away.
                let of_layer = |layer: usize| &picks[layer * per_layer..][part(column, columns, per_layer)];
                let share = share(layers.clone().flat_map(of_layer).copied().max().unwrap_or(0));
                let style = if share > 0.0 { self.theme.flame.at(share) } else { self.theme.muted };
                let shade = SHADES[(share * (SHADES.len() - 1) as f64).ceil() as usize];
                self.cells[(plot.x + column as u16, area.y)].set_char(shade).set_style(style);
            }
        }
    }
}

/// The items, out of `all`, that cell number `cell` of `cells` stands for. Never none.
fn part(cell: usize, cells: usize, all: usize) -> Range<usize> {
    let first = cell * all / cells;
    first..((cell + 1) * all / cells).max(first + 1)
}
