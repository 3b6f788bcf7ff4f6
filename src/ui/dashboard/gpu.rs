//! A card for each GPU, or one line if there is none.

use ratatui::layout::Rect;

use super::Board;
use super::graph::{Graph, Scale};
use super::pieces::Row;
use crate::app::dashboard::{Card, parts_of};
use crate::app::figures::{self, UNAVAILABLE, or_unavailable};
use crate::engine::protocol::Vram;
use crate::monitor::{Gpu, Gpus};
use crate::ui::line::{self, Line};
use crate::units;

const CARD_COLUMNS: u16 = 34;
const GAP_COLUMNS: u16 = 3;
/// With fewer, a card cannot hold all of its figures.
const CARD_ROWS: u16 = 5;

impl Board<'_> {
    /// As a panel that is folded shut.
    pub fn no_gpu(&mut self, area: Rect) {
        let words = match &self.view.meters.machine.gpus {
            Gpus::Absent(reason) => reason.clone(),
            _ => format!("{UNAVAILABLE}: the driver has not answered"),
        };
        Line::new("─".repeat(area.width.into()), self.theme.border).draw(area, self.cells);
        let line = Line::new(" GPU ", self.theme.assistant).and(format!(" {words} "), self.theme.muted);
        line.draw(line::indent(area, 1), self.cells);
    }

    pub fn gpus(&mut self, area: Rect) {
        let gpus = self.view.cards();
        let inner = self.frame(area, "GPU", Line::default());
        if gpus.is_empty() || inner.is_empty() {
            return self.no_gpu(inner);
        }
        let count = gpus.len() as u16;
        let most_across =
            if inner.height >= CARD_ROWS { (inner.width + GAP_COLUMNS) / (CARD_COLUMNS + GAP_COLUMNS) } else { 1 };
        let down = count.div_ceil(most_across.max(1)).min(inner.height);
        let across = count.div_ceil(down).min(most_across.max(1));
        let (pitch, height) = ((inner.width + GAP_COLUMNS) / across, inner.height / down);
        for (index, Card { nvml, held }) in (0..across * down).zip(&gpus) {
            let (x, y) = (inner.x + index % across * pitch, inner.y + index / across * height);
            let area = Rect::new(x, y, pitch - GAP_COLUMNS, height);
            match (nvml, held) {
                (Some((number, gpu)), _) => self.card(*number, gpu, held.as_ref(), area),
                (None, Some(vram)) => self.card_without_nvml(vram, area),
                (None, None) => {}
            }
        }
        let hidden = count.checked_sub(across * down).filter(|&hidden| hidden > 0);
        let more = hidden.map(|hidden| self.label(format!("{hidden} more when zoomed")));
        let note = (height >= 3 && gpus.iter().any(|card| card.nvml.is_some()))
            .then(|| self.label("energy includes other programs"));
        self.footer(inner, more.into_iter().chain(note));
    }

    fn card_without_nvml(&mut self, vram: &Vram, mut area: Rect) {
        let name = figures::gpu_name(&vram.gpu.name).to_owned();
        let left = self.label(format!("{} ", vram.gpu.device)).and(name, self.theme.key);
        let mut rows = vec![Row { rank: 0, left, right: Line::new(units::bytes(vram.bytes()), self.theme.text) }];
        rows.extend(self.breakdown(vram, None, area.height >= 4, area.width));
        let note = if vram.gpu.shares_ram { "shares the machine's RAM" } else { "not reported by NVML" };
        rows.push(Row::new(7, self.label(note)));
        self.rows(rows, &mut area);
    }

    /// What `ours_bytes` has beyond our parts is the driver's own, such as its context.
    fn breakdown(&self, vram: &Vram, ours_bytes: Option<u64>, with_bar: bool, columns: u16) -> Vec<Row> {
        let rest = ours_bytes.and_then(|ours| ours.checked_sub(vram.bytes())).filter(|_| with_bar);
        let parts: Vec<_> = parts_of(vram).into_iter().chain(rest).map(Some).collect();
        let bar = with_bar.then(|| self.parts_bar(2, &parts, columns));
        bar.into_iter().chain(self.parts_legend(1, &parts, with_bar && columns >= 40, columns)).collect()
    }

    fn card(&mut self, index: usize, gpu: &Gpu, held: Option<&Vram>, mut area: Rect) {
        let (theme, columns, history) = (self.theme, area.width, &self.view.meters.history);
        let name = gpu.name.as_deref().map(figures::gpu_name);
        let left = self.label(format!("{index} ")).and(name.unwrap_or(UNAVAILABLE).to_owned(), theme.key);
        if gpu.lost {
            return self.rows(vec![Row { rank: 0, left, right: Line::new("lost", theme.error) }], &mut area);
        }
        // A figure's unit says what it is, so only one that is missing needs a label.
        let text = |label, figure: Option<String>| {
            figure.map_or_else(|| self.figure(label, None), |figure| Line::new(figure, theme.text))
        };
        let busy = gpu.busy.map(units::percent);
        let heat = match gpu.temperature_c.map(|degrees| format!("{degrees}°C")) {
            Some(heat) if gpu.throttle.is_some() => Line::new(heat, theme.warning),
            heat => text("temp", heat),
        };
        let of = |now: Option<String>, most: Option<String>, unit| {
            now.map(|now| most.map_or_else(|| format!("{now} {unit}"), |most| format!("{now}/{most} {unit}")))
        };
        let [power, limit] = [gpu.power_w, gpu.power_limit_w].map(|watts| watts.map(|watts| format!("{watts:.0}")));
        let [clock, top, memory] =
            [gpu.clock_mhz, gpu.max_clock_mhz, gpu.memory_clock_mhz].map(|mhz| mhz.map(|mhz| mhz.to_string()));
        let mut brief = Vec::new();
        let has_meter = area.height > 1 + u16::from(held.is_some());
        if !has_meter {
            let total = or_unavailable(gpu.vram_total_bytes.map(figures::size));
            brief.push(text("VRAM", gpu.vram_used_bytes.map(|used| format!("{}/{total}", figures::size(used)))));
        }
        let is_whole = area.height >= CARD_ROWS;
        if is_whole {
            brief.push(text("power", of(power, limit, "W")));
        } else {
            brief.extend([
                text("busy", busy.clone()),
                text("power", of(power, None, "W")),
                text("clock", of(clock.clone(), None, "MHz")),
            ]);
        }
        // What comes last is the first to go, and the heat is the likeliest reason for throttling.
        brief.insert(if gpu.throttle.is_some() { 0 } else { brief.len() - if is_whole { 1 } else { 2 } }, heat);
        let right = self.listed(brief, columns.saturating_sub(11));
        let ends = [self.label("busy   "), Line::new(format!("{:>4}", or_unavailable(busy)), theme.text)];
        let mut rows = vec![
            Row { rank: 0, left, right },
            self.gauge(3, ends, columns, |columns| self.meter(gpu.busy.map(f64::from), &theme.load, columns)),
        ];
        rows.extend(has_meter.then(|| self.use_of(1, "VRAM", [gpu.vram_used_bytes, gpu.vram_total_bytes], columns)));
        rows.extend(
            held.into_iter().flat_map(|vram| self.breakdown(vram, gpu.vram_ours_bytes, area.height >= 8, columns)),
        );
        let energy = history.decoding().joules_per_token(index).map(|joules| format!("{joules:.2} J/tok"));
        let figures = [
            self.figure("ours", gpu.vram_ours_bytes.map(units::bytes)),
            self.figure("energy", energy),
            self.figure("clock", of(clock, top, "MHz")),
            self.figure("mem", of(memory, None, "MHz")),
        ];
        // A short card has its clock in the first row, so that it does not depend on the length of the other figures.
        rows.extend(self.flowed(2, figures.into_iter().take(if is_whole { 4 } else { 2 }), columns));
        self.rows(rows, &mut area);
        if let Some(series) = history.gpus_busy.get(index).filter(|_| area.height >= 2) {
            self.timeline(&Graph { series, end: history.sampled, scale: Scale::Percent, ramp: &theme.load }, area);
        }
    }
}
