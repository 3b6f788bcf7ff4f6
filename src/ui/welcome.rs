//! What an empty chat shows: a greeting, or the way to a first model.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::line::Line;
use crate::app::action::Action;
use crate::app::{App, Job, Offer, Progress, figures, text};
use crate::engine::model_name;
use crate::library::{STARTER, STARTER_BYTES};
use crate::theme::Theme;
use crate::units;

const FLAME: [&str; 3] = ["  ⢀⣆   ", " ⢀⣾⣿⣷⡀ ", " ⠘⢿⣿⡿⠃ "];
const BRACKET: [&str; 3] = ["╰──┬──╯", "╵", ""];
const TEXT_COLUMNS: usize = 72;

pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    let (width, height) = (TEXT_COLUMNS.min(area.width.into()), usize::from(area.height));
    let rows = |(words, style): (String, Style)| {
        text::wrap(&words, width).into_iter().map(move |row| (row.is_empty(), Line::new(row, style)))
    };
    let mut words: Vec<_> = paragraphs(app, theme).into_iter().flat_map(rows).collect();
    if words.len() > height {
        words.retain(|(is_blank, _)| !is_blank);
    }
    let flame = FLAME.map(|row| Line::new(row, if app.model.is_some() { theme.accent } else { theme.border }));
    let mut lines: Vec<_> = flame.into_iter().chain(BRACKET.map(|row| Line::new(row, theme.muted))).collect();
    if lines.len() + words.len() > height {
        lines.clear();
    }
    lines.extend(words.into_iter().map(|(_, line)| line));
    for (line, row) in lines.iter().zip(area.rows().skip(height.saturating_sub(lines.len()).div_ceil(2))) {
        line.draw_centred(row, cells);
    }
}

fn paragraphs(app: &App, theme: &Theme) -> Vec<(String, Style)> {
    let enter = Action::Send.key();
    let own = format!(
        "\nOr use your own: /model PATH loads a GGUF file or a Hugging Face folder. sconce also finds models in\n{}",
        app.settings.models_folder.display()
    );
    let (headline, detail) = match (&app.job, &app.model, &app.offer) {
        (Some(Job::Finding | Job::Downloading(_) | Job::Loading { .. }), ..) => {
            ("Getting the model ready".into(), "Write now if you like: your message will wait for it.".into())
        }
        (_, Some(model), _) => (
            format!("{} is ready", model.name),
            format!(
                "It runs on this machine, with a context of {}.\nWrite a message, or / for commands.",
                figures::tokens(model.context)
            ),
        ),
        (.., Some(Offer::Download { repo, progress })) => {
            (format!("Press {enter} to download {repo}"), format!("{}\n{own}", size(repo, *progress)))
        }
        (.., Some(Offer::Load(path))) => (format!("Press {enter} to load {}", model_name(path)), own),
        (.., None) => (
            "No model is loaded".into(),
            format!("For a small one ({} to download, once):\n/model {STARTER}\n{own}", units::bytes(STARTER_BYTES)),
        ),
    };
    vec![(headline, theme.key), (detail, theme.muted)]
}

fn size(repo: &str, progress: Option<Progress>) -> String {
    match progress {
        Some(Progress { done: done @ 1.., total }) => {
            format!("It resumes at {} of {}.", units::bytes(done), units::bytes(total))
        }
        _ if repo == STARTER => {
            format!("A small model to start with: {} from Hugging Face.", units::bytes(STARTER_BYTES))
        }
        _ => "It comes from Hugging Face.".into(),
    }
}
