//! The top row: the model, its format, its specialists and the back end, and then the chat's title.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;

use super::line::{self, Line};
use crate::app::{App, figures};
use crate::chat::Author;
use crate::engine::protocol::KvType;
use crate::theme::Theme;

/// A title cut shorter than this says nothing.
const TITLE_COLUMNS: usize = 12;

pub fn draw(app: &App, theme: &Theme, mut area: Rect, cells: &mut Buffer) {
    // First, so that nothing can crowd it out.
    if let names @ [_, ..] = &app.destinations()[..] {
        let [whole, short] = [format!(" ↑ sent to {} ", names.join(", ")), " ↑ remote ".into()]
            .map(|words| Line::new(words, theme.warning.add_modifier(Modifier::REVERSED)));
        let mark = if 5 * whole.width() <= 3 * usize::from(area.width) { whole } else { short };
        mark.draw_right(area, cells);
        area.width = area.width.saturating_sub(mark.width() as u16 + 1);
    }
    let unsaved = Line::new(" not saved", if app.transcript.is_private { theme.warning } else { theme.error });
    if app.transcript.is_private || app.cannot_save {
        unsaved.draw_right(area, cells);
        area.width = area.width.saturating_sub(unsaved.width() as u16 + 1);
    }
    let title = Line::new(&app.transcript.chat().head().title, theme.muted);
    let wanted = if title.width() == 0 { 0 } else { title.width().min(2 * TITLE_COLUMNS) + 3 };
    let rest = line::indent(area, draw_model(app, theme, area, wanted, cells) + 3);
    if usize::from(rest.width) >= TITLE_COLUMNS.min(title.width()) {
        title.draw_right(rest, cells);
    }
}

/// Returns the columns that it takes. The back end and the threads give way to leave `spare` ones.
fn draw_model(app: &App, theme: &Theme, area: Rect, spare: usize, cells: &mut Buffer) -> usize {
    let (title, gap) = (Line::new("sconce", theme.assistant), Line::new("   ", theme.text));
    let Some((model, author)) = app.model.as_ref().zip(app.author()) else {
        let state = if app.job.is_some() { "" } else { "no model loaded" };
        let line = title.then(gap).and(state, theme.muted);
        line.draw(area, cells);
        return line.width();
    };
    let origin = model.quantised_from.as_ref().map(|format| format!(" (from {format})")).unwrap_or_default();
    let origin = if model.kv == KvType::Q8 { origin + " kv q8" } else { origin };
    let specialists = if author.specialists.is_empty() { Line::default() } else { Line::new("  ", theme.text) };
    let specialists = specialists.then(specialists_of(app, &author, theme));
    let specialists = specialists.and(if app.is_routing() { "   auto" } else { "" }, theme.specialist);
    // A GGUF file's name usually ends in its format.
    let name = model
        .name
        .strip_suffix(&model.format)
        .and_then(|name| name.strip_suffix(['-', '.', '_']))
        .unwrap_or(&model.name);
    let threads = format!("{} thread{}", model.threads, if model.threads == 1 { "" } else { "s" });

    // The title goes first, then the format gives way to any specialists or a GPU, and then the name is cut short.
    let (name, width) = (Line::new(name, theme.key), usize::from(area.width));
    let (backend, on_gpu) = (
        Line::new(model.host.as_ref().map_or(&*model.backend, |host| host.product), theme.muted),
        model.placement.gpu.is_some(),
    );
    let kept = if on_gpu { specialists.then(gap.clone()).then(backend.clone()) } else { specialists };
    let format = Line::new(format!(" {}", model.format).trim_end().to_owned(), theme.text);
    let whole = format.clone().and(origin, theme.muted).then(kept.clone());
    let has_kept = kept.width() > 0;
    let shorter = [format.then(kept.clone()), kept].into_iter().filter(|_| has_kept);
    let end = shorter.fold(whole, |end, shorter| if name.width() + end.width() <= width { end } else { shorter });
    let with_title = title.then(gap.clone()).then(name.clone());
    let start = if with_title.width() + end.width() <= width { with_title } else { name };
    if start.width() + end.width() > width {
        start.draw_before(&end, area, cells);
        return width;
    }
    let threads =
        (model.host.is_none() && (!on_gpu || model.placement.is_split())).then(|| Line::new(threads, theme.muted));
    let line = Line::fitting(
        [Some(start.then(end)), (!on_gpu).then_some(backend), threads].into_iter().flatten(),
        &gap,
        width.saturating_sub(spare),
    );
    line.draw(area, cells);
    line.width()
}

/// ` + sql 1.0 + shell 0.5`, to follow a model's name.
pub fn specialists_of(app: &App, author: &Author, theme: &Theme) -> Line<'static> {
    let style = theme.part(app.colour_of(author)).add_modifier(Modifier::BOLD);
    figures::credits(author)
        .into_iter()
        .fold(Line::default(), |line, credit| line.and(" + ", theme.muted).and(credit, style))
}
