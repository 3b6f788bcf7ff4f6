//! Turns what the user typed for the columns of a comparison into models and specialists.

use std::path::PathBuf;

use super::specialist::{AUTO, NONE, family};
use super::{Choice, Found, FoundSpecialists, find, find_specialists};
use crate::config::Folders;
use crate::engine::protocol::{COLUMNS, Quantize};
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
        let model = self.model.as_deref().map(model_name);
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

/// Each is `base`, a model or a specialist, with more specialists after a `+`. Makes no request.
pub fn find_columns(typed: &[String], folders: &Folders) -> Result<FoundColumns> {
    if !COLUMNS.contains(&typed.len()) {
        bail!("A comparison has {} to {} columns, not {}.", COLUMNS.start(), COLUMNS.end(), typed.len());
    }
    let mut columns = Vec::new();
    for typed in typed.iter().map(|typed| typed.trim()) {
        // A plus may be part of a name.
        let parts = match part(typed, folders) {
            Err(_) if typed.contains('+') => {
                typed.split('+').map(|name| part(name.trim(), folders)).collect::<Result<_>>()?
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
fn part(name: &str, folders: &Folders) -> Result<Part> {
    let model = |name| {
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
        Err(cause) => {
            bail!("{cause}\nA column is {BASE}, a specialist, or a model. {MODEL}NAME looks among models alone.")
        }
    }
}
