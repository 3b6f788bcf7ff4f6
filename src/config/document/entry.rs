//! One setting of a file, and its value as each of the types that settings have.

use std::ops::RangeInclusive;
use std::str::FromStr;

use clap::ValueEnum;
use toml::de::DeValue;

use super::Problem;
use crate::config::did_you_mean;

#[derive(Debug)]
pub struct Entry {
    /// `section`, `label` and `name` together: `sampling.top_k`, or `models."Qwen2.5-7B".top_k`.
    pub key: String,
    /// A [`plain_name`]. Empty above the first section.
    pub section: String,
    /// What follows the section's first name, as it was typed.
    pub label: String,
    /// A [`plain_name`].
    pub name: String,
    pub line: usize,
    pub(in crate::config) value: Value,
}

#[derive(Debug, PartialEq)]
pub(in crate::config) enum Value {
    Text(String),
    /// A number or a boolean, in the spelling that Rust parses.
    Plain(String),
    Texts(Vec<String>),
    /// The name of a type that no setting has.
    Other(&'static str),
}

/// In lower case, and with `_` for `-`.
pub fn plain_name(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

impl Value {
    fn new(value: &DeValue) -> Self {
        match value {
            DeValue::String(string) => Self::Text(string.to_string()),
            DeValue::Integer(n) => Self::Plain(
                i64::from_str_radix(n.as_str(), n.radix()).map_or_else(|_| n.to_string(), |n| n.to_string()),
            ),
            DeValue::Float(x) => Self::Plain(x.as_str().to_owned()),
            DeValue::Boolean(flag) => Self::Plain(flag.to_string()),
            DeValue::Array(items) => {
                let texts = items.iter().map(|item| item.get_ref().as_str().map(str::to_owned));
                texts.collect::<Option<_>>().map_or(Self::Other("a list with items that are not text"), Self::Texts)
            }
            DeValue::Datetime(_) => Self::Other("a date"),
            DeValue::Table(_) => Self::Other("a table"),
        }
    }
}

impl Entry {
    pub(super) fn new(header: &[String], name: &str, line: usize, value: &DeValue) -> Self {
        let section = header.first().map(|first| plain_name(first)).unwrap_or_default();
        let (label, name) = (header.get(1..).unwrap_or_default().join("."), plain_name(name));
        let is_bare = label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let key = match header.len() {
            0 => name.clone(),
            1 => format!("{section}.{name}"),
            _ if is_bare => format!("{section}.{label}.{name}"),
            _ => format!("{section}.\"{label}\".{name}"),
        };
        Self { key, section, label, name, line, value: Value::new(value) }
    }

    pub fn problem(&self, cause: String) -> Problem {
        Problem { line: self.line, cause }
    }

    pub fn text(&self) -> Result<String, Problem> {
        match &self.value {
            Value::Text(text) => Ok(text.clone()),
            _ => Err(self.must_be("text in quotes", &[])),
        }
    }

    /// A text, or a number as it would be written in one.
    pub fn words(&self) -> Result<String, Problem> {
        match &self.value {
            Value::Plain(text) => Ok(text.clone()),
            _ => self.text(),
        }
    }

    /// One text counts as a list of one.
    pub fn texts(&self) -> Result<Vec<String>, Problem> {
        match &self.value {
            Value::Texts(texts) => Ok(texts.clone()),
            Value::Text(text) => Ok(vec![text.clone()]),
            _ => Err(self.must_be("a list of texts in quotes", &[])),
        }
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        match self.word().as_str() {
            "true" | "on" | "yes" => Ok(true),
            "false" | "off" | "no" => Ok(false),
            _ => Err(self.must_be("true or false", &["true", "false"])),
        }
    }

    pub fn number(&self) -> Result<f32, Problem> {
        self.word().parse().map_err(|_| self.must_be("a number", &[]))
    }

    pub fn count<T: FromStr>(&self) -> Result<T, Problem> {
        self.whole().ok_or_else(|| self.must_be("a whole number, 0 or more", &[]))
    }

    pub fn within<T: PartialOrd + std::fmt::Display>(
        &self,
        range: RangeInclusive<T>,
        read: fn(&Self) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let value = Some(read(self)?).filter(|value| range.contains(value));
        value.ok_or_else(|| self.must_be(&format!("from {} to {}", range.start(), range.end()), &[]))
    }

    pub fn count_or_auto(&self, range: RangeInclusive<usize>) -> Result<Option<usize>, Problem> {
        match self.whole().filter(|n| range.contains(n)) {
            None if self.word() != "auto" => {
                let wanted = format!("\"auto\" or a whole number from {} to {}", range.start(), range.end());
                Err(self.must_be(&wanted, &["auto"]))
            }
            count => Ok(count),
        }
    }

    pub fn choice<T: ValueEnum>(&self) -> Result<T, Problem> {
        T::from_str(&self.word().replace('_', "-"), true).map_err(|_| {
            let choices: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
            let names: Vec<_> = choices.iter().map(|choice| choice.get_name()).collect();
            self.must_be(&format!("one of {}", names.join(", ")), &names)
        })
    }

    /// For a type whose error is the list of its values.
    pub fn parsed<T: FromStr<Err = &'static str>>(&self) -> Result<T, Problem> {
        self.word().parse().map_err(|values: &str| {
            let names: Vec<_> = values.split(", ").flat_map(|part| part.split(" or ")).collect();
            self.must_be(&format!("one of {values}"), &names)
        })
    }

    fn whole<T: FromStr>(&self) -> Option<T> {
        let word = self.word();
        word.strip_suffix(".0").unwrap_or(&word).parse().ok()
    }

    fn word(&self) -> String {
        self.words().unwrap_or_default().trim().to_lowercase()
    }

    fn must_be(&self, wanted: &str, names: &[&str]) -> Problem {
        let (found, word) = match &self.value {
            Value::Text(text) => (format!("{text:?}"), text.as_str()),
            Value::Plain(text) => (text.clone(), ""),
            Value::Texts(_) => ("a list".to_owned(), ""),
            Value::Other(kind) => ((*kind).to_owned(), ""),
        };
        let hint = did_you_mean(word, names.iter().copied());
        self.problem(format!("{} must be {wanted}, not {found}.{hint}", self.key))
    }
}
