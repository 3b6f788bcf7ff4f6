//! Where each part of the screen goes. Scrolling and editing need this as much as drawing does.

use ratatui::layout::{Margin, Rect};

use super::modes::{Mode, setting};
use super::prompt::RUNNERS_UP;
use super::{App, help};

const RAIL_FROM_COLUMNS: u16 = 100;
const RAIL_COLUMNS: u16 = 34;
/// With its border.
const HELP_COLUMNS: u16 = help::WIDTH as u16 + 4;
const QUEUE_ROWS: usize = 3;
const FILE_ROWS: usize = 3;
const LISTED_ROWS: usize = 10;
/// With less than this the picker takes the rail's room too.
const PICKER_COLUMNS: u16 = 80;
/// So does a comparison, with less than this for each answer.
const COMPARED_COLUMNS: u16 = 42;
/// All of the picker but its lists, in which an item takes two rows.
const PICKER_FRAME_ROWS: usize = 12;
/// Less of the chat than this would only be clutter above the picker.
const GLIMPSE_ROWS: u16 = 5;

/// A part for which there is no room is empty.
#[derive(Debug)]
pub struct Layout {
    pub header: Rect,
    /// Takes the room of the rail, and of all but the end of the transcript.
    pub dashboard: Rect,
    pub transcript: Rect,
    /// Progress, or the sign that there is more below.
    pub activity: Rect,
    /// The progress of a download beside the chat.
    pub pull: Rect,
    /// A switch that waits.
    pub pending: Rect,
    pub queue: Rect,
    /// What the draft attaches.
    pub files: Rect,
    /// The list or panel that is open, with its border.
    pub panel: Rect,
    /// With its border, if there is room for one.
    pub input: Rect,
    pub draft: Rect,
    /// Stands in for the rail on a narrow screen.
    pub status: Rect,
    pub hints: Rect,
    pub rail: Rect,
    /// Stands in for the input while it is open. With its border.
    pub picker: Rect,
    /// What the help is centred in.
    behind_help: Rect,
}

impl Layout {
    pub fn of(app: &App) -> Self {
        let mut layout = Self::arranged(app, app.picker.is_some());
        if app.picker.is_some() && app.dashboard.is_open {
            // The picker lies over the panels, which stay where they were.
            (layout.dashboard, layout.transcript) = (Self::arranged(app, false).dashboard, Rect::default());
        }
        layout
    }

