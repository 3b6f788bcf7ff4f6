//! Warnings about the names in a config that mean nothing, with what was probably meant.

use super::document::{self, Entry, Header, Problem, plain_name};
use super::per_model::Section;
use super::{DEFAULTS, ModelLoading, SECTIONS, Server, Tuning, nearest};

/// Takes out the entries under unknown headers, with one warning for each header.
pub fn drop_sections(headers: &[Header], entries: &mut Vec<Entry>) -> Vec<Problem> {
    let is_unknown = |header: &Header| header.names.first().is_some_and(|name| !SECTIONS.contains(&&*plain_name(name)));
    entries.retain(|entry| {
        !headers[..headers.partition_point(|above| above.line < entry.line)].last().is_some_and(is_unknown)
    });
    let warn = |header: &Header| {
        let hint = match nearest(&header.names[0], SECTIONS) {
            Some(section) => format!("Did you mean {section}?"),
            None => format!("The sections are {}.", SECTIONS.join(", ")),
        };
        Problem { line: header.line, cause: format!("unknown section [{}] is ignored. {hint}", header.names.join(".")) }
    };
    headers.iter().filter(|header| is_unknown(header)).map(warn).collect()
}

pub fn setting(entry: &Entry) -> Problem {
    entry.problem(format!("unknown setting {} is ignored.{}", entry.key, hint(entry)))
}

fn hint(entry: &Entry) -> String {
    let mut known = document::parse(DEFAULTS).unwrap_or_default();
    known.retain(|known| known.label.is_empty());
    let for_models = || Tuning::NAMES.into_iter().chain(ModelLoading::NAMES).chain([Section::PRESET]);
    let here: Vec<&str> = match (entry.section.as_str(), entry.label.as_str()) {
        ("presets", "") => return " A preset's settings go under [presets.NAME].".to_owned(),
        ("models", "") => return " A model's settings go under [models.\"NAME\"].".to_owned(),
        ("servers", "") => return " A server's settings go under [servers.NAME].".to_owned(),
        ("servers", _) => Server::NAMES.to_vec(),
        ("presets", _) => Tuning::NAMES.to_vec(),
        ("models", _) => for_models().collect(),
        (section, "") => known.iter().filter(|known| known.section == section).map(|known| &*known.name).collect(),
        _ => Vec::new(),
    };
    let anywhere = known.iter().map(|known| known.name.as_str()).chain(for_models());
    let Some(name) = nearest(&entry.name, here.iter().copied().chain(anywhere)) else { return String::new() };
    let guess = if name == entry.name { String::new() } else { format!(" Did you mean {name}?") };
    let home = match known.iter().find(|known| known.name == name).map(|known| known.section.as_str()) {
        _ if here.contains(&name) => return guess,
        Some("") => "above the first section".to_owned(),
        Some(section) => format!("under [{section}]"),
        None if Tuning::NAMES.contains(&name) => "under [presets.NAME] or [models.\"NAME\"]".to_owned(),
        None => "under [models.\"NAME\"]".to_owned(),
    };
    format!("{guess} It belongs {home}.")
}
