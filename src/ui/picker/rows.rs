//! What a row of the picker says about a model or a specialist.

use std::path::Path;

use super::one_row;
use crate::app::picker::{AUTOMATIC, BASE, Item};
use crate::app::{App, Job, figures};
use crate::engine::protocol::Served;
use crate::library::{ModelEntry, STARTER, STARTER_BYTES, Specialist};
use crate::theme::Theme;
use crate::ui::line::Line;
use crate::units;

pub struct Row {
    pub mark: Line<'static>,
    /// At the right of the name.
    pub state: Line<'static>,
    /// Under the name.
    pub facts: Vec<String>,
    pub is_dimmed: bool,
}

impl Row {
    /// A specialist is measured against `model`.
    pub fn of(app: &App, item: Item, model: Option<&Path>, theme: &Theme) -> Self {
        match item {
            Item::Model { path, .. } if let Some(served) = Served::of(path) => Self::served(app, served, theme),
            Item::Model { path, entry } => Self::model(app, path, entry, theme),
            Item::Starter => {
                let is_coming = matches!(&app.job, Some(Job::Downloading(download)) if download.repo == STARTER);
                Self::download(if is_coming { "coming" } else { "download" }, units::bytes(STARTER_BYTES), theme)
            }
            Item::Suggested(suggestion) => {
                Self::download("download", format!("~{}", units::bytes(suggestion.bytes)), theme)
            }
            Item::Repository(_) => Self::download("download", "a repository".into(), theme),
            Item::Auto => {
                let (mark, facts) = (on_or_off(app.is_routing(), theme), vec![AUTOMATIC.into()]);
                Self { mark, state: Line::default(), facts, is_dimmed: false }
            }
            Item::Base => {
                let is_next = app.next_specialists().is_empty() && !app.is_routing();
                let state = if is_next && !app.specialists.active.is_empty() { "next" } else { "" };
                let state = Line::new(state, theme.accent);
                Self { mark: on_or_off(is_next, theme), state, facts: vec![BASE.into()], is_dimmed: false }
            }
            Item::Specialist(specialist) => Self::specialist(app, specialist, model, theme),
        }
    }

    fn download(state: &'static str, what: String, theme: &Theme) -> Self {
        let (mark, state) = (Line::new("↓", theme.accent), Line::new(state, theme.accent));
        Self { mark, state, facts: vec![what, "from Hugging Face".into()], is_dimmed: false }
    }

    fn served(app: &App, served: Served, theme: &Theme) -> Self {
        let (server, is_next) = (app.server_of(served), app.next_model().and_then(Served::of) == Some(served));
        let (mark, state) = match is_next {
            true if app.model_path == Some(served.path()) => ("●", "remote, in use"),
            true => ("◌", "remote, next"),
            false => ("↑", "remote"),
        };
        let listing = server.and_then(|server| server.listing.as_ref());
        let facts = match (server.and_then(|server| server.model(served.name)), listing) {
            (Some((listing, model)), _) => [format!("on {}", served.server), listing.product.name().into()]
                .into_iter()
                .chain(model.sees.then(|| "sees".into()))
                .chain(model.bytes.map(units::bytes))
                .collect(),
            _ if !served.name.is_empty() => vec![format!("on {}", served.server)],
            (_, None) => vec!["asking…".into()],
            (_, Some(Ok(_))) => vec!["it has no models".into()],
            (_, Some(Err(_))) => vec!["it gave no list".into()],
        };
        let [mark, state] = [mark, state].map(|text| Line::new(text, theme.warning));
        Self { mark, state, facts, is_dimmed: served.name.is_empty() }
    }