    fn arranged(app: &App, has_picker: bool) -> Self {
        let screen = Rect::from((Default::default(), app.size));
        let rows_from = |height: u16, rows: u16| if screen.height >= height { rows } else { 0 };
        let mut rest = screen;
        let hints = padded(take_bottom(&mut rest, rows_from(4, 1)));
        let above_hints = rest;
        let header = padded(Rect { height: rows_from(6, 1), ..rest });
        (rest.y, rest.height) = (header.height, rest.height - header.height);

        let rail_from = match has_picker {
            true => PICKER_COLUMNS + RAIL_COLUMNS,
            false if app.shows_columns() => COMPARED_COLUMNS * app.column_count() as u16 + RAIL_COLUMNS,
            false => RAIL_FROM_COLUMNS,
        };
        let has_instruments = !app.dashboard.is_open;
        let rail_columns =
            if has_instruments && screen.width >= rail_from && screen.height >= 14 { RAIL_COLUMNS } else { 0 };
        rest.width -= rail_columns;
        let rail = Rect { x: rest.right(), width: rail_columns, ..rest };
        let status = padded(take_bottom(&mut rest, rows_from(10, u16::from(has_instruments && rail.is_empty()))));

        let border = if screen.width >= 12 && screen.height >= 8 { Margin::new(2, 1) } else { Margin::new(0, 0) };
        let draft_rows = app.input().text().height(wrap_width(rest.width - 2 * border.horizontal));
        let draft_rows = draft_rows.min(usize::from(screen.height / 3).max(1)) as u16;
        let (picker, input, files, queue, pending);
        if has_picker {
            let room = rest.height.saturating_sub(rows_from(12, 1));
            let wanted = (PICKER_FRAME_ROWS + 2 * app.picker_rows().clamp(4, 12)) as u16;
            picker = take_bottom(&mut rest, if room < wanted + GLIMPSE_ROWS { room } else { wanted });
            (input, files, queue, pending) = Default::default();
        } else {
            picker = Rect::default();
            let has_input = !matches!(&app.mode, Some(mode @ (Mode::Tuning(_) | Mode::Odds(_) | Mode::Compare)) if mode.field().is_none());
            input = take_bottom(&mut rest, if has_input { draft_rows + 2 * border.vertical } else { 0 });
            let file_rows = if app.mode.is_some() { 0 } else { app.listed_files().len().min(FILE_ROWS) };
            files = padded(take_bottom(&mut rest, rows_from(10, file_rows as u16)));
            queue = padded(take_bottom(&mut rest, rows_from(12, app.queue.len().min(QUEUE_ROWS) as u16)));
            pending = padded(take_bottom(&mut rest, rows_from(10, app.pending_words().is_some().into())));
        }
        let pull_rows = rows_from(10, (!app.pulls.is_empty()).into());
        let panel_rows = match &app.mode {
            Some(Mode::Chats(_) | Mode::Compare) => rest.height.saturating_sub(pull_rows),
            Some(Mode::Overriding(list)) => {
                (app.alternatives(list).len().clamp(3, LISTED_ROWS) as u16 + 2).min(rest.height.div_ceil(2))
            }
            Some(Mode::Odds(_)) if app.changes.is_some() => 5.min(rest.height.div_ceil(2)),
            Some(Mode::Tuning(_)) => setting::ALL.len() as u16 + 2,
            Some(Mode::Themes(themes)) => {
                (themes.names().len().clamp(1, LISTED_ROWS) as u16 + 2).min(rest.height.div_ceil(2))
            }
            Some(Mode::Getting(_)) => app.choices_to_get().len().clamp(4, LISTED_ROWS) as u16 + 2,
            Some(Mode::Odds(_)) => (RUNNERS_UP as u16 + 3).min(rest.height.div_ceil(2)),
            _ => 0,
        };
        let panel = take_bottom(&mut rest, panel_rows);
        let pull = padded(take_bottom(&mut rest, pull_rows));
        let has_activity = !app.dashboard.is_open || app.job.is_some() && (has_picker || !app.is_streaming());
        let activity = padded(take_bottom(&mut rest, rows_from(5, has_activity.into())));
        // What comes and goes above the input takes its rows from the chat, so that the panels keep still.
        let tail = (screen.height / 11).min(6);
        let tail = tail.saturating_sub(
            activity.height + pull.height + pending.height + queue.height + files.height + draft_rows.saturating_sub(1),
        );
        let rows = if app.dashboard.is_open { rest.height.saturating_sub(tail) } else { 0 };
        let dashboard = take_top(&mut rest, rows);

        let behind_help =
            Rect { width: if rest.width >= HELP_COLUMNS { rest.width } else { screen.width }, ..above_hints };
        let (transcript, draft) = (padded(rest), input.inner(border));
        Self {
            header,
            dashboard,
            transcript,
            activity,
            pull,
            pending,
            queue,
            files,
            panel,
            input,
            draft,
            status,
            hints,
            rail,
            picker,
            behind_help,
        }
    }

    pub fn draft_width(&self) -> usize {
        wrap_width(self.draft.width)
    }

    /// With its border.
    pub fn help(&self) -> Rect {
        // A sliver of the chat on either side would only be clutter.
        let width = if self.behind_help.width < HELP_COLUMNS + 12 { self.behind_help.width } else { HELP_COLUMNS };
        Rect { x: self.behind_help.x + (self.behind_help.width - width) / 2, width, ..self.behind_help }
    }

    pub fn help_text(&self) -> Rect {
        self.help().inner(Margin::new(2, 1))
    }
}

/// Leaves a column for the cursor after the last character.
fn wrap_width(columns: u16) -> usize {
    usize::from(columns.saturating_sub(1)).max(1)
}

pub fn take_top(area: &mut Rect, rows: u16) -> Rect {
    let top = Rect { height: rows.min(area.height), ..*area };
    (area.y, area.height) = (top.bottom(), area.height - top.height);
    top
}

fn take_bottom(area: &mut Rect, rows: u16) -> Rect {
    let height = rows.min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

fn padded(area: Rect) -> Rect {
    if area.width >= 12 { Rect { x: area.x + 1, width: area.width - 2, ..area } } else { area }
}
