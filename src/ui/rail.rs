//! The instruments beside the chat.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::line::{self, Line};
use super::pages::{self, Owner};
use super::{chart, readings};
use crate::app::dashboard::{Card, in_ram};
use crate::app::figures::{self, or_unavailable};
use crate::app::{App, text};
use crate::engine::protocol::ServerFigures;
use crate::theme::Theme;
use crate::units;

const GRAPH_ROWS: usize = 4;

/// A label at the left and a figure at the right.
struct Row {
    left: Line<'static>,
    right: Line<'static>,
    is_heading: bool,
}

struct Rail<'a> {
    app: &'a App,
    theme: &'a Theme,
    width: usize,
    rows: Vec<Row>,
}

pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    if area.is_empty() {
        return;
    }
    area.rows().for_each(|row| Line::new(" │", theme.border).draw(row, cells));
    let area = line::indent(Rect { width: area.width - 1, ..area }, 3);
    let height = usize::from(area.height);
    let build = |graph_rows| {
        let mut rail = Rail { app, theme, width: area.width.into(), rows: Vec::new() };
        rail.problem();
        rail.speed(graph_rows);
        match app.live().server() {
            Some((_, figures)) => rail.server(&figures),
            None => rail.cache(),
        }
        rail.gpus();
        rail.memory();
        rail.processor();
        rail.other_models();
        rail.rows
    };
    // When room is short the graph shrinks, then the gaps go, then the details from the bottom up.
    let mut rows = build(GRAPH_ROWS);
    if rows.len() > height {
        rows = build((height + GRAPH_ROWS).saturating_sub(rows.len()).max(1));
    }
    while rows.len() > height {
        let gap = rows.iter().position(|row| row.left.width() + row.right.width() == 0);
        let Some(index) = gap.or_else(|| rows.iter().rposition(|row| !row.is_heading)) else { break };
        rows.remove(index);
    }
    for (row, area) in rows.iter().zip(area.rows()) {
        if row.left.width() + row.right.width() > area.width.into() {
            row.left.draw_beside(&row.right, area, cells);
        } else {
            row.left.draw(area, cells);
            row.right.draw_right(area, cells);
        }
    }
}

