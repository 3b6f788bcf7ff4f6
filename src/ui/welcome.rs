//! What an empty chat shows: a greeting, or the way to a first model.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::line::Line;
use crate::app::action::Action;
use crate::app::{App, Job, Offer, Progress, figures, text};
use crate::engine::model_name;
use crate::library::{STARTER, STARTER_BYTES, Suggestion};
use crate::theme::Theme;
use crate::units;

const FLAME: [&str; 3] = ["  ⢀⣆   ", " ⢀⣾⣿⣷⡀ ", " ⠘⢿⣿⡿⠃ "];
const BRACKET: [&str; 3] = ["╰──┬──╯", "╵", ""];
const TEXT_COLUMNS: usize = 72;
const SPECIALISTS_NAMED: usize = 3;

pub fn draw(app: &App, theme: &Theme, area: Rect, cells: &mut Buffer) {
    let (width, height) = (TEXT_COLUMNS.min(area.width.into()), usize::from(area.height));
    let rows = |(words, style): (String, Style)| {
        text::wrap(&words, width).into_iter().map(move |row| (row.is_empty(), Line::new(row, style)))
    };
    let mut words: Vec<_> = paragraphs(app, theme).into_iter().flat_map(rows).collect();
    if words.len() > height {
        words.retain(|(is_blank, _)| !is_blank);
    }
    // Half a sentence would be worse than the headline alone.
    if words.len() > height {
        words = paragraphs(app, theme).into_iter().take(1).flat_map(rows).collect();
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
    let (enter, picker) = (app.key(Action::Send), app.key(Action::Picker));
    if let Some((model, author)) =
        app.model.as_ref().zip(app.author()).filter(|_| !app.specialists.active.is_empty() && !is_fetching(app))
    {
        let descriptions = app.specialists.active.iter().filter_map(|choice| choice.specialist.description.clone());
        let headline = format!("{} + {} is ready", model.name, figures::credits(&author).join(" + "));
        let mut paragraphs = vec![(headline, theme.key)];
        paragraphs.extend(descriptions.map(|description| (description, theme.muted)));
        paragraphs.push(match app.example() {
            Some(_) => (format!("\nPress {enter} to try the example below, or write your own."), theme.text),
            None => (format!("\nWrite a message. {picker} switches again."), theme.muted),
        });
        return paragraphs;
    }
    let own = format!(
        "\nOr use your own: /model PATH loads a GGUF file or a Hugging Face folder. sconce also finds the models of Ollama, LM Studio, llama.cpp and Hugging Face, and those in\n{}",
        app.settings.models_folder.display()
    );
    let (headline, detail) = match (&app.model, &app.offer) {
        _ if is_fetching(app) => {
            ("Getting the model ready".into(), "Write now if you like: your message will wait for it.".into())
        }
        (Some(model), _) if let Some(host) = &model.host => (
            format!("{} is ready", model.name),
            format!("It runs on {}, where your messages are sent.\nWrite a message, or / for commands.", host.name),
        ),
        (Some(model), _) => (
            format!("{} is ready", model.name),
            format!(
                "It runs on this machine, with a context of {}.\nWrite a message, or / for commands.",
                figures::tokens(model.context)
            ),
        ),
        (.., Some(Offer::Download { repo, progress })) => {
            (format!("Press {enter} to download {repo}"), format!("{}\n{}{own}", size(repo, *progress), suggested(app)))
        }
        (.., Some(Offer::Load(path))) => (format!("Press {enter} to load {}", model_name(path)), own),
        (.., None) => (
            "No model is loaded".into(),
            format!("For a small one ({} to download, once):\n/model {STARTER}\n{own}", units::bytes(STARTER_BYTES)),
        ),
    };
    let fitting =
        app.shelf.catalog.specialists.iter().filter(|entry| app.shelf.obstacle(entry, app.next_model()).is_none());
    let names: Vec<_> = fitting.take(SPECIALISTS_NAMED).map(|entry| entry.specialist.name.as_str()).collect();
    let invitation = if app.model.is_some() && app.shelf.has_models && !names.is_empty() {
        format!("\nPress {picker} to try a specialist: {}", names.join(", "))
    } else {
        format!("\n{picker} shows the models and specialists.")
    };
    vec![(headline, theme.key), (detail, theme.muted), (invitation, theme.text)]
}

fn suggested(app: &App) -> String {
    let row = |one: &&Suggestion| format!("{} (~{}, {})\n", one.name, units::bytes(one.bytes), one.licence);
    let rows: String = app.suggestions().iter().map(row).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n{} gets a stronger one that fits this machine:\n{rows}", app.key(Action::Pull))
    }
}

fn is_fetching(app: &App) -> bool {
    matches!(app.job, Some(Job::Finding | Job::Downloading(_) | Job::Loading { .. }))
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
