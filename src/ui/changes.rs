//! A token's probability with the specialists, beside the base model's.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::line::{self, Line};
use super::odds;
use super::panel::Panel;
use crate::app::modes::changes::{Changes, distance};
use crate::app::text;
use crate::units;

const LABEL_COLUMNS: usize = 18;

pub fn draw(changes: &Changes, token: usize, panel: &Panel, cells: &mut Buffer) {
    let (theme, all) = (panel.theme, &changes.contrasts);
    let Some(contrast) = all.get(token) else { return };
    let legend = odds::legend(["far from the base", "the same"], theme);
    let mean = all.iter().map(distance).sum::<f32>() / all.len() as f32;
    let others = all.iter().filter(|contrast| contrast.instead.is_some()).count();
    let foot = format!(
        "{:.1}% apart on average · the base prefers another for {} of them",
        100.0 * mean,
        units::count(others)
    );
    panel.frame(&odds::title(token, all.len()), legend, Line::new(foot, theme.muted), cells);

    let mut rows = vec![
        (changes.label.as_str(), &contrast.text, contrast.logprob),
        ("base", &contrast.text, contrast.base_logprob),
    ];
    rows.extend(contrast.instead.as_ref().map(|other| ("base prefers", &other.text, other.logprob)));
    for (index, ((label, spelling, logprob), row)) in rows.into_iter().zip(panel.inner.rows()).enumerate() {
        let columns = LABEL_COLUMNS.min(usize::from(row.width) / 3);
        let label = Line::new(
            text::start_in_one_row(label, LABEL_COLUMNS),
            if index == 0 { theme.specialist } else { theme.muted },
        );
        label.draw(Rect { width: columns.saturating_sub(1) as u16, ..row }, cells);
        odds::draw_token(spelling, logprob, index == 0, theme, line::indent(row, columns), cells);
    }
}
