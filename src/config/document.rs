//! Reads TOML as people type it, into a flat list of settings that know their lines.

use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

use clap::ValueEnum;
use toml::de::{DeTable, DeValue};

/// Each repair parses the file again, so their number is bounded.
const MAX_REPAIRS: usize = 64;

pub struct Problem {
    pub line: usize,
    pub cause: String,
}

impl Problem {
    pub fn in_file(&self, path: &Path) -> String {
        format!("{}, line {}: {}", path.display(), self.line, self.cause)
    }
}

pub struct Entry {
    /// With its section, in lower case and with `_` for `-`: `sampling.top_k`.
    pub key: String,
    pub line: usize,
    value: Value,
}

enum Value {
    Text(String),
    /// A number or a boolean, in the spelling that Rust parses.
    Plain(String),
    Texts(Vec<String>),
    /// The name of a type that no setting has.
    Other(&'static str),
}

/// The entries in the order of their lines.
pub fn parse(text: &str) -> Result<Vec<Entry>, Problem> {
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut repairs = 0;
    loop {
        let error = match DeTable::parse(&text) {
            Ok(table) => {
                let mut entries = Vec::new();
                flatten(table.get_ref(), "", &text, &mut entries);
                entries.sort_by_key(|entry| entry.line);
                return Ok(entries);
            }
            Err(error) => error,
        };
        let offset = error.span().map_or(0, |span| span.start);
        match replace_hard_spaces(&text, offset).or_else(|| quote_bare_word(&text, offset)) {
            Some(repaired) if repairs < MAX_REPAIRS => text = repaired,
            _ => return Err(Problem { line: line_at(&text, offset), cause: format!("{}.", error.message()) }),
        }
        repairs += 1;
    }
}

/// Lines pasted from a web page have no-break spaces, which no message could point at. Those in quotes are kept.
fn replace_hard_spaces(text: &str, offset: usize) -> Option<String> {
    let start = text.get(..offset)?.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next()?;
    let (open, close) = line.find(['"', '\'']).zip(line.rfind(['"', '\''])).unwrap_or_default();
    let plain = |part: &str| part.replace(['\u{a0}', '\u{202f}'], " ");
    let repaired = plain(&line[..open]) + &line[open..close] + &plain(&line[close..]);
    (repaired != line).then(|| format!("{}{repaired}{}", &text[..start], &text[start + line.len()..]))
}

/// `mouse = True` and `device = cpu` are not TOML, but can mean only one thing.
fn quote_bare_word(text: &str, offset: usize) -> Option<String> {
    let (before, rest) = text.split_at_checked(offset)?;
    let length = rest.find(|c: char| !(c.is_ascii_alphanumeric() || "-_:".contains(c))).unwrap_or(rest.len());
    let (word, after) = rest.split_at(length);
    let ends_line = after.trim_start_matches([' ', '\t']).chars().next().is_none_or(|c| "\n#".contains(c));
    let is_value = before.trim_end_matches([' ', '\t']).ends_with('=') && word.starts_with(char::is_alphabetic);
    (is_value && ends_line).then(|| format!("{before}\"{word}\"{after}"))
}

fn flatten(table: &DeTable, section: &str, text: &str, entries: &mut Vec<Entry>) {
    for (name, value) in table {
        let key = format!("{section}{}", name.get_ref().to_lowercase().replace('-', "_"));
        let value = match value.get_ref() {
            DeValue::Table(inner) => {
                flatten(inner, &format!("{key}."), text, entries);
                continue;
            }
            DeValue::String(string) => Value::Text(string.to_string()),
            DeValue::Integer(n) => Value::Plain(
                i64::from_str_radix(n.as_str(), n.radix()).map_or_else(|_| n.to_string(), |n| n.to_string()),
            ),
            DeValue::Float(x) => Value::Plain(x.as_str().to_owned()),
            DeValue::Boolean(flag) => Value::Plain(flag.to_string()),
            DeValue::Array(items) => {
                let texts = items.iter().map(|item| item.get_ref().as_str().map(str::to_owned));
                texts.collect::<Option<_>>().map_or(Value::Other("a list with items that are not text"), Value::Texts)
            }
            DeValue::Datetime(_) => Value::Other("a date"),
        };
        entries.push(Entry { key, line: line_at(text, name.span().start), value });
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

impl Entry {
    pub fn problem(&self, cause: String) -> Problem {
        Problem { line: self.line, cause }
    }

    pub fn text(&self) -> Result<String, Problem> {
        match &self.value {
            Value::Text(text) => Ok(text.clone()),
            _ => Err(self.must_be("text in quotes")),
        }
    }

    /// One text counts as a list of one.
    pub fn texts(&self) -> Result<Vec<String>, Problem> {
        match &self.value {
            Value::Texts(texts) => Ok(texts.clone()),
            Value::Text(text) => Ok(vec![text.clone()]),
            _ => Err(self.must_be("a list of texts in quotes")),
        }
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        self.word().parse().map_err(|_| self.must_be("true or false"))
    }

    pub fn number(&self) -> Result<f32, Problem> {
        self.word().parse().map_err(|_| self.must_be("a number"))
    }

    pub fn count(&self) -> Result<usize, Problem> {
        self.whole().ok_or_else(|| self.must_be("a whole number, 0 or more"))
    }

    pub fn count_or_auto(&self, range: RangeInclusive<usize>) -> Result<Option<usize>, Problem> {
        match self.whole().filter(|n| range.contains(n)) {
            None if self.word() != "auto" => {
                Err(self.must_be(&format!("\"auto\" or a whole number from {} to {}", range.start(), range.end())))
            }
            count => Ok(count),
        }
    }

    pub fn choice<T: ValueEnum>(&self) -> Result<T, Problem> {
        T::from_str(&self.word().replace('_', "-"), true).map_err(|_| {
            let choices = T::value_variants().iter().filter_map(T::to_possible_value);
            let names: Vec<_> = choices.map(|choice| choice.get_name().to_owned()).collect();
            self.must_be(&format!("one of {}", names.join(", ")))
        })
    }

    /// For a type whose error is the list of its values.
    pub fn parsed<T: FromStr<Err = &'static str>>(&self) -> Result<T, Problem> {
        self.word().parse().map_err(|values| self.must_be(&format!("one of {values}")))
    }

    fn whole(&self) -> Option<usize> {
        let word = self.word();
        word.strip_suffix(".0").unwrap_or(&word).parse().ok()
    }

    fn word(&self) -> String {
        match &self.value {
            Value::Text(text) | Value::Plain(text) => text.trim().to_lowercase(),
            Value::Texts(_) | Value::Other(_) => String::new(),
        }
    }

    fn must_be(&self, wanted: &str) -> Problem {
        let found = match &self.value {
            Value::Text(text) => format!("{text:?}"),
            Value::Plain(text) => text.clone(),
            Value::Texts(_) => "a list".to_owned(),
            Value::Other(kind) => (*kind).to_owned(),
        };
        self.problem(format!("{} must be {wanted}, not {found}.", self.key))
    }
}
