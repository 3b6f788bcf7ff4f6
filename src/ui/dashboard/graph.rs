//! Braille graphs over time, with their axes.

use std::time::Duration;

use ratatui::layout::Rect;

use super::Board;
use crate::app::dashboard::Series;
use crate::theme::Ramp;
use crate::ui::chart;
use crate::ui::line::{self, Line};
use crate::units;

/// The labels of the scale, a space and the axis.
pub const SCALE_COLUMNS: u16 = 6;

#[derive(Clone, Copy)]
pub enum Scale {
    Percent,
    Bytes,
    Rate,
}

pub struct Graph<'a> {
    pub series: &'a Series,
    pub end: Duration,
    pub scale: Scale,
    pub ramp: &'a Ramp,
}

impl Scale {
    /// A round figure that is at least `peak`.
    pub fn top(self, peak: f64) -> f64 {
        let unit = match self {
            Self::Percent => return 1.0,
            Self::Bytes => 1024f64.powf(peak.max(1.0).log(1024.0).floor()),
            Self::Rate => 1.0,
        };
        let power = unit * 10f64.powf((peak / unit).max(1e-3).log10().floor());
        let steps = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0].into_iter().map(|step| step * power);
        steps.into_iter().find(|&top| top >= peak).unwrap_or(10.0 * power)
    }

    /// In at most four columns.
    pub fn label(self, value: f64) -> String {
        let (base, suffixes) = match self {
            Self::Percent => return units::percent(value),
            Self::Bytes => (1024.0, ["", "K", "M", "G", "T"]),
            Self::Rate => (1000.0, ["", "k", "M", "G", "T"]),
        };
        let power = (0..4).find(|&power| value < 999.5 * f64::powi(base, power)).unwrap_or(4);
        let value = value / f64::powi(base, power);
        let decimals = if value < 0.995 && power == 0 { 2 } else { usize::from(value < 9.95) };
        let rounded: f64 = format!("{value:.decimals$}").parse().unwrap_or(value);
        format!("{rounded}{}", suffixes[power as usize])
    }
}

impl Board<'_> {
    /// With the time axis under it, where there is room for that.
    pub fn timeline(&mut self, graph: &Graph, mut area: Rect) {
        if area.height >= 4 {
            area.height -= 1;
            self.time_axis(Rect { y: area.bottom(), height: 1, ..area }, '└');
        }
        self.graph(graph, area, false);
    }

    /// Returns the highest point, if there is any.
    pub fn graph(&mut self, graph: &Graph, area: Rect, hanging: bool) -> Option<f64> {
        let plot = line::indent(area, SCALE_COLUMNS.into());
        if plot.is_empty() {
            return None;
        }
        let points = graph.series.points(self.span, graph.end, 2 * usize::from(plot.width));
        let peak = points.iter().flatten().copied().reduce(f64::max);
        let (top, rows) = (graph.scale.top(peak.unwrap_or(0.0)), usize::from(plot.height));
        let height = |value: f64| ((value / top * (4 * rows) as f64).round() as usize).max(1);
        let heights: Vec<_> = points.iter().map(|point| point.map_or(0, height)).collect();
        for row in 0..rows {
            let y = if hanging { area.y + row as u16 } else { area.bottom() - 1 - row as u16 };
            let share = (row + 1) as f64 / rows as f64;
            let value =
                if row + 1 == rows { Some(top) } else { (rows >= 4 && row == (rows - 1) / 2).then_some(top / 2.0) };
            let label = peak.and(value).map(|value| graph.scale.label(value));
            self.tick(label, Rect { y, height: 1, ..area });
            let style = graph.ramp.at(share);
            for (x, pair) in (plot.x..).zip(heights.chunks_exact(2)) {
                if let Some(dots) = chart::dots([pair[0], pair[1]], row, hanging) {
                    self.cells[(x, y)].set_char(dots).set_style(style);
                }
            }
        }
        peak
    }

    pub fn tick(&mut self, label: Option<String>, row: Rect) {
        let axis = if label.is_some() { " ┤" } else { " │" };
        self.label(format!("{:>4}", label.unwrap_or_default())).and(axis, self.theme.border).draw(row, self.cells);
    }

    /// Each label is the age of the point at its start.
    pub fn time_axis(&mut self, row: Rect, corner: char) {
        let plot = line::indent(row, SCALE_COLUMNS.into());
        let rule = format!(" {corner}{}", "─".repeat(plot.width.into()));
        self.label("   0").and(rule, self.theme.border).draw(row, self.cells);
        let seconds = self.span.seconds();
        let most = u32::from(plot.width) / 12;
        let step = match seconds {
            ..=60 => 5,
            61..=300 => 60,
            _ => 300,
        };
        let is_round = |parts: &u32| seconds.is_multiple_of(parts * step);
        let parts = (1..=most.min(6)).rfind(is_round).unwrap_or(0);
        for part in 0..parts {
            let age = seconds - seconds * part / parts;
            let text = if seconds > 60 { format!(" {}m ", age / 60) } else { format!(" {age}s ") };
            self.label(text).draw(line::indent(plot, (u32::from(plot.width) * part / parts) as usize), self.cells);
        }
        if parts > 0 {
            Line::new(" now", self.theme.muted).draw_right(plot, self.cells);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Scale::*;

    #[test]
    fn a_scale_ends_on_a_round_figure_that_fits_its_margin() {
        let ends = [
            (Rate, 61.4),
            (Rate, 0.034),
            (Rate, 1100.0),
            (Rate, 950.0),
            (Bytes, 4.7e8),
            (Bytes, 1.5e9),
            (Percent, 0.2),
        ];
        assert_eq!(
            ends.map(|(scale, peak)| scale.label(scale.top(peak))),
            ["80", "0.04", "1.2k", "1k", "500M", "1.6G", "100%"]
        );
    }
}
