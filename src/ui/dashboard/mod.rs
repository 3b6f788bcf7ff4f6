//! The dashboard: a file for each panel, and the pieces that they are made of.

mod answers;
mod cache;
mod cpu;
mod experts;
mod gpu;
mod graph;
mod memory;
mod page_map;
mod pieces;
mod server;
mod speed;
#[cfg(test)]
mod tests;
mod why;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};

use super::line::Line;
use crate::app::App;
use crate::app::dashboard::{Grid, Panel, Span, View};
use crate::theme::Theme;

struct Board<'a> {
    view: View<'a>,
    span: Span,
    is_paused: bool,
    times_layers: bool,
    theme: &'a Theme,
    cells: &'a mut Buffer,
}

pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    if area.is_empty() {
        return;
    }
    let (grid, dashboard) = (Grid::of(app, area), &app.dashboard);
    for (index, (text, row)) in grid.problem.iter().enumerate() {
        let line = Line::new(if index == 0 { "▲ " } else { "  " }, theme.warning).and(text, theme.warning);
        line.draw(row.inner(Margin::new(1, 0)), cells);
    }
    let mut board = Board {
        view: app.dashboard_view(),
        span: dashboard.span,
        is_paused: dashboard.is_paused(),
        times_layers: dashboard.times_layers,
        theme,
        cells,
    };
    board.no_gpu(grid.no_gpu);
    let view = board.view;
    let server = view.server();
    for (panel, area) in grid.panels {
        match panel {
            Panel::Why if let Some(server) = &server => board.server(server, area),
            Panel::Cache if let Some((_, figures)) = &server => board.servers_cache(figures.kv_share, area),
            Panel::Speed => board.speed(area),
            Panel::Why => board.why(area),
            Panel::Cache => board.cache(area),
            Panel::Cpu => board.cpu(area),
            Panel::Memory => board.memory(area),
            Panel::Answers => board.answers(area, dashboard.scrolled),
            Panel::Gpu => board.gpus(area),
        }
    }
}
