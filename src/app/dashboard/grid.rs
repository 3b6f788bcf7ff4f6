//! Where each panel goes. One for which there is no room is still reached by zooming.

use ratatui::layout::Rect;

use super::Panel::{self, *};
use crate::app::layout::take_top;
use crate::app::{App, text};

/// The borders and the headings of the table of answers.
pub const TABLE_FRAME_ROWS: u16 = 3;
const SIDE_BY_SIDE_COLUMNS: u16 = 70;
/// With their borders: the least in which Speed and Why say everything, and the least that the others need.
const TOP_ROWS: u16 = 7;
const MIDDLE_ROWS: u16 = 5;
const BOTTOM_ROWS: u16 = 4;

#[derive(Debug, Default)]
pub struct Grid {
    /// The sentence that says what is wrong, wrapped.
    pub problem: Vec<(String, Rect)>,
    pub panels: Vec<(Panel, Rect)>,
    /// The line that stands in for the GPUs' panel.
    pub no_gpu: Rect,
}

impl Grid {
    pub fn of(app: &App, mut area: Rect) -> Self {
        let (view, mut grid) = (app.dashboard_view(), Self::default());
        if let Some(problem) = view.problems().first().filter(|_| area.height >= TOP_ROWS) {
            let rows = text::wrap(problem, area.width.saturating_sub(4).into()).into_iter().take(2);
            grid.problem = rows.map(|row| (row, take_top(&mut area, 1))).collect();
        }
        if let Some(panel) = app.dashboard.zoom {
            grid.panels.push((panel, area));
            return grid;
        }
        let has_gpus = view.has_gpus();
        if !has_gpus && area.height > TOP_ROWS {
            area.height -= 1;
            grid.no_gpu = Rect { y: area.bottom(), height: 1, ..area };
        }
        if area.width < SIDE_BY_SIDE_COLUMNS {
            grid.stack(area, has_gpus);
        } else {
            grid.tile(area, has_gpus, app.size.height);
        }
        grid
    }

    fn stack(&mut self, mut area: Rect, has_gpus: bool) {
        let panels = &[Speed, Why, Cache, Memory, Cpu, Answers, Gpu][..6 + usize::from(has_gpus)];
        let count = (area.height / TOP_ROWS).clamp(1, panels.len() as u16);
        for (&panel, left) in panels.iter().zip((1..=count).rev()) {
            let rows = area.height.div_ceil(left);
            self.panels.push((panel, take_top(&mut area, rows)));
        }
    }

    /// Three rows of panels, with one edge running through them all.
    fn tile(&mut self, mut area: Rect, has_gpus: bool, screen_rows: u16) {
        let left = part(area.width, if area.width < 100 { 55 } else { 60 });
        let most = part(area.height, if has_gpus && area.height > 20 { 30 } else { 28 }).max(BOTTOM_ROWS);
        let bottom = match area.height {
            rows if rows + 1 < TOP_ROWS + MIDDLE_ROWS + BOTTOM_ROWS => 0,
            _ if has_gpus => most,
            // Whatever it holds, so that the panels above keep still.
            _ => (screen_rows / 6).clamp(BOTTOM_ROWS, most),
        };
        let upper = area.height - bottom;
        let top = match upper.checked_sub(MIDDLE_ROWS).filter(|&rest| rest >= MIDDLE_ROWS) {
            Some(rest) => part(upper, if has_gpus { 54 } else { 58 }).max(TOP_ROWS).min(rest),
            None => upper,
        };
        let [speed, why] = split(take_top(&mut area, top), left);
        let [beside_memory, memory] = split(take_top(&mut area, upper - top), left);
        let [cache, cpu] = split(beside_memory, part(left, if left < 60 { 66 } else { 62 }));
        let [table, gpu] = split(area, if has_gpus { left } else { area.width });
        let panels = [Speed, Why, Cache, Cpu, Memory, Answers, Gpu].into_iter();
        self.panels = panels.zip([speed, why, cache, cpu, memory, table, gpu]).collect();
        self.panels.retain(|(_, area)| !area.is_empty());
    }
}

fn part(whole: u16, percent: u32) -> u16 {
    (u32::from(whole) * percent / 100) as u16
}

fn split(area: Rect, columns: u16) -> [Rect; 2] {
    [Rect { width: columns, ..area }, Rect { x: area.x + columns, width: area.width - columns, ..area }]
}
