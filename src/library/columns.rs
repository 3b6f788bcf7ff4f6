//! Turns what the user typed for the columns of a comparison into models and specialists.

use std::path::{Path, PathBuf};

use super::specialist::{AUTO, NONE, family};
use super::{Choice, Found, FoundSpecialists, find, find_specialists, served};
use crate::config::Folders;
use crate::engine::protocol::{COLUMNS, Quantize, Served};
use crate::engine::{self, model_name};
use crate::error::{Result, bail};

const BASE: &str = "base";
/// Goes before the name of a model that a specialist has too.
const MODEL: &str = "model=";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnChoice {
    /// `None` is the current one.
    pub model: Option<PathBuf>,
    pub specialists: Vec<Choice>,
}

impl ColumnChoice {
    /// Such as `base`, `sql:0.5` or `Qwen3-4B+sql`.
    pub fn label(&self) -> String {
        let model = self
            .model
            .as_deref()
            .map(|path| Served::of(path).map_or_else(|| model_name(path), |served| served.to_string()));
        let parts: Vec<_> = model.into_iter().chain(self.specialists.iter().map(Choice::label)).collect();
        if parts.is_empty() { BASE.into() } else { parts.join("+") }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum FoundColumns {
    Local(Vec<ColumnChoice>),
    /// A repository to fetch before asking again.
    Remote(String),
}

enum Part {
    Specialists(Vec<Choice>),
    Model(PathBuf),
    Remote(String),
}

/// Each is `base`, a model or a specialist, with more specialists after a `+`. Only a server that one names, or that
/// has the `current` model, is asked.
pub fn find_columns(typed: &[String], current: Option<&Path>, folders: &Folders) -> Result<FoundColumns> {
    if !COLUMNS.contains(&typed.len()) {
        bail!("A comparison has {} to {} columns, not {}.", COLUMNS.start(), COLUMNS.end(), typed.len());
    }
    let mut columns = Vec::new();
    for typed in typed.iter().map(|typed| typed.trim()) {
        // A plus may be part of a name.
        let parts = match part(typed, current, folders) {
            Err(_) if typed.contains('+') => {
                let mut parts = Vec::new();
                for name in typed.split('+') {
                    let own =
                        parts.iter().find_map(|part| if let Part::Model(path) = part { Some(&**path) } else { None });
                    parts.push(part(name.trim(), own.or(current), folders)?);
                }
                parts
            }
            whole => vec![whole?],
        };
        let mut column = ColumnChoice::default();
        for part in parts {
            match part {
                Part::Specialists(choices) => column.specialists.extend(choices),
                Part::Model(_) if column.model.is_some() => bail!("{typed} names two models. Give each a column."),
                Part::Model(path) => column.model = Some(path),
                Part::Remote(repo) => return Ok(FoundColumns::Remote(repo)),
            }
        }
        columns.push(column);
    }
    Ok(FoundColumns::Local(columns))
}

/// A specialist, unless the name fits a model better.
fn part(name: &str, current: Option<&Path>, folders: &Folders) -> Result<Part> {
    let model = |name: &str| {
        find(name, folders).map(|found| match found {
            Found::Local(path) => Part::Model(path),
            Found::Remote(repo) => Part::Remote(repo),
        })
    };
    if [BASE, NONE].iter().any(|word| word.eq_ignore_ascii_case(name)) {
        return Ok(Part::Specialists(Vec::new()));
    }
    if let Some(name) = name.strip_prefix(MODEL) {
        return model(name);
    }
    if let Some(served) = served::named(name) {
        return model(name)
            .or_else(|cause| Ok(Part::Specialists(vec![served::specialist(served, folders).map_err(|_| cause)?])));
    }
    if let Some(served) = current.and_then(Served::of).map(|served| Served { name, ..served }) {
        let specialist = served::specialist(served, folders).map(|choice| Part::Specialists(vec![choice]));
        return specialist.or_else(|cause| model(name).or_else(|_| model(&served.to_string())).map_err(|_| cause));
    }
    let found = find_specialists(&[name.to_owned()], folders);
    let choice = if let Ok(FoundSpecialists::Local(choices)) = &found { choices.first() } else { None };
    let choice = choice.filter(|choice| engine::inspect_adapter(&choice.specialist.source).is_ok());
    let is_whole =
        choice.is_some_and(|choice| family(&choice.specialist.name).eq_ignore_ascii_case(family(&choice.typed)));
    if !is_whole
        && !name.eq_ignore_ascii_case(AUTO)
        && let Ok(Part::Model(path)) = model(name)
        && (choice.is_none() || model_name(&path).eq_ignore_ascii_case(name))
        && engine::inspect(&path, Quantize::None).is_ok()
    {
        return Ok(Part::Model(path));
    }
    match found {
        Ok(FoundSpecialists::Local(choices)) => Ok(Part::Specialists(choices)),
        Ok(FoundSpecialists::Remote(repo)) => Ok(Part::Remote(repo)),
        Err(_) if name.eq_ignore_ascii_case(AUTO) => bail!("{AUTO} cannot be a column. Name the specialists."),
        Err(cause) => {
            bail!("{cause}\nA column is {BASE}, a specialist, or a model. {MODEL}NAME looks among models alone.")
        }
    }
}
