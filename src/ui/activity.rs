//! The row above the input: the progress of a long job, and the sign that there is more below.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::chart;
use super::line::Line;
use crate::app::action::Action;
use crate::app::layout::Layout;
use crate::app::{App, Download, Job, Progress, figures};
use crate::engine::model_name;
use crate::engine::protocol::{Served, Stage};
use crate::theme::Theme;
use crate::units;

const BAR_COLUMNS: std::ops::Range<usize> = 10..40;

pub fn draw(app: &App, theme: &Theme, layout: &Layout, cells: &mut Buffer) {
    app.pulls.front().into_iter().for_each(|pull| draw_download(&pull.download, theme, layout.pull, cells));
    let mut area = layout.activity;
    if !app.dashboard.is_open && app.transcript.has_more_below(layout.transcript) {
        let sign = Line::new(" ↓ more below ", theme.accent).and(app.key(Action::Bottom), theme.muted);
        sign.draw_right(area, cells);
        area.width = area.width.saturating_sub(sign.width() as u16);
    }
    let (verb, subject, progress, details) = match &app.job {
        None => return,
        Some(_) if app.stopping => ("Stopping", String::new(), None, Vec::new()),
        Some(Job::Finding) => ("Looking for a model", String::new(), None, Vec::new()),
        Some(Job::Downloading(download)) => return draw_download(download, theme, area, cells),
        Some(Job::Loading { path, stage, progress }) => {
            let verb = match stage {
                Stage::Quantising => "Quantising",
                _ if Served::of(path).is_some() => "Connecting to",
                _ => "Loading",
            };
            (verb, model_name(path), *progress, Vec::from_iter(progress.map(bytes)))
        }
        Some(Job::Adapting { choices, .. }) => {
            let names: Vec<_> = choices.iter().map(|choice| choice.specialist.name.as_str()).collect();
            (
                "Switching to",
                if names.is_empty() { "the base model".into() } else { names.join(" + ") },
                None,
                Vec::new(),
            )
        }
        Some(Job::Unloading(path)) => ("Unloading", model_name(path), None, Vec::new()),
        Some(Job::Clearing) => ("Clearing the KV cache", String::new(), None, Vec::new()),
        Some(Job::Routing { progress: Some(done), .. }) => {
            ("Preparing the router", String::new(), Some(*done), Vec::new())
        }
        Some(Job::Routing { message, .. }) if message.is_empty() => {
            ("Preparing the router", String::new(), None, Vec::new())
        }
        Some(Job::Routing { .. }) => ("Choosing a specialist", String::new(), None, Vec::new()),
        Some(Job::Likening(_)) => ("Embedding", String::new(), None, Vec::new()),
        Some(Job::Contrasting { label, progress, .. }) => {
            ("Holding the base against", label.clone(), *progress, Vec::new())
        }
        Some(Job::Comparing(_)) => ("Writing the columns", String::new(), None, Vec::new()),
        Some(Job::Answering(_)) if let Some((host, silence)) = app.host().zip(app.meters.silence) => {
            ("Waiting for", format!("{}, silent for {} s", host.name, silence.as_secs()), None, Vec::new())
        }
        // The picker may cover the answer.
        Some(Job::Answering(turn)) if turn.tokens > 0 && turn.progress.is_none() && app.picker.is_some() => {
            let line =
                Line::new("Answering", theme.accent).and(format!("  {}", figures::tokens(turn.tokens)), theme.muted);
            let next = app.pending_words().map(|words| Line::new("   next ", theme.specialist).and(words, theme.muted));
            return line.then(next.unwrap_or_default()).draw(area, cells);
        }
        Some(Job::Answering(turn)) if turn.tokens > 0 && turn.progress.is_none() => return,
        Some(Job::Answering(turn)) => {
            let tokens = |Progress { done, total }| {
                format!("{} / {} tokens", units::count(done as usize), units::count(total as usize))
            };
            match turn.progress {
                None if let Some(host) = app.host() => ("Waiting for", host.name.clone(), None, Vec::new()),
                None => ("Reading the prompt", String::new(), None, Vec::new()),
                Some((Stage::Reading, read)) => ("Reading the prompt", String::new(), Some(read), vec![tokens(read)]),
                Some((Stage::Briefing, read)) => {
                    ("The draft model is reading", String::new(), Some(read), vec![tokens(read)])
                }
                Some((Stage::Looking, done)) => ("Looking at the picture", String::new(), Some(done), Vec::new()),
                Some((Stage::Embedding, done)) => ("Indexing older messages", String::new(), Some(done), Vec::new()),
                // Only a model on a GPU moves, and only one on the CPU has another draft for it.
                Some((_, loaded)) if !app.runs_on_a_gpu() => {
                    ("Loading the draft model", String::new(), Some(loaded), vec![bytes(loaded)])
                }
                Some((_, loaded)) => ("Moving the model", String::new(), Some(loaded), vec![bytes(loaded)]),
            }
        }
    };
    draw_progress(verb, &subject, progress, &details, theme, area, cells);
}

fn bytes(Progress { done, total }: Progress) -> String {
    format!("{} / {}", units::bytes(done), units::bytes(total))
}

fn draw_download(download: &Download, theme: &Theme, area: Rect, cells: &mut Buffer) {
    let mut details = Vec::from_iter(download.progress.map(bytes));
    if let (Some(progress), Some(speed @ 1.0..)) = (download.progress, download.bytes_per_s) {
        details.push(format!("{}/s", units::bytes(speed as u64)));
        details.push(time_left(progress.total.saturating_sub(progress.done) as f64 / speed));
    }
    draw_progress("Downloading", download.name(), download.progress, &details, theme, area, cells);
}

fn draw_progress(
    verb: &str,
    subject: &str,
    progress: Option<Progress>,
    details: &[String],
    theme: &Theme,
    area: Rect,
    cells: &mut Buffer,
) {
    let verb = Line::new(verb, theme.accent);
    let named = if subject.is_empty() { verb.clone() } else { verb.clone().and(format!(" {subject}"), theme.text) };
    match progress.filter(|progress| progress.total > 0) {
        Some(progress) => draw_bar([named, verb], progress, details, theme, area, cells),
        None => named.and("…", theme.muted).draw(area, cells),
    }
}

/// The bar keeps its length as the figures beside it change, and the name gives way to both.
fn draw_bar(
    [named, verb]: [Line; 2],
    progress: Progress,
    details: &[String],
    theme: &Theme,
    area: Rect,
    cells: &mut Buffer,
) {
    const DETAIL_COLUMNS: usize = 28;
    let width = usize::from(area.width);
    let label = if named.width() + BAR_COLUMNS.start + DETAIL_COLUMNS <= width { named } else { verb };
    let room = width.saturating_sub(label.width() + DETAIL_COLUMNS);
    let columns = (room / 2).clamp(BAR_COLUMNS.start, BAR_COLUMNS.end);
    let share = chart::share(progress.done, progress.total);
    let bar = chart::bar(&[(share, '━', theme.accent)], ('─', theme.border), columns);
    let start = label.and(" ", theme.text).then(bar).and(format!(" {:>3}%", (share * 100.0) as u32), theme.text);
    let details = details.iter().map(|detail| Line::new(detail, theme.muted));
    Line::fitting([start].into_iter().chain(details), &Line::new("  ", theme.text), width).draw(area, cells);
}

fn time_left(seconds: f64) -> String {
    if seconds < 90.0 { format!("~{seconds:.0} s left") } else { format!("~{:.0} min left", seconds / 60.0) }
}
