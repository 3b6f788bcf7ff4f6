//! Lays the text of a config over settings, and collects what is wrong with it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::document::{self, Document, Entry, Problem, plain_name};
use super::per_model::Section;
use super::{
    KeySetting, Loaded, MAX_COUNT, MAX_THREADS, SECTIONS, Server, Settings, Tuning, expand_home, tuning, unknown,
};
use crate::engine::protocol::{LEAST_ATTENTION_BUDGET, MOST_BLENDED, MOST_RECALLED};

const VERSION: usize = 1;

struct Reading<'a> {
    settings: Settings,
    path: &'a Path,
    /// The presets that this file has begun to fill, by their places in the list.
    own_presets: HashSet<usize>,
}

pub fn lay_over(settings: Settings, text: &str, path: &Path) -> Loaded {
    let document = Document::read(text, &SECTIONS);
    // First, because a newer file may give other meanings to all its keys.
    if let Some(problem) = newer_version(&document) {
        return Loaded { settings, mistakes: vec![problem.in_file(path)], warnings: Vec::new() };
    }
    let Document { mut entries, headers, problems: mut mistakes } = document;
    let mut warnings = unknown::drop_sections(&headers, &mut entries);
    let mut reading = Reading { settings, path, own_presets: HashSet::new() };
    for header in &headers {
        if let [section, name] = header.names.as_slice()
            && plain_name(section) == "presets"
        {
            reading.declare_preset(name);
        }
    }
    // A model's section may name a preset that stands below it.
    entries.sort_by_key(|entry| entry.section == "models");
    for entry in &entries {
        match reading.set(entry) {
            Ok(true) => {}
            Ok(false) => warnings.push(unknown::setting(entry)),
            Err(problem) => mistakes.push(problem),
        }
    }
    let [mistakes, warnings] = [mistakes, warnings].map(|problems| document::report(problems, path));
    Loaded { settings: reading.settings, mistakes, warnings }
}

pub fn newer_version(document: &Document) -> Option<Problem> {
    let entry = document.entries.iter().find(|entry| entry.key == "version")?;
    let newer = entry.count::<usize>().ok().filter(|&version| version > VERSION)?;
    Some(entry.problem(format!(
        "version {newer} was written for a newer sconce; this one reads version {VERSION}. Update sconce."
    )))
}

