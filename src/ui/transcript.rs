//! The messages and notices that are in view.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::header;
use super::line::Line;
use super::paint::Painter;
use crate::app::action::{Action, Verb};
use crate::app::modes::Mode;
use crate::app::transcript::Shown;
use crate::app::transcript::entry::{Entry, MARGIN_COLUMNS, Row};
use crate::app::{App, COPY, figures, text};
use crate::chat::Message;
use crate::engine::protocol::Served;
use crate::theme::Theme;

/// Returns the part of `area` below the last row.
pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) -> Rect {
    let rows = if app.shows_dashboard() { app.transcript.tail(area) } else { app.transcript.visible(area) };
    let current = &if let Some(Mode::Find(find)) = &app.mode { find.current() } else { None };
    for (shown, area) in rows.iter().zip(area.rows()) {
        match shown.entry.id().and_then(|id| app.transcript.chat().get(id)) {
            Some(message) => {
                draw_message(&Painter { app, message, body: &shown.entry.body, theme, current }, shown, area, cells)
            }
            None => draw_note(shown, theme, area, cells),
        }
    }
    let used = rows.len() as u16;
    Rect { y: area.y + used, height: area.height - used, ..area }
}

fn margin(mark: &str) -> String {
    format!("{mark:MARGIN_COLUMNS$}")
}

fn draw_note(shown: &Shown, theme: &Theme, area: Rect, cells: &mut Buffer) {
    let Row::Body(row) = &shown.row else { return };
    let (mark, mark_style, style) =
        if shown.entry.kind.is_error() { ("✗", theme.error, theme.error) } else { ("·", theme.accent, theme.muted) };
    let start = Line::new(margin(if shown.index == 1 { mark } else { "" }), mark_style);
    row.spans.iter().fold(start, |line, span| line.and(&span.text, style)).draw(area, cells);
}

pub fn draw_message(painter: &Painter, shown: &Shown, area: Rect, cells: &mut Buffer) {
    let Painter { app, message, theme, .. } = *painter;
    match &shown.row {
        Row::Gap => return,
        Row::Name => draw_name(app, (message, shown.entry), theme, area, cells),
        Row::Fold => fold(app, message, shown.entry, theme, area.width.into()).draw(area, cells),
        Row::Reasoning(row) => Line::new(margin("┆"), theme.border).then(painter.reasoning(row)).draw(area, cells),
        Row::Body(row) if row.is_code_label && app.settings.mouse && !app.shows_columns() => {
            painter.body(row).draw_beside(&Line::new(COPY, theme.border), area, cells);
        }
        Row::Body(row) => painter.body(row).draw(area, cells),
        Row::Pictures(row) => super::thumbnails::draw(message, *row, app.settings.depth, area, cells),
        Row::Footer(text) => Line::new(text, theme.muted).draw(area, cells),
    }
    if app.selected() == Some(message.id) && area.x > 0 {
        Line::new("▌", theme.accent).draw(Rect { x: area.x - 1, width: 1, ..area }, cells);
    }
}

fn draw_name(app: &App, (message, entry): (&Message, &Entry), theme: &Theme, mut area: Rect, cells: &mut Buffer) {
    if let Some(mark) = app.transcript.branch_mark(message).map(|mark| Line::new(mark, theme.accent)) {
        mark.draw_right(area, cells);
        area.width = area.width.saturating_sub(mark.width() as u16 + 1);
    }
    let style =
        |own: ratatui::style::Style| if app.selected() == Some(message.id) { own.patch(theme.selected) } else { own };
    let (name, mut end) = match &message.answer {
        Some(answer) => {
            let server = Served::of(&answer.author.path).map(|served| format!(" · on {}", served.server));
            let end = header::specialists_of(app, &answer.author, theme).and(server.unwrap_or_default(), theme.muted);
            let name = if answer.author.model.is_empty() { "assistant" } else { &answer.author.model };
            (
                Line::new(name, style(theme.assistant)),
                end.and(if answer.is_edited { " · edited" } else { "" }, theme.muted),
            )
        }
        None => (Line::new("you", style(theme.user)), Line::default()),
    };
    if message.is_left_out {
        end = end.and(" · left out of the context", theme.warning);
    } else if message.is_pinned {
        end = end.and(" · pinned", theme.accent);
    } else if entry.is_unseen {
        end = end.and(" · no longer in the context", theme.warning);
    }
    name.draw_before(&end, area, cells);
}

/// While the model thinks, its latest words run through the fold.
fn fold(app: &App, message: &Message, entry: &Entry, theme: &Theme, width: usize) -> Line<'static> {
    let parts = message.parts();
    let is_thinking = parts.is_thinking && app.being_written() == Some(message.id);
    let tokens = app.tokens_of(message.id).partition_point(|token| token.bytes.start < parts.body.start);
    let mark = margin(if entry.is_unfolded { "▾" } else { "▸" });
    let mut line = Line::new(mark, theme.accent).and(if is_thinking { "Thinking" } else { "Reasoning" }, theme.muted);
    if tokens > 0 && !is_thinking {
        line = line.and(format!(" · {}", figures::tokens(tokens)), theme.muted);
    }
    let room = width.saturating_sub(line.width() + 2);
    if is_thinking && !entry.is_unfolded {
        let reasoning = &message.text[parts.reasoning.unwrap_or_default()];
        let latest = &reasoning[reasoning.floor_char_boundary(reasoning.len().saturating_sub(4 * room))..];
        return line.and(format!("  {}", text::end(&latest.replace(char::is_whitespace, " "), room)), theme.reasoning);
    }
    let is_offered = !app.shows_columns() && app.target(Verb::Fold).is_ok_and(|target| target.id == message.id);
    let offer =
        format!(" · {} {}", app.key(Action::On(Verb::Fold)), if entry.is_unfolded { "folds it" } else { "shows it" });
    if is_offered && text::width(&offer) <= room { line.and(offer, theme.muted) } else { line }
}
