//! The processor: each core, and their mean over time.

use ratatui::layout::Rect;

use super::Board;
use super::graph::{Graph, Scale};
use crate::app::figures::{self, or_unavailable};
use crate::app::layout::take_top;
use crate::ui::chart;
use crate::ui::line::Line;
use crate::units;

/// A core's number, a short meter, its figure, and the gap to the next.
const CORE_COLUMNS: usize = 15;

impl Board<'_> {
    pub fn cpu(&mut self, area: Rect) {
        let (machine, history, theme) = (&self.view.meters.machine, &self.view.meters.history, self.theme);
        let mean = or_unavailable(figures::cpu_busy(machine).map(units::percent));
        let mut inner = self.frame(area, "CPU", Line::new(mean, theme.key));
        let ours = machine.own_cpu.map(|cores| format!("{cores:.1}{}", if inner.width >= 16 { " cores" } else { "" }));
        let name = machine.cpu.name.as_ref().map(|name| self.label(name.replace("(R)", "").replace("(TM)", "")));
        self.footer(inner, [self.figure("ours", ours)].into_iter().chain(name));
        if inner.is_empty() {
            return;
        }
        let (cores, width) = (&machine.cores, usize::from(inner.width));
        let most_rows = usize::from(if inner.height > 4 { inner.height * 2 / 3 } else { inner.height });
        let most_across = ((width + 2) / CORE_COLUMNS).max(1);
        if cores.len() <= most_rows * most_across {
            let across = cores.len().div_ceil((most_rows / 2).max(2).min(most_rows)).clamp(1, most_across);
            self.core_meters(cores, across, take_top(&mut inner, cores.len().div_ceil(across) as u16));
        } else {
            let levels: Vec<_> = chart::averaged(cores, most_rows * width).collect();
            let rows = levels.len().div_ceil(width);
            self.core_levels(&levels, take_top(&mut inner, rows as u16));
        }
        if inner.height >= 7 {
            take_top(&mut inner, 1);
        }
        self.timeline(
            &Graph { series: &history.cpu, end: history.sampled, scale: Scale::Percent, ramp: &theme.load },
            inner,
        );
    }

    /// Numbered down each of `across` columns.
    fn core_meters(&mut self, cores: &[f32], across: usize, area: Rect) {
        let (pitch, digits) = ((area.width + 2) / across as u16, cores.len().saturating_sub(1).to_string().len());
        for (index, &busy) in cores.iter().enumerate() {
            let (column, row) = (index as u16 / area.height, index as u16 % area.height);
            let mut place = Rect::new(area.x + column * pitch, area.y + row, pitch - 2, 1);
            let figure = Line::new(format!("{:>4}", units::percent(busy)), self.theme.text);
            let meter = |columns| self.meter(Some(busy.into()), &self.theme.load, columns);
            let row = self.gauge(0, [self.label(format!("{index:>digits$} ")), figure], place.width, meter);
            self.rows(vec![row], &mut place);
        }
    }

    /// A block for each.
    fn core_levels(&mut self, levels: &[f64], area: Rect) {
        let across = levels.len().div_ceil(area.height.into());
        let pitch = usize::from(area.width) / across;
        for (index, &busy) in levels.iter().enumerate() {
            for offset in 0..pitch - usize::from(pitch > 1) {
                let place = (area.x + (index % across * pitch + offset) as u16, area.y + (index / across) as u16);
                self.cells[place].set_char(chart::level(busy.min(0.8))).set_style(self.theme.load.at(busy));
            }
        }
    }
}