impl Rail<'_> {
    fn speed(&mut self, graph_rows: usize) {
        let meters = &self.app.meters;
        self.heading("Speed", readings::speed(self.app));
        let shown = meters.speeds.iter().skip(meters.speeds.len().saturating_sub(2 * self.width));
        let peak = shown.clone().copied().fold(0.0, f64::max);
        let shares: Vec<_> = shown.map(|speed| speed / peak).collect();
        for (row, dots) in chart::braille(&shares, self.width, graph_rows).into_iter().enumerate() {
            // The part of the graph that has no points yet shows its floor.
            let empty = if row + 1 == graph_rows { dots.len() - dots.trim_start().len() } else { 0 };
            let floor = Line::new("⣀".repeat(empty), self.theme.border);
            self.row(
                floor.and(dots[empty..].to_owned(), self.theme.flame.at(1.0 - row as f64 / graph_rows as f64)),
                Line::default(),
            );
        }
        self.detail("peak", (peak > 0.0).then(|| figures::speed(peak)));
        self.detail("first token", meters.prefill.and_then(|prefill| prefill.first_token_ms).map(figures::duration));
        self.detail(
            if meters.history.prefill_tok_s.is_some() { "last read" } else { "read" },
            meters
                .history
                .prefill_tok_s
                .map(figures::speed)
                .or(meters.prefill.and_then(|prefill| prefill.prefill_tok_s).map(|_| "ahead".into())),
        );
    }

    fn server(&mut self, figures: &ServerFigures) {
        self.heading("The server says", String::new());
        self.detail("KV cache", figures.kv_share.map(units::percent));
        let context = self.app.model.as_ref().map_or(0, |model| model.context);
        readings::of_server(figures, context).into_iter().for_each(|(label, figure)| self.detail(label, figure));
    }

    fn cache(&mut self) {
        let (meters, theme) = (&self.app.meters, self.theme);
        let held = meters.cache.map(|cache| readings::tokens(cache.held_tokens, cache.budget_tokens) + " tok");
        self.heading("KV cache", or_unavailable(held));
        let view = self.app.live();
        let (owners, budget_pages) = (pages::owners(&view), meters.pages.as_ref().map_or(0, |map| map.budget_pages));
        let mark = |owner: &Owner| (chart::mark(theme, owner.colour, '█'), theme.part(owner.colour));
        let part =
            |owner: &Owner| (chart::share(owner.pages as u64, budget_pages as u64), mark(owner).0, mark(owner).1);
        let share = meters.cache.map(|cache| chart::share(cache.held_tokens as u64, cache.budget_tokens as u64));
        self.bar(&owners.iter().map(part).collect::<Vec<_>>(), share);
        let reused = Line::new("reused ", theme.muted).then(pages::hit_rate(&view, theme));
        let name = |owner: &Owner| {
            Line::new(mark(owner).0.to_string(), mark(owner).1).and(format!(" {}", owner.name), theme.muted)
        };
        let names =
            Line::fitting(owners.iter().map(name), &Line::new(" ", theme.text), self.width - reused.width() - 1);
        self.row(names, reused);
        self.detail("context", readings::context(self.app));
    }

    fn problem(&mut self) {
        let Some(problem) = self.app.live().problems().into_iter().next() else { return };
        self.row(Line::default(), Line::default());
        for (index, words) in text::wrap(&problem, self.width - 2).into_iter().enumerate() {
            let left =
                Line::new(if index == 0 { "▲ " } else { "  " }, self.theme.warning).and(words, self.theme.warning);
            self.rows.push(Row { left, right: Line::default(), is_heading: true });
        }
    }

    fn gpus(&mut self) {
        let cards = self.app.live().cards();
        if cards.is_empty() {
            self.heading("VRAM", readings::vram(self.app));
        }
        for Card { nvml, held } in &cards {
            if let Some((index, gpu)) = nvml {
                let label = if cards.len() == 1 { "VRAM".into() } else { format!("VRAM {index}") };
                self.gauge(&label, gpu.vram_used_bytes, gpu.vram_total_bytes);
            } else if let Some(vram) = held {
                self.heading(&format!("VRAM {}", vram.gpu.device), units::bytes(vram.bytes()));
            }
            if let Some(vram) = held {
                self.sizes([("weights ", Some(vram.weight_bytes)), ("kv ", Some(vram.kv_bytes))]);
                self.sizes([("lora ", Some(vram.adapter_bytes)), ("scratch ", Some(vram.scratch_bytes))]);
            }
            if let Some((_, gpu)) = nvml {
                if held.is_some() {
                    self.detail("ours", gpu.vram_ours_bytes.map(units::bytes));
                }
                self.detail("GPU busy", gpu.busy.map(units::percent));
            }
        }
    }

    fn memory(&mut self) {
        let (app, meters) = (self.app, &self.app.meters);
        self.gauge("RAM", meters.machine.resident_bytes, meters.machine.total_bytes);
        if app.host().is_some() {
            return;
        }
        let [weights, lora, kv, _] = match app.live().current().filter(|model| model.vram.is_some()) {
            Some(model) => in_ram(&model),
            None => {
                let weights = app.model.as_ref().map(|model| model.weight_bytes);
                [weights, Some(app.specialists.bytes), meters.cache.map(|cache| cache.committed_bytes), None]
            }
        };
        let lora = (!app.specialists.active.is_empty()).then_some(("lora ", lora));
        self.sizes([("weights ", weights), ("kv ", kv)].into_iter().chain(lora));
    }

    fn sizes(&mut self, parts: impl IntoIterator<Item = (&'static str, Option<u64>)>) {
        let size = |(label, bytes): (&'static str, Option<u64>)| {
            Line::new(label, self.theme.muted).and(or_unavailable(bytes.map(figures::size)), self.theme.text)
        };
        let parts: Vec<_> = parts.into_iter().map(size).collect();
        let is_tight = parts.iter().map(|part| part.width() + 2).sum::<usize>() > self.width + 2;
        let gap = Line::new(if is_tight { " " } else { "  " }, self.theme.text);
        self.row(Line::fitting(parts, &gap, self.width), Line::default());
    }

    fn other_models(&mut self) {
        let app = self.app;
        let others: Vec<_> = app.resident.iter().filter(|model| Some(&model.path) != app.model_path.as_ref()).collect();
        if !others.is_empty() {
            self.heading("Also loaded", units::bytes(others.iter().map(|model| model.bytes).sum()));
        }
        for model in others {
            let name = Line::new(app.shelf.name_of(&model.path), self.theme.muted);
            self.row(name, Line::new(units::bytes(model.bytes), self.theme.text));
        }
    }

    fn processor(&mut self) {
        self.heading("CPU", readings::cpu(self.app));
        let cores = chart::columns(&self.app.meters.machine.cores, self.width - 10);
        if let Some(row) = self.rows.last_mut() {
            row.left = std::mem::take(&mut row.left).and(format!("  {cores}"), self.theme.gauge);
        }
    }

    fn gauge(&mut self, label: &str, used_bytes: Option<u64>, total_bytes: Option<u64>) {
        self.heading(label, readings::memory(used_bytes, total_bytes));
        let share = used_bytes.zip(total_bytes).map(|(used, total)| chart::share(used, total));
        self.bar(&[(share.unwrap_or(0.0), '█', self.theme.gauge)], share);
    }

    fn bar(&mut self, parts: &[(f64, char, Style)], total: Option<f64>) {
        let bar = chart::bar(parts, ('░', self.theme.border), self.width - 5);
        self.row(bar, Line::new(or_unavailable(total.map(units::percent)), self.theme.muted));
    }

    fn heading(&mut self, label: &str, figure: String) {
        self.row(Line::default(), Line::default());
        let (left, right) = (Line::new(label.to_owned(), self.theme.key), Line::new(figure, self.theme.text));
        self.rows.push(Row { left, right, is_heading: true });
    }

    fn detail(&mut self, label: &'static str, figure: Option<String>) {
        self.row(Line::new(label, self.theme.muted), Line::new(or_unavailable(figure), self.theme.text));
    }

    fn row(&mut self, left: Line<'static>, right: Line<'static>) {
        self.rows.push(Row { left, right, is_heading: false });
    }
}
