//! The rail folded into one row, for a narrow screen.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::line::Line;
use super::readings;
use crate::app::App;
use crate::app::figures::or_unavailable;
use crate::theme::Theme;
use crate::units;

pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    let labelled = |label, figure| Line::new(label, theme.muted).and(figure, theme.text);
    let vram = readings::vram(app);
    let parts = [
        match app.meters.decode_tok_s {
            Some(_) => Line::new(readings::speed(app), theme.accent),
            None => labelled("Speed ", readings::speed(app)),
        },
        match app.live().server() {
            Some((_, figures)) => labelled("server's KV ", or_unavailable(figures.kv_share.map(units::percent))),
            None => labelled("KV ", or_unavailable(readings::context(app))),
        },
        labelled("RAM ", or_unavailable(app.meters.machine.resident_bytes.map(units::bytes))),
        if vram == readings::NO_GPU { Line::new(vram, theme.muted) } else { labelled("VRAM ", vram) },
        labelled("CPU ", readings::cpu(app)),
    ];
    Line::fitting(parts, &Line::new(" · ", theme.border), area.width.into()).draw(area, cells);
}
