//! A token's probability beside those of its runners-up.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::chart;
use super::line::{self, Line};
use super::panel::Panel;
use crate::app::modes::odds::Inspecting;
use crate::app::{App, text};
use crate::theme::Theme;
use crate::units;

const TOKEN_COLUMNS: usize = 20;

pub fn draw(app: &App, Inspecting { message, token }: Inspecting, panel: &Panel, cells: &mut Buffer) {
    let (theme, tokens) = (panel.theme, app.tokens_of(message));
    let Some((chosen, message)) = tokens.get(token).zip(app.transcript.chat().get(message)) else { return };
    // Only a token that is nearly certain has no rival worth naming.
    let were_recorded = !chosen.runners_up.is_empty() || chosen.logprob.exp() > 0.9;
    let foot = if were_recorded { "" } else { "A GPU or a server gives runners-up only while this view is on." };
    let legend = legend(["unlikely", "certain"], theme);
    panel.frame(&title(token, tokens.len()), legend, Line::new(foot, theme.muted), cells);

    let mut rows: Vec<_> = chosen.runners_up.iter().map(|other| (other.text.as_str(), other.logprob, false)).collect();
    let place = rows.partition_point(|&(_, logprob, _)| logprob > chosen.logprob);
    rows.insert(place, (message.text.get(chosen.bytes.clone()).unwrap_or_default(), chosen.logprob, true));
    for (index, row) in panel.rows(place, rows.len(), 1, cells) {
        let (spelling, logprob, is_chosen) = rows[index];
        draw_token(spelling, logprob, is_chosen, theme, row, cells);
    }
}

pub fn title(token: usize, count: usize) -> String {
    format!("Token {} of {}", units::count(token + 1), units::count(count))
}

/// The colours of tokens, between the words for their two ends.
pub fn legend([low, high]: [&str; 2], theme: &Theme) -> Line<'static> {
    let steps = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0].into_iter();
    let ramp = steps.fold(Line::new(format!("{low} "), theme.muted), |line, share| line.and("■", theme.odds.at(share)));
    ramp.and(format!(" {high}"), theme.muted)
}

pub fn draw_token(spelling: &str, logprob: f32, is_chosen: bool, theme: &Theme, row: Rect, cells: &mut Buffer) {
    let (share, style) = (f64::from(logprob.exp()), if is_chosen { theme.key } else { theme.text });
    let name = match text::start_in_one_row(spelling, TOKEN_COLUMNS).replace(' ', "␣").replace('\t', "⇥") {
        name if name.is_empty() => Line::new("part of a character", theme.muted),
        name => Line::new(name, style),
    };
    name.draw(Rect { width: row.width.min(TOKEN_COLUMNS as u16), ..row }, cells);
    let rest = line::indent(row, TOKEN_COLUMNS.min(usize::from(row.width) / 2));
    let percent = if share < 0.001 { " <0.1% ".into() } else { format!("{:>5.1}% ", 100.0 * share) };
    let bar = chart::bar(&[(share, '━', theme.accent)], ('─', theme.border), usize::from(rest.width).saturating_sub(7));
    Line::new(percent, style).then(bar).draw(rest, cells);
}