    fn model(app: &App, path: &Path, entry: Option<&ModelEntry>, theme: &Theme) -> Self {
        let is_next = app.next_model() == Some(path) && (app.model.is_some() || app.job.is_some());
        let fits = entry.and_then(|entry| app.fits(entry));
        let is_broken = entry.is_some_and(|entry| entry.fault().is_some());
        let (mark, state, style) = match fits {
            _ if matches!(&app.job, Some(Job::Loading { path: loading, .. }) if loading == path) => {
                ("◌", "loading", theme.accent)
            }
            _ if app.model_path.as_deref() == Some(path) => ("●", "in use", theme.accent),
            _ if is_next => ("◌", "next", theme.accent),
            _ if app.is_resident(path) => ("●", "loaded", theme.gauge),
            _ if is_broken => ("✗", "", theme.muted),
            Some(false) => ("○", "too big", theme.error),
            Some(true) => ("○", "fits", theme.muted),
            None => ("○", "", theme.muted),
        };
        let facts = match entry {
            None => Vec::new(),
            Some(entry) if entry.outline == ModelEntry::UNREAD => {
                vec![units::bytes(entry.bytes), short(entry.source).into()]
            }
            Some(ModelEntry { outline: Err(cause), .. }) => {
                let (cause, path) = (cause.to_string(), path.display().to_string());
                // It may start with a file inside the model's folder.
                let reason = cause.strip_prefix(&path).and_then(|rest| rest.split_once(": "));
                vec![one_row(reason.map_or(&cause, |(_, reason)| reason))]
            }
            Some(entry @ ModelEntry { outline: Ok(outline), .. }) => {
                let facts = [units::bytes(entry.bytes), outline.format.into(), short(entry.source).into()];
                let expected = || app.expected_tok_s(entry).map(|tok_s| format!("~{}", figures::speed(tok_s)));
                let sees = outline.sees.then(|| "sees".into());
                sees.into_iter()
                    .chain(facts)
                    .chain(app.measured_tok_s(entry).map(figures::speed).or_else(expected))
                    .collect()
            }
        };
        let estimate = entry.filter(|_| mark == "○" && fits.is_some()).and_then(|entry| app.estimate(entry)?.ok());
        let loaded_on = app.loaded(path).and_then(|model| figures::gpu_share(&model.placement));
        let state = match (estimate, loaded_on) {
            (Some(estimate), _) => match figures::gpu_share(&estimate.placement).filter(|_| fits == Some(true)) {
                // The details have its two sizes.
                Some(share) if estimate.placement.is_split() => share,
                Some(share) => format!("~{} {share}", units::bytes(estimate.vram_bytes)),
                None => format!("~{} {state}", units::bytes(estimate.ram_bytes())),
            },
            (None, Some(share)) => format!("{share}, {state}"),
            (None, None) => state.into(),
        };
        Self { mark: Line::new(mark, style), state: Line::new(state, style), facts, is_dimmed: is_broken }
    }

    fn specialist(app: &App, specialist: &Specialist, model: Option<&Path>, theme: &Theme) -> Self {
        let (stacked, obstacle) = (app.stacked(specialist), app.obstacle(specialist, model));
        let (entry, scale) = (app.entry_of(specialist), app.scale_of(specialist));
        let outline = entry.and_then(|entry| entry.outline.as_ref().ok());
        let state = match stacked {
            Some(choice) => {
                let when = if app.specialists.active.contains(choice) { "" } else { "next " };
                Line::new(when, theme.accent).and(figures::scale(scale), theme.specialist)
            }
            None if scale != 1.0 => Line::new(figures::scale(scale), theme.muted),
            None => Line::new(entry.map_or("", |entry| short(entry.source)), theme.muted),
        };
        let facts = match (obstacle.as_ref().or(specialist.description.as_ref()), outline) {
            (Some(words), _) => vec![one_row(words)],
            (_, Some(outline)) => {
                vec![units::bytes(outline.bytes), format!("{} of rank {}", outline.kind, outline.rank)]
            }
            (None, None) => Vec::new(),
        };
        let mark = if obstacle.is_some() { Line::new("✗", theme.muted) } else { on_or_off(stacked.is_some(), theme) };
        Self { mark, state, facts, is_dimmed: obstacle.is_some() }
    }
}

fn on_or_off(is_on: bool, theme: &Theme) -> Line<'static> {
    if is_on { Line::new("●", theme.specialist) } else { Line::new("○", theme.muted) }
}

/// `Hugging Face cache` as `cache`, but `LM Studio` as it is. The details have the whole.
fn short(source: &str) -> &str {
    source.rsplit(' ').next().filter(|word| word.starts_with(char::is_lowercase)).unwrap_or(source)
}
