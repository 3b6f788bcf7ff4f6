//! The columns of a comparison, below the message that they answer.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use ratatui::widgets::{Block, BorderType, Widget};

use super::line::Line;
use super::paint::Painter;
use super::{chart, transcript};
use crate::app::comparing::{Comparison, Seat, frames};
use crate::app::{App, figures, modes, text};
use crate::engine::protocol::{Stage, StopReason};
use crate::theme::Theme;
use crate::units;

pub fn draw(app: &App, comparison: &Comparison, theme: &Theme, panel: Rect, cells: &mut Buffer) {
    let ((top, frames), chat) = (frames(panel, comparison.seats.len()), app.transcript.chat());
    if let Some(question) = comparison.question.and_then(|id| chat.get(id)) {
        let words = text::start_in_one_row(&question.text, top.width.into());
        Line::new(" you  ", theme.user).and(words, theme.text).draw(top, cells);
    }
    for (index, (seat, frame)) in comparison.seats.iter().zip(frames).enumerate() {
        let (area, Some(message)) = (modes::inside(frame), chat.get(seat.message)) else { continue };
        let (rows, more) = comparison.visible(seat, area);
        if area != frame {
            let is_highlighted = index == comparison.highlight;
            let (kind, style) =
                if is_highlighted { (BorderType::Thick, theme.accent) } else { (BorderType::Rounded, theme.border) };
            Block::bordered().border_type(kind).border_style(style).render(frame, cells);
            let author =
                message.answer.as_ref().map(|answer| &answer.author).filter(|author| !author.specialists.is_empty());
            let colour =
                author.map_or(theme.assistant, |author| theme.part(app.colour_of(author)).add_modifier(Modifier::BOLD));
            let edge = Rect { x: frame.x + 1, width: frame.width - 2, ..frame };
            let [above, below] = [(more[0], " ↑ "), (more[1], " ↓ ")]
                .map(|(has, sign)| Line::new(if has { sign } else { "" }, theme.accent));
            let title = Line::new(format!(" {} ", index + 1), theme.key).and(format!("{} ", seat.label), colour);
            title.draw_beside(&above, edge, cells);
            let foot = foot(seat, theme, usize::from(edge.width).saturating_sub(below.width()));
            foot.draw_beside(&below, Rect { y: area.bottom(), ..edge }, cells);
        }
        let painter = Painter { app, message, body: &seat.entry.body, theme, current: &None };
        rows.iter().zip(area.rows()).for_each(|(shown, row)| transcript::draw_message(&painter, shown, row, cells));
        let rest = Rect { y: area.y + rows.len() as u16, height: area.height - rows.len() as u16, ..area };
        let (words, style) = state(seat, theme);
        text::wrap(&words, area.width.max(1).into()).iter().zip(rest.rows()).for_each(|(words, row)| {
            Line::new(words, style).draw(row, cells);
        });
    }
}

/// What a column says until it has text, and if it fails.
fn state(seat: &Seat, theme: &Theme) -> (String, ratatui::style::Style) {
    let words = match (&seat.ending, seat.progress) {
        (Some(Err(cause)), _) => return (format!("✗ {cause}"), theme.error),
        _ if seat.tokens > 0 || seat.ending.is_some() => String::new(),
        (_, None) => "Waiting…".into(),
        (_, Some((stage, progress))) => {
            let verb = match stage {
                Stage::Quantising => "Quantising",
                Stage::Reading | Stage::Briefing | Stage::Embedding => "Reading",
                Stage::Looking => "Looking",
                _ => "Loading",
            };
            format!("{verb} {}", units::percent(chart::share(progress.done, progress.total)))
        }
    };
    (words, theme.muted)
}

/// The speed is the last to give way, but for the word that the answer is not whole.
fn foot(seat: &Seat, theme: &Theme, width: usize) -> Line<'static> {
    let ending = match seat.ending {
        Some(Ok(StopReason::End | StopReason::Stop)) => Some("finished"),
        Some(Ok(StopReason::Length)) => Some("cut off"),
        Some(Ok(StopReason::Cancelled)) => Some("cancelled"),
        _ => None,
    };
    let speed = seat.tok_s().map(|tok_s| Line::new(figures::speed(tok_s), theme.accent));
    let (word, is_whole) = (ending.map(|word| Line::new(word, theme.muted)), ending == Some("finished"));
    let tokens = (seat.tokens > 0).then(|| Line::new(figures::tokens(seat.tokens), theme.muted));
    let parts = if is_whole { [speed, word, tokens] } else { [word, speed, tokens] }.into_iter().flatten();
    let line = Line::fitting(parts, &Line::new(" · ", theme.muted), width.saturating_sub(2));
    if line.width() == 0 { line } else { Line::new(" ", theme.text).then(line).and(" ", theme.text) }
}
