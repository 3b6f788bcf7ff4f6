//! What a token reads, how near that comes to the speed of memory, and where its time goes.

use ratatui::layout::Rect;

use super::Board;
use super::experts::has_experts;
use super::graph::{SCALE_COLUMNS, Scale};
use super::pieces::Row;
use crate::app::action::Action;
use crate::app::dashboard::{Bandwidth, Decoding};
use crate::app::figures::{self, UNAVAILABLE, or_unavailable};
use crate::app::layout::take_top;
use crate::ui::chart;
use crate::ui::line::{self, Line};
use crate::units;

/// In the order of [`Decoding::split`], each with its short name.
const PARTS: [(&str, &str); 6] = [
    ("attention", "attn"),
    ("feed-forward", "ffn"),
    ("adapter", "lora"),
    ("output head", "head"),
    ("sampling", "sample"),
    ("drafting", "draft"),
];
/// The number of each part's colour. The adapter has the one that `lora` has in Memory.
const COLOURS: [usize; 6] = [0, 2, 1, 3, 4, 5];
const LABEL_COLUMNS: usize = 13;
/// From this share of the bandwidth on, faster arithmetic would gain little.
const MEMORY_BOUND: f64 = 0.7;

/// What bounds the speed of reading, in GB/s where that is known.
enum Limit {
    Ram(Option<f64>),
    /// From its data, and not measured.
    Card(Option<f64>),
    /// A split model reads from both, one after the other.
    Neither,
}