impl Reading<'_> {
    /// Whether the entry is a known setting.
    fn set(&mut self, entry: &Entry) -> Result<bool, Problem> {
        // Their settings are documented as `sampling.top_k` and `engine.context`, so people write that here too.
        let label = entry.label.trim_end_matches(".sampling").trim_end_matches(".engine").trim();
        match (entry.section.as_str(), label) {
            ("keys", "") => self.bind(entry),
            ("presets" | "models" | "servers", "") => Ok(false),
            ("servers", name) => self.server(name).set(entry),
            ("presets", name) => self.preset(name).set(entry),
            ("models", pattern) => self.set_for_model(pattern, entry),
            ("sampling", "") if entry.name != "max_tokens" => tuning::set_sampling(&mut self.settings.sampling, entry),
            _ => self.set_single(entry),
        }
    }

    fn set_single(&mut self, entry: &Entry) -> Result<bool, Problem> {
        let settings = &mut self.settings;
        match entry.key.as_str() {
            "version" if entry.count::<usize>()? == VERSION => {}
            "version" => return Err(entry.problem(format!("version must be {VERSION}, not 0."))),
            "theme" => {
                settings.theme = entry.text()?.trim().to_owned();
                settings.theme_place = document::place(self.path, entry.line);
            }
            "mouse" => settings.mouse = entry.flag()?,
            "thumbnails" => settings.thumbnails = entry.choice()?,
            "save_chats" => settings.save_chats = entry.flag()?,
            "system" => settings.system = entry.text()?,
            "model_folders" => settings.model_folders = folders(entry, self.path)?,
            "adapter_folders" => settings.adapter_folders = folders(entry, self.path)?,
            "engine.device" => settings.device = entry.parsed()?,
            "engine.gpu_layers" => settings.gpu_layers = entry.count_or_auto(0..=MAX_COUNT)?,
            "engine.vram_budget_mb" => settings.vram_budget_bytes = bytes_or_auto(entry)?,
            "engine.threads" => settings.threads = entry.count_or_auto(1..=MAX_THREADS)?,
            "engine.context" => settings.context = entry.count_or_auto(1..=MAX_COUNT)?,
            "engine.quantize" => settings.quantize = entry.choice()?,
            "engine.kv" => settings.kv = entry.choice()?,
            "engine.attention" => settings.attending.method = entry.choice()?,
            "engine.attention_budget" => {
                settings.attending.budget = entry.within(LEAST_ATTENTION_BUDGET..=MAX_COUNT, Entry::count)?;
            }
            "engine.kv_budget_mb" => settings.kv_budget_bytes = bytes_or_auto(entry)?,
            "engine.kv_disk_mb" => settings.kv_disk_bytes = (entry.within(0..=MAX_COUNT, Entry::count)? as u64) << 20,
            "engine.recall" => settings.recall = entry.within(0..=MOST_RECALLED, Entry::count)?,
            "engine.detail" => settings.detail = entry.choice()?,
            "engine.memory_budget_mb" => settings.memory_budget_bytes = bytes_or_auto(entry)?,
            "engine.read_ahead" => settings.read_ahead = entry.flag()?,
            "engine.speculate" => settings.speculate = Some(tuning::speculate(entry)?),
            "sampling.max_tokens" => settings.max_tokens = entry.count_or_auto(0..=MAX_COUNT)?,
            "routing.encoder" => settings.encoder = encoder(entry, self.path)?,
            "routing.threshold" => settings.rules.threshold = entry.within(0.0..=1.0, Entry::number)?,
            "routing.blend" => settings.rules.blend = entry.within(1..=MOST_BLENDED, Entry::count)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn bind(&mut self, entry: &Entry) -> Result<bool, Problem> {
        let keys = entry.texts()?.iter().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()).collect();
        let (action, place) = (entry.name.replace(' ', "_"), document::place(self.path, entry.line));
        self.settings.keys.push(KeySetting { action, keys, place });
        Ok(true)
    }

    fn server(&mut self, name: &str) -> &mut Server {
        let servers = &mut self.settings.servers;
        let at = servers.iter().position(|server| server.name.eq_ignore_ascii_case(name)).unwrap_or(servers.len());
        servers.extend((at == servers.len()).then(|| Server::named(name)));
        &mut servers[at]
    }

    fn declare_preset(&mut self, name: &str) -> usize {
        self.settings.find_preset(name).unwrap_or_else(|| {
            self.settings.presets.push((name.trim().to_owned(), Tuning::default()));
            self.settings.presets.len() - 1
        })
    }

    /// A built-in preset is replaced by the first setting under its name, and not by a header alone.
    fn preset(&mut self, name: &str) -> &mut Tuning {
        let index = self.declare_preset(name);
        let tuning = &mut self.settings.presets[index].1;
        if self.own_presets.insert(index) {
            *tuning = Tuning::default();
        }
        tuning
    }

    fn set_for_model(&mut self, pattern: &str, entry: &Entry) -> Result<bool, Problem> {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        if entry.name == Section::PRESET {
            let preset =
                self.settings.preset(&entry.text()?).map_err(|error| entry.problem(error.to_string()))?.clone();
            self.settings.models.section(pattern, folder).preset = preset;
            return Ok(true);
        }
        let section = self.settings.models.section(pattern, folder);
        Ok(section.tuning.set(entry)? || section.loading.set(entry, folder)?)
    }
}

/// A relative path is from the folder of `config`.
fn folders(entry: &Entry, config: &Path) -> Result<Vec<PathBuf>, Problem> {
    let (texts, here) = (entry.texts()?, config.parent().unwrap_or(Path::new("")));
    let paths = texts.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
    Ok(paths.map(|path| here.join(expand_home(Path::new(path)))).collect())
}

/// A relative path is from the folder of `config`.
fn encoder(entry: &Entry, config: &Path) -> Result<String, Problem> {
    match entry.text()?.trim() {
        "" => Err(entry.problem(format!("{} must be a folder, a repository or \"model\".", entry.key))),
        path if path.starts_with('.') => Ok(config.with_file_name(path).display().to_string()),
        name => Ok(name.into()),
    }
}

fn bytes_or_auto(mib: &Entry) -> Result<Option<u64>, Problem> {
    Ok(mib.count_or_auto(1..=MAX_COUNT)?.map(|mib| (mib as u64) << 20))
}
