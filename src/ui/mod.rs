//! Draws the state of the chat into a buffer. No I/O happens here.

mod activity;
mod changes;
mod chart;
mod chats;
mod comparison;
mod completions;
mod dashboard;
mod getting;
mod header;
mod help;
mod hints;
mod input;
mod line;
mod odds;
mod overriding;
mod pages;
mod paint;
mod panel;
mod picker;
mod queue;
mod rail;
mod readings;
mod status;
#[cfg(test)]
mod tests;
mod themes;
mod thumbnails;
mod transcript;
mod tuning;
mod welcome;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use thumbnails::Thumbnail;

use crate::app::App;
use crate::theme::Theme;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub cells: Buffer,
    /// `None` hides it.
    pub cursor: Option<Position>,
    pub thumbnails: Vec<Thumbnail>,
}

pub fn draw(app: &App, theme: &Theme) -> Frame {
    let layout = app.layout();
    let mut cells = Buffer::filled(Rect::from((Position::ORIGIN, app.size)), line::blank(theme));
    header::draw(app, theme, layout.header, &mut cells);
    dashboard::draw(app, theme, layout.dashboard, &mut cells);
    if app.dashboard.is_open && app.picker.is_some() {
        line::clear(
            theme,
            [layout.pull, layout.activity].into_iter().filter(|row| !row.is_empty()).fold(layout.picker, Rect::union),
            &mut cells,
        );
    }
    let unused = transcript::draw(app, theme, layout.transcript, &mut cells);
    if !app.transcript.has_messages() && app.picker.is_none() && !app.shows_dashboard() {
        welcome::draw(app, theme, unused, &mut cells);
    }
    activity::draw(app, theme, &layout, &mut cells);
    queue::draw_pending(app, theme, layout.pending, &mut cells);
    queue::draw(app, theme, layout.queue, &mut cells);
    queue::draw_files(app, theme, layout.files, &mut cells);
    panel::draw(app, theme, layout.panel, &mut cells);
    let cursor = input::draw(app, theme, &layout, &mut cells).or(picker::draw(app, theme, layout.picker, &mut cells));
    rail::draw(app, theme, layout.rail, &mut cells);
    status::draw(app, theme, layout.status, &mut cells);
    hints::draw(app, theme, layout.hints, &mut cells);
    completions::draw(app, theme, &layout, &mut cells);
    help::draw(app, theme, &layout, &mut cells);
    let thumbnails = thumbnails::in_view(app, layout.transcript, &cells);
    Frame { cells, cursor: cursor.filter(|_| app.help.is_none()), thumbnails }
}
