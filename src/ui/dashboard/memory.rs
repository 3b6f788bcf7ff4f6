//! The machine's memory, ours, and what fills ours.

use ratatui::layout::Rect;

use super::Board;
use super::graph::{Graph, Scale};
use super::pieces::Row;
use crate::app::dashboard::in_ram;
use crate::app::figures::{self, or_unavailable};
use crate::engine::protocol::Resident;
use crate::ui::line::Line;
use crate::ui::{chart, readings};
use crate::units;

/// The last is what belongs to no model.
const PARTS: [&str; 5] = ["weights", "lora", "kv", "scratch", "rest"];
const LABEL_COLUMNS: usize = 7;
const FIGURE_COLUMNS: usize = 19;

impl Board<'_> {
    pub fn memory(&mut self, area: Rect) {
        let (machine, theme, models) = (&self.view.meters.machine, self.theme, self.view.models());
        let ours = Line::new(or_unavailable(machine.resident_bytes.map(units::bytes)), theme.key);
        let peak = self.figure("  peak", machine.peak_resident_bytes.max(machine.resident_bytes).map(units::bytes));
        let mut inner = self.frame(area, "Memory", if area.width >= 35 { ours.then(peak) } else { ours });
        let columns = inner.width;
        if let Some(scratch) = models.first().and_then(|model| model.scratch) {
            let reuse = self.figure("scratch reused", Some(format!("{}×", units::count(scratch.passes as usize))));
            let regrown = self.figure("regrown", Some(units::count(scratch.regrown as usize)));
            self.footer(inner, [reuse, regrown, self.figure("buffers", Some(units::count(scratch.buffers)))]);
        }

        let sum = |part: usize| models.iter().map(|model| in_ram(model)[part]).sum::<Option<u64>>();
        let of_models: u64 = models.iter().map(Resident::ram_bytes).sum();
        let rest = machine.resident_bytes.and_then(|ours| ours.checked_sub(of_models));
        let parts = [sum(0), sum(1), sum(2), sum(3), rest];

        let used = machine.total_bytes.zip(machine.available_bytes).map(|(total, free)| total.saturating_sub(free));
        let label = if machine.is_container_limit { "limit" } else { "system" };
        let mut rows = vec![self.use_of(0, label, [used, machine.total_bytes], columns)];
        if let Some((used, total)) = machine.swap_bytes.filter(|&(used, _)| used > 0) {
            rows.push(self.use_of(6, "swap", [Some(used), Some(total)], columns));
        }
        rows.push(self.parts_bar(5, &parts, columns));
        rows.extend(self.parts_legend(1, &parts, columns >= 40, columns));
        if columns >= 44 && usize::from(inner.height) >= rows.len() + 2 && !models.is_empty() {
            rows.extend((usize::from(inner.height) >= rows.len() + models.len() + 7).then(|| Row::gap(9)));
            rows.extend(self.model_table(&models, columns));
            rows.extend((usize::from(inner.height) >= rows.len() + 5).then(|| Row::gap(9)));
        }
        self.rows(rows, &mut inner);
        let history = &self.view.meters.history;
        self.timeline(
            &Graph { series: &history.resident, end: history.sampled, scale: Scale::Bytes, ramp: &theme.water },
            inner,
        );
    }

    /// `parts` are in the order of [`PARTS`].
    pub fn parts_bar(&self, rank: u8, parts: &[Option<u64>], columns: u16) -> Row {
        let whole = parts.iter().flatten().sum();
        let shares = parts.iter().map(|bytes| chart::share(bytes.unwrap_or(0), whole));
        let ends = [self.label(format!("{:LABEL_COLUMNS$}", "ours")), Line::default()];
        self.gauge(rank, ends, columns + 1, |columns| self.stacked(shares.enumerate(), columns))
    }

    pub fn parts_legend(&self, rank: u8, parts: &[Option<u64>], with_swatches: bool, columns: u16) -> Vec<Row> {
        let part = |(index, (name, bytes)): (usize, (&str, &Option<u64>))| {
            let size = or_unavailable(bytes.map(figures::size));
            if with_swatches {
                self.swatch(index).then(self.figure(name, Some(size)))
            } else {
                Line::new(format!("{name} "), self.theme.part(index)).and(size, self.theme.text)
            }
        };
        self.flowed(rank, PARTS.into_iter().zip(parts).enumerate().map(part), columns)
    }

    /// A meter of used and total bytes.
    pub fn use_of(&self, rank: u8, label: &str, [used, total]: [Option<u64>; 2], columns: u16) -> Row {
        let figure = if columns >= 40 {
            format!("{:>FIGURE_COLUMNS$}", readings::memory(used, total))
        } else {
            [used, total].map(|bytes| or_unavailable(bytes.map(figures::size))).join("/")
        };
        let share = used.zip(total).map(|(used, total)| chart::share(used, total));
        let ends = [self.label(format!("{label:LABEL_COLUMNS$}")), Line::new(figure, self.theme.text)];
        self.gauge(rank, ends, columns, |columns| self.meter(share, &self.theme.load, columns))
    }

    fn model_table(&self, models: &[Resident], columns: u16) -> Vec<Row> {
        let cells = |cells: [String; 5]| {
            let widths = if columns >= 64 { [9; 5] } else { [7, 5, 5, 8, 5] };
            cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}")).collect::<String>()
        };
        let headings = cells([PARTS[0], PARTS[1], PARTS[2], PARTS[3], "peak"].map(String::from));
        let row = |model: &Resident| {
            let [weights, adapters, kv, scratch] = in_ram(model);
            // The peak is of RAM and VRAM together.
            let peak = (model.ram_bytes() == model.bytes).then_some(model.peak_bytes);
            let sizes = [weights, adapters, kv, scratch, peak];
            let right = cells(sizes.map(|bytes| or_unavailable(bytes.map(figures::size))));
            Row {
                rank: 4,
                left: Line::new(model.name.clone(), self.theme.text),
                right: Line::new(right, self.theme.text),
            }
        };
        let headings = Row { rank: 4, left: self.label("model"), right: self.label(headings) };
        std::iter::once(headings).chain(models.iter().map(row)).collect()
    }
}
