//! What a server reports of itself, in the places of the panels that only a local model can fill.

use ratatui::layout::Rect;

use super::Board;
use super::pieces::Row;
use crate::app::figures::or_unavailable;
use crate::engine::protocol::{Host, ServerFigures, UNKNOWN_CONTEXT};
use crate::ui::line::Line;
use crate::ui::readings;
use crate::units;

impl Board<'_> {
    pub fn server(&mut self, (host, figures): &(&Host, ServerFigures), area: Rect) {
        let theme = self.theme;
        let mut inner = self.frame(area, "The server says", Line::new(host.product, theme.key));
        self.footer(inner, [self.label(host.url.clone())]);
        let figures = readings::of_server(figures, self.view.model.map_or(UNKNOWN_CONTEXT, |model| model.context));
        let row = |(label, figure)| Row {
            rank: 0,
            left: self.label(label),
            right: Line::new(or_unavailable(figure), theme.text),
        };
        let rows = match usize::from(inner.height) >= figures.len() {
            true => figures.map(row).into(),
            false => self.flowed(0, figures.map(|(label, figure)| self.figure(label, figure)), inner.width),
        };
        self.rows(rows, &mut inner);
    }

    pub fn servers_cache(&mut self, share: Option<f64>, area: Rect) {
        let (theme, percent) = (self.theme, or_unavailable(share.map(units::percent)));
        let mut inner = self.frame(area, "Server's KV cache", Line::new(percent, theme.key));
        match share {
            Some(_) => self.rows(vec![Row::new(0, self.meter(share, &theme.water, inner.width.into()))], &mut inner),
            None => self.notice("not reported", inner),
        }
    }
}