impl Board<'_> {
    pub fn why(&mut self, area: Rect) {
        let (theme, decoding) = (self.theme, self.view.meters.history.decoding());
        let time = decoding.ms_per_token(decoding.time).map(figures::duration);
        let headline = time.map(|time| Line::new(time, theme.key).and(" a token", theme.muted));
        let mut inner = self.frame(area, "Why", headline.unwrap_or_default());
        self.footer(inner, self.verdict(decoding).map(|words| self.label(words)));

        let is_roomy = inner.height >= 14;
        let mut rows = vec![self.bytes_read(decoding, inner.width), self.bandwidth(decoding, inner.width)];
        if !matches!(self.limit(), Limit::Ram(_)) && !self.times_layers && !decoding.is_timed() {
            rows.extend([Row::gap(9), self.not_timed(inner.width)]);
            return self.rows(rows, &mut inner);
        }
        rows.extend((usize::from(inner.height) >= 4 + parts(decoding)).then(|| Row::gap(9)));
        rows.extend(if usize::from(inner.height) >= 3 + parts(decoding) {
            self.split_rows(decoding, inner.width)
        } else {
            self.split_bar(decoding, inner.width)
        });
        rows.extend(is_roomy.then(|| Row::gap(9)));
        let strip_rows = u16::from(inner.height >= 5) + u16::from(inner.height >= 4 && has_experts(decoding));
        inner.height -= strip_rows;
        self.rows(rows, &mut inner);
        inner.height += strip_rows;
        if has_experts(decoding) {
            self.layers(decoding, take_top(&mut inner, strip_rows.saturating_sub(1)));
            self.experts(decoding, inner);
        } else {
            self.layers(decoding, inner);
        }
    }

    fn limit(&self) -> Limit {
        let meters = self.view.meters;
        match self.view.model.and_then(|model| Some((model.placement.gpu.as_ref()?, model.placement.is_split()))) {
            None => Limit::Ram(meters.bandwidth.gb_s()),
            Some((_, true)) => Limit::Neither,
            Some((gpu, false)) => Limit::Card(
                meters.machine.gpus.with_uuid(gpu.uuid.as_deref()).and_then(|card| card.peak_bandwidth_gb_s),
            ),
        }
    }

    fn bandwidth_share(&self, decoding: &Decoding) -> Option<f64> {
        let (Limit::Ram(most) | Limit::Card(most)) = self.limit() else { return None };
        Some(decoding.gb_s()? / most?)
    }

    fn verdict(&self, decoding: &Decoding) -> Option<String> {
        let words = match (self.limit(), self.view.meters.bandwidth, self.bandwidth_share(decoding)) {
            (Limit::Card(_) | Limit::Neither, ..) if self.times_layers => {
                return Some(format!("timing slows the GPU; {} stops", self.view.key(Action::TimeLayers)));
            }
            (Limit::Neither, ..) => "split between GPU and CPU",
            (Limit::Card(_), ..) if decoding.is_timed() => "timing slowed the GPU",
            (Limit::Card(_), _, Some(MEMORY_BOUND..)) => "VRAM's speed is the limit",
            (Limit::Card(_), _, Some(_)) => "VRAM has speed to spare",
            (Limit::Ram(_), Bandwidth::Waiting { .. }, _) => "bandwidth is measured when idle",
            (Limit::Ram(_), Bandwidth::Measuring, _) => "measuring the bandwidth…",
            (.., Some(MEMORY_BOUND..)) => "memory's speed is the limit",
            (.., Some(_)) => "memory has speed to spare",
            (.., None) => return None,
        };
        Some(words.into())
    }

    /// In as many words as fit.
    fn not_timed(&self, columns: u16) -> Row {
        let line = |(before, after): (&str, &'static str)| {
            self.label(before).and(self.view.key(Action::TimeLayers), self.theme.key).and(after, self.theme.muted)
        };
        let longer = [
            ("The split is not being timed. ", " turns that on, and slows the GPU."),
            ("split not timed: ", " times it, slows the GPU"),
        ];
        let fitting = longer.into_iter().map(line).find(|line| line.width() <= columns.into());
        Row::new(1, fitting.unwrap_or_else(|| line(("split not timed (", "; slows GPU)"))))
    }

    fn bytes_read(&self, decoding: &Decoding, columns: u16) -> Row {
        let read = decoding.sum.read;
        let each = |bytes: u64| decoding.per_token(bytes as f64).map(|bytes| bytes as u64);
        let label = if columns >= 40 { format!("{:LABEL_COLUMNS$}", "token reads") } else { "token reads ".into() };
        let left = self.label(label).and(or_unavailable(each(read.bytes()).map(units::bytes)), self.theme.key);
        let room = columns.saturating_sub(left.width() as u16 + 2);
        let parts = [
            ("weights", read.weight_bytes),
            ("kv", read.kv_bytes),
            ("lora", read.adapter_bytes),
            ("draft", read.draft_bytes),
        ];
        let part = |(name, bytes)| {
            each(bytes).filter(|&bytes| bytes > 0).map(|bytes| self.figure(name, Some(figures::size(bytes))))
        };
        let parts = parts.into_iter().filter_map(part).filter(|part| part.width() <= room.into());
        Row { rank: 1, left, right: self.listed(parts, room) }
    }

    fn bandwidth(&self, decoding: &Decoding, columns: u16) -> Row {
        let share = self.bandwidth_share(decoding);
        let mut right = Line::new(or_unavailable(decoding.gb_s().map(figures::rate)), self.theme.key);
        let most = match self.limit() {
            Limit::Ram(gb_s) => Some(gb_s.map(figures::rate)),
            Limit::Card(gb_s) => Some(gb_s.map(|gb_s| format!("~{}", figures::rate(gb_s)))),
            Limit::Neither => None,
        };
        if let Some(most) = most.map(or_unavailable) {
            right = right.and(" of ", self.theme.muted).and(most, self.theme.text);
        }
        let percent = share.map(|share| format!(" {:>4}", units::percent(share))).unwrap_or_default();
        let right = right.and(" GB/s", self.theme.muted).and(percent, self.theme.text);
        let left = self.label(if columns >= 40 { format!("{:LABEL_COLUMNS$}", "bandwidth") } else { String::new() });
        if matches!(self.limit(), Limit::Neither) {
            return Row { rank: 0, left: self.label(format!("{:LABEL_COLUMNS$}", "bandwidth")), right };
        }
        self.gauge(0, [left, right], columns, |columns| self.meter(share, &self.theme.flame, columns))
    }

    fn split_rows(&self, decoding: &Decoding, columns: u16) -> Vec<Row> {
        let row = |(index, (share, time))| {
            let figure = match decoding.ms_per_token(time).zip(share) {
                Some((ms, share)) => format!("{:>7} {:>4}", figures::duration(ms), units::percent(share)),
                None => UNAVAILABLE.into(),
            };
            let (name, _): (&str, _) = PARTS[index];
            let ends = [self.label(format!("{name:LABEL_COLUMNS$}")), Line::new(figure, self.theme.text)];
            self.gauge(2, ends, columns, |columns| self.stacked([(COLOURS[index], share.unwrap_or(0.0))], columns))
        };
        shares(decoding).into_iter().zip(decoding.split()).enumerate().take(parts(decoding)).map(row).collect()
    }

    /// One bar, and its legend.
    fn split_bar(&self, decoding: &Decoding, columns: u16) -> Vec<Row> {
        let shares = shares(decoding);
        let part = |(index, (_, name)): (usize, (_, &str))| {
            let percent = shares[index].map(|share| format!(" {}", units::percent(share))).unwrap_or_default();
            Line::new(name.to_owned(), self.theme.part(COLOURS[index])).and(percent, self.theme.text)
        };
        let bar = self.stacked(COLOURS.into_iter().zip(shares.map(|share| share.unwrap_or(0.0))), columns.into());
        let mut rows = vec![Row::new(8, bar)];
        rows.extend(self.flowed(2, PARTS.into_iter().enumerate().take(parts(decoding)).map(part), columns));
        rows
    }

    /// A column for each layer: in one row a strip, and in more a chart.
    fn layers(&mut self, decoding: &Decoding, mut area: Rect) {
        let times = decoding.sum.layers.iter().filter_map(|&time| decoding.ms_per_token(time));
        let times: Vec<_> = times.map(|ms| ms as f32).collect();
        let slowest = times.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((layer, peak)) = slowest.map(|(layer, ms)| (layer + 1, f64::from(ms))).filter(|&(_, ms)| ms > 0.0)
        else {
            let right = Line::new(UNAVAILABLE, self.theme.text);
            return self.label("layers").draw_beside(&right, area, self.cells);
        };
        let is_chart = area.height >= 3;
        let (margin, top) = if is_chart {
            let title = self.label(format!("ms in each of {} layers", times.len()));
            let right = self.figure("slowest", Some(format!("{layer}, {}", figures::duration(peak))));
            title.draw_beside(&right, take_top(&mut area, 1), self.cells);
            (SCALE_COLUMNS.into(), Scale::Rate.top(peak))
        } else {
            self.label("layers").draw(area, self.cells);
            (if usize::from(area.width) >= LABEL_COLUMNS + times.len() { LABEL_COLUMNS } else { 7 }, peak)
        };
        let plot = line::indent(area, margin);
        let mut columns: Vec<_> = chart::averaged(&times, plot.width.into()).collect();
        let width = usize::from(plot.width);
        // With no room for gaps between the layers, they are stretched to the edge.
        if width < 2 * columns.len() {
            columns = (0..width).map(|x| columns[x * columns.len() / width]).collect();
        }
        let pitch = width / columns.len().max(1);
        for (row, area) in area.rows().rev().enumerate() {
            let rows = f64::from(plot.height);
            if is_chart {
                self.tick((area.y == plot.y).then(|| Scale::Rate.label(top)), area);
            }
            for (column, &ms) in columns.iter().enumerate() {
                let fill = ms / top * rows - row as f64;
                let style = self.theme.water.at(if is_chart { (row + 1) as f64 / rows } else { ms / top });
                // Short of a whole block, so that a strip stands apart from the row above it.
                let block = chart::level(if is_chart || area.y > plot.y { fill } else { fill.min(0.8) });
                for offset in (0..pitch - usize::from(pitch > 1)).filter(|_| fill > 0.0) {
                    self.cells[(plot.x + (column * pitch + offset) as u16, area.y)].set_char(block).set_style(style);
                }
            }
        }
    }
}

/// How many of [`PARTS`] are shown. Drafting is left out where there was none.
fn parts(decoding: &Decoding) -> usize {
    PARTS.len() - usize::from(decoding.sum.drafts.drafted == 0)
}

/// Of the time between tokens. `None` before there is any, or if its parts were not timed.
fn shares(decoding: &Decoding) -> [Option<f64>; 6] {
    let is_timed = !decoding.time.is_zero() && decoding.is_timed();
    decoding.split().map(|time| is_timed.then(|| time.div_duration_f64(decoding.time)))
}
